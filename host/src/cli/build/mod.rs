//! `toolcrib build`

mod built;
mod cargo;
mod script;
mod stage;
mod watch;

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use clap::{Args, ValueHint};

use built::Built;
use stage::Stage;

use super::{Exit, ProjectOptions, config_file, language::Language, terminal};
use crate::load::trust::{self, Renewal};

#[derive(Args)]
pub struct Build {
    /// A plugin's project, or a folder of them
    #[arg(value_name = "SOURCE", default_value = ".", value_hint = ValueHint::DirPath)]
    source: PathBuf,
    /// Build again whenever a file is saved
    #[arg(long)]
    watch: bool,
    /// Keep what `call -v` needs to show source lines. The plugin is larger and slower
    #[arg(long)]
    debug: bool,
}

impl Build {
    pub async fn run(self, project: &ProjectOptions) -> Result<Exit> {
        let folder = project.plugin_dir(&project.config()?);
        if !self.watch {
            return self.build_once(project, &folder).await;
        }
        // Fail now if there is no project, instead of watching the wrong folder forever.
        find_projects(&self.source)?;
        loop {
            let before = watch::stamp_sources(&self.source, &folder);
            if let Err(error) = self.build_once(project, &folder).await {
                terminal::failure(&error);
            }
            terminal::note("watching", format_args!("{}. Ctrl-C stops", self.source.display()));
            watch::until_changed(&self.source, &folder, before).await;
        }
    }

    async fn build_once(&self, project: &ProjectOptions, folder: &Path) -> Result<Exit> {
        // In an untrusted project, a symlink could make us overwrite plugins elsewhere.
        if folder.is_symlink() {
            trust::require(&project.request(project.config()?))?;
        }
        let projects = find_projects(&self.source)?;
        let scratch = tempfile::tempdir().context("cannot make a temporary folder")?;
        let Some(built) = self.compile(&projects, scratch.path())? else {
            terminal::error("the build failed, so the plugin folder is as it was");
            return Ok(Exit::Failed);
        };
        install(project, &built, folder).await.map(|()| Exit::Done)
    }

    /// Returns `None` if a build failed. The compiler has then printed its errors.
    fn compile(
        &self,
        projects: &[(Language, PathBuf)],
        scratch: &Path,
    ) -> Result<Option<Vec<Built>>> {
        let (crates, scripts): (Vec<_>, Vec<_>) =
            projects.iter().partition(|(language, _)| *language == Language::Rust);
        let crates: Vec<_> = crates.into_iter().map(|(_, folder)| folder.as_path()).collect();
        let Some(mut built) = cargo::build(&crates, self.debug)? else { return Ok(None) };
        for (language, source) in scripts {
            let component = scratch.join(format!("{}.wasm", built.len()));
            match script::build(*language, source, component, self.debug)? {
                Some(plugin) => built.push(plugin),
                None => return Ok(None),
            }
        }
        ensure!(
            !built.is_empty(),
            "no crate in {} is a plugin. Put `crate-type = [\"cdylib\"]` under [lib] in its Cargo.toml",
            self.source.display()
        );
        Ok(Some(built))
    }
}

/// The project at `source`, or else the projects in its direct subfolders.
fn find_projects(source: &Path) -> Result<Vec<(Language, PathBuf)>> {
    const WHAT_TO_NAME: &str =
        "Name a plugin's project or a folder of them, or start one with `toolcrib new`";
    let shown = source.display();
    let unreadable = || format!("cannot open {shown}. {WHAT_TO_NAME}");
    let source = dunce::canonicalize(source).with_context(unreadable)?;
    if let Some(language) = Language::of(&source) {
        return Ok(vec![(language, source)]);
    }
    let folders =
        fs::read_dir(&source).with_context(unreadable)?.flatten().map(|entry| entry.path());
    let mut projects: Vec<_> =
        folders.filter_map(|folder| Some((Language::of(&folder)?, folder))).collect();
    projects.sort_by(|a, b| a.1.cmp(&b.1));
    ensure!(
        !projects.is_empty(),
        "there is no Cargo.toml, plugin.py or plugin.js in {shown} or the folders in it. {WHAT_TO_NAME}"
    );
    Ok(projects)
}

async fn install(project: &ProjectOptions, built: &[Built], folder: &Path) -> Result<()> {
    fs::create_dir_all(folder).with_context(|| format!("cannot create {}", folder.display()))?;
    let stage = Stage::new(folder)?;
    let staged = built.iter().map(|plugin| {
        stage.add(plugin).with_context(|| format!("cannot put `{}` together", plugin.name))
    });
    let staged: Vec<_> = staged.collect::<Result<_>>()?;
    // Load the new builds first, so that a broken plugin never replaces a working one.
    let check = crate::host::Host::builder()
        .only_paths(staged.clone())
        .on_compile(terminal::compile_spinner());
    let snapshot = check.resolve().await?.snapshot();

    let names = || built.iter().map(|plugin| plugin.name.clone());
    let tables = project.config()?.plugin;
    let has_grants = names().any(|name| tables.get(&name).is_some_and(|table| table.has_grants()));
    let trust =
        has_grants.then(|| config_file::lock(project)).transpose()?.map(|(lock, config)| {
            let request = project.request(config);
            (lock, Renewal::begin(&request, names()), request)
        });
    for (plugin, staged) in built.iter().zip(staged) {
        let path = stage
            .install(&plugin.name, &staged)
            .with_context(|| format!("cannot install `{}`", plugin.name))?;
        let loaded = snapshot.plugins.iter().filter(|loaded| loaded.granted_as == plugin.name);
        let tools = terminal::count(loaded.map(|loaded| loaded.tools.len()).sum(), "tool");
        let size = bytesize::ByteSize(fs::metadata(&plugin.component)?.len());
        terminal::note("built", format_args!("{} ({tools}, {size})", path.display()));
    }
    trust.map_or(Ok(()), |(lock, renewal, request)| {
        config_file::renew(&lock, renewal, &request, request.config().is_found())
    })
}

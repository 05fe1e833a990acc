//! `toolcrib build`

mod cargo;
mod stage;

use std::{fs, path::PathBuf};

use anyhow::{Context, Result};
use clap::{Args, ValueHint};

use stage::Stage;

use super::{Exit, Project, terminal};

#[derive(Args)]
pub struct Build {
    /// A plugin's crate, or a folder of them
    #[arg(value_name = "SOURCE", default_value = ".", value_hint = ValueHint::DirPath)]
    source: PathBuf,
}

/// A component that has been built, and the folder of its source.
struct Built {
    name: String,
    source: PathBuf,
    component: PathBuf,
}

impl Build {
    pub async fn run(self, project: &Project) -> Result<Exit> {
        let config = project.config()?;
        let folder = project.plugin_dir(&config);
        let Some(built) = cargo::build(&self.source)? else {
            terminal::error("the build failed, so the plugin folder is as it was");
            return Ok(Exit::Failed);
        };

        fs::create_dir_all(&folder)
            .with_context(|| format!("cannot create {}", folder.display()))?;
        let stage = Stage::new(&folder)?;
        let staged = built.iter().map(|plugin| {
            stage.add(plugin).with_context(|| format!("cannot put `{}` together", plugin.name))
        });
        let staged: Vec<_> = staged.collect::<Result<_>>()?;
        // Loading comes first, so that a plugin that would be refused never replaces one that works.
        let check = crate::Host::builder()
            .only_paths(staged.clone())
            .on_compile(terminal::compile_spinner());
        let snapshot = check.resolve().await?.snapshot();

        for (plugin, staged) in built.iter().zip(staged) {
            let path = stage
                .install(&plugin.name, &staged)
                .with_context(|| format!("cannot install `{}`", plugin.name))?;
            let tools = snapshot
                .plugins
                .iter()
                .filter(|loaded| loaded.granted_as == plugin.name)
                .map(|loaded| loaded.tools.len())
                .sum();
            let size = bytesize::ByteSize(fs::metadata(&plugin.component)?.len());
            terminal::note(
                "built",
                format_args!("{} ({}, {size})", path.display(), terminal::count(tools, "tool")),
            );
        }
        Ok(Exit::Done)
    }
}

//! `toolcrib build`

mod cargo;

use std::{fs, path::PathBuf};

use anyhow::{Context, Result};
use clap::{Args, ValueHint};

use super::{Exit, Project, terminal};

#[derive(Args)]
pub struct Build {
    /// A plugin's crate, or a folder of them
    #[arg(value_name = "SOURCE", default_value = ".", value_hint = ValueHint::DirPath)]
    source: PathBuf,
}

impl Build {
    pub async fn run(self, project: &Project) -> Result<Exit> {
        let config = project.config()?;
        let folder = project.plugin_dir(&config);
        let Some(built) = cargo::build(&self.source)? else {
            terminal::error("the build failed, so the plugin folder is as it was");
            return Ok(Exit::Failed);
        };

        // Loading comes first, so that a plugin that would be refused never replaces one that works.
        fs::create_dir_all(&folder)
            .with_context(|| format!("cannot create {}", folder.display()))?;
        let mut check =
            crate::Host::builder().only_paths(Vec::new()).on_compile(terminal::compile_spinner());
        let mut components = Vec::new();
        for (name, path) in built {
            let bytes =
                fs::read(&path).with_context(|| format!("cannot read {}", path.display()))?;
            check = check.component(&name, bytes.as_slice());
            components.push((name, bytes));
        }
        let snapshot = check.load().await?.snapshot();

        for (name, bytes) in components {
            let path = folder.join(format!("{name}.wasm"));
            crate::files::replace(&path, &bytes)
                .with_context(|| format!("cannot write {}", path.display()))?;
            let tools =
                snapshot.index.entries().iter().filter(|entry| entry.plugin() == name).count();
            let size = bytesize::ByteSize(bytes.len() as u64);
            terminal::note(
                "built",
                format_args!("{} ({}, {size})", path.display(), terminal::count(tools, "tool")),
            );
        }
        Ok(Exit::Done)
    }
}

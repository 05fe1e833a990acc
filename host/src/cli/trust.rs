//! `toolcrib trust`

use anyhow::{Context, Result};

use super::{Exit, Project, terminal};

pub fn run(project: &Project) -> Result<Exit> {
    let privileges = project
        .builder(project.config()?)
        .trust()
        .context("cannot record that you trust this config")?;
    if privileges.is_empty() {
        terminal::note("note", "nothing here needs trust");
    } else {
        terminal::note(
            "trusted",
            format_args!("this config, until any of this changes:\n{}", privileges.join("\n")),
        );
    }
    Ok(Exit::Done)
}

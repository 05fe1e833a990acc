//! `toolcrib trust`

use anyhow::{Context, Result};

use super::{Exit, ProjectOptions, terminal};
use crate::plugin::masked::HIDDEN;

pub fn run(project: &ProjectOptions) -> Result<Exit> {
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
    if privileges.iter().any(|line| line.contains(HIDDEN)) {
        terminal::note("note", "values that may be secret are left out above, and are trusted too");
    }
    Ok(Exit::Done)
}

//! `toolcrib fetch`

use anyhow::{Context, Result};

use super::pins::Pins;
use crate::cli::{Exit, ProjectOptions, terminal};

pub async fn fetch(project: &ProjectOptions) -> Result<Exit> {
    let pins = Pins::beside(project.config()?)?;
    for (name, pin) in &pins.lock.plugin {
        if pins.installer.restore(pin).await.with_context(|| format!("cannot fetch `{name}`"))? {
            terminal::note("fetched", name);
        }
    }
    terminal::note("in place", terminal::count(pins.lock.plugin.len(), "pinned plugin"));
    Ok(Exit::Done)
}

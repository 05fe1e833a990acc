//! The commands that install and publish plugins, and their shared helpers.

mod add;
mod fetch;
mod pins;
mod push;
mod remove;
mod update;

pub use add::Add;
use anyhow::{Context, Result};
pub use fetch::fetch;
pub use push::Push;
pub use remove::Remove;
pub use update::Update;

use super::terminal;
use crate::{config::Pin, host::Snapshot, install::Fetched, load::PluginInfo};

fn report_skipped_submodules(Fetched { pin, left_out }: Fetched) -> Pin {
    for path in left_out {
        terminal::note("left out", format_args!("{path}, which is a git submodule"));
    }
    pin
}

fn find_plugin<'a>(snapshot: &'a Snapshot, name: &str) -> Result<&'a PluginInfo> {
    let plugin = snapshot.plugins.iter().find(|plugin| plugin.granted_as == name);
    plugin.with_context(|| {
        format!("the config leaves `{name}` out, or has its table under another name")
    })
}

fn show_warnings(snapshot: &Snapshot, plugin: &PluginInfo) {
    let own =
        snapshot.warnings.iter().filter(|warning| warning.plugin.as_ref() == Some(&plugin.name));
    terminal::problems(&own.cloned().collect::<Vec<_>>());
}

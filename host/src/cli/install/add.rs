//! `toolcrib add`

use anyhow::{Result, ensure};
use clap::Args;

use super::{find_plugin, pins::Pins, report_skipped_submodules, show_warnings};
use crate::{
    cli::{Exit, ProjectOptions, allow, terminal, validate},
    config::Lock,
    install::Source,
    tool::ConfigTable,
};

const SOURCES: &str = "\
Sources:
  acme/tools                       a repository on GitHub; acme/tools/plugins/review is a folder of it
  https://git.example/tools#v2     any git URL or path, at a branch, tag or commit; #v2:review adds a folder
  review@acme/market               an entry of the marketplace in that repository
  https://example.com/text.wasm    a component, or a .tar.gz, .tgz or .zip of a plugin
  ghcr.io/acme/text:1.0            an OCI artifact; without a tag, start with oci://";

#[derive(Args)]
#[command(after_help = SOURCES)]
pub struct Add {
    /// Where the plugin is
    source: String,
    /// What to call it [default: the last part of its source]
    #[arg(long)]
    name: Option<String>,
}

impl Add {
    pub async fn run(self, project: &ProjectOptions) -> Result<Exit> {
        let (source, (lock, mut pins)) = (self.source.parse::<Source>()?, Pins::lock(project)?);
        let name = self.name.unwrap_or_else(|| source.name());
        ensure!(
            Lock::accepts_name(&name),
            "`{name}` cannot be a plugin's name. Choose one with --name"
        );
        ensure!(
            !pins.lock.plugin.contains_key(&name),
            "`{name}` is pinned already. Use `toolcrib update` or `toolcrib remove`, or choose another name with --name"
        );
        ensure!(
            !pins.config.plugin.get(&name).is_some_and(|table| table.has_privileges()),
            "it would get what the config gives to {}. Remove that table, or choose another name with --name",
            ConfigTable::plugin(&name)
        );
        let pin = report_skipped_submodules(pins.installer.latest(&source).await?);
        pins.add(&name, pin.clone())?;
        let snapshot = pins.review(project).await?;
        let plugin = find_plugin(&snapshot, &name)?;
        ensure!(
            !plugin.contents.is_empty(),
            "{source} holds no plugin. Name its folder, or its entry if this is a marketplace"
        );
        pins.save(project, &lock)?;
        drop(lock);
        validate::write_plugin(plugin)?;
        show_warnings(&snapshot, plugin);
        terminal::note("added", format_args!("{name}, at {}", pin.pinned));
        allow::offer_after_adding(project, plugin).await
    }
}

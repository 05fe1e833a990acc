//! `toolcrib add`, `update`, `fetch`, `remove` and `push`

mod pins;

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::{Args, ValueHint};
use pins::Pins;

use super::{Exit, Project, allow, terminal, validate};
use crate::{
    Host,
    config::{Lock, Pin},
    grant::Grant,
    install::{self, Fetched, Source},
    registry::{PluginInfo, Snapshot},
    tool::names::config_table,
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

#[derive(Args)]
pub struct Update {
    /// The plugins to update [default: all that are pinned]
    plugins: Vec<String>,
}

#[derive(Args)]
pub struct Remove {
    /// The plugin's name
    plugin: String,
}

#[derive(Args)]
pub struct Push {
    /// The plugin's .wasm file or folder
    #[arg(value_hint = ValueHint::AnyPath)]
    path: PathBuf,
    /// Where to publish it, such as ghcr.io/acme/text:1.0
    reference: String,
}

impl Add {
    pub async fn run(self, project: &Project) -> Result<Exit> {
        let (source, mut pins) = (self.source.parse::<Source>()?, Pins::read(project)?);
        let name = self.name.unwrap_or_else(|| source.name());
        ensure!(Lock::takes(&name), "`{name}` cannot be a plugin's name. Choose one with --name");
        ensure!(
            !pins.lock.plugin.contains_key(&name),
            "`{name}` is pinned already. Use `toolcrib update` or `toolcrib remove`, or choose another name with --name"
        );
        ensure!(
            !pins.config.plugin.get(&name).is_some_and(|table| table.has_privileges()),
            "it would get what the config gives to {}. Remove that table, or choose another name with --name",
            config_table("plugin", &name)
        );
        let pin = tell(pins.installer.latest(&source).await?);
        pins.add(&name, pin.clone())?;
        let snapshot = pins.review(project).await?;
        let plugin = given_as(&snapshot, &name)?;
        ensure!(
            !plugin.contents.is_empty(),
            "{source} holds no plugin. Name its folder, or its entry if this is a marketplace"
        );
        pins.save(project)?;
        validate::write_plugin(plugin)?;
        show_warnings(&snapshot, plugin);
        terminal::note("added", format_args!("{name}, at {}", pin.pinned));
        allow::offer_after_adding(project, plugin).await
    }
}

impl Update {
    pub async fn run(self, project: &Project) -> Result<Exit> {
        let mut pins = Pins::read(project)?;
        let names = match self.plugins {
            named if named.is_empty() => pins.lock.plugin.keys().cloned().collect(),
            named => named,
        };
        // What cannot be loaded now has had no need shown, so all of its needs are new.
        let (before, mut moved) = (pins.resolve(project).await.ok(), Vec::new());
        for name in names {
            let old = pins.get(&name)?.clone();
            let fetched = async { pins.installer.latest(&old.source.parse()?).await };
            let new = tell(
                fetched
                    .await
                    .with_context(|| format!("nothing was changed, because of `{name}`"))?,
            );
            if new.content == old.content {
                terminal::note("unchanged", &name);
            } else {
                moved.push((name.clone(), new.pinned.clone()));
                pins.lock.plugin.insert(name, new);
            }
        }
        if moved.is_empty() {
            return Ok(Exit::Done);
        }
        let after = pins.review(project).await?;
        pins.save(project)?;
        for (name, pinned) in moved {
            terminal::note("updated", format_args!("{name}, to {pinned}"));
            let Ok(plugin) = given_as(&after, &name) else { continue };
            let old = before.as_ref().and_then(|before| given_as(before, &name).ok());
            let is_old = |grant: &Grant| {
                old.is_some_and(|old| old.needs.iter().any(|need| need.grant == *grant))
            };
            for need in plugin.needs.iter().filter(|need| !is_old(&need.grant)) {
                let state = if plugin.grants.meet(&need.grant) {
                    "It has that already".to_owned()
                } else {
                    format!("`toolcrib allow {name}` grants it")
                };
                terminal::note(
                    "new need",
                    format_args!("{}: {}\n{state}", need.grant, need.reason),
                );
            }
            show_warnings(&after, plugin);
        }
        Ok(Exit::Done)
    }
}

pub async fn fetch(project: &Project) -> Result<Exit> {
    let pins = Pins::read(project)?;
    for (name, pin) in &pins.lock.plugin {
        if pins.installer.restore(pin).await.with_context(|| format!("cannot fetch `{name}`"))? {
            terminal::note("fetched", name);
        }
    }
    terminal::note("in place", terminal::count(pins.lock.plugin.len(), "pinned plugin"));
    Ok(Exit::Done)
}

impl Remove {
    pub fn run(self, project: &Project) -> Result<Exit> {
        let mut pins = Pins::read(project)?;
        let table = pins.remove(&self.plugin)?;
        pins.save(project)?;
        terminal::note("removed", &self.plugin);
        if let Some(table) = table {
            terminal::note("removed", format_args!("its table in the config, which was:\n{table}"));
        }
        Ok(Exit::Done)
    }
}

impl Push {
    pub async fn run(self) -> Result<Exit> {
        let to: Source = self.reference.parse()?;
        let builder = Host::builder().on_compile(terminal::compile_spinner());
        let snapshot = builder.only_paths(vec![self.path.clone()]).resolve().await?.snapshot();
        snapshot.plugins.iter().try_for_each(validate::write_plugin)?;
        for path in install::push(&self.path, &to).await? {
            terminal::note("left out", format_args!("{}, which is hidden", path.display()));
        }
        terminal::note("pushed", to);
        Ok(Exit::Done)
    }
}

fn tell(Fetched { pin, left_out }: Fetched) -> Pin {
    for path in left_out {
        terminal::note("left out", format_args!("{path}, which is a git submodule"));
    }
    pin
}

fn given_as<'a>(snapshot: &'a Snapshot, name: &str) -> Result<&'a PluginInfo> {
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

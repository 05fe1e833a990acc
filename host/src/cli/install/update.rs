//! `toolcrib update`

use anyhow::{Context, Result, ensure};
use clap::Args;

use super::{find_plugin, pins::Pins, report_skipped_submodules, show_warnings};
use crate::{
    cli::{Exit, ProjectOptions, terminal},
    grant::Grant,
};

#[derive(Args)]
pub struct Update {
    /// The plugins to update [default: all that are pinned]
    plugins: Vec<String>,
}

impl Update {
    pub async fn run(self, project: &ProjectOptions) -> Result<Exit> {
        let (lock, mut pins) = Pins::lock(project)?;
        let names = match self.plugins {
            named if named.is_empty() => pins.lock.plugin.keys().cloned().collect(),
            named => named,
        };
        // If the old pins do not load, every need is reported as new.
        let (before, mut updated) = (pins.resolve(project).await.ok(), Vec::new());
        for name in names {
            let old = pins.get(&name)?.clone();
            let fetched = async { pins.installer.latest(&old.source.parse()?).await };
            let new = report_skipped_submodules(
                fetched
                    .await
                    .with_context(|| format!("nothing was changed, because of `{name}`"))?,
            );
            if new.content == old.content {
                terminal::note("unchanged", &name);
            } else {
                ensure!(
                    project.request(pins.config.clone()).project.trusts_source(&old.source)
                        || pins.installer.is_genuine(&old).await,
                    "nothing was changed, because you did not add `{name}` here, and its source does not have what is pinned. Check its `source` in the lockfile, and then run `toolcrib trust`"
                );
                updated.push((name.clone(), new.pinned.clone()));
                pins.lock.plugin.insert(name, new);
            }
        }
        if updated.is_empty() {
            return Ok(Exit::Done);
        }
        let after = pins.review(project).await?;
        pins.save(project, &lock)?;
        for (name, pinned) in updated {
            terminal::note("updated", format_args!("{name}, to {pinned}"));
            let Ok(plugin) = find_plugin(&after, &name) else { continue };
            let old = before.as_ref().and_then(|before| find_plugin(before, &name).ok());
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

//! Fingerprints the code that receives a plugin's grants.

use std::collections::BTreeSet;

use crate::{
    config::PluginConfig,
    files::WatchedFiles,
    grant::Withheld,
    load::{
        LoadRequest, LoadedPlugin, PluginNames, Selection, discover::discover_quietly,
        read::read_plugins,
    },
    plugin::Transport,
    project::{Project, trust::Fingerprint},
    sandbox::Sandbox,
    tool::ConfigTable,
    upstream::StartCheck,
};

/// `None` if the plugin's code needs no trust: it has no grants, or is an `[mcp.NAME]` server that
/// starts no program. Pass `sandbox` to reuse its cached component digests.
pub fn fingerprint(
    project: &Project,
    plugin: &LoadedPlugin,
    sandbox: Option<&Sandbox>,
    inputs: &WatchedFiles,
) -> Option<Fingerprint> {
    let (table, servers) = (plugin.table.clone(), &plugin.info.contents.servers);
    let starts_programs = servers
        .iter()
        .any(|server| matches!(server.declaration.transport(), Ok(Transport::Stdio(_))));
    let mut code = match plugin.pin {
        _ if table.is_server() => starts_programs.then(|| Fingerprint::new(table, None))?,
        _ if !plugin.options.has_grants() => return None,
        Some(pin) => Fingerprint::of_pin(table, pin),
        None => {
            let mut code = Fingerprint::new(table, plugin.info.root.as_deref());
            for source in &plugin.sources {
                let digest =
                    sandbox.map_or_else(|| source.digest(), |sandbox| sandbox.digest(source));
                code.add_component(source.path(), digest.ok());
            }
            servers.iter().for_each(|server| code.add_declaration(server));
            if starts_programs {
                code.add_folder(&plugin.folder, project.folder().ok().as_deref(), inputs);
            }
            code
        }
    };
    if starts_programs {
        code.add_programs(project, &plugin.folder, servers, inputs);
    }
    Some(code)
}

/// The current fingerprints of the plugins and servers whose config tables have these names.
pub(super) fn fingerprints(request: &LoadRequest, names: BTreeSet<String>) -> Vec<Fingerprint> {
    let selection = Selection::Plugins(PluginNames { names: names.clone(), listed: false });
    let (request, inputs) = (LoadRequest { selection, ..request.clone() }, WatchedFiles::default());
    let discovery = discover_quietly(&request);
    let has_grants = |name| request.config().plugin.get(name).is_some_and(PluginConfig::has_grants);
    let granted = discovery
        .found
        .iter()
        .filter(|found| names.contains(&found.given) && has_grants(&found.given));
    let mut pins: Vec<_> = granted
        .filter_map(|found| {
            Some(Fingerprint::of_pin(ConfigTable::plugin(&found.given), found.origin.pin()?))
        })
        .collect();
    let (plugins, _) = read_plugins(&request, discovery, &inputs, &mut Vec::new());
    let named = plugins.iter().filter(|plugin| names.contains(plugin.table.name()));
    let mut all: Vec<_> =
        named.filter_map(|plugin| fingerprint(&request.project, plugin, None, &inputs)).collect();
    // A pin can be trusted before it has been fetched.
    pins.retain(|pin| !all.iter().any(|read| read.is_of_same_plugin(pin)));
    all.append(&mut pins);
    all
}

/// Checks the code again each time one of its servers is about to start. It may have changed since
/// the load, and the reload that followed may have been refused.
pub fn start_check(request: &LoadRequest, trusted: &Fingerprint) -> StartCheck {
    let (request, trusted) = (request.clone(), trusted.clone());
    StartCheck::new(trusted.digest(), move || {
        let all = fingerprints(&request, [trusted.table.name().to_owned()].into());
        let now = all.iter().find(|now| now.is_of_same_plugin(&trusted));
        let now = now.ok_or_else(|| Withheld::CodeChanged("its plugin".to_owned()))?;
        now.change_since(Some(&trusted)).map_or(Ok(()), Err)
    })
}

//! The one resolver: every command, every reload and the library get their plan, or their errors, here.

use std::sync::Arc;

use super::{
    Builder, Cause, Database, PluginInfo, Problem, ServerError, Severity,
    audit::open_audit,
    discover::discover,
    grants::Granter,
    plan::{Plan, Planned},
    servers, settings,
    trust::Fingerprint,
    unit::{self, Table, Unit},
};
use crate::{
    files::Inputs,
    grant::{Grants, Need, Withheld},
    plugin,
    sandbox::{Component, ComponentError, Sandbox, Terms, Wanted},
    tool::{Limits, Slots, Tool},
    upstream::{Server, Upstreams},
};

/// Finds, reads and checks everything, and starts no server. What is unchanged since `before` is
/// kept as it is, with its instances and connections.
pub async fn resolve(
    builder: &Builder,
    upstreams: &Upstreams,
    before: Option<&Plan>,
    inputs: &Inputs,
) -> Plan {
    let mut plan = Plan::new(builder);
    let (found, unlisted) = discover(builder, inputs, &mut plan.problems);
    let mark = match builder.require_trust_for(&found) {
        Ok(mark) => mark.filter(|_| !builder.is_for_paths_alone),
        Err(untrusted) => {
            plan.problems = untrusted.problems;
            return plan;
        }
    };
    let granter = Granter::new(builder, &found);
    let units = unit::read(builder, found, &unlisted, inputs, &mut plan);
    let problems = &mut plan.problems;
    if let Some(folder) = builder.agent_folder() {
        let (agents, findings) = plugin::project_agents(&folder, inputs);
        plan.agents = agents.into();
        problems.extend(findings.into_iter().map(Problem::from));
    }
    plan.users.extend(
        units.iter().filter_map(|unit| Some((unit.name.clone(), unit.options.users.clone()?))),
    );
    let Some(sandbox) = open_sandbox(builder, before, problems) else { return plan };
    let admit = |unit: Unit| {
        let code =
            mark.as_ref().and_then(|_| Fingerprint::of(builder, &unit, Some(&sandbox), inputs));
        match mark.as_ref().zip(code.as_ref()).and_then(|(mark, code)| mark.change_in(code)) {
            Some(change) => Some(Admitted::without_grants(builder, unit, change, problems)),
            None => Admitted::new(builder, &granter, upstreams, unit, code, problems),
        }
    };
    let admitted: Vec<_> = units.into_iter().filter_map(admit).collect();

    let wanted = admitted.iter().flat_map(|plugin| {
        plugin.unit.sources.iter().map(|source| Wanted {
            plugin: plugin.unit.name.clone(),
            table: plugin.unit.table.heading(),
            source: source.clone(),
            limits: plugin.limits,
        })
    });
    let mut components = sandbox.load(wanted.collect()).await.into_iter();
    for plugin in admitted {
        let own = components.by_ref().take(plugin.unit.sources.len()).collect();
        plan.plugins.extend(plugin.bind(builder, &sandbox, own, problems));
    }
    plan.audit = open_audit(builder, before, problems);
    plan.sandbox = Some(sandbox);
    plan
}

/// A unit with its grants, whose servers have all that they need.
struct Admitted {
    unit: Unit,
    limits: Limits,
    grants: Grants,
    needs: Vec<Need>,
    servers: Vec<Arc<Server>>,
    /// The code that its grants were trusted for, under a config that needs trust.
    trusted_code: Option<Fingerprint>,
}

impl Admitted {
    /// A unit whose code has changed since it was trusted. Its servers are not started.
    fn without_grants(
        builder: &Builder,
        unit: Unit,
        change: Withheld,
        problems: &mut Vec<Problem>,
    ) -> Self {
        problems.push(Problem::warning(change.clone()).of(&unit.name));
        Self {
            limits: limits_of(builder, &unit),
            unit,
            grants: Grants { withheld: vec![change], ..Grants::default() },
            needs: Vec::new(),
            servers: Vec::new(),
            trusted_code: None,
        }
    }

    /// `None` if the plugin stays out, which it does whole.
    fn new(
        builder: &Builder,
        granter: &Granter,
        upstreams: &Upstreams,
        unit: Unit,
        trusted_code: Option<Fingerprint>,
        problems: &mut Vec<Problem>,
    ) -> Option<Self> {
        let limits = limits_of(builder, &unit);
        let grants = granter.grants(&unit, problems);
        let (mut needs, mut servers, mut is_whole) = (Vec::new(), Vec::new(), true);
        for server in &unit.contents.servers {
            let at_server = |severity, cause| Problem {
                severity,
                file: server.file.clone(),
                line: server.line,
                ..Problem::error::<Cause>(cause).of(&unit.name)
            };
            let check = trusted_code.as_ref().map(|code| code.guard(builder, &unit));
            let prepared = servers::prepare(builder, &unit, server, &grants, &limits, check);
            needs.extend(prepared.needs);
            match prepared.target {
                Ok(Some(target)) => servers.push(upstreams.server(target)),
                Ok(None) => problems
                    .push(at_server(Severity::Warning, Cause::NotConfigured(server.name.clone()))),
                Err(errors) => {
                    is_whole = false;
                    let others = unit
                        .contents
                        .servers
                        .iter()
                        .map(|other| other.name.clone())
                        .filter(|other| *other != server.name);
                    let way_out = match unit.table {
                        Table::Server(_) => "disabled = true".to_owned(),
                        Table::Plugin(_) if unit.contents.servers.len() == 1 => {
                            "mcp = false".to_owned()
                        }
                        Table::Plugin(_) => {
                            format!("mcp = {}", others.collect::<serde_json::Value>())
                        }
                    };
                    let is_unset =
                        errors.iter().any(|error| matches!(error, ServerError::Unset(_)));
                    let severity = if (unit.is_listed || is_unset) && !builder.is_lenient {
                        Severity::Error
                    } else {
                        Severity::Warning
                    };
                    problems.push(at_server(
                        severity,
                        Cause::KeptOut {
                            server: server.name.clone(),
                            errors,
                            table: unit.table.heading(),
                            way_out,
                        },
                    ));
                }
            }
        }
        (is_whole || builder.is_lenient).then_some(Self {
            unit,
            limits,
            grants,
            needs,
            servers,
            trusted_code,
        })
    }

    /// Gives the plugin's components their grants and settings.
    fn bind(
        mut self,
        builder: &Builder,
        sandbox: &Arc<Sandbox>,
        loaded: Vec<Result<Arc<Component>, ComponentError>>,
        problems: &mut Vec<Problem>,
    ) -> Option<Planned> {
        let mut components = Vec::new();
        for (source, component) in self.unit.sources.iter().zip(loaded) {
            let is_trusted = |component: &Component| {
                self.trusted_code.as_ref().is_none_or(|code| code.allows(source, component.digest))
            };
            match component {
                Ok(component) if is_trusted(&component) => components.push(component),
                Ok(_) => problems.push(
                    Problem::error(Cause::ChangedMeanwhile).of(&self.unit.name).at(source.path()),
                ),
                Err(error) => {
                    problems.push(Problem::error(error).of(&self.unit.name).at(source.path()))
                }
            }
        }
        if components.len() < self.unit.sources.len() {
            return None;
        }
        let settings = settings::share_out(&components, &self.unit.options.settings);
        let mut tools = Vec::new();
        for (component, given) in components.iter().zip(&settings.shares) {
            tools.extend(self.tools(builder, sandbox, component, given, problems)?);
        }
        if settings.has_no_taker
            && !self.unit.contents.off.iter().any(|off| off.part == plugin::Part::Tools)
        {
            problems.push(
                self.in_settings(builder, Problem::error(settings::SettingsError::Unexpected)),
            );
        }

        let Self { unit, limits, grants, needs, servers, .. } = self;
        let declared = |own: String, of: fn(&Component) -> &String| {
            if own.is_empty() {
                components.first().map(|first| of(first).clone()).unwrap_or(own)
            } else {
                own
            }
        };
        let info = PluginInfo {
            version: declared(unit.version, |component| &component.manifest.version),
            description: declared(unit.description, |component| &component.manifest.description),
            granted_as: unit.table.keys()[1].to_owned(),
            name: unit.name,
            root: unit.root,
            tools: Vec::new(),
            left_out: Vec::new(),
            unknown: Vec::new(),
            is_listed: unit.is_listed && matches!(unit.table, Table::Plugin(_)),
            contents: Arc::new(unit.contents),
            needs,
            grants,
            users: unit.options.users.clone(),
        };
        Some(Planned {
            share: sandbox.share(&unit.table.heading()),
            info,
            table: unit.table,
            options: unit.options,
            limits,
            tools,
            servers,
        })
    }

    fn tools(
        &mut self,
        builder: &Builder,
        sandbox: &Arc<Sandbox>,
        component: &Arc<Component>,
        given: &settings::Given,
        problems: &mut Vec<Problem>,
    ) -> Option<Vec<Tool>> {
        let name = &self.unit.name;
        problems.extend(component.take_cache_error().map(|error| Problem::warning(error).of(name)));
        if builder.only_for.is_none() {
            problems.extend(
                component
                    .manifest
                    .skipped
                    .iter()
                    .map(|why| Problem::warning(Cause::NotATool(why.clone())).of(name)),
            );
        }
        let (settings, needs) = settings::resolve(component, given).unwrap_or_else(|error| {
            problems.push(self.in_settings(
                builder,
                if given.is_empty() { builder.missing(error) } else { Problem::error(error) },
            ));
            Default::default()
        });
        let unmet: Vec<_> =
            needs.iter().filter(|need| !self.grants.meet(&need.grant)).cloned().collect();
        let lacking: Vec<_> =
            unmet.iter().filter(|need| !need.optional).map(|need| need.grant.clone()).collect();
        // One call's own error says this better.
        if !lacking.is_empty() && builder.only_for.is_none() && self.grants.withheld.is_empty() {
            problems.push(Problem::warning(Cause::Unmet(lacking)).of(name));
        }
        self.needs.extend(needs);
        if component.keeps_state(self.unit.options.isolation)
            && !builder.config.http.sticky
            && matches!(builder.database(), Ok(Database::Postgres(_)))
        {
            let problem = builder.missing(Cause::NotSticky).of(name);
            problems.push(problem.in_config(&builder.config, &["http", "database"]));
        }
        let terms = Terms {
            limits: self.limits,
            isolation: self.unit.options.isolation,
            grants: self.grants.clone(),
            functions: builder.functions.clone(),
            settings,
            unmet,
        };
        sandbox
            .tools(component, terms)
            .map_err(|error| problems.push(Problem::error(error).of(name)))
            .ok()
    }

    fn in_settings(&self, builder: &Builder, problem: Problem) -> Problem {
        problem.of(&self.unit.name).in_table(&builder.config, &self.unit.table, &["settings"])
    }
}

fn limits_of(builder: &Builder, unit: &Unit) -> Limits {
    builder.overrides.over(unit.options.limits.over(builder.config.limits.call))
}

fn open_sandbox(
    builder: &Builder,
    before: Option<&Plan>,
    problems: &mut Vec<Problem>,
) -> Option<Arc<Sandbox>> {
    let room = |limits: &crate::config::HostLimits| (limits.concurrency, limits.queue);
    let (concurrency, queue) = room(&builder.config.limits);
    if let Some(before) =
        before.filter(|before| room(&before.config.limits) == (concurrency, queue))
    {
        return before.sandbox.clone();
    }
    let sandbox = Sandbox::new(Slots::new(concurrency, queue), builder.on_compile.clone());
    let mut sandbox = sandbox.map_err(|error| problems.push(Problem::error(error))).ok()?;
    problems.extend(builder.has_relative_cache.then(|| Problem::warning(Cause::RelativeCache)));
    if let Some(folder) = &builder.cache {
        problems.extend(sandbox.open_cache(folder.clone()).err().map(Problem::warning));
    }
    Some(Arc::new(sandbox))
}

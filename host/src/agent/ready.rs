//! An agent that is set up: its tools, its model, and the sub-agents that it can reach.

use std::{
    collections::{BTreeMap, HashSet},
    sync::Arc,
};

use super::{AgentError, delegate::subagent_tool, model::Model};
use crate::{
    host::{BoundAgent, Host, pick},
    tool::{Caller, Effect, Failure, names},
    view::{Toolset, View},
};

/// An agent that is set up, and can be run any number of times. Clones are cheap.
///
/// It keeps the tools that it was set up with, and each call has the grants of that moment.
#[derive(Clone)]
pub struct Ready(Arc<PreparedAgent>);

struct PreparedAgent {
    member: Member,
    toolset: Arc<Toolset>,
    team: Arc<Team>,
    /// Its sub-agents that are Rust values.
    own: Vec<Ready>,
}

/// The agents from files that an agent can reach, at any depth.
struct Team {
    host: Host,
    members: BTreeMap<String, Member>,
}

#[derive(Clone)]
struct Member {
    bound: Arc<BoundAgent>,
    model: Model,
}

impl Ready {
    /// The agent of this full name, if the view's caller may run it.
    pub(super) fn named(view: &View, name: &str) -> Result<Self, AgentError> {
        pick("agent", name, view.agents().map(|agent| (agent.full_name(), ())))?;
        Self::new(view, view.snapshot.bound_agent(name)?, Vec::new())
    }

    pub(super) fn new(
        view: &View,
        bound: Arc<BoundAgent>,
        own: Vec<Self>,
    ) -> Result<Self, AgentError> {
        let (snapshot, mut models) = (&view.snapshot, BTreeMap::<String, Model>::new());
        let mut with_model = |bound: Arc<BoundAgent>| {
            let name = || bound.definition.full_name();
            if !bound.unserved.is_empty() {
                return Err(AgentError::Unserved(name(), bound.unserved.join("; ")));
            }
            let key = bound.model.clone().ok_or_else(|| AgentError::NoModel(name()))?;
            if !models.contains_key(&key) {
                let variables = &snapshot.plan.request.project.variables;
                let model = Model::new(
                    &snapshot.config.model[&key],
                    variables,
                    &view.host.services().clients,
                );
                models
                    .insert(key.clone(), model.map_err(|why| AgentError::Model(key.clone(), why))?);
            }
            Ok(Member { model: models[&key].clone(), bound })
        };
        let member = with_model(bound)?;
        let members = snapshot.team_of(&member.bound.agents)?.into_iter();
        let members = members
            .map(|(name, bound)| Ok((name, with_model(bound)?)))
            .collect::<Result<_, AgentError>>()?;
        Self::in_team(member, Arc::new(Team { host: view.host.clone(), members }), own)
    }

    /// A sub-agent from a file is set up only when it is called, since a team can be large.
    fn in_team(member: Member, team: Arc<Team>, own: Vec<Self>) -> Result<Self, AgentError> {
        let from_files = team.subagents_of(&member.bound).map(|sub| {
            let (member, team) = (sub.clone(), team.clone());
            subagent_tool(&sub.bound.definition, move || {
                let ready = Self::in_team(member.clone(), team.clone(), Vec::new());
                ready.map_err(|error| Failure::Failed(error.to_string()))
            })
        });
        let from_code = own.iter().map(|sub| {
            let ready = sub.clone();
            subagent_tool(&sub.bound().definition, move || Ok(ready.clone()))
        });
        let view = team.host.view(Caller::default());
        let toolset = view.make_toolset(Some(member.bound.clone()), from_files.chain(from_code))?;
        Ok(Self(Arc::new(PreparedAgent { member, toolset: Arc::new(toolset), team, own })))
    }

    /// Its full name.
    pub fn name(&self) -> String {
        self.bound().definition.full_name()
    }

    /// The keys of the tools that its model is offered, with those for skills and sub-agents.
    pub fn tools(&self) -> Vec<String> {
        self.view(Caller::default()).tools().map(|entry| entry.key().to_owned()).collect()
    }

    /// Its tools as `caller` sees them, on the current snapshot.
    pub(super) fn view(&self, caller: Caller) -> View {
        self.host().view(caller).with_toolset(self.0.toolset.clone())
    }

    pub(super) fn host(&self) -> &Host {
        &self.0.team.host
    }

    pub(super) fn bound(&self) -> &BoundAgent {
        &self.0.member.bound
    }

    pub(super) fn model(&self) -> &Model {
        &self.0.member.model
    }

    /// The tool keys of the sub-agents that can reach a tool which is not `read`, at any depth.
    pub(super) fn subagents_that_change(&self, view: &View) -> Vec<String> {
        let changing = self.node().children(view).filter(|node| node.can_change(view));
        changing.map(|node| names::agent_key(&node.bound.definition.full_name())).collect()
    }

    fn node(&self) -> Node<'_> {
        Node { bound: self.bound(), team: &self.0.team, own: &self.0.own }
    }
}

impl Team {
    fn subagents_of<'a>(&'a self, agent: &'a BoundAgent) -> impl Iterator<Item = &'a Member> {
        agent.agents.iter().filter_map(|name| self.members.get(name))
    }
}

/// An agent in the graph of who hands work to whom.
#[derive(Clone, Copy)]
struct Node<'a> {
    bound: &'a BoundAgent,
    team: &'a Team,
    own: &'a [Ready],
}

impl<'a> Node<'a> {
    fn children(self, view: &View) -> impl Iterator<Item = Node<'a>> {
        let team = self.team;
        let from_files = team.subagents_of(self.bound).map(move |sub| Node {
            bound: &sub.bound,
            team,
            own: &[],
        });
        let all = from_files.chain(self.own.iter().map(Ready::node));
        all.filter(|node| view.sees(node.bound.definition.plugin.as_deref()))
    }

    fn can_change(self, view: &View) -> bool {
        let (mut pending, mut seen) = (vec![self], HashSet::new());
        while let Some(node) = pending.pop() {
            if node
                .bound
                .tools
                .entries()
                .iter()
                .any(|tool| tool.definition().effect != Effect::Read)
            {
                return true;
            }
            pending.extend(
                node.children(view).filter(|node| seen.insert(std::ptr::from_ref(node.bound))),
            );
        }
        false
    }
}

//! Wraps agents as tools, so that parent agents and MCP clients can call them.

use std::pin::Pin;

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Answer, Ready, Run, Stop, gate::Gate};
use crate::{
    plugin::AgentDefinition,
    tool::{CallContext, Effect, Entry, Failure, Output, Tool, names},
    view::View,
};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Task {
    /// The whole task. The agent sees nothing else of this conversation.
    input: String,
}

type AnswerFuture = Pin<Box<dyn Future<Output = Result<Answer, Failure>> + Send>>;

/// One tool for each agent in the snapshot that has a model. Each call starts a separate run.
pub fn agent_tools(view: &View) -> impl Iterator<Item = Entry> {
    let agents = view.snapshot.agents().filter(|agent| view.snapshot.model_for(agent).is_some());
    agents.map(|agent| {
        let (host, name) = (view.host.clone(), agent.full_name());
        agent_tool(agent, move |context, input| {
            let (host, name) = (host.clone(), name.clone());
            Box::pin(async move {
                let _permit = match &context.caller.quota {
                    Some(quota) => Some(quota.agents.acquire().await),
                    None => None,
                };
                let ready = Ready::named(&host.view(context.caller.clone()), &name);
                let ready = ready.map_err(|error| Failure::Failed(error.to_string()))?;
                let limit = host.snapshot().config.run.tool_timeout;
                let run = ready.run(input, Run::default().with_caller(context.caller));
                tokio::time::timeout(limit, run).await.map_err(|_| Failure::Timeout(limit))
            })
        })
    })
}

/// A tool that runs a sub-agent as part of the calling run. `prepare` runs at each call.
pub(super) fn subagent_tool(
    agent: &AgentDefinition,
    prepare: impl Fn() -> Result<Ready, Failure> + Send + Sync + 'static,
) -> Entry {
    agent_tool(agent, move |context, input| {
        let ready = prepare();
        Box::pin(async move {
            let outside = || Failure::Denied("only an agent can call a sub-agent".to_owned());
            let scope = Gate::subagent_scope(&context).ok_or_else(outside)?;
            let limit = scope.run.limits.max_depth;
            if context.depth > limit {
                return Err(Failure::Denied(format!(
                    "sub-agents may be only {limit} deep, by `max_depth` under [run]. Do the task yourself"
                )));
            }
            Ok(ready?.run_loop(scope, Vec::new(), input, None).await)
        })
    })
}

fn agent_tool(
    agent: &AgentDefinition,
    start: impl Fn(CallContext, String) -> AnswerFuture + Send + Sync + 'static,
) -> Entry {
    let name = agent.full_name();
    let description = format!(
        "Hands a task to the agent `{name}`, and returns its answer. {}",
        agent.description
    );
    let tool = Tool::native(
        names::agent_key(&name),
        description.trim_end(),
        move |context, Task { input }| {
            let running = start(context, input);
            async { output_of(running.await?) }
        },
    );
    // Delegating is a read: the sub-agent's own calls each go through the gate.
    Entry::unprefixed(tool.with_effect(Effect::Read), agent.plugin.as_deref())
}

fn output_of(Answer { stop, text, .. }: Answer) -> Result<Output, Failure> {
    match stop {
        Stop::Done => Ok(text.into()),
        Stop::Cancelled => Err(Failure::Cancelled),
        _ if text.is_empty() => Err(Failure::Failed(stop.to_string())),
        _ => Err(Failure::Failed(format!("{stop}. Its last words were:\n{text}"))),
    }
}

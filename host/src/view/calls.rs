//! Calls a tool through a view.

use serde_json::Value;

use super::View;
use crate::{
    host::Host,
    tool::{CallContext, CallError, Entry, Failure, Outcome, Output, dispatch, unknown_tool},
};

impl Host {
    /// Calls a tool, by its key or wire name, as the local caller.
    pub async fn call(&self, tool: &str, arguments: Value) -> Result<Output, CallError> {
        self.call_with(tool, arguments, &CallContext::default()).await.result
    }

    /// Calls a tool with `context`, and also reports the resources that it used. A call that has
    /// started keeps its snapshot, even across a reload.
    pub async fn call_with(&self, tool: &str, arguments: Value, context: &CallContext) -> Outcome {
        self.view(context.caller.clone()).call(tool, arguments, context).await
    }
}

impl View {
    /// A call context that enforces the caller's quota.
    pub(crate) fn context(&self) -> CallContext {
        CallContext::new(self.caller.clone())
    }

    pub(crate) async fn call(
        &self,
        name: &str,
        arguments: Value,
        context: &CallContext,
    ) -> Outcome {
        let renewed;
        let entry = match self.get(name) {
            // An agent chose its tools from an earlier snapshot, whose grants may be gone by now.
            Ok(entry) if self.agent().is_some() && entry.tool.table.is_some() => {
                renewed = self.counterpart(entry).map(|now| entry.with_tool(now.tool.clone()));
                let removed = || Failure::Unavailable("a reload has removed it".to_owned());
                renewed.as_ref().ok_or_else(|| CallError::new(entry.key().to_owned(), removed()))
            }
            other => other,
        };
        let recorders = &self.snapshot.recorders;
        dispatch(entry, arguments, context, recorders, |entry| self.is_still_allowed(entry)).await
    }

    /// Finds a tool by key or wire name. The error says if it is unknown or only unavailable.
    pub(crate) fn get(&self, name: &str) -> Result<&Entry, CallError> {
        self.find(name).ok_or_else(|| {
            let error = unknown_tool(name, self.tools());
            let plugins = self.snapshot.plan.plugins.iter().filter(|_| self.agent().is_none());
            let mut visible = plugins.filter(|plugin| self.sees(Some(plugin.name())));
            match visible.find_map(|plugin| self.snapshot.why_unavailable(plugin, name)) {
                Some(why) => CallError { failure: Failure::Unavailable(why), ..error },
                None => error,
            }
        })
    }

    /// This snapshot's entry for a tool of another snapshot, whatever key it has here.
    fn counterpart(&self, entry: &Entry) -> Option<&Entry> {
        let mut entries = self.snapshot.entries_of(self.snapshot.plugin(entry.plugin())?);
        entries.find(|own| own.definition().name == entry.definition().name)
    }

    /// `false` if a reload since this view was made has revoked anything that the call would use.
    fn is_still_allowed(&self, entry: &Entry) -> bool {
        if self.host.is_current(&self.snapshot) {
            return true;
        }
        let now = self.host.view(self.caller.clone());
        let [old, new] = [self, &now].map(|view| view.snapshot.plugin(entry.plugin()));
        let keeps_grants =
            || old.zip(new).is_some_and(|(old, new)| new.grants.include(&old.grants));
        let is_offered = || {
            now.counterpart(entry)
                .is_some_and(|now| now.definition().effect <= entry.definition().effect)
        };
        now.sees(entry.plugin.as_deref())
            && (entry.tool.table.is_none() || (is_offered() && keeps_grants()))
    }
}

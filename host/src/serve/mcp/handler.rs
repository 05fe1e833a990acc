//! Answers one MCP client's requests.
#![expect(deprecated, reason = "MCP has deprecated logging, and its clients still show it")]

use std::{collections::HashSet, sync::Arc};

use parking_lot::Mutex;
use rmcp::{
    ErrorData, RoleServer, ServerHandler,
    model::{
        CallToolRequestParams, CallToolResponse, GetPromptRequestParams, GetPromptResponse,
        GetSkillRequestParams, GetSkillResult, Implementation, ListPromptsResult,
        ListResourcesResult, ListSkillsResult, ListToolsResult, PaginatedRequestParams,
        ReadResourceRequestParams, ReadResourceResponse, ReadResourceResult, SKILL_MD,
        ServerCapabilities, ServerConfig, SetLevelRequestParams, SubscriptionFilter, Tool,
    },
    service::{NotificationContext, RequestContext, SubscriptionContext},
};
use serde_json::Value;

use tokio_util::task::TaskTracker;

use super::{
    events::{Listener, LoggingLevel},
    prompts, resources, wire,
};
use crate::{
    load::LoadError,
    serve::Server,
    tool::{Caller, CancellationToken, Entry, ErrorKind, names::SKILL_TOOLS},
    view::View,
};

/// Each skill in a list has all of its files read.
const SKILLS_PER_PAGE: usize = 100;

type Context = RequestContext<RoleServer>;
type Answer<T> = Result<T, ErrorData>;

#[derive(Clone)]
pub struct Handler {
    server: Server,
    caller: Caller,
    session: Arc<Session>,
    pub calls: TaskTracker,

    /// Cancels a call in place of rmcp's token, where the transport has a way of its own.
    pub cancellation: Option<CancellationToken>,
}

/// What a client of the 2025 revisions expects to be remembered.
#[derive(Default)]
pub struct Session {
    level: Mutex<Option<LoggingLevel>>,
    /// The warnings that it has been sent.
    told: Mutex<HashSet<String>>,
}

impl Handler {
    pub fn new(server: Server, caller: Caller, session: Arc<Session>) -> Self {
        Self { server, caller, session, calls: TaskTracker::new(), cancellation: None }
    }

    /// The caller's view, once the MCP servers have answered or have timed out.
    async fn connected_view(&self) -> Answer<View> {
        self.server.connected_view(&self.caller).await.map_err(|error| self.give_up(error))
    }

    /// The caller's view, perhaps without the servers' tools.
    async fn view(&self) -> Answer<View> {
        self.server.view(&self.caller).await.map_err(|error| self.give_up(error))
    }

    /// A view in which to call the tool `name`. A slow server holds up only the calls that may be for it.
    async fn view_for(&self, name: &str) -> Answer<View> {
        match self.view().await? {
            view if view.find(name).is_some() => Ok(view),
            view if SKILL_TOOLS.contains(&name) && view.snapshot.has_skills() => {
                self.with_builtins(view)
            }
            _ => self.with_builtins(self.connected_view().await?),
        }
    }

    fn with_builtins(&self, view: View) -> Answer<View> {
        let view = self.server.with_builtins(view);
        view.map_err(|collision| ErrorData::internal_error(collision.to_string(), None))
    }

    fn give_up(&self, error: &LoadError) -> ErrorData {
        self.server.stop();
        ErrorData::internal_error(format!("Toolcrib could not load its plugins:\n{error}"), None)
    }

    fn listener<'a>(&self, context: &'a Context) -> Listener<'a> {
        // Since 2026-07-28 each request says what it wants, and the default is nothing.
        let level = match context.meta.protocol_version() {
            Some(_) => context.meta.log_level(),
            None => self.session.level.lock().or(Some(LoggingLevel::Info)),
        };
        Listener { peer: &context.peer, token: context.meta.get_progress_token(), level }
    }

    async fn send_new_warnings(&self, view: &View, context: &Context) {
        let warnings: Vec<_> = view.warnings().map(ToString::to_string).collect();
        let told =
            std::mem::replace(&mut *self.session.told.lock(), warnings.iter().cloned().collect());
        for warning in warnings.into_iter().filter(|warning| !told.contains(warning)) {
            self.listener(context).warn(warning).await;
        }
    }
}

impl ServerHandler for Handler {
    fn get_info(&self) -> ServerConfig {
        let capabilities = ServerCapabilities::builder()
            .enable_logging()
            .enable_prompts()
            .enable_prompts_list_changed()
            .enable_resources()
            .enable_resources_list_changed()
            .enable_tools()
            .enable_tool_list_changed()
            .enable_skills();
        ServerConfig::new(capabilities.build())
            .with_server_info(Implementation::new("toolcrib", env!("CARGO_PKG_VERSION")))
    }

    async fn on_initialized(&self, context: NotificationContext<RoleServer>) {
        let (server, peer) = (self.server.clone(), context.peer);
        tokio::spawn(async move {
            let mut changes = server.changes().await;
            while changes.next().await.is_some()
                && peer.notify_tool_list_changed().await.is_ok()
                && peer.notify_prompt_list_changed().await.is_ok()
                && peer.notify_resource_list_changed().await.is_ok()
            {}
        });
    }

    fn accepted_subscription_filter(
        &self,
        requested: &SubscriptionFilter,
    ) -> Option<SubscriptionFilter> {
        let mut accepted = requested.clone();
        accepted.resource_subscriptions = None;
        Some(accepted)
    }

    async fn listen(&self, context: SubscriptionContext) -> Answer<()> {
        let (sink, mut changes) = (context.sink(), self.server.changes().await);
        let forward = async {
            while changes.next().await.is_some() {
                // The sink refuses what the client did not ask for.
                _ = sink.notify_tool_list_changed().await;
                _ = sink.notify_prompt_list_changed().await;
                _ = sink.notify_resource_list_changed().await;
            }
        };
        // Every request's future is as large as the largest, so the rare large ones are boxed.
        tokio::select! {
            () = Box::pin(forward) => {}
            () = context.cancelled() => {}
        }
        Ok(())
    }

    async fn set_level(&self, request: SetLevelRequestParams, _: Context) -> Answer<()> {
        *self.session.level.lock() = Some(request.level);
        Ok(())
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        context: Context,
    ) -> Answer<ListToolsResult> {
        let view = self.with_builtins(self.connected_view().await?)?;
        Box::pin(self.send_new_warnings(&view, &context)).await;
        let tool = |entry: &Entry| wire::tool(entry, view.description_with_skills(entry));
        Ok(ListToolsResult::with_all_items(view.tools().map(tool).collect()))
    }

    /// rmcp reads only the schema of this.
    fn get_tool(&self, name: &str) -> Option<Tool> {
        let view = self.server.host_now()?.view(self.caller.clone());
        view.find(name).map(|entry| wire::tool(entry, String::new()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: Context,
    ) -> Answer<CallToolResponse> {
        let (_under_way, name) = (self.calls.token(), &*request.name);
        let view = &self.view_for(name).await?;
        if self.calls.is_closed() {
            return Err(ErrorData::internal_error("Toolcrib is stopping", None));
        }
        let cancellation = self.cancellation.as_ref().unwrap_or(&context.ct);
        let call = |observer| async move {
            let mut terms = view.context().with_cancellation(cancellation.clone());
            terms.observer = observer;
            view.call(name, Value::Object(request.arguments.unwrap_or_default()), &terms).await
        };
        match self.listener(&context).watch(name, call).await.result {
            // MCP makes this one a protocol error. A model can act on the rest.
            Err(error) if error.kind() == ErrorKind::UnknownTool => {
                Err(ErrorData::invalid_params(error.to_string(), None))
            }
            result => {
                Ok(wire::result(result, view.find(name).and_then(wire::output_schema).is_some())
                    .into())
            }
        }
    }

    async fn list_prompts(
        &self,
        _: Option<PaginatedRequestParams>,
        _: Context,
    ) -> Answer<ListPromptsResult> {
        Ok(ListPromptsResult::with_all_items(prompts::list(&self.view().await?)))
    }

    async fn get_prompt(
        &self,
        request: GetPromptRequestParams,
        _: Context,
    ) -> Answer<GetPromptResponse> {
        prompts::get(&self.view().await?, request).map(Into::into)
    }

    async fn list_resources(
        &self,
        _: Option<PaginatedRequestParams>,
        _: Context,
    ) -> Answer<ListResourcesResult> {
        Ok(ListResourcesResult::with_all_items(resources::list(&self.connected_view().await?)))
    }

    async fn read_resource(
        &self,
        request: ReadResourceRequestParams,
        _: Context,
    ) -> Answer<ReadResourceResponse> {
        let read = self.view().await?.run_blocking(move |view| resources::read(view, &request.uri));
        Ok(ReadResourceResult::new(vec![read.await?]).into())
    }

    async fn list_skills(
        &self,
        request: Option<PaginatedRequestParams>,
        _: Context,
    ) -> Answer<ListSkillsResult> {
        let start = request
            .and_then(|request| request.cursor)
            .map_or(Ok(0), |cursor| cursor.parse::<usize>());
        let start = start
            .map_err(|_| ErrorData::invalid_params("this server gave no such cursor", None))?;
        self.view()
            .await?
            .run_blocking(move |view| {
                let mut rest = resources::skills(view).skip(start);
                let entries = rest.by_ref().take(SKILLS_PER_PAGE).map(|skill| skill.entry());
                let mut page = ListSkillsResult::with_all_items(entries.collect());
                page.next_cursor = rest.next().map(|_| (start + SKILLS_PER_PAGE).to_string());
                Ok(page)
            })
            .await
    }

    async fn get_skill(
        &self,
        request: GetSkillRequestParams,
        _: Context,
    ) -> Answer<GetSkillResult> {
        self.view()
            .await?
            .run_blocking(move |view| {
                let found =
                    resources::skills(view).find(|skill| skill.uri(SKILL_MD) == request.uri);
                let unknown = || {
                    ErrorData::invalid_params(format!("there is no skill at {}", request.uri), None)
                };
                Ok(GetSkillResult::new(found.ok_or_else(unknown)?.entry()))
            })
            .await
    }
}

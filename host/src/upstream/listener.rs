//! Handles a server's notifications: tool list changes and call progress.

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;
use rmcp::{
    ClientHandler, RoleClient, ServiceError,
    model::{
        CallToolRequest, CallToolRequestParams, CallToolResult, CancelledNotificationParam,
        ClientConfig, Implementation, ProgressNotificationParam, ProgressToken, ProtocolVersion,
        RequestId, ServerResult,
    },
    service::{NotificationContext, PeerRequestOptions, RunningService},
};
use tokio::sync::Notify;

use crate::tool::{Event, Observer, names::shorten};

type Service = RunningService<RoleClient, NotificationHandler>;

#[derive(Default)]
pub struct NotificationHandler {
    pub tools_changed: Arc<Notify>,
    observers: Mutex<HashMap<ProgressToken, Observer>>,
}

impl ClientHandler for NotificationHandler {
    fn get_info(&self) -> ClientConfig {
        let mut info = ClientConfig::default();
        info.client_info = Implementation::new("toolcrib", env!("CARGO_PKG_VERSION"));
        info.protocol_version = ProtocolVersion::LATEST_WITH_INITIALIZE;
        info
    }

    async fn on_tool_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.tools_changed.notify_one();
    }

    async fn on_progress(
        &self,
        notification: ProgressNotificationParam,
        _: NotificationContext<RoleClient>,
    ) {
        let observer = self.observers.lock().get(&notification.progress_token).cloned();
        if let Some(observer) = observer {
            let message = notification.message.map(|message| shorten(message, Event::MAX_TEXT));
            observer(Event::Progress {
                done: notification.progress,
                total: notification.total,
                message,
            });
        }
    }
}

/// Like rmcp's `call_tool`, but forwards progress to `observer`. rmcp's version does not expose the
/// progress token.
pub async fn call_tool(
    service: &Service,
    mut params: CallToolRequestParams,
    observer: Option<Observer>,
) -> Result<CallToolResult, ServiceError> {
    let Some(observer) = observer else { return service.call_tool(params).await };
    let request = CallToolRequest::new(params.clone()).into();
    let sent = service.send_cancellable_request(request, PeerRequestOptions::no_options()).await?;
    service.service().observers.lock().insert(sent.progress_token.clone(), observer);
    let mut guard = CallGuard {
        service,
        token: sent.progress_token.clone(),
        unanswered: Some(sent.id.clone()),
    };
    let answer = sent.await_response().await;
    guard.unanswered = None;
    match answer? {
        ServerResult::CallToolResult(result) => Ok(result),
        ServerResult::EmptyResult(_) => Ok(CallToolResult::success(Vec::new())),
        ServerResult::InputRequiredResult(more) => {
            params.request_state = more.request_state;
            service.call_tool(params).await
        }
        _ => Err(ServiceError::UnexpectedResponse),
    }
}

struct CallGuard<'a> {
    service: &'a Service,
    token: ProgressToken,
    unanswered: Option<RequestId>,
}

impl Drop for CallGuard<'_> {
    fn drop(&mut self) {
        self.service.service().observers.lock().remove(&self.token);
        if let (Some(id), Ok(runtime)) =
            (self.unanswered.take(), tokio::runtime::Handle::try_current())
        {
            let (peer, notice) =
                (self.service.peer().clone(), CancelledNotificationParam::new(Some(id), None));
            runtime.spawn(async move { peer.notify_cancelled(notice).await });
        }
    }
}

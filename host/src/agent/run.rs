//! The agent loop: request a reply, run its tool calls, and repeat.

use std::sync::{Arc, atomic::AtomicU64};

use parking_lot::Mutex;

use super::{
    Answer, Event, Journal, Message, Ready, Run, Stop,
    model::{Conversation, OpaqueParts},
    state::{RunState, Scope},
};
use crate::tool::{CallContext, CancellationToken, Entry};

const SKILLS_PREAMBLE: &str = "\n\nYou have these skills. Before you start on a task that one is for, load it with `load_skill`.\n";

impl Ready {
    /// Runs the agent on `input`, until it answers or is stopped.
    pub async fn run(&self, input: impl Into<String>, options: Run) -> Answer {
        let Run { caller, history, cancellation, approver, observer, journal } = options;
        let ended = CancellationToken::new();
        let _end_on_drop = ended.drop_guard_ref();
        let earlier_calls = history.iter().filter_map(|message| match message {
            Message::Tool { tool_call_id, .. } => Some(tool_call_id.clone()),
            _ => None,
        });
        let context = CallContext::new(caller.scoped_to(ended.clone()))
            .with_cancellation(cancellation.clone());
        let run = Arc::new(RunState {
            limits: self.host().snapshot().config.run,
            cancellation,
            approver,
            approver_lock: Default::default(),
            observer,
            call_count: AtomicU64::new(0),
            call_ids: Mutex::new(earlier_calls.collect()),
            usage: Mutex::default(),
        });
        let scope = Scope { run, context, timers: Vec::new() };
        self.run_loop(scope, history, input.into(), journal.as_deref()).await
    }

    pub(super) async fn run_loop(
        &self,
        scope: Scope,
        history: Vec<Message>,
        input: String,
        journal: Option<&dyn Journal>,
    ) -> Answer {
        let (definition, run) = (&self.bound().definition, &scope.run);
        let mut conversation = self.open_conversation(&scope);
        let mut messages = vec![Message::User { content: input }];
        history
            .into_iter()
            .chain(messages.clone())
            .for_each(|message| conversation.push(&message, OpaqueParts::default()));
        let on_text = |text: &str| {
            if scope.context.depth == 0 {
                run.emit(Event::Text(text));
            }
        };

        let (mut text, mut steps) = (String::new(), 0..definition.max_steps);
        let stop = loop {
            if let Some(stop) = run
                .stop_reason()
                .or_else(|| steps.next().is_none().then_some(Stop::MaxSteps(definition.max_steps)))
            {
                break stop;
            }
            text.clear();
            let reply =
                self.model().reply(&conversation, definition.max_tokens, &mut text, &on_text);
            let (mut tool_calls, opaque, stop) = match run
                .cancellation
                .run_until_cancelled(reply)
                .await
            {
                None => (Vec::new(), OpaqueParts::default(), Some(Stop::Cancelled)),
                Some(Err(error)) => (Vec::new(), OpaqueParts::default(), Some(Stop::Model(error))),
                Some(Ok(reply)) => {
                    *run.usage.lock() += reply.usage;
                    // A truncated reply may have incomplete calls, so none of them run.
                    match (reply.is_cut_short, reply.calls.is_empty()) {
                        (true, _) => {
                            (Vec::new(), reply.opaque, Some(Stop::MaxTokens(definition.max_tokens)))
                        }
                        (_, is_done) => (reply.calls, reply.opaque, is_done.then_some(Stop::Done)),
                    }
                }
            };
            tool_calls.iter_mut().for_each(|call| run.make_unique(&mut call.id));
            let results = self.call_all(&scope, &mut tool_calls).await;

            let start = messages.len();
            if !(text.is_empty() && tool_calls.is_empty()) {
                messages.push(Message::Assistant { content: text.clone(), tool_calls });
                conversation.push(&messages[start], opaque);
            }
            results.iter().for_each(|result| conversation.push(result, OpaqueParts::default()));
            messages.extend(results);
            if let Some(journal) = journal.filter(|_| messages.len() > start)
                && let Err(error) = journal.keep(&messages[start..]).await
            {
                break Stop::Journal(error.to_string());
            }
            if let Some(stop) = stop {
                break stop;
            }
        };
        Answer { text, stop, messages, usage: *run.usage.lock() }
    }

    /// A conversation with the agent's instructions, and the skills and tools that the caller sees.
    fn open_conversation(&self, scope: &Scope) -> Conversation {
        let view = self.view(scope.context.caller.clone());
        let (mut instructions, catalog) =
            (self.bound().definition.instructions.clone(), view.skill_catalog());
        if !catalog.is_empty() {
            instructions.extend([SKILLS_PREAMBLE, &catalog]);
        }
        let mut tools: Vec<&Entry> = view.tools().collect();
        tools.sort_by_key(|entry| entry.key());
        Conversation::new(instructions, tools.into_iter())
    }
}

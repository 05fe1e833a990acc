//! The loop of one agent, and the state that it shares with its sub-agents.

use std::{
    collections::HashSet,
    error::Error,
    fmt,
    sync::{Arc, atomic::AtomicU64, atomic::Ordering},
};

use async_trait::async_trait;
use parking_lot::Mutex;

use super::{
    Approver, Message, ModelError, Ready, ToolCall, Usage,
    calls::Place,
    model::{Conversation, Hidden},
};
use crate::{
    config::RunConfig,
    tool::{Caller, CancellationToken},
};

/// The terms of a run. The default is the local caller, with no history and nobody to approve a call.
#[derive(Default)]
#[non_exhaustive]
pub struct Run {
    /// Whose run it is.
    pub caller: Caller,
    /// What was said before.
    pub history: Vec<Message>,
    /// Stops it at any depth. Dropping its future does too.
    pub cancellation: CancellationToken,
    /// Decides on calls that would change something. Without one, the answer is no.
    pub approver: Option<Arc<dyn Approver>>,
    /// Is told of what happens. It must not block.
    pub observer: Option<Observer>,
    /// Keeps each step as it ends.
    pub journal: Option<Arc<dyn Journal>>,
}

type Observer = Arc<dyn Fn(Event<'_>) + Send + Sync>;

impl Run {
    /// Sets [`approver`](Self::approver).
    pub fn with_approver(self, approver: impl Approver + 'static) -> Self {
        Self { approver: Some(Arc::new(approver)), ..self }
    }

    /// Sets [`observer`](Self::observer).
    pub fn with_observer(self, observer: impl Fn(Event<'_>) + Send + Sync + 'static) -> Self {
        Self { observer: Some(Arc::new(observer)), ..self }
    }

    /// Sets [`cancellation`](Self::cancellation).
    pub fn with_cancellation(self, cancellation: CancellationToken) -> Self {
        Self { cancellation, ..self }
    }
}

/// Keeps a run's messages as they come, so that a crash loses no tool's result that a model has seen.
#[async_trait]
pub trait Journal: Send + Sync {
    /// Keeps a reply together with the results of its calls. An error ends the run.
    async fn keep(&self, step: &[Message]) -> Result<(), Box<dyn Error + Send + Sync>>;
}

/// News from a run. Its text is a model's or a tool's, and not to be trusted.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub enum Event<'a> {
    /// More of what the first agent says.
    Text(&'a str),
    /// An agent calls a tool.
    Call {
        /// The agent's full name.
        agent: &'a str,
        /// How many agents are above it.
        depth: u32,
        /// What it asks for.
        call: &'a ToolCall,
    },
    /// That call has ended.
    Result {
        /// The agent's full name.
        agent: &'a str,
        /// How many agents are above it.
        depth: u32,
        /// What it asked for.
        call: &'a ToolCall,
        /// What its model is told.
        content: &'a str,
        /// Whether the call failed or was refused.
        is_error: bool,
    },
}

/// How a run went.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Answer {
    /// The last thing that the agent said.
    pub text: String,
    /// Why it ended.
    pub stop: Stop,
    /// What was added to the history, starting with the input.
    pub messages: Vec<Message>,
    /// What it took.
    pub usage: Usage,
}

/// Why a run ended.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Stop {
    /// The agent has answered.
    Done,
    /// Its model has been asked this often.
    MaxSteps(u32),
    /// It and its sub-agents asked for more calls than this.
    MaxToolCalls(u32),
    /// A reply was cut at this many tokens.
    MaxTokens(u32),
    /// Its owner gave up.
    Cancelled,
    /// Its model failed.
    Model(ModelError),
    /// Its journal failed, with these words.
    Journal(String),
}

impl fmt::Display for Stop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Done => write!(f, "the agent has answered"),
            Self::MaxSteps(steps) => write!(
                f,
                "the agent has used its {steps} steps. To allow more, raise its `maxSteps`"
            ),
            Self::MaxToolCalls(calls) => write!(
                f,
                "the run has used its {calls} tool calls. To allow more, raise `max_tool_calls` under [run] in the config"
            ),
            Self::MaxTokens(tokens) => write!(
                f,
                "the reply was cut at {tokens} tokens. To allow more, raise the agent's `maxTokens`"
            ),
            Self::Cancelled => write!(f, "the run was cancelled"),
            Self::Model(error) => error.fmt(f),
            Self::Journal(error) => write!(f, "the conversation cannot be kept: {error}"),
        }
    }
}

/// What a run shares with all of its sub-agents.
pub struct State {
    pub caller: Caller,
    pub limits: RunConfig,
    pub cancellation: CancellationToken,
    pub approver: Option<Arc<dyn Approver>>,
    pub asking: tokio::sync::Mutex<()>,
    observer: Option<Observer>,
    calls_asked: AtomicU64,
    call_ids: Mutex<HashSet<String>>,
    usage: Mutex<Usage>,
}

impl State {
    pub fn tell(&self, event: Event<'_>) {
        self.observer.iter().for_each(|observer| observer(event));
    }

    /// Counts a call, and says whether the budget had room for it.
    pub fn spend(&self) -> bool {
        self.calls_asked.fetch_add(1, Ordering::Relaxed) < self.limits.max_tool_calls.into()
    }

    /// Why no agent of this run may go on, if none may.
    fn halt(&self) -> Option<Stop> {
        let is_overspent =
            self.calls_asked.load(Ordering::Relaxed) > self.limits.max_tool_calls.into();
        (self.cancellation.is_cancelled().then_some(Stop::Cancelled))
            .or(is_overspent.then_some(Stop::MaxToolCalls(self.limits.max_tool_calls)))
    }

    /// Some servers give no ids, or the same ones in each reply.
    fn make_unique(&self, id: &mut String) {
        let mut taken = self.call_ids.lock();
        while id.is_empty() || !taken.insert(id.clone()) {
            *id = format!("call_{:016x}", fastrand::u64(..));
        }
    }
}

impl Ready {
    /// Runs the agent on `input`, until it answers or is stopped.
    pub async fn run(&self, input: impl Into<String>, terms: Run) -> Answer {
        let Run { caller, history, cancellation, approver, observer, journal } = terms;
        let ended = CancellationToken::new();
        let _ends_with_this = ended.drop_guard_ref();
        let earlier_calls = history.iter().filter_map(|message| match message {
            Message::Tool { tool_call_id, .. } => Some(tool_call_id.clone()),
            _ => None,
        });
        let run = Arc::new(State {
            caller: caller.until(ended.clone()),
            limits: self.0.snapshot.config.run,
            cancellation,
            approver,
            asking: Default::default(),
            observer,
            calls_asked: AtomicU64::new(0),
            call_ids: Mutex::new(earlier_calls.collect()),
            usage: Mutex::default(),
        });
        let place = Place { run, depth: 0, clocks: Vec::new() };
        self.converse(place, history, input.into(), journal.as_deref()).await
    }

    pub(super) async fn converse(
        &self,
        place: Place,
        history: Vec<Message>,
        input: String,
        journal: Option<&dyn Journal>,
    ) -> Answer {
        let (definition, run) = (&self.0.bound.definition, &place.run);
        let (index, instructions) = self.equip(&place);
        let mut conversation = Conversation::new(instructions, index.entries_for(&run.caller));
        let mut messages = vec![Message::User { content: input }];
        history
            .into_iter()
            .chain(messages.clone())
            .for_each(|message| conversation.push(&message, Hidden::default()));
        let on_text = |text: &str| {
            if place.depth == 0 {
                run.tell(Event::Text(text));
            }
        };

        let (mut text, mut steps) = (String::new(), 0..definition.max_steps);
        let stop = loop {
            if let Some(stop) = run
                .halt()
                .or_else(|| steps.next().is_none().then_some(Stop::MaxSteps(definition.max_steps)))
            {
                break stop;
            }
            text.clear();
            let reply =
                self.0.model.reply(&conversation, definition.max_tokens, &mut text, &on_text);
            let (mut tool_calls, hidden, stop) = match run
                .cancellation
                .run_until_cancelled(reply)
                .await
            {
                None => (Vec::new(), Hidden::default(), Some(Stop::Cancelled)),
                Some(Err(error)) => (Vec::new(), Hidden::default(), Some(Stop::Model(error))),
                Some(Ok(reply)) => {
                    *run.usage.lock() += reply.usage;
                    // The calls of a reply that was cut are not all that the model meant.
                    match (reply.is_cut_short, reply.calls.is_empty()) {
                        (true, _) => {
                            (Vec::new(), reply.hidden, Some(Stop::MaxTokens(definition.max_tokens)))
                        }
                        (_, is_done) => (reply.calls, reply.hidden, is_done.then_some(Stop::Done)),
                    }
                }
            };
            tool_calls.iter_mut().for_each(|call| run.make_unique(&mut call.id));
            let results = self.call_all(&index, &place, &mut tool_calls).await;

            let start = messages.len();
            if !(text.is_empty() && tool_calls.is_empty()) {
                messages.push(Message::Assistant { content: text.clone(), tool_calls });
                conversation.push(&messages[start], hidden);
            }
            results.iter().for_each(|result| conversation.push(result, Hidden::default()));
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
}

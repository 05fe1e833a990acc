//! Who makes a call, and on what terms.

use std::{
    fmt,
    hash::{Hash, Hasher},
    sync::Arc,
    time::Instant,
};

use async_trait::async_trait;
use serde::Serialize;
use serde_json::Value;

use super::{CancellationToken, Entry, Failure};

/// The terms of a call. The default is the local caller, with no terms but the tool's limits.
///
/// ```
/// use std::time::{Duration, Instant};
/// use toolcrib::tool::{CallContext, Caller};
///
/// let context = CallContext::new(Caller::new("ada")).with_deadline(Instant::now() + Duration::from_secs(2));
/// assert_eq!(context.caller.name(), "ada");
/// ```
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct CallContext {
    /// Who is calling.
    pub caller: Caller,
    /// When to give up, if that comes before the tool's own timeout.
    pub deadline: Option<Instant>,
    /// Stops the call wherever it is. Dropping the call's future does too.
    pub cancellation: Option<CancellationToken>,
    /// Is told of progress and logs as they come.
    pub observer: Option<Observer>,
    /// Has the last word before the call takes a slot.
    pub admission: Option<Arc<dyn Admission>>,
}

impl CallContext {
    /// A context for `caller`.
    pub fn new(caller: Caller) -> Self {
        Self { caller, ..Self::default() }
    }

    /// Sets [`deadline`](Self::deadline).
    pub fn with_deadline(self, deadline: Instant) -> Self {
        Self { deadline: Some(deadline), ..self }
    }

    /// Sets [`cancellation`](Self::cancellation).
    pub fn with_cancellation(self, token: CancellationToken) -> Self {
        Self { cancellation: Some(token), ..self }
    }

    /// Sets [`observer`](Self::observer).
    pub fn with_observer(self, observer: impl Fn(Event) + Send + Sync + 'static) -> Self {
        Self { observer: Some(Arc::new(observer)), ..self }
    }

    /// Sets [`admission`](Self::admission).
    pub fn with_admission(self, admission: Arc<dyn Admission>) -> Self {
        Self { admission: Some(admission), ..self }
    }
}

/// Who makes a call. Calls with equal callers share the instance of a plugin that keeps state.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Caller {
    name: Option<Arc<str>>,
    scope: Option<Scope>,
}

/// A stretch of one caller's work that has instances of its own. It is equal only to its clones.
#[derive(Debug, Clone)]
struct Scope(Arc<CancellationToken>);

impl Caller {
    /// The caller of this name. It is never equal to the default, local caller.
    pub fn new(name: impl Into<Arc<str>>) -> Self {
        Self { name: Some(name.into()), scope: None }
    }

    /// The same caller with instances apart, which are dropped once `ended` is cancelled.
    #[must_use]
    pub fn until(&self, ended: CancellationToken) -> Self {
        Self { name: self.name.clone(), scope: Some(Scope(Arc::new(ended))) }
    }

    /// Whether this caller may see what is for `users`. The local caller sees everything.
    pub fn is_among(&self, users: Option<&[String]>) -> bool {
        let both = self.name.as_deref().zip(users);
        both.is_none_or(|(name, users)| users.iter().any(|user| user == name))
    }

    /// The caller's name, which is `local` for the default.
    pub fn name(&self) -> &str {
        self.name.as_deref().unwrap_or("local")
    }

    pub(crate) fn ended(&self) -> Option<&CancellationToken> {
        self.scope.as_ref().map(|scope| &*scope.0)
    }
}

impl PartialEq for Scope {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Scope {}

impl Hash for Scope {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        Arc::as_ptr(&self.0).hash(hasher);
    }
}

/// Receives a call's events. It runs on the call's own task, so it must not block.
pub type Observer = Arc<dyn Fn(Event) + Send + Sync>;

/// News from a call under way. Its text is the guest's, and not to be trusted.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum Event {
    /// The tool has done some of its work.
    Progress {
        /// How much, in any unit.
        done: f64,
        /// How much there is, in the same unit.
        total: Option<f64>,
        /// What it is doing.
        message: Option<String>,
    },
    /// The tool logged a message.
    Log {
        /// How much it matters.
        level: Level,
        /// What it said.
        message: String,
    },
    /// An HTTP request of the tool's has been answered, refused or lost.
    Request {
        /// Such as `GET`.
        method: String,
        /// Where it went.
        url: String,
        /// The status of the response, or why there is none.
        status: Result<u16, String>,
    },
}

impl Event {
    /// The most bytes of any one text in an event.
    pub(crate) const MAX_TEXT: usize = 8 << 10;
}

/// How much a log message matters.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    /// Detail for the plugin's author.
    Debug,
    /// The ordinary course of a call.
    Info,
    /// Something odd that did not stop the call.
    Warn,
    /// Something that went wrong.
    Error,
}

impl fmt::Display for Level {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// A say in whether a call runs: the place for a budget, or for asking a person.
#[async_trait]
pub trait Admission: Send + Sync {
    /// Decides on a call whose arguments fit the schema. The time that this takes does not count
    /// toward the tool's timeout, and the call holds no slot meanwhile.
    async fn admit(&self, tool: &Entry, arguments: &Value) -> Result<(), Failure>;

    /// Runs beside a call that has started. If this ends first, the call is stopped, and is
    /// recorded with this failure. By default it never ends.
    async fn interrupt(&self, _tool: &Entry) -> Failure {
        std::future::pending().await
    }
}

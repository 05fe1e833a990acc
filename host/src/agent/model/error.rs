//! Why a model's request failed, and what can be done about it.

use std::time::Duration;

use serde_json::Value;

/// Words by which providers say that a request does not fit the model's context.
const CONTEXT_IS_FULL: &[&str] = &[
    "context length",
    "context_length",
    "context window",
    "context_window",
    "context size",
    "context limit",
    "prompt is too long",
    "prompt too long",
    "tokens exceed the configured limit",
    "input is too long",
    "maximum prompt length",
    "maximum model length",
    "maximum number of tokens allowed",
    "reduce the length of the messages",
    "exceeded model token limit",
    "request_too_large",
    "`inputs` tokens + `max_new_tokens`",
];

/// Why a model request failed.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ModelError {
    /// The model's server cannot be reached, for this reason.
    #[error(
        "the model's server cannot be reached: {0}. Check that it runs, and `url` under [model] in the config"
    )]
    Unreachable(String),
    /// The server returned this error status and text, after any retries.
    #[error("the model's server answered {0}: {1}")]
    Refused(u16, String),
    /// The reply was interrupted or malformed.
    #[error("the model's reply broke off: {0}")]
    BrokeOff(String),
    /// The model or its provider would not answer, in these words or for this reason.
    #[error("the model declined to answer: {0}")]
    Declined(String),
    /// The reply had neither text nor calls.
    #[error("the model's reply is empty. Try again, or check that its server can call tools")]
    Empty,
    /// Even the shortest form of the conversation does not fit. Holds the server's words.
    #[error(
        "the model's context is full: {0}. Send less, give the agent fewer tools or a lower `maxTokens`, or use a model with a larger context"
    )]
    ContextFull(String),
}

/// One try's failure. Its text may still hold a key.
pub struct Failed {
    pub error: ModelError,
    /// Whether the same request may work at another try.
    pub is_transient: bool,
    pub retry_after: Option<Duration>,
}

impl From<ModelError> for Failed {
    fn from(error: ModelError) -> Self {
        Self { error, is_transient: false, retry_after: None }
    }
}

impl Failed {
    pub fn broke_off(why: impl ToString) -> Self {
        ModelError::BrokeOff(why.to_string()).into()
    }

    pub fn dropped(why: impl ToString) -> Self {
        Self { is_transient: true, ..Self::broke_off(why) }
    }

    /// An answer with an error status.
    pub fn refused(status: u16, body: &str) -> Self {
        let json = serde_json::from_str(body).unwrap_or_default();
        let (message, words) = (message_of(&json).unwrap_or(body).to_owned(), body.to_lowercase());
        let is_full = status == 413 || CONTEXT_IS_FULL.iter().any(|phrase| words.contains(phrase));
        if is_full && status != 429 {
            return ModelError::ContextFull(message).into();
        }
        // Groq refuses a request when its own model has written a bad call.
        let is_transient = matches!(status, 408 | 429 | 500..) || words.contains("tool_use_failed");
        Self { is_transient, ..ModelError::Refused(status, message).into() }
    }

    /// An error that a stream reports after its status of 200.
    pub fn in_stream(event: &Value) -> Self {
        let code = ["/error/code", "/error/status_code", "/code"]
            .iter()
            .find_map(|at| event.pointer(at)?.as_u64());
        let code =
            code.and_then(|code| u16::try_from(code).ok()).filter(|code| (400..600).contains(code));
        match Self::refused(code.unwrap_or(500), &event.to_string()) {
            Self { error: ModelError::Refused(_, message), .. } if code.is_none() => {
                Self::dropped(message)
            }
            failed => failed,
        }
    }
}

impl ModelError {
    pub(super) fn map_text(self, change: impl FnOnce(String) -> String) -> Self {
        match self {
            Self::Unreachable(text) => Self::Unreachable(change(text)),
            Self::Refused(status, text) => Self::Refused(status, change(text)),
            Self::BrokeOff(text) => Self::BrokeOff(change(text)),
            Self::Declined(text) => Self::Declined(change(text)),
            Self::ContextFull(text) => Self::ContextFull(change(text)),
            Self::Empty => Self::Empty,
        }
    }
}

fn message_of(body: &Value) -> Option<&str> {
    // Gemini puts its error in a list, and OpenRouter has the provider's own words in `raw`.
    let places = [
        "/error/metadata/raw",
        "/error/message",
        "/0/error/message",
        "/message",
        "/error",
        "/detail",
    ];
    places.iter().find_map(|at| body.pointer(at)?.as_str())
}

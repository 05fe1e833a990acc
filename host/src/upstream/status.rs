//! What is known of an MCP server: whether it is up, and which tools it has.

use std::time::Duration;

use crate::{
    grant::{Grant, HostPattern, Withheld},
    tool::{Definition, MAX_TOOLS},
};

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum ServerStatus {
    /// It has not been started, or is starting or restarting.
    Connecting,
    Up,
    Down(DownReason),
}

/// Why a server cannot be called.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum DownReason {
    #[cfg(not(feature = "upstream"))]
    #[error("this program was built without Toolcrib's `upstream` feature")]
    NoClient,
    #[error(transparent)]
    Untrusted(Withheld),
    /// Its program did not start, or ended during the handshake.
    #[error("{0}")]
    Process(String),
    /// The connection or the handshake failed, in the words of the server or the HTTP client.
    #[error("{0}")]
    Handshake(String),
    #[error("its address is not public. To allow that, add {}", Grant::Private(.0.clone()))]
    PrivateAddress(HostPattern),
    #[error(
        "it wants a sign-in. Toolcrib has no OAuth, so give it a header with a token, or switch it off"
    )]
    SignInRequired,
    #[error("it did not list its tools: {0}")]
    NoList(String),
    #[error("it did not answer within {} s", .0.as_secs())]
    NoAnswer(Duration),
    #[error("it keeps crashing")]
    KeepsCrashing,
    #[error("it has been stopped")]
    Stopped,
}

/// A server's usable tools, and what was wrong with the rest of its list.
#[derive(Debug, Default)]
pub struct ToolList {
    pub tools: Vec<Definition>,
    pub defects: Vec<ListDefect>,
}

/// A problem in a tool list. The message has no subject: it follows the server's name.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum ListDefect {
    #[error("lists the tool `{0}` more than once. The first is used")]
    Duplicate(String),
    #[error("lists a tool whose name is {0}, which cannot be used. That tool is left out")]
    BadName(String),
    #[error("lists the tool `{0}` with a malformed `inputSchema`. That tool is left out")]
    BadInputSchema(String),
    #[error(
        "lists the tool `{0}` with half of a character, a number out of range or too much nesting. That tool is left out"
    )]
    Unreadable(String),
    /// The tool's name, and the field.
    #[error("lists the tool `{0}` with a missing or malformed `{1}`. The tool is used without it")]
    BadField(String, &'static str),
    #[error("lists more than {MAX_TOOLS} tools. `{0}` and those after it are left out")]
    TooManyTools(String),
    #[error("did not give the rest of its list of tools: {0}")]
    Incomplete(String),
    #[error("has {0} more faults in its list of tools")]
    More(usize),
}

impl DownReason {
    /// The text that came from the server or the OS, which may be long or hold a secret.
    pub(super) fn outside_text(&mut self) -> Option<&mut String> {
        match self {
            Self::Process(text) | Self::Handshake(text) | Self::NoList(text) => Some(text),
            _ => None,
        }
    }
}

impl ListDefect {
    pub(super) fn outside_text(&mut self) -> Option<&mut String> {
        match self {
            Self::BadName(text) | Self::Incomplete(text) => Some(text),
            _ => None,
        }
    }
}

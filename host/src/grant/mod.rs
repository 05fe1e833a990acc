//! What a plugin may reach, as plain data. Nothing here opens a file or a socket.

mod address;
mod folders;
mod host;
mod need;
mod refusal;
mod request;
mod secret;

pub use address::Reach;
pub use folders::{Folder, Mount};
pub use host::{HostPattern, PatternError};
pub use need::{Grant, Need};
pub use refusal::Refusal;
pub use request::Permit;
pub use secret::{Secret, SecretError, SecretSpec};
use url::Url;

use crate::tool::Effect;

/// All that one plugin was given. The default is nothing.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Grants {
    /// Folders to read, and perhaps to write.
    pub folders: Vec<Folder>,
    /// Names of environment variables.
    pub env: Vec<String>,
    /// Servers to send HTTP requests to.
    pub net: Vec<HostPattern>,
    /// Servers among those that may be at private addresses.
    pub private: Vec<HostPattern>,
    /// URLs that tools which only read may POST to.
    pub query: Vec<Url>,
    /// Names of the embedding program's functions.
    pub host: Vec<String>,
    /// Commands that may be started as MCP servers, outside the sandbox.
    pub exec: Vec<String>,
    /// Credentials for the host to add to requests.
    pub secrets: Vec<Secret>,
}

impl Grants {
    /// Whether any folder is writable.
    pub fn can_write(&self) -> bool {
        self.folders.iter().any(|folder| folder.writable)
    }

    /// The effect of a tool with these grants, which is not taken on trust.
    pub fn effect(&self, declared: Option<Effect>, stateful: bool) -> Effect {
        let has_network = !self.net.is_empty();
        // Even a GET can carry a file away, and a lasting instance can keep a writable file open.
        let cannot_be_held =
            (has_network && !self.folders.is_empty()) || (stateful && self.can_write());
        match declared {
            _ if !has_network && !self.can_write() && self.host.is_empty() => {
                declared.unwrap_or(Effect::Read)
            }
            Some(Effect::Read) if !cannot_be_held => Effect::Read,
            _ => declared.map_or(Effect::Write, |declared| declared.max(Effect::Write)),
        }
    }
}

/// `text` as a TOML string, whose escapes include all of JSON's that are written here.
pub(crate) fn quoted(text: impl ToString) -> String {
    serde_json::Value::from(text.to_string()).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tool::Effect::*;

    #[test]
    fn effects_follow_from_the_grants() {
        for (given, stateful, declared, expected) in [
            ("", false, None, Read),
            ("r", true, None, Read),
            ("", false, Some(Destructive), Destructive),
            ("w", false, None, Write),
            ("n", false, None, Write),
            ("w", false, Some(Read), Read),
            ("n", true, Some(Read), Read),
            ("rn", false, Some(Read), Write),
            ("w", true, Some(Read), Write),
            ("wn", false, Some(Update), Update),
        ] {
            let folder =
                |kind| Folder { path: "/a".into(), aliases: Vec::new(), writable: kind == 'w' };
            let grants = Grants {
                folders: given.chars().filter(|&kind| kind != 'n').map(folder).collect(),
                net: given.matches('n').map(|_| "*".parse().unwrap()).collect(),
                ..Grants::default()
            };
            assert_eq!(
                grants.effect(declared, stateful),
                expected,
                "{given} {stateful} {declared:?}"
            );
        }
    }
}

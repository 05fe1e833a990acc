//! The operations that the host can refuse a guest.

use std::{fmt, sync::Arc};

use bytesize::ByteSize;

use super::{Closed, Grant, Grants, HostPattern, Need, Withheld};

/// An operation that the host refused. Its text omits the requested path or URL, which may come
/// from the caller's arguments, so it is safe for the audit log.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Refusal {
    /// Reading a path outside the readable folders, which are listed.
    Read(Arc<[String]>),
    /// Writing a path outside the writable folders, which are listed.
    Write(Arc<[String]>),
    /// A closed path inside a granted folder.
    Closed {
        /// Why the path is closed.
        why: Closed,
        /// Whether the guest tried to change the path.
        to_write: bool,
        /// The config line that would open the path.
        line: String,
    },
    /// Access to a reserved path, described here, that controls plugins' permissions or holds
    /// Toolcrib's data.
    Reserved(&'static str),
    /// Use of a grant that is in the config but is withheld from the plugin.
    Withheld(Withheld),
    /// The call ran out of time while it waited for another call that changes the same folder.
    Turn,
    /// Saving a file in a folder that the user cannot write to. A save replaces the file with a new
    /// one.
    Unreplaceable,
    /// Moving a folder with more than this many entries.
    LargeMove(usize),
    /// A change to a file, by a tool that declares `read`.
    WriteByReader,
    /// Making or moving a link, or a folder that holds one.
    Link,
    /// Opening a device, a socket or a named pipe.
    SpecialFile,
    /// Opening more than this many files or listings at once.
    OpenFiles(usize),
    /// Writing more than this many bytes.
    Written(u64),
    /// A request to a server that is not granted.
    Host(HostPattern),
    /// A request to a granted name that resolves to no public address.
    PrivateAddress(HostPattern),
    /// A request that could change data, by a tool that declares `read`.
    OnlyReads {
        /// The server that the request was for.
        server: HostPattern,
        /// Whether the request was a POST, which `allow.query` can allow.
        is_post: bool,
    },
    /// A GraphQL mutation, by a tool that declares `read`.
    Mutation,
    /// An HTTP method that no grant allows.
    Method(&'static str),
    /// A URL that is not HTTP(S) or has no valid host.
    BadUrl,
    /// Holding more than this many bytes of HTTP bodies at once.
    Bodies(usize),
    /// A compressed or otherwise encoded response, which might hide a secret.
    Compressed,
    /// A byte range of a response, which might contain part of a secret.
    ByteRange,
    /// A raw socket or a name look-up.
    Socket,
    /// A call to this function of the embedding program, which is not granted.
    Function(String),
    /// A call to a function that the embedding program does not have.
    NoSuchFunction,
    /// A call to a function of the embedding program, by a tool that declares `read`.
    FunctionByReader,
    /// Any call to the plugin, because a grant that it requires is missing.
    Unmet(Box<Need>),
}

impl Refusal {
    /// The refusal for a path outside the grants. It lists the folders where the access is allowed.
    pub(crate) fn of_path(grants: &Grants, to_write: bool) -> Self {
        let folders = grants.folders.iter().filter(|folder| folder.writable || !to_write);
        let folders = folders.map(|folder| folder.path.display().to_string()).collect();
        if to_write { Self::Write(folders) } else { Self::Read(folders) }
    }

    /// The config line under `[plugin.NAME]` that would allow the operation, if there is one.
    pub fn config_fix(&self) -> Option<String> {
        let grant = match self {
            Self::Read(_) => Grant::Read(None),
            Self::Write(_) => Grant::Write(None),
            Self::Closed { line, .. } => return Some(line.clone()),
            Self::Host(server) => Grant::Net(server.clone()),
            Self::PrivateAddress(server) => Grant::Private(server.without_port()),
            Self::Function(name) => Grant::Host(name.clone()),
            Self::Unmet(need) => need.grant.clone(),
            Self::OnlyReads { is_post: true, .. } => {
                return Some(r#"allow.query = ["URL"]"#.to_owned());
            }
            Self::Written(limit) => {
                return Some(format!(
                    r#"limits.written = "{}""#,
                    ByteSize(limit.saturating_mul(2))
                ));
            }
            _ => return None,
        };
        Some(grant.to_string())
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let list = |folders: &[String]| {
            if folders.is_empty() { "none".to_owned() } else { folders.join(", ") }
        };
        match self {
            Self::Read(folders) => {
                write!(f, "a path outside the folders that it may read ({})", list(folders))
            }
            Self::Write(folders) => {
                write!(f, "a path outside the folders that it may write ({})", list(folders))
            }
            Self::Closed { why, to_write, .. } => {
                let what = if *to_write { "a change to a" } else { "a" };
                write!(f, "{what} file that is closed, since {why}")
            }
            Self::Reserved(what) => write!(f, "access to {what}, closed whatever a grant says"),
            Self::Withheld(why) => write!(f, "what the config grants: {why}"),
            Self::Turn => {
                write!(f, "more time, as it waited for another call that changes the same folder")
            }
            Self::Unreplaceable => write!(
                f,
                "saving a file in a folder that this user may not write, since a file is saved by replacing it"
            ),
            Self::LargeMove(limit) => write!(f, "moving a folder with more than {limit} entries"),
            Self::WriteByReader => {
                write!(f, "a change to a file, since the tool declares that it only reads")
            }
            Self::Link => write!(
                f,
                "making or moving a link, or a folder that holds one, which no grant allows"
            ),
            Self::SpecialFile => write!(f, "a device, socket or named pipe, which no grant allows"),
            Self::OpenFiles(limit) => write!(f, "more than {limit} open files or listings at once"),
            Self::Written(limit) => write!(f, "writing more than {} in one call", ByteSize(*limit)),
            Self::Host(server) => write!(f, "a request to {server}"),
            Self::PrivateAddress(server) => {
                write!(f, "a request to {server}, whose address is not public")
            }
            Self::OnlyReads { server, .. } => write!(
                f,
                "a request other than GET or HEAD to {server}, since the tool declares that it only reads"
            ),
            Self::Method(method) => write!(f, "a {method} request, which no grant allows"),
            Self::Mutation => {
                write!(f, "a GraphQL mutation, since the tool declares that it only reads")
            }
            Self::BadUrl => write!(f, "a request to a URL with no proper host"),
            Self::Bodies(limit) => {
                write!(
                    f,
                    "more than {} of HTTP bodies at once, or more than is left of `total_memory`",
                    ByteSize(*limit as u64)
                )
            }
            Self::Compressed => {
                write!(
                    f,
                    "a compressed response, or one in another coding that could hide a secret"
                )
            }
            Self::ByteRange => write!(f, "a range of bytes, which could hold a piece of a secret"),
            Self::Socket => write!(
                f,
                "a raw socket or a name look-up, which no grant allows; it can use wasi:http"
            ),
            Self::Function(name) => write!(f, "the function `{name}`"),
            Self::NoSuchFunction => write!(f, "a function that this program does not have"),
            Self::FunctionByReader => {
                write!(f, "a function of this program, since the tool declares that it only reads")
            }
            Self::Unmet(need) => write!(f, "something that it asks for, {:?}", need.reason),
        }
    }
}

impl Grants {
    /// Replaces refusals that would advise adding a withheld grant with the reason why it is
    /// withheld.
    pub(crate) fn explain(&self, refusals: &mut Vec<Refusal>) {
        let count = refusals.len();
        let all_withheld = self.withheld.iter().any(|why| matches!(why, Withheld::CodeChanged(_)));
        refusals.retain(|refusal| match refusal {
            _ if self.withheld.is_empty() => true,
            Refusal::Read(_) | Refusal::Write(_) => false,
            Refusal::Unmet(need) if matches!(need.grant, Grant::Read(_) | Grant::Write(_)) => false,
            _ => !all_withheld,
        });
        let is_redirected = self.withheld.iter().any(|why| matches!(why, Withheld::Redirected(..)));
        let is_closed = |refusal: &Refusal| matches!(refusal, Refusal::Closed { .. });
        if refusals.len() < count || (is_redirected && refusals.iter().any(is_closed)) {
            refusals.extend(self.withheld.iter().cloned().map(Refusal::Withheld));
        }
    }
}

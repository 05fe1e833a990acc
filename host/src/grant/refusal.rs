//! What a guest tried and was not allowed.

use std::{fmt, sync::Arc};

use bytesize::ByteSize;

use super::{Closed, Grant, Grants, HostPattern, Need, Withheld};

/// Something that a guest was refused. Its text has no path and no URL, which may be the caller's
/// arguments, so that is fit for the audit log.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Refusal {
    /// A path outside the folders that it may read.
    Read(Arc<[String]>),
    /// A path outside the folders that it may write.
    Write(Arc<[String]>),
    /// A closed path inside a granted folder.
    Closed {
        /// Why it is closed.
        why: Closed,
        /// Whether the guest wanted to change it.
        to_write: bool,
        /// The line of the config that would open it.
        line: String,
    },
    /// This part of what decides a plugin's rights or holds Toolcrib's data.
    Reserved(&'static str),
    /// What the config grants, and the plugin does not get.
    Withheld(Withheld),
    /// Its turn to change files, which another call had.
    Turn,
    /// Rewriting a file in a folder where the user may make none.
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
    /// A request that could change something, by a tool that declares `read`.
    OnlyReads {
        /// Where it was going.
        server: HostPattern,
        /// Whether `allow.query` could have let it through.
        is_post: bool,
    },
    /// A GraphQL mutation, by a tool that declares `read`.
    Mutation,
    /// A method that no grant allows.
    Method(&'static str),
    /// A URL with no proper host.
    BadUrl,
    /// Holding more than this many bytes of HTTP bodies at once.
    Bodies(usize),
    /// A compressed or otherwise encoded response, which might hide a secret.
    Compressed,
    /// A range of a response's bytes, which might hold a piece of a secret.
    ByteRange,
    /// A raw socket or a name look-up.
    Socket,
    /// This function of the embedding program, which is not granted.
    Function(String),
    /// A function that the embedding program does not have.
    NoSuchFunction,
    /// A function of the embedding program, by a tool that declares `read`.
    FunctionByReader,
    /// Any call, since the plugin lacks something that it needs.
    Unmet(Box<Need>),
}

impl Refusal {
    /// The refusal of a path, with the folders in which it would have been allowed.
    pub(crate) fn of_path(grants: &Grants, to_write: bool) -> Self {
        let folders = grants.folders.iter().filter(|folder| folder.writable || !to_write);
        let folders = folders.map(|folder| folder.path.display().to_string()).collect();
        if to_write { Self::Write(folders) } else { Self::Read(folders) }
    }

    /// The line under `[plugin.NAME]` that would have allowed it, if any would.
    pub fn cure(&self) -> Option<String> {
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
                write!(f, "more than {} of HTTP bodies at once", ByteSize(*limit as u64))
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

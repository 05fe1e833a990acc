//! From an MCP server's declaration to a target: its variables, its grants, and what is refused.

use std::{
    collections::BTreeMap,
    env,
    ffi::OsString,
    path::{self, Path, PathBuf},
};

use http::{HeaderMap, HeaderName, HeaderValue, header::AUTHORIZATION};
use url::Url;

use super::{
    Builder,
    unit::{Table, Unit},
};
use crate::{
    grant::{Grant, Grants, HostPattern, Need, Reach},
    plugin::{
        DATA_VARIABLES, Declaration, DeclaredServer, Piece, ROOT_VARIABLES, Transport, pieces,
    },
    tool::Limits,
    upstream::{StartCheck, Target, Way},
    web,
};

/// What any process needs to find its programs, its home and its language.
#[cfg(not(windows))]
const BASIC_VARIABLES: &[&str] =
    &["HOME", "LANG", "LC_ALL", "LOGNAME", "PATH", "SHELL", "TERM", "TMPDIR", "USER"];
#[cfg(windows)]
const BASIC_VARIABLES: &[&str] = &[
    "APPDATA",
    "COMSPEC",
    "HOMEDRIVE",
    "HOMEPATH",
    "LOCALAPPDATA",
    "PATH",
    "PATHEXT",
    "PROGRAMFILES",
    "SYSTEMDRIVE",
    "SYSTEMROOT",
    "TEMP",
    "USERNAME",
    "USERPROFILE",
];

/// Why a server cannot be started. It reads as the rest of a sentence about the server.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ServerError {
    /// It lacks these grants.
    #[error("needs {}", .0.iter().map(Grant::to_string).collect::<Vec<_>>().join(" and "))]
    Ungranted(Vec<Grant>),
    /// It speaks this transport.
    #[error("uses the `{0}` transport, and Toolcrib speaks only stdio and Streamable HTTP")]
    Transport(String),
    /// It wants an OAuth sign-in.
    #[error(
        "wants an OAuth sign-in, which Toolcrib does not have. A token in an Authorization header will do instead, from `headers` or `secrets`"
    )]
    OAuth,
    /// It has a key that may change how it is reached.
    #[error("has the key `{0}`, which Toolcrib cannot honour")]
    Key(String),
    /// It has a placeholder that is no environment variable.
    #[error("uses `${{{0}}}`, which Toolcrib cannot fill in")]
    Placeholder(String),
    /// A variable that it needs is not set.
    #[error("needs the variable {0}, which is not set. Set it where Toolcrib is started")]
    Unset(String),
    /// Its URL or a header is malformed.
    #[error("has a malformed {0}")]
    Malformed(String),
    /// It would be sent what may be a credential, unencrypted.
    #[error(
        "has headers, a password or a query that would cross the internet unencrypted. Its `url` needs https, unless `allow.private` names its host"
    )]
    Unencrypted,
}

/// What one server asks for, and how to reach it if that is met.
pub struct Prepared {
    pub needs: Vec<Need>,
    /// `Ok(None)` if it is not configured.
    pub target: Result<Option<Target>, Vec<ServerError>>,
}

pub fn prepare(
    builder: &Builder,
    unit: &Unit,
    server: &DeclaredServer,
    grants: &Grants,
    limits: &Limits,
    check: Option<StartCheck>,
) -> Prepared {
    let declaration = &server.declaration;
    let mut preparing = Preparing {
        builder,
        unit,
        grants,
        needed: Vec::new(),
        lacking: Vec::new(),
        errors: Vec::new(),
        // A header is often a scheme and then a token, and a server may repeat the token alone.
        hidden: declaration
            .literals()
            .filter_map(|value| value.rsplit(' ').next())
            .map(str::to_owned)
            .collect(),
    };
    let way = match declaration.transport() {
        Ok(Transport::Stdio(command)) => Some(preparing.process(command, declaration)),
        Ok(Transport::Http(url)) => preparing.http(url, declaration),
        Ok(Transport::Other(kind)) => {
            preparing.errors.push(ServerError::Transport(kind.to_owned()));
            None
        }
        Ok(Transport::NotConfigured) | Err(_) => {
            return Prepared { needs: Vec::new(), target: Ok(None) };
        }
    };

    let Preparing { needed, lacking, mut errors, hidden, .. } = preparing;
    let has_token =
        matches!(&way, Some(Way::Http { headers, .. }) if headers.contains_key(AUTHORIZATION));
    errors.extend(declaration.unknown_keys().filter(|&key| key != "oauth" || !has_token).map(
        |key| match key {
            "oauth" => ServerError::OAuth,
            _ => ServerError::Key(key.to_owned()),
        },
    ));
    errors.extend((!lacking.is_empty()).then_some(ServerError::Ungranted(lacking)));
    errors.dedup();

    let need = |grant: Grant| {
        let reason = match grant {
            Grant::Exec(_) => format!(
                "to start its MCP server `{}`, a native program outside the sandbox",
                server.name
            ),
            _ => format!("for its MCP server `{}`", server.name),
        };
        Need { grant, reason, optional: false }
    };
    let target = |way| Target {
        plugin: unit.name.clone(),
        name: server.name.clone(),
        way,
        hidden,
        check,
        max_message: limits.longest_message(),
    };
    Prepared {
        needs: needed.into_iter().map(need).collect(),
        target: if errors.is_empty() { Ok(way.map(target)) } else { Err(errors) },
    }
}

/// The folder that a variable stands for, if it is one of Toolcrib's own.
pub fn folder_named(
    builder: &Builder,
    root: &Path,
    data: Option<&Path>,
    variable: &str,
) -> Option<PathBuf> {
    match variable {
        _ if ROOT_VARIABLES.contains(&variable) => Some(root.to_owned()),
        _ if DATA_VARIABLES.contains(&variable) => data.map(Into::into),
        "CLAUDE_PROJECT_DIR" | "workspace" => {
            path::absolute(Path::new(".").join(&builder.workspace)).ok()
        }
        _ => None,
    }
}

struct Preparing<'a> {
    builder: &'a Builder,
    unit: &'a Unit,
    grants: &'a Grants,
    needed: Vec<Grant>,
    lacking: Vec<Grant>,
    errors: Vec<ServerError>,
    hidden: Vec<String>,
}

impl Preparing<'_> {
    /// A server that the user declared needs no grants.
    fn is_own(&self) -> bool {
        matches!(self.unit.table, Table::Server(_))
    }

    fn require(&mut self, grant: Grant, is_granted: bool) -> bool {
        if !self.is_own() && !self.needed.contains(&grant) {
            self.lacking.extend((!is_granted).then(|| grant.clone()));
            self.needed.push(grant);
        }
        is_granted || self.is_own()
    }

    fn folder_named(&self, variable: &str) -> Option<PathBuf> {
        folder_named(self.builder, &self.unit.folder, self.unit.data.as_deref(), variable)
    }

    /// `None` if a variable cannot be filled in, which has then been recorded.
    fn expand(&mut self, text: &str) -> Option<String> {
        let filled: Vec<_> = pieces(text)
            .into_iter()
            .map(|piece| match piece {
                Piece::Text(text) => Some(text.to_owned()),
                Piece::Variable { name, default } => self.variable(name, default),
            })
            .collect();
        filled.into_iter().collect()
    }

    fn variable(&mut self, name: &str, default: Option<&str>) -> Option<String> {
        if let Some(folder) = self.folder_named(name) {
            return Some(folder.to_string_lossy().into_owned());
        }
        if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
            self.errors.push(ServerError::Placeholder(name.to_owned()));
            return None;
        }
        let grant = Grant::Env(name.to_owned());
        self.require(grant.clone(), self.grants.meet(&grant)).then_some(())?;
        let value = env::var(name).ok().filter(|value| !value.is_empty() || default.is_none());
        self.hidden.extend(value.clone());
        value.or(default.map(str::to_owned)).or_else(|| {
            self.errors.push(ServerError::Unset(name.to_owned()));
            None
        })
    }

    fn process(&mut self, command: &str, declaration: &Declaration) -> Way {
        let grant = Grant::Exec(declaration.command_line());
        self.require(grant.clone(), self.grants.meet(&grant));
        let passed =
            BASIC_VARIABLES.iter().copied().chain(self.grants.env.iter().map(String::as_str));
        let mut env: BTreeMap<String, OsString> =
            passed.filter_map(|name| Some((name.to_owned(), env::var_os(name)?))).collect();
        for name in ROOT_VARIABLES.into_iter().chain(DATA_VARIABLES).filter(|_| !self.is_own()) {
            env.extend(self.folder_named(name).map(|folder| (name.to_owned(), folder.into())));
        }
        let (root, data) = (self.unit.folder.clone(), self.unit.data.clone());
        let mut expand = |text: &str| self.expand(text).unwrap_or_default();
        env.extend(
            declaration.env.iter().map(|(name, value)| (name.clone(), expand(value).into())),
        );
        let program = PathBuf::from(expand(command));
        Way::Process {
            // A bare name is looked up in PATH. A path starts at the plugin, whatever `cwd` is.
            program: if program.components().count() > 1 { root.join(program) } else { program },
            arguments: declaration.args.iter().map(|argument| expand(argument)).collect(),
            folder: declaration
                .cwd
                .as_ref()
                .map_or(root.clone(), |folder| root.join(expand(folder))),
            env,
            data,
        }
    }

    fn http(&mut self, url: &str, declaration: &Declaration) -> Option<Way> {
        let mut headers = HeaderMap::new();
        for (name, value) in &*declaration.headers {
            match (
                name.parse::<HeaderName>(),
                HeaderValue::try_from(self.expand(value).unwrap_or_default().trim()),
            ) {
                // As `${TOKEN:-}` gives where there is no token.
                (Ok(_), Ok(value)) if value.is_empty() => {}
                (Ok(name), Ok(mut value)) => {
                    value.set_sensitive(true);
                    headers.insert(name, value);
                }
                _ => self.errors.push(ServerError::Malformed(format!("header {name:?}"))),
            }
        }
        let parsed =
            Url::parse(&self.expand(url)?).ok().and_then(|url| Some((HostPattern::of(&url)?, url)));
        let Some((server, url)) = parsed else {
            self.errors.push(ServerError::Malformed("`url`".to_owned()));
            return None;
        };
        let permit = self.grants.permit("POST", &url, false).ok();
        // A plugin's author does not get to send the user's keys across the internet unencrypted.
        let is_public = permit.as_ref().is_some_and(|permit| permit.reach == Reach::Public);
        if is_public
            && web::is_exposed(&url)
            && (!headers.is_empty() || web::may_hold_credential(&url))
        {
            self.errors.push(ServerError::Unencrypted);
        }
        self.require(Grant::Net(server), permit.is_some());
        for secret in permit.iter().flat_map(|permit| &permit.secrets) {
            headers.insert(&secret.header.0, secret.header.1.clone());
            self.hidden.push(secret.value.to_string());
        }
        Some(Way::Http {
            url,
            headers,
            reach: permit.map_or(Reach::Anywhere, |permit| permit.reach),
        })
    }
}

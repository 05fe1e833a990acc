//! What a plugin asks the user for.

use crate::__private::toolkit::{self, Grant};

/// A grant that the plugin asks for, and why. Unless it is [`optional`](Self::optional), the
/// plugin's calls are refused until the user gives it.
#[derive(Debug, Clone)]
pub struct Need(pub(crate) toolkit::Need);

/// A server that the plugin talks to. A string such as `"api.example.com"` or `"*"` is one.
#[derive(Debug, Clone)]
pub struct Server(toolkit::Server);

impl Server {
    /// The host of the URL in the setting `name`.
    pub fn setting(name: &str) -> Self {
        Self(toolkit::Server::Setting(name.to_owned()))
    }
}

impl From<&str> for Server {
    fn from(host: &str) -> Self {
        Self(toolkit::Server::Fixed(host.to_owned()))
    }
}

impl Need {
    /// A folder to read.
    pub fn read(reason: &str) -> Self {
        Self::new(Grant::Read, reason)
    }

    /// A folder to read and write.
    pub fn write(reason: &str) -> Self {
        Self::new(Grant::Write, reason)
    }

    /// An environment variable.
    pub fn env(name: &str, reason: &str) -> Self {
        Self::new(Grant::Env(name.to_owned()), reason)
    }

    /// A function of the embedding program, for [`invoke`](crate::invoke).
    pub fn host(name: &str, reason: &str) -> Self {
        Self::new(Grant::Host(name.to_owned()), reason)
    }

    /// HTTP requests to a server.
    pub fn net(server: impl Into<Server>, reason: &str) -> Self {
        Self::new(Grant::Net(server.into().0), reason)
    }

    /// POST requests from tools that declare `read`, to where a link to `path` leads from the server's URL.
    pub fn query(server: impl Into<Server>, path: &str, reason: &str) -> Self {
        Self::new(
            Grant::Query(toolkit::Endpoint { server: server.into().0, path: path.to_owned() }),
            reason,
        )
    }

    /// A secret that the host adds to requests to `server`, in a `header` such as
    /// `"Authorization: Bearer {}"`. `env` is the variable that usually holds it.
    pub fn secret(
        name: &str,
        server: impl Into<Server>,
        header: &str,
        env: &str,
        reason: &str,
    ) -> Self {
        let [name, header, env] = [name, header, env].map(str::to_owned);
        Self::new(
            Grant::Secret(toolkit::Secret { name, server: server.into().0, header, env }),
            reason,
        )
    }

    /// Lets the plugin be called without this.
    pub fn optional(self) -> Self {
        Self(toolkit::Need { optional: true, ..self.0 })
    }

    fn new(grant: Grant, reason: &str) -> Self {
        Self(toolkit::Need { grant, reason: reason.to_owned(), optional: false })
    }
}

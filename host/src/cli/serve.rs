//! `toolcrib serve`

use std::io::{self, IsTerminal};

use anyhow::Result;

use super::{Exit, Project, project, terminal};
use crate::{Config, LoadError, serve::ServeError};

/// JSON may spell one byte of an argument in six.
const ESCAPED_BYTE: u64 = 6;
const ENVELOPE_BYTES: u64 = 1 << 20;

pub async fn run(project: &Project) -> Result<Exit> {
    // A bad config, like any load error, is for the client to hear after the handshake.
    let config = match project.config() {
        Ok(config) => Ok(config),
        Err(error) => Err(error.downcast::<LoadError>()?),
    };
    let largest = config.as_ref().map_or(0, Config::largest_output);
    let max_message = largest.saturating_mul(ESCAPED_BYTE).saturating_add(ENVELOPE_BYTES);
    let builder = config.map(|config| project.builder(config));
    let load = async move {
        let host = async { project::load(builder?).await };
        host.await.inspect_err(|error| terminal::problems(&error.problems))
    };

    if io::stdin().is_terminal() {
        terminal::note(
            "serving",
            "MCP on standard input and output. An MCP client should start this; Ctrl-D stops it",
        );
    }
    match crate::serve::stdio(load, usize::try_from(max_message).unwrap_or(usize::MAX)).await {
        Ok(()) => Ok(Exit::Done),
        Err(ServeError::Load(_)) => Ok(Exit::Refused),
        Err(error) => Err(error.into()),
    }
}

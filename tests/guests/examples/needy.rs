//! Has settings, and asks for one grant of each kind.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use toolcrib_sdk::{Need, Result, Server, log, plugin, progress, settings, tool};

plugin! {
    tools: [report, zone],
    settings: Settings,
    needs: [
        Need::net(Server::setting("url"), "to call the API"),
        Need::secret("token", Server::setting("url"), "X-Key: {}", "NEEDY_TOKEN", "to sign in").optional(),
        Need::env("NEEDY_ZONE", "to tell the time").optional(),
        Need::read("to find notes").optional(),
    ],
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Settings {
    url: String,
    retries: Option<u8>,
}

/// Logs, reports progress, and returns its settings.
#[tool]
fn report() -> Result<Settings> {
    log::warn!("about to report");
    progress(1, Some(2), "half-way");
    settings()
}

/// Reads a variable.
#[tool]
fn zone() -> Result<String> {
    Ok(std::env::var("NEEDY_ZONE")?)
}

//! Formats a plugin's needs and grants for the terminal.

use std::fmt::Write;

use super::terminal::{FAINT, HEADING, Safe, WARNING};
use crate::{grant::quoted, load::PluginInfo};

/// A line for each need and each grant, indented and styled.
pub fn describe(plugin: &PluginInfo) -> String {
    let mut lines = String::new();
    for need in &plugin.needs {
        let (style, state) = match (plugin.grants.meet(&need.grant), need.optional) {
            (true, _) => (HEADING, "met"),
            (false, true) => (FAINT, "optional"),
            (false, false) => (WARNING, "missing"),
        };
        _ = writeln!(
            lines,
            "  needs {} {style}({state}){style:#}: {}",
            Safe(&need.grant),
            Safe(&need.reason)
        );
    }
    for grant in plugin.grants.list() {
        _ = writeln!(lines, "  has {}", Safe(grant));
    }
    for deny in &plugin.grants.closed.deny {
        _ = writeln!(lines, "  has deny = [{}]", Safe(quoted(deny.pattern().as_str())));
    }
    lines
}

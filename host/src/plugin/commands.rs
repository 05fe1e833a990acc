//! Commands: prompts that a user starts by name.

use std::path::PathBuf;

use super::{Manifest, Reader, switches::PartFilter};

/// A prompt that a user starts by name. Shell lines in it are text, and are never run.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Command {
    /// The command's name within the plugin: its path under `commands`, with `:` between folders.
    pub name: String,
    /// What the command does.
    pub description: String,
    /// The prompt, with `$ARGUMENTS` for the user's text.
    pub body: String,
    /// The Markdown file that defines the command.
    pub file: PathBuf,
}

impl Command {
    /// The prompt with `arguments` filled in. They are appended if the body has no `$ARGUMENTS`.
    pub fn prompt(&self, arguments: &str) -> String {
        if self.body.contains("$ARGUMENTS") || arguments.is_empty() {
            self.body.replace("$ARGUMENTS", arguments)
        } else {
            format!("{}\n\n{arguments}", self.body)
        }
    }
}

impl Reader<'_> {
    pub(super) fn commands(
        &mut self,
        manifest: &Manifest,
        part_filter: &mut PartFilter,
    ) -> Vec<Command> {
        let places = self.declared_or(manifest, "commands", &["commands"]);
        let mut commands = Vec::new();
        for (file, names) in self.markdown(places) {
            let path = names.join(":");
            let name = path.rsplit_once('.').map_or(&*path, |(stem, _)| stem).to_owned();
            if part_filter.keeps(&name, &file.path)
                && let Some(document) = self.document(&file)
            {
                commands.push(Command {
                    name,
                    description: document.description(),
                    body: document.body,
                    file: file.real,
                });
            }
        }
        commands
    }
}

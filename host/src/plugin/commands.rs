//! Commands: prompts that a user starts by name.

use std::path::PathBuf;

use super::{Manifest, Reader, switches::Chooser};

/// A prompt that a user starts by name. Shell lines in it are text, and are never run.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Command {
    /// Its name within the plugin: its path under `commands`, with `:` between folders.
    pub name: String,
    /// What it does.
    pub description: String,
    /// The prompt, with `$ARGUMENTS` for the user's text.
    pub body: String,
    /// Its file.
    pub file: PathBuf,
}

impl Command {
    /// The prompt for the user's `arguments`, which go at the end if it has no place for them.
    pub fn prompt(&self, arguments: &str) -> String {
        if self.body.contains("$ARGUMENTS") || arguments.is_empty() {
            self.body.replace("$ARGUMENTS", arguments)
        } else {
            format!("{}\n\n{arguments}", self.body)
        }
    }
}

impl Reader<'_> {
    pub(super) fn commands(&mut self, manifest: &Manifest, chooser: &mut Chooser) -> Vec<Command> {
        let places = self.declared_or(manifest, "commands", &["commands"]);
        let mut commands = Vec::new();
        for (file, names) in self.markdown(places) {
            let path = names.join(":");
            let name = path.rsplit_once('.').map_or(&*path, |(stem, _)| stem).to_owned();
            if chooser.keeps(&name, &file.path)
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

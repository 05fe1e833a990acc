//! `toolcrib token`

use anyhow::Result;
use clap::Subcommand;

use super::{Exit, ProjectOptions, terminal};
use crate::{load::trust, serve::http::Tokens};

#[derive(Subcommand)]
pub enum Token {
    /// Add a user, and print their token
    Add {
        /// The user's name, as `users` in the config spells it
        user: String,
    },
    /// Remove a user. Their next request is refused
    Remove {
        /// The user's name
        user: String,
    },
    /// List the users
    List,
}

impl Token {
    pub fn run(self, project: &ProjectOptions) -> Result<Exit> {
        let builder = project.builder(project.config()?);
        trust::require(&builder.request)?;
        let tokens = Tokens::of(&builder)?;
        let file = tokens.path().display();
        match self {
            Self::Add { user } => {
                terminal::print_result(&tokens.add(&user)?)?;
                terminal::note(
                    "added",
                    format_args!("{user}. Keep this token: {file} has only its hash"),
                );
            }
            Self::Remove { user } => {
                tokens.remove(&user)?;
                terminal::note("removed", format_args!("{user}, from {file}"));
            }
            Self::List => terminal::print_result(&tokens.users()?.join("\n"))?,
        }
        Ok(Exit::Done)
    }
}

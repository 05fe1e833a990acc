//! `toolcrib push`

use std::path::PathBuf;

use anyhow::Result;
use clap::{Args, ValueHint};

use crate::{
    cli::{Exit, terminal, validate},
    host::Host,
    install::{self, Source},
};

#[derive(Args)]
pub struct Push {
    /// The plugin's .wasm file or folder
    #[arg(value_hint = ValueHint::AnyPath)]
    path: PathBuf,
    /// Where to publish it, such as ghcr.io/acme/text:1.0
    reference: String,
}

impl Push {
    pub async fn run(self) -> Result<Exit> {
        let to: Source = self.reference.parse()?;
        let builder = Host::builder().on_compile(terminal::compile_spinner());
        let snapshot = builder.only_paths(vec![self.path.clone()]).resolve().await?.snapshot();
        snapshot.plugins.iter().try_for_each(validate::write_plugin)?;
        for path in install::push(&self.path, &to).await? {
            terminal::note("left out", format_args!("{}, which is hidden", path.display()));
        }
        terminal::note("pushed", to);
        Ok(Exit::Done)
    }
}

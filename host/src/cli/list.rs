//! `toolcrib list`

use std::io::Write;

use anyhow::Result;
use clap::Args;
use serde::Serialize;

use super::{
    Exit, ProjectOptions, project,
    terminal::{self, FAINT, NAME, Safe},
};
use crate::tool::{Caller, Effect, Entry, Schema};

#[derive(Args)]
pub struct List {
    /// Print JSON, with the schemas
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Row<'a> {
    key: &'a str,
    plugin: &'a str,
    description: &'a str,
    input_schema: &'a Schema,
    #[serde(skip_serializing_if = "Option::is_none")]
    output_schema: Option<&'a Schema>,
    effect: Effect,
}

impl<'a> From<&'a Entry> for Row<'a> {
    fn from(entry: &'a Entry) -> Self {
        let tool = entry.definition();
        Self {
            key: entry.key(),
            plugin: entry.plugin(),
            description: &tool.description,
            input_schema: &tool.input,
            output_schema: tool.output.as_ref(),
            effect: tool.effect,
        }
    }
}

impl List {
    pub async fn run(self, project: &ProjectOptions) -> Result<Exit> {
        let view = project::load(project.builder(project.config()?)).await?.view(Caller::default());
        let rows: Vec<_> = view.tools().map(Row::from).collect();
        if self.json {
            terminal::print_json(&rows)?;
            return Ok(Exit::Done);
        }
        let key_width = rows.iter().map(|row| row.key.chars().count()).max().unwrap_or(0);
        let effect_width = rows.iter().map(|row| row.effect.to_string().len()).max().unwrap_or(0);
        let mut out = std::io::BufWriter::new(terminal::styled());
        for row in rows {
            let (key, effect, summary) =
                (Safe(row.key), Safe(row.effect), Safe(first_sentence(row.description)));
            writeln!(
                out,
                "{NAME}{key:key_width$}{NAME:#}  {FAINT}{effect:effect_width$}{FAINT:#}  {summary}"
            )?;
        }
        out.flush()?;
        Ok(Exit::Done)
    }
}

fn first_sentence(description: &str) -> String {
    let paragraph = description.split("\n\n").next().unwrap_or_default().replace('\n', " ");
    paragraph.split_inclusive(". ").next().unwrap_or_default().trim().to_owned()
}

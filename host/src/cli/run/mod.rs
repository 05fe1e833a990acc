//! `toolcrib run`

mod ask;
mod report;

use std::{
    io::{self, IsTerminal, Write},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use anyhow::{Result, ensure};
use clap::Args;

use super::{Exit, ProjectOptions, call::read_text, terminal};
use crate::{
    agent::{self, Agent, ApproveAll, Event, Plugins, Stop},
    host::Host,
    tool::{Caller, CancellationToken, names::shorten},
};

const MAX_SHOWN: usize = 200;
const EXAMPLES: &str = r#"Examples:
  toolcrib run 'How many words are in this sentence?' --with text
  git log --format=%s v1.2.0.. | toolcrib run release:writer 'We are at 1.2.0'"#;

#[derive(Args)]
#[command(after_help = EXAMPLES, override_usage = "toolcrib run [OPTIONS] [AGENT] PROMPT")]
pub struct Run {
    /// The agent, unless it is the default one, and then what to ask it. Piped input is added to that
    #[arg(value_name = "[AGENT] PROMPT", num_args = 0..=2)]
    words: Vec<String>,
    /// Give it the whole of this plugin too
    #[arg(long, value_name = "PLUGIN", value_delimiter = ',')]
    with: Vec<String>,
    /// Approve every call that would change something
    #[arg(short, long)]
    yes: bool,
    /// Print the answer, the calls and the tokens used as JSON, once the run has ended
    #[arg(long)]
    json: bool,
}

/// Whether standard output ends in the middle of a line.
static IS_MID_LINE: AtomicBool = AtomicBool::new(false);

impl Run {
    pub async fn run(self, project: &ProjectOptions) -> Result<Exit> {
        let config = project.config()?;
        let piped = if io::stdin().is_terminal() {
            String::new()
        } else {
            read_text("-", config.largest_output())?
        };
        let host = project.builder(config).resolve().await?;
        let exit = self.run_on(&host, &piped).await;
        host.close().await.unwrap_or_else(terminal::error);
        exit
    }

    async fn run_on(self, host: &Host, piped: &str) -> Result<Exit> {
        let snapshot = host.snapshot();
        let (name, prompt) = match &self.words[..] {
            [name, prompt] => (Some(&**name), &**prompt),
            [name] if snapshot.agent(name).is_ok() => (Some(&**name), ""),
            words => (None, words.first().map_or("", String::as_str)),
        };
        let parts: Vec<_> =
            [prompt, piped].into_iter().filter(|part| !part.trim().is_empty()).collect();
        ensure!(
            !parts.is_empty(),
            "there is nothing to ask. Give a prompt in quotes, or pipe one in"
        );

        let agent = self
            .with
            .iter()
            .fold(Agent::find(&host.view(Caller::default()), name)?, Agent::with_plugin);
        let used = agent.uses(&snapshot)?;
        host.connect_only(|plugin| used.contains(plugin)).await;
        terminal::problems(&host.snapshot().warnings);
        let prepared = agent.prepare(&Plugins::from(host.clone())).await?;
        if prepared.tools().is_empty() {
            terminal::note(
                "note",
                format_args!(
                    "the agent `{}` has no tools. `--with PLUGIN` gives it some",
                    prepared.name()
                ),
            );
        }

        let cancellation = CancellationToken::new();
        let cancel_on_write_error = cancellation.clone();
        let calls = self.json.then(Arc::<report::Calls>::default);
        let recorded = calls.clone();
        let options = agent::Run::default().with_cancellation(cancellation.clone()).with_observer(
            move |event| {
                recorded.iter().for_each(|calls| calls.record(event));
                if !(self.json && matches!(event, Event::Text(_))) && show(event).is_err() {
                    cancel_on_write_error.cancel();
                }
            },
        );
        let options = if self.yes {
            options.with_approver(ApproveAll)
        } else {
            options.with_approver(ask::TerminalApprover::default())
        };
        let interrupted = tokio::spawn(async move {
            _ = tokio::signal::ctrl_c().await;
            cancellation.cancel();
        });
        let answer = prepared.run(parts.join("\n\n"), options).await;
        interrupted.abort();
        end_line()?;
        match calls {
            Some(calls) => terminal::print_json(&report::json(&answer, &calls))?,
            None => report::tokens(answer.usage)
                .into_iter()
                .for_each(|tokens| terminal::note("tokens", tokens)),
        }
        if answer.stop == Stop::Done {
            return Ok(Exit::Done);
        }
        terminal::error(answer.stop);
        Ok(Exit::Failed)
    }
}

fn show(event: Event<'_>) -> io::Result<()> {
    let brief = |text: &str| terminal::one_line(shorten(text.to_owned(), MAX_SHOWN));
    let label = |word: &str, depth: u32| format!("{}{word}", "  ".repeat(depth as usize));
    match event {
        Event::Text("") => {}
        Event::Text(text) => {
            IS_MID_LINE.store(!text.ends_with('\n'), Ordering::Relaxed);
            terminal::print_part(text)?;
        }
        Event::LeftOut { agent, left_out } => {
            end_line()?;
            terminal::note(
                "note",
                format_args!("the conversation of `{agent}` is long: {left_out}"),
            );
        }
        Event::Call { depth, call, .. } => {
            end_line()?;
            terminal::note(
                label("call", depth),
                format_args!("{} {}", call.name, brief(&call.arguments.to_string())),
            );
        }
        Event::Result { depth, content, is_error, .. } => {
            terminal::note(
                label(if is_error { "failed" } else { "result" }, depth),
                brief(content),
            );
        }
    }
    Ok(())
}

fn end_line() -> io::Result<()> {
    if IS_MID_LINE.swap(false, Ordering::Relaxed) { writeln!(io::stdout()) } else { Ok(()) }
}

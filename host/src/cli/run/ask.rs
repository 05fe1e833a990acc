//! Asks for approval on the terminal, even where standard input is a pipe.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, IsTerminal},
    sync::OnceLock,
};

use async_trait::async_trait;
use tokio::sync::{Mutex, mpsc};

use crate::{
    agent::{Approver, Question},
    cli::terminal,
};

const TERMINAL_DEVICE: &str = if cfg!(windows) { "CONIN$" } else { "/dev/tty" };
/// How long the reader thread gets to pick up type-ahead, which is then discarded.
const TYPE_AHEAD_DELAY: std::time::Duration = std::time::Duration::from_millis(50);

/// Opens the terminal only at the first question, because reading it would suspend a background
/// job.
#[derive(Default)]
pub struct TerminalApprover(OnceLock<Option<Mutex<mpsc::UnboundedReceiver<String>>>>);

/// A question can be cancelled but a blocking read cannot, so one thread reads for all questions.
fn keyboard_lines() -> Option<Mutex<mpsc::UnboundedReceiver<String>>> {
    let keyboard = File::open(TERMINAL_DEVICE).ok().filter(|_| io::stderr().is_terminal())?;
    let (sender, lines) = mpsc::unbounded_channel();
    std::thread::spawn(move || {
        BufReader::new(keyboard)
            .lines()
            .map_while(Result::ok)
            .try_for_each(|line| sender.send(line))
    });
    Some(Mutex::new(lines))
}

#[async_trait]
impl Approver for TerminalApprover {
    async fn approves(&self, Question { agent, tool, arguments, .. }: Question<'_>) -> bool {
        let (key, effect) = (tool.key(), tool.definition().effect);
        let Some(lines) = self.0.get_or_init(keyboard_lines) else {
            terminal::note(
                "note",
                format_args!(
                    "`{key}` needs approval, and there is no terminal to ask on. `--yes` approves every call"
                ),
            );
            return false;
        };
        let mut lines = lines.lock().await;
        // Discard type-ahead, so that it cannot answer a question the user has not seen.
        tokio::time::sleep(TYPE_AHEAD_DELAY).await;
        while lines.try_recv().is_ok() {}
        terminal::note(
            "approve",
            format_args!("`{agent}` asks for `{key}` ({effect}), with {arguments:#}"),
        );
        terminal::ask("Allow it?").is_ok()
            && lines.recv().await.is_some_and(|line| terminal::is_yes(&line))
    }

    fn takes_turns(&self) -> bool {
        true
    }
}

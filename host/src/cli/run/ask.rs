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

const KEYBOARD: &str = if cfg!(windows) { "CONIN$" } else { "/dev/tty" };
/// Long enough for the reading thread to take what was typed before it started.
const TYPED_AHEAD: std::time::Duration = std::time::Duration::from_millis(50);

/// The keyboard is read only once there is a question, since a job in the background may not read it.
#[derive(Default)]
pub struct Ask(OnceLock<Option<Mutex<mpsc::UnboundedReceiver<String>>>>);

/// A read cannot be given up, and a question can, so one thread reads for them all.
fn keyboard_lines() -> Option<Mutex<mpsc::UnboundedReceiver<String>>> {
    let keyboard = File::open(KEYBOARD).ok().filter(|_| io::stderr().is_terminal())?;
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
impl Approver for Ask {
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
        // What was typed before the question was asked does not answer it.
        tokio::time::sleep(TYPED_AHEAD).await;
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

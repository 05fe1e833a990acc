//! The input is an MCP client's standard input, after one byte that sets the size of each read.
//! Each `~~~` stands for a long run of letters, so that a short input can pass the length limit.

#![no_main]

use std::{
    io,
    pin::{Pin, pin},
    task::{Context, Poll, Waker},
};

use libfuzzer_sys::fuzz_target;
use serde_json::Value;
use tokio::io::{AsyncRead, ReadBuf};
use toolcrib::fuzzing::{Line, Lines};

const LIMIT: usize = 64 << 10;
/// The limit is checked between reads, which are at most this long.
const LONGEST_READ: usize = 64 << 10;
const MAX_RUNS: usize = 2;
const RUN: usize = 70 << 10;

fuzz_target!(|input: &[u8]| {
    let Some((&size, mut rest)) = input.split_first() else { return };
    let mut bytes = Vec::new();
    for _ in 0..MAX_RUNS {
        let Some(at) = rest.windows(3).position(|window| window == b"~~~") else { break };
        bytes.extend_from_slice(&rest[..at]);
        bytes.extend_from_slice(&[b'a'; RUN]);
        rest = &rest[at + 3..];
    }
    bytes.extend_from_slice(rest);

    let read_size = (usize::from(size) + 1) * (1 + bytes.len() / 256);
    let mut lines = Lines::new(SlowPipe { bytes: bytes.clone(), at: 0, read_size, is_ready: true });
    for text in bytes.split_inclusive(|&byte| byte == b'\n') {
        let (line, kept) = next(&mut lines).expect("a line was lost");
        assert!(kept <= LIMIT + LONGEST_READ, "{kept} bytes were kept");
        assert!(kept == text.len() || text.len() > LIMIT, "a short line was cut");
        check(text, &line, kept < text.len());
    }
    assert_eq!(next(&mut lines), None);
});

fn check(text: &[u8], line: &Line, is_truncated: bool) {
    let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text).trim_ascii();
    assert!(!is_truncated || !matches!(line, Line::Message(_)), "a part of a line was parsed");
    if let Line::Refused(response) = line {
        assert!(!text.is_empty() && response["error"]["code"].is_i64(), "{response}");
    }
    // Which of two ids counts is not defined. An escape could spell the second one.
    let Ok(plain) = str::from_utf8(text) else { return };
    if plain.matches("\"id\"").count() > 1 || plain.contains("\\u") {
        return;
    }
    let Ok(sent) = serde_json::from_str::<Value>(plain) else { return };
    let id = &sent["id"];
    if sent.get("method").is_none() || !(id.is_string() || id.is_i64()) {
        return;
    }
    // The client waits for an answer with this id.
    match line {
        Line::Message(message) => assert_eq!(&message["id"], id, "{message}"),
        Line::Refused(_) if is_truncated && !has_id_at_an_end(plain, id) => {}
        Line::Refused(response) => assert_eq!(&response["id"], id, "{response}"),
        Line::Ignored => panic!("a request got no answer"),
    }
}

fn has_id_at_an_end(text: &str, id: &Value) -> bool {
    let field = format!("\"id\":{id}");
    field.len() < 1000
        && (text.starts_with(&format!("{{{field},")) || text.ends_with(&format!("{field}}}")))
}

/// Drops the read whenever it has to wait, as the server's loop may.
fn next(lines: &mut Lines) -> Option<(Line, usize)> {
    let mut context = Context::from_waker(Waker::noop());
    loop {
        if let Poll::Ready(line) = pin!(lines.read(LIMIT)).poll(&mut context) {
            return line;
        }
    }
}

/// Gives `read_size` bytes at every second poll.
struct SlowPipe {
    bytes: Vec<u8>,
    at: usize,
    read_size: usize,
    is_ready: bool,
}

impl AsyncRead for SlowPipe {
    fn poll_read(
        mut self: Pin<&mut Self>,
        _: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        self.is_ready = !self.is_ready;
        if !self.is_ready {
            return Poll::Pending;
        }
        let length = self.read_size.min(buffer.remaining()).min(self.bytes.len() - self.at);
        buffer.put_slice(&self.bytes[self.at..][..length]);
        self.at += length;
        Poll::Ready(Ok(()))
    }
}

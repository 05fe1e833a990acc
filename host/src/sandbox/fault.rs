//! Works out why a guest stopped.

use wasmtime::{FrameInfo, Trap, WasmBacktrace, component::ResourceTableError};
use wasmtime_wasi::I32Exit;

use super::state::{MAX_HANDLES, State};
use crate::tool::{Backtrace, Failure, Frame, Limits, names::shorten};

const MAX_LAST_WORDS: usize = 2 << 10;

/// The failure behind a trap. `console` is what the guest wrote before it.
pub fn from_trap(
    error: &wasmtime::Error,
    state: &State,
    limits: &Limits,
    console: &str,
) -> Failure {
    let trap = error.downcast_ref::<Trap>();
    if trap == Some(&Trap::OutOfFuel) {
        return Failure::OutOfFuel(limits.fuel);
    }
    if state.memory.refused {
        return Failure::OutOfMemory(limits.memory);
    }
    if let Some(ResourceTableError::Full) = error.downcast_ref() {
        return Failure::OutOfHandles(MAX_HANDLES);
    }
    let cause = error.root_cause().to_string();
    // wasmtime keeps the type of this error private.
    if cause.contains("fuel allocated for hostcalls has been exhausted") {
        return Failure::OutputTooLarge(limits.output);
    }
    let cause = match (trap, error.downcast_ref::<I32Exit>()) {
        (Some(Trap::StackOverflow), _) => "its stack overflowed".to_owned(),
        (Some(Trap::MemoryOutOfBounds), _) => {
            "it reached outside its memory, perhaps by overflowing its stack".to_owned()
        }
        (Some(Trap::UnreachableCodeReached), _) => "it aborted".to_owned(),
        (_, Some(I32Exit(status))) => format!("it exited with status {status}"),
        _ => cause,
    };
    Failure::Trap(match (panic_text(console), console.trim()) {
        (Some(panic), _) => panic,
        (None, "") => cause,
        (None, words) => {
            let start = words.ceil_char_boundary(words.len().saturating_sub(MAX_LAST_WORDS));
            format!("{cause}. Its last output was:\n{}", &words[start..])
        }
    })
}

pub fn backtrace(error: &wasmtime::Error) -> Option<Box<Backtrace>> {
    let frame = |frame: &FrameInfo| Frame {
        function: match frame.func_name() {
            Some(name) => shorten(name.to_owned(), MAX_LAST_WORDS),
            None => format!("function {}", frame.func_index()),
        },
        offset: frame.module_offset(),
    };
    let frames = error.downcast_ref::<WasmBacktrace>()?.frames().iter().map(frame).collect();
    Some(Box::new(Backtrace { component: None, frames }))
}

/// What Rust's panic handler printed, without its advice, which does not hold in a sandbox.
fn panic_text(console: &str) -> Option<String> {
    let panic = &console[console.rfind("panicked at ")?..];
    let panic = panic.split("\nnote: run with `RUST_BACKTRACE").next()?;
    Some(format!("it {}", panic.trim_end().replacen(":\n", ": ", 1)))
}

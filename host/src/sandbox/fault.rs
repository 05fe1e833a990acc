//! Works out why a guest stopped.

use wasmtime::{FrameInfo, Trap, WasmBacktrace, component::ResourceTableError};
use wasmtime_wasi::I32Exit;

use super::state::{InstanceState, MAX_HANDLES};
use crate::tool::{Backtrace, Failure, Frame, Limits, names::shorten};

const MAX_EXCERPT_BYTES: usize = 2 << 10;

/// Converts a trap to a [`Failure`]. `console` is the guest's output before the trap.
pub fn from_trap(
    error: &wasmtime::Error,
    state: &InstanceState,
    limits: &Limits,
    console: &str,
) -> Failure {
    let trap = error.downcast_ref::<Trap>();
    if trap == Some(&Trap::OutOfFuel) {
        return Failure::OutOfFuel(limits.fuel);
    }
    if let Some(refused) = &state.memory.refused {
        return refused.clone();
    }
    if let Some(ResourceTableError::Full) = error.downcast_ref() {
        return Failure::OutOfHandles(MAX_HANDLES);
    }
    let cause = error.root_cause().to_string();
    // wasmtime's type for this error is private, so match on the message.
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
        (None, output) => {
            let start = output.ceil_char_boundary(output.len().saturating_sub(MAX_EXCERPT_BYTES));
            format!("{cause}. Its last output was:\n{}", &output[start..])
        }
    })
}

pub fn backtrace(error: &wasmtime::Error) -> Option<Box<Backtrace>> {
    let frame = |frame: &FrameInfo| Frame {
        function: match frame.func_name() {
            Some(name) => shorten(name.to_owned(), MAX_EXCERPT_BYTES),
            None => format!("function {}", frame.func_index()),
        },
        offset: frame.module_offset(),
    };
    let frames = error.downcast_ref::<WasmBacktrace>()?.frames().iter().map(frame).collect();
    Some(Box::new(Backtrace { component: None, frames }))
}

/// Extracts a Rust panic message from `console`, without the `RUST_BACKTRACE` hint, which does not
/// apply in the sandbox.
fn panic_text(console: &str) -> Option<String> {
    let panic = &console[console.rfind("panicked at ")?..];
    let panic = panic.split("\nnote: run with `RUST_BACKTRACE").next()?;
    Some(format!("it {}", panic.trim_end().replacen(":\n", ": ", 1)))
}

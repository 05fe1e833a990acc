//! The `toolcrib` binary.

/// The system's allocator hands large buffers back after each call, and faults them in again.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    toolcrib::cli::main()
}

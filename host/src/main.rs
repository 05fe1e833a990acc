//! The `toolcrib` binary.

fn main() -> std::process::ExitCode {
    toolcrib::cli::main()
}

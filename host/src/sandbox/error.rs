//! Why a component cannot be loaded.

use std::{io, path::PathBuf};

use bytesize::ByteSize;

use super::bindings::{INTERFACE, VERSION};
use crate::tool::{ConfigTable, Failure, SchemaError};

pub const MAX_BYTES: u64 = 128 << 20;
const REBUILD: &str = "Build it with toolcrib-sdk and `toolcrib build`";

/// Why a component cannot be loaded. Each message gives the cause and how to fix it.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ComponentError {
    /// The file cannot be read.
    #[error("cannot read this file: {0}. Check that it exists and that you may read it")]
    Unreadable(io::Error),
    /// The file is empty.
    #[error("this file is empty. Copy or build the plugin again")]
    Empty,
    /// The file exceeds the size limit. Holds its size in bytes.
    #[error("this file is {}, and a component may be at most {}. Build it for release, without debug information", ByteSize(*.0), ByteSize(MAX_BYTES))]
    TooLarge(u64),
    /// The file is not a WebAssembly binary.
    #[error(
        "this is not a WebAssembly binary. Download or build the plugin again, or take the file out of the plugin folder"
    )]
    NotWasm,
    /// The file is a core Wasm module, not a component.
    #[error(
        "this is a core WebAssembly module, not a component. Build it for the target wasm32-wasip2, as `toolcrib build` does"
    )]
    CoreModule,
    /// The component does not compile.
    #[error(
        "this component is cut off, damaged or uses a feature that Toolcrib lacks: {0}. Copy or build the plugin again"
    )]
    Invalid(String),
    /// Compiling the component needs more than this much memory or time.
    #[error(
        "compiling this component takes more than {0}, which is the limit for a file of its size. Build it with optimizations, or split its largest functions"
    )]
    TooCostly(String),
    /// The component has this shape, which a host does not compile in its own process.
    #[error(
        "this component has {0} to be compiled inside this program. Give `Builder::compiler` the path of a `toolcrib` binary"
    )]
    LooksCostly(&'static str),
    /// An instance needs more than this many bytes of this kind.
    #[error("each instance of this component would take more than {} {}. The plugin's author has to make it smaller", ByteSize(*.0), .1)]
    TooHeavy(u64, &'static str),
    /// The program that compiles components did not work.
    #[error("the compiler, {}, failed: {}", .0.display(), .1)]
    Compiler(PathBuf, String),
    /// The component exports neither the toolkit interface nor a function that can be a tool. Holds
    /// the reason each function was skipped.
    #[error("this component exports no function that can be a tool{}. {REBUILD}", .0.iter().map(|why| format!("; {why}")).collect::<String>())]
    NoTools(Vec<String>),
    /// The component targets WASI 0.3, which is not supported.
    #[error(
        "this component is built for WASI 0.3, and Toolcrib runs WASI 0.2. Build it for the target wasm32-wasip2"
    )]
    Wasi3,
    /// The component exports an incompatible version of the toolkit interface. Holds that version.
    #[error(
        "this was built for version {0} of the plugin interface, and this Toolcrib runs {VERSION}. Build it with the matching toolcrib-sdk, or use the Toolcrib that it was built for"
    )]
    WrongVersion(String),
    /// The component exports the toolkit interface, but with the wrong types.
    #[error("this component's `{INTERFACE}` is not the one that Toolcrib defines: {0}. {REBUILD}")]
    WrongTypes(String),
    /// The component imports something that the host lacks.
    #[error(
        "this component needs something that Toolcrib does not offer: {0}. A plugin may import only WASI 0.2 and `toolcrib:plugin/host`, so build it without the rest"
    )]
    MissingImport(String),
    /// The guest failed during start-up or in its `describe` function.
    #[error("{}: while starting up and describing itself, the plugin {failure}{}", failure.kind(), failure.how_to_raise_limit(table))]
    Describe {
        /// The plugin's table in the config.
        table: ConfigTable,
        /// How the guest failed.
        failure: Failure,
    },
    /// Starting up, `describe` and checking its schemas took too long.
    #[error(
        "this component takes too long to describe itself, or its schemas too long to check. The plugin's author has to correct this"
    )]
    TooSlow,
    /// The plugin's manifest is invalid.
    #[error("{0}. The plugin's author has to correct this")]
    BadManifest(String),
    /// One of the plugin's JSON schemas is invalid.
    #[error("the {of} {cause}. The plugin's author has to correct this")]
    BadSchema {
        /// Names the schema, such as "schema of the settings".
        of: String,
        /// Why the schema was rejected.
        cause: SchemaError,
    },
    /// A granted folder cannot be opened.
    #[error("cannot open the granted folder {}: {}. Check that you may read it", .0.display(), .1)]
    Folder(PathBuf, io::Error),
    /// The file's content has changed since it was loaded.
    #[error("this file changed while it was in use. Load it again")]
    Changed,
    /// The wasmtime engine cannot be set up on this system.
    #[error("cannot run WebAssembly on this system: {0}")]
    Engine(String),
}

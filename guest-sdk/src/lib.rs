//! Write Toolcrib plugins as plain Rust functions.
//!
//! ```
//! use toolcrib_sdk::{plugin, tool};
//!
//! /// Counts the words of a text.
//! #[tool]
//! fn count_words(
//!     /// Any text.
//!     text: &str,
//! ) -> usize {
//!     text.split_whitespace().count()
//! }
//!
//! plugin! { tools: [count_words] }
//!
//! // In a native test, call the function itself, or go through JSON as the host does.
//! let output = PLUGIN.call("count_words", r#"{"text": "two words"}"#).unwrap();
//! assert_eq!(output.text(), "2");
//! ```
//!
//! Give the crate `crate-type = ["cdylib"]`, and build it with `toolcrib build` or
//! `cargo build --target wasm32-wasip2`.

mod error;
mod host;
pub mod http;
mod need;
mod output;
mod plugin;
#[doc(hidden)]
mod returns;
#[doc(hidden)]
mod schema;

pub use error::{Error, Result};
pub use host::{folders, invoke, progress, settings};
pub use log;
pub use need::{Need, Server};
pub use output::{Content, Output};
pub use plugin::Plugin;

/// Exports tools as a plugin. A crate has one, at its root.
///
/// | key | value |
/// |---|---|
/// | `tools` | Every `#[tool]` function, by the path at which it is defined. |
/// | `needs` | The grants that it asks for, a list of [`Need`]. |
/// | `settings` | A type with `Deserialize` and `JsonSchema`, which [`settings`] then reads. |
/// | `stateful` | `true` gives each caller one lasting instance, so that statics keep their values. |
///
/// The plugin's version and description are those in `Cargo.toml`. The macro also defines
/// `PLUGIN`, a [`Plugin`] for tests.
pub use toolcrib_sdk_macros::plugin;

/// Its doc comment is the description that a model reads, and its parameters are the arguments.
///
/// # Parameters
///
/// Each is `&str`, or an owned type with `serde::Deserialize` and `schemars::JsonSchema`. It may
/// carry a doc comment, `#[default(value)]`, and the field attributes of serde and schemars.
/// Callers may omit an `Option`.
///
/// # Results
///
/// | the function returns | the caller gets |
/// |---|---|
/// | `String`, `&str` | that text |
/// | [`Content`], `Vec<Content>`, [`Output`] | text, images, sounds and documents |
/// | `()` | an empty result |
/// | any other type with `Serialize` and `JsonSchema` | JSON, and an output schema |
/// | a `Result` of one of those | that, or the error's message and causes |
///
/// # Options
///
/// `#[tool(read, idempotent, name = "files.list")]`
///
/// | option | meaning |
/// |---|---|
/// | `read`, `write`, `update`, `destructive` | the tool's effect |
/// | `idempotent` | a repeated call changes nothing more |
/// | `auto_inherit` | agents that list no tools may be given this one |
/// | `name = "…"` | a name other than the function's |
pub use toolcrib_sdk_macros::tool;

/// What the macros' output refers to. It may change in any release.
#[doc(hidden)]
pub mod __private {
    #[allow(unsafe_code, clippy::undocumented_unsafe_blocks, reason = "generated")]
    pub mod bindings {
        wit_bindgen::generate!({ path: "../wit", world: "plugin", pub_export_macro: true });
    }

    pub use bindings::exports::toolcrib::plugin::toolkit::{self, Effect};
    pub use {schemars, serde};

    pub use crate::{
        plugin::{Tool, parse_arguments},
        returns::{Infallible, Returns, Structured},
        schema::input_schema,
    };
}

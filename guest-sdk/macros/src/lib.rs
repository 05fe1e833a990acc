//! The macros of `toolcrib-sdk`, which re-exports and documents them.

mod parameter;
mod plugin;
mod tool;

use proc_macro::TokenStream;
use quote::format_ident;
use syn::{Ident, ext::IdentExt, parse_macro_input};

/// Makes a function a tool.
#[proc_macro_attribute]
pub fn tool(options: TokenStream, function: TokenStream) -> TokenStream {
    tool::expand(options.into(), parse_macro_input!(function)).into()
}

/// Exports tools as a plugin.
#[proc_macro]
pub fn plugin(input: TokenStream) -> TokenStream {
    parse_macro_input!(input as plugin::Plugin).expand().into()
}

/// The constant that `#[tool]` puts beside a function, and that `plugin!` looks for.
/// The compiler shows this name when either is missing, so it has to read well.
fn descriptor_name(function: &Ident) -> Ident {
    format_ident!("{}_as_a_tool", function.unraw(), span = function.span())
}

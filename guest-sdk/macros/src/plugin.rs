//! The `plugin!` macro.

use proc_macro2::TokenStream;
use quote::quote;
use syn::{
    Error, Expr, Ident, LitBool, Path, Result, Token, Type, bracketed,
    parse::{Parse, ParseStream},
};

use crate::descriptor_name;

const USAGE: &str = "write `plugin! { tools: [first, second] }`";

#[derive(Default)]
pub struct Plugin {
    tools: Vec<Path>,
    needs: Vec<Expr>,
    settings: Option<Type>,
    stateful: bool,
}

impl Parse for Plugin {
    fn parse(input: ParseStream) -> Result<Self> {
        let mut plugin = Self::default();
        let mut seen = Vec::new();
        while !input.is_empty() {
            if !input.peek2(Token![:]) {
                return Err(input.error(USAGE));
            }
            let key: Ident = input.parse()?;
            input.parse::<Token![:]>()?;
            match key.to_string().as_str() {
                _ if seen.contains(&key) => {
                    return Err(Error::new_spanned(key, "this key is given twice"));
                }
                "tools" => plugin.tools = list(input)?,
                "needs" => plugin.needs = list(input)?,
                "settings" => plugin.settings = Some(input.parse()?),
                "stateful" => plugin.stateful = input.parse::<LitBool>()?.value,
                _ => {
                    return Err(Error::new_spanned(
                        key,
                        "unknown key: use `tools`, `needs`, `settings` or `stateful`",
                    ));
                }
            }
            seen.push(key);
            if !input.is_empty() {
                input.parse::<Token![,]>()?;
            }
        }
        if plugin.tools.is_empty() {
            return Err(input.error(format!("a plugin needs a tool: {USAGE}")));
        }
        Ok(plugin)
    }
}

impl Plugin {
    pub fn expand(self) -> TokenStream {
        let Self { mut tools, needs, settings, stateful } = self;
        let settings_schema = match settings {
            Some(ty) => quote!(Some(::toolcrib_sdk::__private::input_schema::<#ty>)),
            None => quote!(None),
        };
        for last in tools.iter_mut().filter_map(|path| path.segments.last_mut()) {
            last.ident = descriptor_name(&last.ident);
        }
        quote! {
            /// This plugin, for native tests to call as the host would.
            pub const PLUGIN: ::toolcrib_sdk::Plugin = ::toolcrib_sdk::Plugin {
                version: env!("CARGO_PKG_VERSION"),
                description: env!("CARGO_PKG_DESCRIPTION"),
                tools: &[#(#tools),*],
                needs: || vec![#(#needs),*],
                settings_schema: #settings_schema,
                stateful: #stateful,
            };
            const _: () = assert!(PLUGIN.names_are_unique(), "two tools in `plugin!` have the same name");

            // A native linker rejects the names of a component's exports.
            #[cfg(target_arch = "wasm32")]
            const _: () = {
                use ::toolcrib_sdk::__private::{bindings, toolkit};

                struct Exports;
                impl toolkit::Guest for Exports {
                    fn describe() -> toolkit::Manifest {
                        PLUGIN.describe()
                    }
                    fn call(tool: String, arguments: String) -> ::std::result::Result<toolkit::Output, toolkit::Error> {
                        PLUGIN.answer(&tool, &arguments)
                    }
                }
                bindings::export!(Exports with_types_in bindings);
            };
        }
    }
}

fn list<T: Parse>(input: ParseStream) -> Result<Vec<T>> {
    let items;
    bracketed!(items in input);
    Ok(items.parse_terminated(T::parse, Token![,])?.into_iter().collect())
}

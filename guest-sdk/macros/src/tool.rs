//! The `#[tool]` attribute.

use proc_macro2::{Span, TokenStream};
use quote::{quote, quote_spanned};
use syn::{
    Error, Expr, ExprLit, Ident, ItemFn, Lit, LitStr, Result, ReturnType, Signature, ext::IdentExt,
    meta::ParseNestedMeta, parse::Parser, spanned::Spanned,
};

use crate::{descriptor_name, parameter::Parameter};

#[derive(Default)]
struct Options {
    name: Option<LitStr>,
    effect: Option<TokenStream>,
    idempotent: bool,
    auto_inherit: bool,
}

impl Options {
    fn read(&mut self, option: ParseNestedMeta) -> Result<()> {
        match option.path.require_ident()?.to_string().as_str() {
            "name" => self.name = Some(option.value()?.parse()?),
            "idempotent" => self.idempotent = true,
            "auto_inherit" => self.auto_inherit = true,
            "read" | "write" | "update" | "destructive" if self.effect.is_some() => {
                return Err(option.error("a tool has one effect: keep the gravest"));
            }
            "read" => self.effect = Some(quote!(Read)),
            "write" => self.effect = Some(quote!(Write)),
            "update" => self.effect = Some(quote!(Update)),
            "destructive" => self.effect = Some(quote!(Destructive)),
            _ => {
                return Err(option.error(
                    "unknown option: use `read`, `write`, `update`, `destructive`, \
                     `idempotent`, `auto_inherit` or `name = \"…\"`",
                ));
            }
        }
        Ok(())
    }
}

pub fn expand(options: TokenStream, mut function: ItemFn) -> TokenStream {
    // Every parameter is stripped, and the constant defined, even after an error,
    // so that the author sees that error alone.
    let parameters: Vec<_> = function.sig.inputs.iter_mut().map(Parameter::take).collect();
    let value = parameters
        .into_iter()
        .collect::<Result<Vec<_>>>()
        .and_then(|parameters| descriptor(options, &function, &parameters))
        .unwrap_or_else(Error::into_compile_error);
    let name = descriptor_name(&function.sig.ident);
    let constant = quote_spanned!(name.span()=> pub(crate) const #name: ::toolcrib_sdk::__private::Tool = #value;);
    quote! {
        #function

        #[allow(non_upper_case_globals)]
        #[deny(dead_code, reason = "list this tool in `plugin!`, or nobody can call it")]
        #constant
    }
}

fn descriptor(
    tokens: TokenStream,
    function: &ItemFn,
    parameters: &[Parameter],
) -> Result<TokenStream> {
    let mut options = Options::default();
    syn::meta::parser(|option| options.read(option)).parse2(tokens)?;
    check_signature(&function.sig)?;

    let ident = &function.sig.ident;
    let name = tool_name(options.name, ident)?;
    let description = description(function)?;
    let Options { idempotent, auto_inherit, .. } = options;
    let effect = match options.effect {
        Some(effect) => quote!(Some(__sdk::Effect::#effect)),
        None => quote!(None),
    };

    let arguments = Ident::new("arguments", Span::mixed_site());
    let fields = parameters.iter().map(Parameter::field);
    let defaults = parameters.iter().filter_map(Parameter::default_function);
    let passed = parameters.iter().map(|parameter| parameter.pass(&arguments));
    let (returned, at) = match &function.sig.output {
        ReturnType::Default => (quote!(()), ident.span()),
        ReturnType::Type(_, ty) => (quote!(#ty), ty.span()),
    };
    let returns = quote!(__sdk::Returns::<#returned>::PROBE);
    let output_schema = quote_spanned!(at=> #returns.success().schema());
    let output =
        quote_spanned!(at=> #returns.success().output(#returns.check(#ident(#(#passed),*))?));

    Ok(quote! {{
        use ::toolcrib_sdk::__private::{self as __sdk, Infallible as _, Structured as _};

        #[derive(__sdk::serde::Deserialize, __sdk::schemars::JsonSchema)]
        #[serde(crate = "::toolcrib_sdk::__private::serde", deny_unknown_fields, expecting = "an object")]
        #[schemars(crate = "::toolcrib_sdk::__private::schemars")]
        struct __Arguments<'a> {
            #(#fields,)*
            #[serde(skip)]
            __borrowed: ::std::marker::PhantomData<&'a ()>,
        }
        #(#defaults)*

        __sdk::Tool {
            name: #name,
            description: #description,
            effect: #effect,
            idempotent: #idempotent,
            auto_inherit: #auto_inherit,
            input_schema: __sdk::input_schema::<__Arguments<'static>>,
            output_schema: || #output_schema,
            call: |#arguments| {
                let #arguments: __Arguments = __sdk::parse_arguments(#arguments)?;
                #output
            },
        }
    }})
}

fn check_signature(signature: &Signature) -> Result<()> {
    if let Some(token) = signature.asyncness {
        return Err(Error::new_spanned(
            token,
            "remove `async`: a tool may block, since the host runs calls side by side",
        ));
    }
    if let syn::Safety::Unsafe(token) = signature.safety {
        return Err(Error::new_spanned(
            token,
            "a tool cannot be `unsafe`: a model chooses its arguments",
        ));
    }
    if !signature.generics.params.is_empty() {
        return Err(Error::new_spanned(
            &signature.generics,
            "a tool cannot be generic: its schema needs concrete types",
        ));
    }
    Ok(())
}

fn tool_name(chosen: Option<LitStr>, function: &Ident) -> Result<LitStr> {
    let name =
        chosen.unwrap_or_else(|| LitStr::new(&function.unraw().to_string(), function.span()));
    let text = name.value();
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "_-.".contains(c);
    if (1..=128).contains(&text.len()) && text.chars().all(is_allowed) {
        return Ok(name);
    }
    Err(Error::new_spanned(
        name,
        "a tool's name is 1 to 128 ASCII letters, digits, `_`, `-` and `.`",
    ))
}

fn description(function: &ItemFn) -> Result<String> {
    let mut lines = Vec::new();
    for attribute in function.attrs.iter().filter(|attribute| attribute.path().is_ident("doc")) {
        let Ok(doc) = attribute.meta.require_name_value() else { continue };
        let Expr::Lit(ExprLit { lit: Lit::Str(line), .. }) = &doc.value else {
            return Err(Error::new_spanned(
                &doc.value,
                "write a tool's description as a `///` comment",
            ));
        };
        let line = line.value();
        lines.push(line.strip_prefix(' ').unwrap_or(&line).to_owned());
    }
    match lines.join("\n").trim() {
        "" => Err(Error::new_spanned(
            &function.sig.ident,
            "add a `///` comment: models choose a tool by its description",
        )),
        text => Ok(text.to_owned()),
    }
}

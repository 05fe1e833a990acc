//! One parameter of a tool, as a field of the struct that its arguments are read into.

use proc_macro2::TokenStream;
use quote::{format_ident, quote, quote_spanned};
use syn::{
    Attribute, Error, Expr, FnArg, Ident, Pat, Result, Type, ext::IdentExt, spanned::Spanned,
};

pub struct Parameter {
    name: Ident,
    ty: Type,
    is_borrowed_text: bool,
    field_attributes: Vec<Attribute>,
    default: Option<Expr>,
}

impl Parameter {
    /// Reads a parameter, and removes the attributes that Rust allows only on a field.
    pub fn take(input: &mut FnArg) -> Result<Self> {
        let FnArg::Typed(typed) = input else {
            return Err(Error::new_spanned(
                input,
                "a tool is a free function, so it takes no `self`",
            ));
        };
        let is_ours = |attribute: &mut Attribute| {
            ["doc", "serde", "schemars", "default"]
                .iter()
                .any(|name| attribute.path().is_ident(name))
        };
        let (defaults, field_attributes): (Vec<_>, Vec<_>) = typed
            .attrs
            .extract_if(.., is_ours)
            .partition(|attribute| attribute.path().is_ident("default"));

        let Pat::Ident(pattern) = &*typed.pat else {
            let message = "give this parameter a plain name: callers pass arguments by name";
            return Err(Error::new_spanned(&typed.pat, message));
        };
        let is_borrowed_text = match &*typed.ty {
            Type::Reference(reference)
                if reference.mutability.is_none() && is_str(&reference.elem) =>
            {
                true
            }
            Type::Reference(_) | Type::ImplTrait(_) => {
                let message =
                    "a tool's parameter is `&str`, or an owned type such as `String` or `Vec<T>`";
                return Err(Error::new_spanned(&typed.ty, message));
            }
            _ => false,
        };
        Ok(Self {
            name: pattern.ident.clone(),
            ty: (*typed.ty).clone(),
            is_borrowed_text,
            field_attributes,
            default: defaults.last().map(Attribute::parse_args).transpose()?,
        })
    }

    pub fn field(&self) -> TokenStream {
        let Self { name, field_attributes, .. } = self;
        let ty = self.field_type();
        let borrow = self.is_borrowed_text.then(|| quote!(#[serde(borrow)]));
        let default = self.default.is_some().then(|| {
            let function = self.default_name().to_string();
            quote!(#[serde(default = #function)])
        });
        quote!(#(#field_attributes)* #borrow #default #name: #ty)
    }

    /// The function that serde calls for a missing argument.
    pub fn default_function(&self) -> Option<TokenStream> {
        let value = self.default.as_ref()?;
        let (name, ty) = (self.default_name(), self.field_type());
        let is_text =
            matches!(value, Expr::Lit(literal) if matches!(literal.lit, syn::Lit::Str(_)));
        let convert = is_text.then(|| quote!(.into()));
        Some(quote!(fn #name<'a>() -> #ty { #value #convert }))
    }

    /// The expression that passes the field of `arguments` to the tool.
    pub fn pass(&self, arguments: &Ident) -> TokenStream {
        let name = &self.name;
        let borrow = self.is_borrowed_text.then(|| quote!(&));
        quote!(#borrow #arguments.#name)
    }

    fn field_type(&self) -> TokenStream {
        let ty = &self.ty;
        if self.is_borrowed_text {
            // JSON text with an escape in it cannot be borrowed.
            quote_spanned!(ty.span()=> ::std::borrow::Cow<'a, str>)
        } else {
            quote!(#ty)
        }
    }

    fn default_name(&self) -> Ident {
        format_ident!("__default_{}", self.name.unraw())
    }
}

fn is_str(ty: &Type) -> bool {
    matches!(ty, Type::Path(path) if path.path.is_ident("str"))
}

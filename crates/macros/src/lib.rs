//! The attribute that declares a SQL function.
//!
//! It works in any crate that depends on `craton-functions`, whose module `declare` re-exports it.

use proc_macro::TokenStream;
use proc_macro2::TokenStream as Tokens;
use quote::{format_ident, quote};
use syn::punctuated::Punctuated;
use syn::{
    Attribute, Expr, FnArg, Item, ItemFn, LitStr, Meta, ReturnType, Token, parse_macro_input,
};

/// Makes a Rust function, or a constant `Predicate`, a SQL function.
///
/// The doc comment is the function's documentation. The Rust types of its parameters and result
/// give the SQL signature: see `Argument` and `Output` in `craton-functions`.
///
/// A function whose last parameter is `out` appends its result to that, which saves a copy. It is a
/// `&mut Vec<u8>` for a geometry's WKB or a `&mut String` for text. See `Appended` for what it returns.
///
/// | Option | Meaning |
/// |---|---|
/// | `names("ST_X", ...)` | Its name, then any aliases. Functions that share a name are overloads. |
/// | `example("SQL", "result")` | At least one. It is shown in the reference and run as a test. |
/// | `edges = Any` | The edge kinds that it accepts: `Planar` (the default), `Spherical` or `Any`. |
/// | `crs = LonLat` | How its result gets a CRS, where that is not from its arguments. |
/// | `columns` | It is called once for each batch, with whole columns, not once for each row. |
/// | `aggregate = InOrder` | It is an aggregate, called with each group's list of each of its leading list parameters. See `Gathering`. |
/// | `window` | It is a window function, called for each partition with the whole of each column that it takes. |
/// | `simplify = function` | The planner may replace a call by what this `Simplify` function returns. |
/// | `reads_files` | It opens files. Each call in a query has its own `CallState`, in which to keep them open. |
#[proc_macro_attribute]
pub fn sql_function(options: TokenStream, item: TokenStream) -> TokenStream {
    let mut parsed = Options::default();
    let parser = syn::meta::parser(|option| parsed.add(&option));
    parse_macro_input!(options with parser);
    let item = parse_macro_input!(item as Item);
    declare(&parsed, &item).unwrap_or_else(syn::Error::into_compile_error).into()
}

#[derive(Default)]
struct Options {
    names: Vec<LitStr>,
    examples: Vec<Vec<LitStr>>,
    edges: Option<syn::Ident>,
    crs: Option<syn::Ident>,
    takes_columns: bool,
    role: Option<Tokens>,
    simplify: Option<syn::Path>,
    reads_files: bool,
}

impl Options {
    fn add(&mut self, option: &syn::meta::ParseNestedMeta<'_>) -> syn::Result<()> {
        let strings = || -> syn::Result<Vec<LitStr>> {
            let list;
            syn::parenthesized!(list in option.input);
            Ok(Punctuated::<LitStr, Token![,]>::parse_terminated(&list)?.into_iter().collect())
        };
        match option.path.require_ident()?.to_string().as_str() {
            "names" => self.names = strings()?,
            "example" => self.examples.push(strings()?),
            "edges" => self.edges = Some(option.value()?.parse()?),
            "crs" => self.crs = Some(option.value()?.parse()?),
            "columns" => self.takes_columns = true,
            "aggregate" => {
                let gathering: Expr = option.value()?.parse()?;
                self.role =
                    Some(quote!(Aggregate(::craton_functions::declare::Gathering::#gathering)));
            }
            "window" => {
                self.role = Some(quote!(Window));
                self.takes_columns = true;
            }
            "simplify" => self.simplify = Some(option.value()?.parse()?),
            "reads_files" => self.reads_files = true,
            _ => return Err(option.error("not an option of sql_function")),
        }
        Ok(())
    }
}

fn declare(options: &Options, item: &Item) -> syn::Result<Tokens> {
    let (attributes, body) = match item {
        Item::Fn(function) => (&function.attrs, describe_function(options, function)?),
        Item::Const(constant) => {
            let name = &constant.ident;
            (&constant.attrs, quote!(::craton_functions::declare::Body::predicate(#name)))
        }
        _ => return Err(syn::Error::new_spanned(item, "expected a function or a constant")),
    };
    let documentation = doc_comment(attributes);
    if documentation.is_empty() || options.names.is_empty() || options.examples.is_empty() {
        return Err(syn::Error::new_spanned(item, "needs a doc comment, a name and an example"));
    }
    let Options { names, examples, reads_files, .. } = options;
    let simplify =
        options.simplify.as_ref().map_or_else(|| quote!(None), |path| quote!(Some(#path)));
    let edges = options.edges.clone().unwrap_or_else(|| format_ident!("Planar"));
    let crs = options.crs.clone().unwrap_or_else(|| format_ident!("FromArguments"));
    let role = options.role.clone().unwrap_or_else(|| quote!(Scalar));
    // The function is inlined into its loop over the rows, so that invariant work is hoisted out of it.
    let inline = matches!(item, Item::Fn(_)).then(|| quote!(#[inline]));
    Ok(quote! {
        #inline
        #item
        ::craton_functions::declare::inventory::submit!(::craton_functions::declare::Function {
            names: &[#(#names),*],
            module: module_path!(),
            documentation: #documentation,
            examples: &[#((#(#examples),*)),*],
            edges: ::craton_functions::declare::AcceptedEdges::#edges,
            crs: ::craton_functions::declare::ResultCrs::#crs,
            role: ::craton_functions::declare::Role::#role,
            simplify: #simplify,
            reads_files: #reads_files,
            body: #body,
        });
    })
}

/// The function's signature, and a kernel that applies it to a batch.
fn describe_function(options: &Options, function: &ItemFn) -> syn::Result<Tokens> {
    let name = &function.sig.ident;
    let mut names = Vec::new();
    let mut types = Vec::new();
    for input in &function.sig.inputs {
        let FnArg::Typed(typed) = input else {
            return Err(syn::Error::new_spanned(input, "must be a free function"));
        };
        let pattern = &typed.pat;
        let rust_type = &typed.ty;
        names.push(quote!(#pattern).to_string().trim_start_matches('_').to_owned());
        types.push(without_lifetimes(quote!(#rust_type)));
    }
    // The type of `out`, without its `&mut`.
    let out = names.pop_if(|name| name == "out").and_then(|_| types.pop());
    let out = out.map(|out| out.into_iter().skip(2).collect::<Tokens>());
    let positions = 0..types.len();
    let readers: Vec<_> =
        positions.clone().map(|position| format_ident!("reader_{position}")).collect();
    let (returns, run) = match (out, &function.sig.output) {
        (Some(out), _) => (
            quote!(<#out as ::craton_functions::declare::OutBuffer>),
            quote!(call.append_each_row(|row, out| Ok(#name(#(#readers.get(row)?,)* out)))),
        ),
        (None, ReturnType::Type(_, returns)) => {
            let returns = without_lifetimes(quote!(#returns));
            if options.takes_columns {
                (
                    quote!(<#returns as ::craton_functions::declare::ColumnOutput>),
                    quote!(call.whole(#name(#(#readers.get(0)?),*))),
                )
            } else {
                (
                    quote!(<#returns as ::craton_functions::declare::Output>),
                    quote!(call.each_row(|row| Ok(#name(#(#readers.get(row)?),*)))),
                )
            }
        }
        (None, ReturnType::Default) => {
            return Err(syn::Error::new_spanned(
                &function.sig,
                "must return a value, or take `out`",
            ));
        }
    };
    Ok(quote! {
        ::craton_functions::declare::Body {
            parameters: &[#(::craton_functions::declare::Parameter::of::<#types>(#names)),*],
            returns: #returns::TYPE,
            kernel: ::craton_functions::declare::Kernel::Batch(|call| {
                #(let #readers = ::craton_functions::declare::Reader::<#types>::new(call, #positions)?;)*
                #run
            }),
        }
    })
}

/// The tokens with each named lifetime made `'_`, so that they can stand outside their function.
fn without_lifetimes(tokens: Tokens) -> Tokens {
    let mut follows_quote = false;
    let erase = |token: proc_macro2::TokenTree| {
        let is_lifetime = std::mem::replace(&mut follows_quote, token.to_string() == "'");
        if is_lifetime { proc_macro2::Ident::new("_", token.span()).into() } else { token }
    };
    tokens.into_iter().map(erase).collect()
}

fn doc_comment(attributes: &[Attribute]) -> String {
    let lines = attributes.iter().filter_map(|attribute| match &attribute.meta {
        Meta::NameValue(pair) if pair.path.is_ident("doc") => match &pair.value {
            Expr::Lit(syn::ExprLit { lit: syn::Lit::Str(line), .. }) => Some(line.value()),
            _ => None,
        },
        _ => None,
    });
    lines.map(|line| line.trim().to_owned()).collect::<Vec<_>>().join(" ")
}

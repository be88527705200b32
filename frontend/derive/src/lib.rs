//! Internal to tfc: the derive macro for trees of tensors.
//!
//! All three generated impls take the fields in declaration order, which is what lines up a call's
//! arguments with the traced function's parameters.

use proc_macro2::TokenStream;
use quote::quote;
use syn::ext::IdentExt;
use syn::{Data, DeriveInput, Error, GenericParam, Member, parse_macro_input};

/// Makes a struct a [`Tree`](trait.Tree.html), and lets calls take it as an argument.
///
/// The struct has one type parameter, which stands for its leaves, and every field is a tree of
/// those. Field names become the steps of leaf paths.
#[proc_macro_derive(Tree)]
pub fn derive_tree(input: proc_macro::TokenStream) -> proc_macro::TokenStream {
    let input = parse_macro_input!(input as DeriveInput);
    fields(&input).map_or_else(Error::into_compile_error, |fields| impls(&input, &fields)).into()
}

/// The fields of `input`, if it is a struct that can be a tree.
fn fields(input: &DeriveInput) -> syn::Result<Vec<Member>> {
    let refuse = |why| Err(Error::new_spanned(&input.ident, why));
    let Data::Struct(data) = &input.data else {
        return refuse("only a struct can derive `Tree`");
    };
    let params: Vec<_> = input.generics.params.iter().collect();
    match params[..] {
        [GenericParam::Type(leaf)]
            if leaf.bounds.is_empty() && input.generics.where_clause.is_none() =>
        {
            Ok(data.fields.members().collect())
        }
        _ => refuse("a tree has one type parameter, without bounds, as in `Layer<T = Tensor>`"),
    }
}

fn impls(input: &DeriveInput, fields: &[Member]) -> TokenStream {
    let name = &input.ident;
    let steps = fields.iter().map(|field| match field {
        Member::Named(name) => name.unraw().to_string(),
        Member::Unnamed(position) => position.index.to_string(),
    });
    let steps: Vec<String> = steps.collect();
    let private = quote!(::tfc::__private);
    quote! {
        #[automatically_derived]
        impl<__T: ::tfc::Tree> ::tfc::Tree for #name<__T> {
            type Leaf = __T::Leaf;
            type With<__U> = #name<__T::With<__U>>;

            fn rebuild<'a, __U>(
                &'a self,
                path: &#private::Path,
                leaf: &mut impl ::core::ops::FnMut(&#private::Path, &'a Self::Leaf) -> __U,
            ) -> Self::With<__U> {
                #name {
                    #(#fields: ::tfc::Tree::rebuild(&self.#fields, &path.join(&#steps), leaf),)*
                }
            }

            fn visit_mut<'a>(&'a mut self, leaf: &mut impl ::core::ops::FnMut(&'a mut Self::Leaf)) {
                #(::tfc::Tree::visit_mut(&mut self.#fields, leaf);)*
            }
        }

        #[automatically_derived]
        impl<__A: #private::Flatten> #private::Flatten for #name<__A> {
            fn flatten<'a>(
                &'a self,
                path: &#private::Path,
                part: &mut impl ::core::ops::FnMut(&#private::Path, #private::Part<'a>),
            ) {
                #(#private::Flatten::flatten(&self.#fields, &path.join(&#steps), part);)*
            }
        }

        #[automatically_derived]
        impl<__A: ::tfc::Arguments<__T>, __T> ::tfc::Arguments<#name<__T>> for #name<__A> {
            fn traced(&self, params: &mut #private::Params) -> #name<__T> {
                #name { #(#fields: ::tfc::Arguments::traced(&self.#fields, params),)* }
            }
        }
    }
}

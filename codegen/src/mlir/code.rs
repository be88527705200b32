//! The text of one MLIR function while it is written, and the names of its values.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::fmt::{self, Display, Write};

use indexmap::IndexSet;
use itertools::Itertools;
use tfc_ir::Symbol;

use super::complex::Helper;

/// Stands on both sides of a value's number until the text is finished. [`quoted`] escapes it.
const MARK: char = '\0';

/// An SSA value. It gets its spelling last, so it can be named after it is defined.
#[derive(Clone, Copy)]
pub struct Name(usize);

impl Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{MARK}{}{MARK}", self.0)
    }
}

/// A function's body: first its constants and sizes, each once, and then all else.
#[derive(Default)]
pub struct Code {
    prologue: RefCell<String>,
    /// The value of each op in the prologue, by its text.
    hoisted: RefCell<HashMap<String, Name>>,
    is_hoisting: Cell<bool>,
    body: RefCell<String>,
    depth: Cell<usize>,
    /// For each value, what it would like to be called.
    wishes: RefCell<Vec<Option<String>>>,
    /// The `index` value of each named size.
    pub symbols: RefCell<HashMap<Symbol, Name>>,
    /// The functions that this one calls.
    pub helpers: RefCell<IndexSet<Helper>>,
}

impl Code {
    /// A value that the caller will define.
    pub fn fresh(&self) -> Name {
        let mut wishes = self.wishes.borrow_mut();
        wishes.push(None);
        Name(wishes.len() - 1)
    }

    /// Calls `name` as nearly `wish` as MLIR allows, unless it has a name already.
    pub fn suggest(&self, name: Name, wish: &str) {
        if wish.starts_with(|c: char| !c.is_ascii_digit()) {
            let wish = wish.replace(|c: char| !c.is_ascii_alphanumeric() && c != '.', "_");
            self.wishes.borrow_mut()[name.0].get_or_insert(wish);
        }
    }

    /// Writes the lines of `text`.
    pub fn line(&self, text: impl Display) {
        let indent = "  ".repeat(2 + self.depth.get());
        for line in text.to_string().lines() {
            self.body.borrow_mut().extend([&indent, line, "\n"]);
        }
    }

    /// Writes an op that has one result.
    pub fn define(&self, op: impl Display) -> Name {
        if !self.is_hoisting.get() {
            let name = self.fresh();
            self.line(format_args!("{name} = {op}"));
            return name;
        }
        *self.hoisted.borrow_mut().entry(op.to_string()).or_insert_with_key(|op| {
            let name = self.fresh();
            self.prologue.borrow_mut().push_str(&format!("    {name} = {op}\n"));
            name
        })
    }

    /// Sends what `write` defines to the prologue. It must be safe to compute on every call.
    pub fn hoist<T>(&self, write: impl FnOnce() -> T) -> T {
        let was_hoisting = self.is_hoisting.replace(true);
        let result = write();
        self.is_hoisting.set(was_hoisting);
        result
    }

    /// Indents what `write` writes.
    pub fn nested<T>(&self, write: impl FnOnce() -> T) -> T {
        self.depth.update(|depth| depth + 1);
        let result = write();
        self.depth.update(|depth| depth - 1);
        result
    }

    /// The function that starts with `header`. Values without a name are numbered in order.
    pub fn finish(&self, header: &str) -> String {
        let text = format!("  {header} {{\n{}{}  }}\n", self.prologue.take(), self.body.take());
        let wishes = self.wishes.take();
        let (mut spellings, mut uses) = (vec![None; wishes.len()], HashMap::<_, usize>::new());
        let mut spell = |value: usize| {
            let wish = wishes[value].as_deref();
            let earlier = *uses.entry(wish).and_modify(|uses| *uses += 1).or_default();
            // No wish holds a `$`.
            match (wish, earlier) {
                (None, _) => format!("%{earlier}"),
                (Some(wish), 0) => format!("%{wish}"),
                (Some(wish), _) => format!("%{wish}${earlier}"),
            }
        };
        let mut finished = String::new();
        for (position, piece) in text.split(MARK).enumerate() {
            finished += match piece.parse::<usize>() {
                Ok(value) if position % 2 == 1 => {
                    spellings[value].get_or_insert_with(|| spell(value)).as_str()
                }
                _ => piece,
            };
        }
        finished
    }
}

/// `text` as a string literal.
pub fn quoted(text: impl Display) -> String {
    let mut literal = String::from('"');
    for byte in text.to_string().bytes() {
        match byte {
            b'"' | b'\\' => literal.extend(['\\', byte.into()]),
            b' '..=b'~' => literal.push(byte.into()),
            _ => write!(literal, "\\{byte:02X}").expect("a string has room"),
        }
    }
    literal + "\""
}

/// `items` with commas between them.
pub fn list(items: impl IntoIterator<Item = impl Display>) -> String {
    items.into_iter().join(", ")
}

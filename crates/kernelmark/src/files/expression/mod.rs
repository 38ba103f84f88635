//! Arithmetic in a header: `ceil_div(n, TILE)`, `TILE * TILE <= 1024`, `1 / sqrt(dim)`.

mod evaluate;
mod parse;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::fmt;

use kernelmark_core::{Error, Result};

/// What a name stands for.
#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    Whole(i64),
    Real(f64),
    /// Such as a type's name. It can only be compared for equality.
    Word(String),
}

impl Value {
    /// A tunable's value, as it is typed on a command line.
    pub fn of_text(text: &str) -> Self {
        let real = || text.parse().ok().filter(|real: &f64| real.is_finite()).map(Self::Real);
        text.parse().ok().map(Self::Whole).or_else(real).unwrap_or_else(|| Self::Word(text.into()))
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Whole(whole) => write!(f, "{whole}"),
            // With its point, so that a compiler takes it for a real too.
            Self::Real(real) => write!(f, "{real:?}"),
            Self::Word(word) => f.write_str(word),
        }
    }
}

pub type Scope = BTreeMap<String, Value>;

#[derive(Clone, Debug, PartialEq)]
enum Node {
    Literal(Value),
    Name(String),
    /// An operator or a function, on its operands.
    Apply(&'static str, Vec<Node>),
}

#[derive(Clone, Debug)]
pub struct Expression {
    pub text: String,
    /// The file and line.
    pub place: String,
    root: Node,
}

impl Expression {
    pub fn parse(text: &str, place: &str) -> Result<Self> {
        let root = parse::parse(text).map_err(|error| within(error, text, place))?;
        Ok(Self { text: text.trim().to_owned(), place: place.to_owned(), root })
    }

    /// The names that it reads, in order.
    pub fn names(&self) -> Vec<&str> {
        let (mut names, mut pending) = (Vec::new(), vec![&self.root]);
        while let Some(node) = pending.pop() {
            match node {
                Node::Name(name) => names.push(name.as_str()),
                Node::Apply(_, operands) => pending.extend(operands.iter().rev()),
                Node::Literal(_) => {}
            }
        }
        names
    }

    /// Its value, of whichever kind.
    pub fn value(&self, scope: &Scope) -> Result<Value> {
        evaluate::evaluate(&self.root, scope, false).map_err(|error| self.blame(error))
    }

    /// Its value, where `/` between whole numbers rounds towards zero as it does in C.
    pub fn whole(&self, scope: &Scope) -> Result<i64> {
        match self.value(scope)? {
            Value::Whole(whole) => Ok(whole),
            other => Err(self.blame(
                Error::invalid(format!("it is {other}, where a whole number is needed")).with_help(
                    format!("an argument that is a real is written \"f32:{}\"", self.text),
                ),
            )),
        }
    }

    /// Its value, where `/` does not round.
    pub fn real(&self, scope: &Scope) -> Result<f64> {
        let value = evaluate::evaluate(&self.root, scope, true);
        value.and_then(|value| evaluate::real(&value)).map_err(|error| self.blame(error))
    }

    /// Puts the file, the line and the expression before an error's message.
    pub fn blame(&self, error: Error) -> Error {
        within(error, &self.text, &self.place)
    }
}

fn within(error: Error, text: &str, place: &str) -> Error {
    const SHOWN: usize = 60;
    let start: String = text.chars().take(SHOWN).collect();
    let more = if start.len() < text.len() { "…" } else { "" };
    error.at(format!("{place}: in `{start}{more}`"))
}

pub fn is_name(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && text.chars().all(is_name_part)
}

pub fn is_name_part(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

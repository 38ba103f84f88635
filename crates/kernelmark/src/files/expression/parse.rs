//! From text to a tree, with C's precedence.

use std::ops::RangeInclusive;

use kernelmark_core::suggest::unknown;
use kernelmark_core::{Error, Result};

use super::{Node, Value, is_name, is_name_part};

/// With [`DEEPEST`], this bounds the recursion of parsing, evaluating and dropping.
const LONGEST: usize = 1000;
const DEEPEST: usize = 32;

/// From the loosest to the tightest. Within a level, no operator is the start of a later one.
const LEVELS: [&[&str]; 7] = [
    &["||"],
    &["&&"],
    &["==", "!="],
    &["<=", ">=", "<", ">"],
    &["<<", ">>"],
    &["+", "-"],
    &["*", "/", "%"],
];
const FUNCTIONS: [(&str, RangeInclusive<usize>); 4] =
    [("ceil_div", 2..=2), ("min", 2..=usize::MAX), ("max", 2..=usize::MAX), ("sqrt", 1..=1)];

pub(super) fn parse(text: &str) -> Result<Node> {
    if text.len() > LONGEST {
        return Err(Error::invalid(format!("it is longer than the limit of {LONGEST} bytes"))
            .with_help("simplify it"));
    }
    let mut parser = Parser { rest: text.trim_start(), depth: 0 };
    let root = parser.level(0)?;
    if parser.rest.is_empty() { Ok(root) } else { Err(parser.expected("an operator")) }
}

struct Parser<'a> {
    /// It never starts with a space.
    rest: &'a str,
    depth: usize,
}

impl<'a> Parser<'a> {
    fn advance(&mut self, len: usize) -> &'a str {
        let (taken, rest) = self.rest.split_at(len);
        self.rest = rest.trim_start();
        taken
    }

    fn take(&mut self, token: &str) -> bool {
        self.rest.starts_with(token).then(|| self.advance(token.len())).is_some()
    }

    fn expected(&self, what: &str) -> Error {
        let found = self.rest.chars().next().map_or("the end".to_owned(), |c| format!("`{c}`"));
        Error::invalid(format!("expected {what}, and found {found}")).with_help(
            "use numbers, names, + - * / % << >>, comparisons, && || !, ceil_div, min, max and sqrt",
        )
    }

    fn level(&mut self, level: usize) -> Result<Node> {
        let Some(operators) = LEVELS.get(level) else { return self.operand() };
        let mut left = self.level(level + 1)?;
        while let Some(operator) = operators.iter().find(|operator| self.take(operator)) {
            left = Node::Apply(operator, vec![left, self.level(level + 1)?]);
        }
        Ok(left)
    }

    fn operand(&mut self) -> Result<Node> {
        self.depth += 1;
        if self.depth > DEEPEST {
            return Err(Error::invalid(format!("it nests deeper than the limit of {DEEPEST}"))
                .with_help("simplify it"));
        }
        let node = if self.take("-") {
            Node::Apply("-", vec![Node::Literal(Value::Whole(0)), self.operand()?])
        } else if self.take("!") {
            Node::Apply("==", vec![Node::Literal(Value::Whole(0)), self.operand()?])
        } else if self.take("(") {
            let inner = self.level(0)?;
            self.take(")").then_some(inner).ok_or_else(|| self.expected("`)`"))?
        } else if let Some(quote) = self.rest.chars().next().filter(|c| "'\"".contains(*c)) {
            let end = self.rest[1..]
                .find(quote)
                .ok_or_else(|| Error::invalid("a quote is not closed"))?;
            Node::Literal(Value::Word(self.advance(end + 2)[1..=end].to_owned()))
        } else if self.rest.starts_with(|c: char| c.is_ascii_digit() || c == '.') {
            self.number()?
        } else {
            self.name_or_call()?
        };
        self.depth -= 1;
        Ok(node)
    }

    fn number(&mut self) -> Result<Node> {
        let mut previous = ' ';
        let end = self.rest.find(|c: char| {
            let is_exponent_sign = "+-".contains(c) && "eE".contains(previous);
            previous = c;
            !(is_name_part(c) || c == '.' || is_exponent_sign)
        });
        let text = self.advance(end.unwrap_or(self.rest.len())).replace('_', "");
        match Value::of_text(&text) {
            Value::Real(_) if text.bytes().all(|byte| byte.is_ascii_digit()) => {
                Err(Error::invalid(format!("{text} overflows 64 bits"))
                    .with_help("use a smaller number"))
            }
            Value::Word(_) => Err(Error::invalid(format!("`{text}` is not a number"))
                .with_help("write it in decimal with no suffix, as in 64 or 1e-5")),
            number => Ok(Node::Literal(number)),
        }
    }

    fn name_or_call(&mut self) -> Result<Node> {
        let end = self.rest.find(|c| !is_name_part(c)).unwrap_or(self.rest.len());
        if !is_name(&self.rest[..end]) {
            return Err(self.expected("a number or a name"));
        }
        let name = self.advance(end);
        if !self.take("(") {
            return Ok(Node::Name(name.to_owned()));
        }
        let (function, arity) = FUNCTIONS
            .into_iter()
            .find(|known| known.0 == name)
            .ok_or_else(|| unknown("function", name, FUNCTIONS.map(|known| known.0)))?;
        let mut operands = vec![self.level(0)?];
        while self.take(",") {
            operands.push(self.level(0)?);
        }
        if !self.take(")") {
            return Err(self.expected("`,` or `)`"));
        }
        if !arity.contains(&operands.len()) {
            return Err(Error::invalid(format!(
                "`{name}` cannot take {} of its arguments",
                operands.len()
            ))
            .with_help(format!("give it {}", arity.start())));
        }
        Ok(Node::Apply(function, operands))
    }
}

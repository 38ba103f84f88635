//! WGSL as projects ship it, with templates and a preprocessor, made into WGSL that a driver takes.

mod directives;
mod template;
#[cfg(test)]
mod tests;

use std::rc::Rc;

use kernelmark_core::Result;

use self::directives::Preprocessor;
pub(super) use self::template::missing_name;
use super::expression::{Scope, Value};
use super::source::replace;
use super::{Recipe, Source, mask, pattern};

/// A line, and where the user wrote it.
#[derive(Clone)]
struct Line {
    text: String,
    file: Rc<str>,
    number: usize,
}

impl Line {
    fn place(&self) -> String {
        format!("{}:{}", self.file, self.number)
    }
}

pub struct Expanded {
    pub text: String,
    /// Those of `text`, but for the constants that follow them.
    lines: Vec<Line>,
}

impl Expanded {
    pub fn of(recipe: &Recipe) -> Result<Self> {
        Self::new(recipe.file.source(), &recipe.macros, &recipe.scope)
    }

    /// A template sees all of `scope`.
    pub(super) fn new(source: &Source, macros: &[(String, Value)], scope: &Scope) -> Result<Self> {
        let declares = |name: &str, how: &str, text: &str| {
            text.contains(name)
                && pattern(&format!(r"\b(?:{how})\s+{name}\b")).is_match(&mask(text))
        };
        // A number becomes a constant, which leaves a field or a variable of its name alone.
        let is_constant = |(name, value): &&(String, Value)| {
            value.to_string().starts_with(|c: char| c.is_ascii_digit() || "-.".contains(c))
                || source.texts().any(|text| declares(name, "const|override", text))
        };
        let constants: Vec<_> = macros.iter().filter(is_constant).collect();
        let lines = Preprocessor::new(source, macros, &constants, scope).run()?;
        let mut text = lines.iter().map(|line| &*line.text).collect::<Vec<_>>().join("\n");
        for (name, value) in constants {
            let is_templated = source.texts().any(|text| template::mentions(text, name));
            if !(is_templated && declares(name, "const|override|let|var", &text)) {
                set_constant(&mut text, name, value);
            }
        }
        Ok(Self { text, lines })
    }

    /// Puts the user's files and lines into a message that naga wrote about the text.
    pub fn relocate(&self, message: &str) -> String {
        let line = |number: &str| self.lines.get(number.parse::<usize>().ok()?.checked_sub(1)?);
        let heading = pattern(r"┌─ .*:(\d+):(\d+)");
        let message =
            heading.replace_all(message, |found: &regex_lite::Captures| match line(&found[1]) {
                Some(line) => format!("┌─ {}:{}", line.place(), &found[2]),
                None => "┌─ a value from the header".to_owned(),
            });
        let margin = pattern(r"(?m)^( *(\d+)) │");
        let renumber = |found: &regex_lite::Captures| {
            let number = line(&found[2]).map(|line| line.number.to_string()).unwrap_or_default();
            format!("{number:>width$} │", width = found[1].len())
        };
        margin.replace_all(&message, renumber).into_owned()
    }
}

/// Gives a `const` or an `override` this value. A new one goes last, where it moves no line.
fn set_constant(text: &mut String, name: &str, value: &Value) {
    let declaration =
        |start: &str| pattern(&format!(r"{start}\s+{name}\b\s*(?::\s*\w+\s*)?((?:=[^;\n]*)?);"));
    replace(text, &declaration(r"((?:@id\(\d+\)[ \t]*)?\boverride)"), 1, "const");
    let code = mask(text);
    let is_bool =
        pattern(&format!(r"\bconst\s+{name}\s*(:\s*bool|=\s*(true|false))\b")).is_match(&code);
    let value = match value {
        Value::Whole(whole) if is_bool => (*whole != 0).to_string(),
        _ => value.to_string(),
    };
    let is_used = pattern(&format!(r"\b{name}\b")).is_match(&code);
    if !replace(text, &declaration(r"\bconst"), 1, &format!("= {value}")) && is_used {
        *text += &format!("\nconst {name} = {value};");
    }
}

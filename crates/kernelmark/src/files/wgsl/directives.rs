//! `#define`, `#if` and `#include`. No crate for these keeps the lines that errors must point at.

use std::collections::{HashMap, HashSet};

use kernelmark_core::suggest::unknown;
use kernelmark_core::{Error, Result};

use super::{Line, template};
use crate::files::expression::{Expression, Scope, Value, is_name, is_name_part};
use crate::files::source::included;
use crate::files::{Source, mask, pattern};

const DIRECTIVES: [&str; 11] = [
    "define", "undef", "if", "ifdef", "ifndef", "elif", "else", "endif", "include", "error",
    "pragma",
];
const DEEPEST: usize = 64;
/// Macros and includes can multiply each other. This bounds the bytes that are read in all.
const MOST_WORK: usize = 64 << 20;

pub struct Preprocessor<'a> {
    source: &'a Source,
    scope: &'a Scope,
    macros: HashMap<String, String>,
    /// The header's, which the source cannot change.
    fixed: HashSet<&'a str>,
    /// Those of the header's that stay names in the code.
    constants: HashSet<&'a str>,
    included_once: HashSet<String>,
    lines: Vec<Line>,
    work: usize,
}

/// An `#if` that is still open.
struct Condition {
    opening: String,
    is_live: bool,
    /// Whether one of its branches was taken, or none may be.
    is_settled: bool,
}

impl<'a> Preprocessor<'a> {
    pub fn new(
        source: &'a Source,
        macros: &'a [(String, Value)],
        constants: &[&'a (String, Value)],
        scope: &'a Scope,
    ) -> Self {
        Self {
            source,
            scope,
            macros: macros.iter().map(|(name, value)| (name.clone(), value.to_string())).collect(),
            fixed: macros.iter().map(|it| &*it.0).collect(),
            constants: constants.iter().map(|it| &*it.0).collect(),
            included_once: HashSet::new(),
            lines: Vec::new(),
            work: 0,
        }
    }

    pub fn run(mut self) -> Result<Vec<Line>> {
        self.file(&self.source.name, &self.source.text, 0).map(|()| self.lines)
    }

    fn file(&mut self, name: &str, text: &str, depth: usize) -> Result<()> {
        self.spend(text.len(), depth).map_err(|error| error.at(name))?;
        let lines = template::lines(self.source, name, text, self.scope)?;
        let whole: String = lines.iter().flat_map(|line| [&*line.text, "\n"]).collect();
        let (code, mut open) = (mask(&whole), Vec::<Condition>::new());
        let mut lines = lines.into_iter().zip(code.lines());
        while let Some((line, code)) = lines.next() {
            let is_live = open.iter().all(|condition| condition.is_live);
            let Some(directive) = code.trim_start().strip_prefix('#') else {
                if is_live {
                    let text = self.expand(&line.text, false, &mut Vec::new());
                    self.lines
                        .push(Line { text: text.map_err(|error| error.at(line.place()))?, ..line });
                }
                continue;
            };
            let mut directive = directive.trim().to_owned();
            while let Some(start) = directive.strip_suffix('\\') {
                directive = start.to_owned() + lines.next().map_or("", |(_, code)| code.trim_end());
            }
            let (word, rest) =
                directive.split_at(directive.find(|c| !is_name_part(c)).unwrap_or(directive.len()));
            if (word, is_live) == ("include", true) {
                self.include(&line, depth)?;
            } else {
                self.obey(word, rest.trim(), &line, &mut open)
                    .map_err(|error| error.at(line.place()))?;
            }
        }
        open.pop().map_or(Ok(()), |condition| {
            Err(Error::failed("this #if is never closed")
                .at(condition.opening)
                .with_help("add its #endif"))
        })
    }

    fn obey(
        &mut self,
        word: &str,
        rest: &str,
        line: &Line,
        open: &mut Vec<Condition>,
    ) -> Result<()> {
        let is_live = open.iter().all(|condition| condition.is_live);
        let (name, value) = rest.split_at(rest.find(|c| !is_name_part(c)).unwrap_or(rest.len()));
        let stray = || Error::failed(format!("this #{word} has no #if")).with_help("remove it");
        match word {
            "if" | "ifdef" | "ifndef" => {
                let holds = match word {
                    "if" => is_live && self.holds(rest)?,
                    _ => is_live && self.macros.contains_key(name) == (word == "ifdef"),
                };
                open.push(Condition {
                    opening: line.place(),
                    is_live: holds,
                    is_settled: holds || !is_live,
                });
            }
            "elif" | "else" => {
                let condition = open.last_mut().ok_or_else(stray)?;
                condition.is_live =
                    !condition.is_settled && (word == "else" || self.holds(rest)?);
                condition.is_settled |= condition.is_live;
            }
            "endif" => _ = open.pop().ok_or_else(stray)?,
            _ if !is_live => {}
            "define" | "undef" if self.fixed.contains(name) => {}
            "define" if !is_name(name) || value.starts_with('(') => {
                return Err(Error::failed("only a plain name can be defined, with no parameters")
                    .with_help("write a WGSL function in its place"));
            }
            "define" => _ = self.macros.insert(name.to_owned(), value.trim().to_owned()),
            "undef" => _ = self.macros.remove(name),
            "pragma" => self.included_once.extend((name == "once").then(|| line.file.to_string())),
            "error" => {
                return Err(Error::failed(line.text.trim())
                    .with_help("set what it asks for under `defines`"));
            }
            _ => {
                let error = unknown("directive", word, DIRECTIVES);
                return Err(
                    Error::failed(error.message()).with_help(error.help().unwrap_or_default())
                );
            }
        }
        Ok(())
    }

    fn include(&mut self, line: &Line, depth: usize) -> Result<()> {
        let name = included(&line.text).unwrap_or_default();
        let (name, text) =
            self.source.includes.iter().find(|file| file.0 == name).ok_or_else(|| {
                Error::failed(format!("cannot find `{name}` to include"))
                    .at(line.place())
                    .with_help("give its path in quotes, from the folder of this file")
            })?;
        if self.included_once.contains(name) { Ok(()) } else { self.file(name, text, depth + 1) }
    }

    /// As in C, a name that is not a macro counts as 0.
    fn holds(&mut self, condition: &str) -> Result<bool> {
        let defined = pattern(r"\bdefined\s*(?:\(\s*(\w+)\s*\)|(\w+))");
        let condition = defined.replace_all(condition, |found: &regex_lite::Captures| {
            let name = found.get(1).or(found.get(2)).map_or("", |name| name.as_str());
            u8::from(self.macros.contains_key(name)).to_string()
        });
        // `#if NAME` is common for a macro that is defined as nothing.
        let expanded = self.expand(&condition, true, &mut Vec::new())?;
        if expanded.trim().is_empty() && !condition.is_empty() {
            return Ok(true);
        }
        let numbers = pattern(r"\b(\d+)[ui]\b").replace_all(&expanded, "$1");
        let value = Expression::parse(&numbers, "#if").and_then(|expression| {
            let value = |name: &str| (name.to_owned(), Value::Whole((name == "true").into()));
            expression.whole(&expression.names().into_iter().map(value).collect())
        });
        value.map(|value| value != 0).map_err(|error| {
            Error::failed(error.message()).with_help("use whole numbers, macros and defined(NAME)")
        })
    }

    /// `within` are the macros being expanded, which stay names inside themselves.
    fn expand(
        &mut self,
        text: &str,
        with_constants: bool,
        within: &mut Vec<String>,
    ) -> Result<String> {
        self.spend(text.len() + 1, within.len())?;
        let mut expanded = String::new();
        for piece in text.split_inclusive(|c| !is_name_part(c)) {
            let word = piece.trim_end_matches(|c| !is_name_part(c));
            let stays = (!with_constants && self.constants.contains(word))
                || within.iter().any(|it| it == word);
            match self.macros.get(word).filter(|_| !stays).cloned() {
                Some(value) => {
                    within.push(word.to_owned());
                    expanded += &self.expand(&value, with_constants, within)?;
                    expanded += &piece[word.len()..];
                    within.pop();
                }
                None => expanded += piece,
            }
        }
        Ok(expanded)
    }

    fn spend(&mut self, bytes: usize, depth: usize) -> Result<()> {
        self.work += bytes;
        (self.work <= MOST_WORK && depth <= DEEPEST).then_some(()).ok_or_else(|| {
            Error::failed(format!(
                "the macros and includes come to over 64 MiB, or nest over {DEEPEST} deep"
            ))
            .with_help("look for a file that includes itself")
        })
    }
}

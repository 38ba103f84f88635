//! `{{ NAME }}` and `{% for %}`, rendered by Tera.

use std::error::Error as _;
use std::rc::Rc;

use kernelmark_core::{Error, Result};
use tera::{Context, Tera};

use super::Line;
use crate::files::expression::{Scope, Value};
use crate::files::{Source, excerpt, mask, pattern};

/// Tera keeps no line numbers, so each line carries its own through it, between these two.
const MARKS: [char; 2] = ['\u{e000}', '\u{e001}'];
/// Two blocks may open or close together in plain WGSL, but a statement then has its semicolon.
const TAG: &str = r"\{\{[^{};]*\w[^{};]*\}\}|\{%[\s\S]*?%\}";
const MISSING: &str = "has no value";

fn is_template(text: &str) -> bool {
    pattern(TAG).is_match(&mask(text))
}

pub fn mentions(text: &str, name: &str) -> bool {
    line_that_mentions(text, name).is_some()
}

fn line_that_mentions(text: &str, name: &str) -> Option<usize> {
    let is_name = |word: &str| word == name;
    let words = |tag: &str| tag.split(|c: char| !c.is_alphanumeric() && c != '_').any(is_name);
    let tag = pattern(TAG).find_iter(text).find(|tag| words(tag.as_str()))?;
    Some(1 + text[..tag.start()].matches('\n').count())
}

/// The name that a template lacked, if that is what `error` says.
pub fn missing_name(error: &Error) -> Option<&str> {
    error.message().strip_suffix(MISSING)?.rsplit('`').nth(1)
}

/// The lines of one of the source's files, rendered if it is a template.
pub fn lines(source: &Source, name: &str, text: &str, scope: &Scope) -> Result<Vec<Line>> {
    let line = |(index, text): (usize, &str), file: &Rc<str>| Line {
        text: text.to_owned(),
        file: Rc::clone(file),
        number: index + 1,
    };
    if !is_template(text) {
        let file = name.into();
        return Ok(text.lines().enumerate().map(|numbered| line(numbered, &file)).collect());
    }
    let others = source.includes.iter().map(|(name, text)| (&**name, &**text));
    let files: Vec<_> =
        [(name, text)].into_iter().chain(others.filter(|it| it.0 != name)).collect();
    let rendered = render(&files, scope).map_err(|error| explain(&error, &files))?;
    let names: Vec<Rc<str>> = files.iter().map(|file| file.0.into()).collect();
    let (mark, mut place) = (mark_pattern(), [0, 0]);
    let unmarked = |text: &str| {
        let numbers = |found: regex_lite::Captures| [1, 2].map(|it| found[it].parse().unwrap_or(0));
        // A line with no mark began with a tag, on the line after the last one.
        let [file, index] = mark.captures(text).map_or([place[0], place[1] + 1], numbers);
        place = mark.captures_iter(text).last().map_or([file, index], numbers);
        line((index, &mark.replace_all(text, "")), names.get(file).unwrap_or(&names[0]))
    };
    Ok(rendered.lines().map(unmarked).collect())
}

fn mark_pattern() -> regex_lite::Regex {
    pattern(&format!(r"{}(\d+):(\d+){}", MARKS[0], MARKS[1]))
}

fn render(files: &[(&str, &str)], scope: &Scope) -> tera::Result<String> {
    let (mut tera, mut context) = (Tera::default(), Context::new());
    tera.autoescape_on(Vec::new());
    tera.add_raw_templates(
        files.iter().enumerate().map(|(at, file)| (file.0, marked(file.1, at))),
    )?;
    for (name, value) in scope {
        match value {
            Value::Whole(whole) => context.insert(name, whole),
            Value::Real(real) => context.insert(name, real),
            Value::Word(word) => context.insert(name, word),
        }
    }
    tera.render(files[0].0, &context)
}

/// A mark goes just before a line's first word, where it cannot stop a tag from trimming space.
fn marked(text: &str, file: usize) -> String {
    let tags: Vec<_> = pattern(TAG).find_iter(text).map(|tag| tag.range()).collect();
    let mut start = 0;
    let mark = |(index, line): (usize, &str)| {
        let (indent, rest) = line.split_at(line.len() - line.trim_start().len());
        let at = start + indent.len();
        start += line.len();
        let is_in_tag = tags[..tags.partition_point(|tag| tag.start < at)]
            .last()
            .is_some_and(|tag| at < tag.end);
        match rest.is_empty()
            || is_in_tag
            || ["{%", "{{-", "{#"].iter().any(|tag| rest.starts_with(tag))
        {
            true => line.to_owned(),
            false => format!("{indent}{}{file}:{index}{}{rest}", MARKS[0], MARKS[1]),
        }
    };
    text.split_inclusive('\n').enumerate().map(mark).collect()
}

fn explain(error: &tera::Error, files: &[(&str, &str)]) -> Error {
    let causes = std::iter::successors(error.source(), |cause| (*cause).source());
    let log = causes.fold(error.to_string(), |log, cause| format!("{log}\n{cause}"));
    let missing = pattern(r"Variable `(\w+)` not found").captures(&log).and_then(|found| {
        let name = found.get(1)?.as_str();
        let place = |(file, text): &(&str, &str)| {
            Some(format!("{file}:{}", line_that_mentions(text, name)?))
        };
        Some((name, files.iter().find_map(place)?))
    });
    match missing {
        Some((name, place)) => Error::failed(format!("{place}: `{name}` {MISSING}")).with_help(format!(
            "give it one in the header, as in defines.{name} = 16, or a key of the case, as in defines.{name} = \"n\""
        )),
        None => {
            let log = excerpt(&mark_pattern().replace_all(&log, ""));
            Error::failed(format!("the template {} cannot be rendered{log}", files[0].0))
                .with_help("templates are in the syntax of Tera 1")
        }
    }
}

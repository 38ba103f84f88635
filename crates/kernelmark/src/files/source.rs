//! A kernel's text: reading it, finding its local includes, and giving it its macros.

use std::fs;
use std::path::{Path, PathBuf};

use kernelmark_core::text::to_utf8;
use kernelmark_core::{Error, Result, input};
use regex_lite::Regex;

use super::Language;
use super::expression::Value;

const MOST_INCLUDES: usize = 10_000;

#[derive(Debug)]
pub struct Source {
    /// The file's name, as compilers show it.
    pub name: String,
    /// Where it is, in full. Includes and paths in flags start here.
    pub folder: PathBuf,
    pub text: String,
    /// Of a ready file, in place of `text`.
    pub image: Vec<u8>,
    /// The name and text of each file that it includes from its own folder or one given by `-I`.
    pub includes: Vec<(String, String)>,
}

pub(super) fn read_bytes(path: &Path) -> Result<Vec<u8>> {
    // Opening a pipe would wait for ever.
    if path.metadata().is_ok_and(|file| !file.is_file()) {
        return Err(Error::invalid(format!(
            "cannot read {}: it is not a plain file",
            path.display()
        ))
        .with_help("check the path"));
    }
    input::SOURCE.read(path)
}

pub(super) fn read_text(path: &Path) -> Result<String> {
    Ok(String::from_utf8_lossy(&to_utf8(&read_bytes(path)?))
        .replace("\r\n", "\n")
        .replace('\r', "\n"))
}

pub fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the names in a pattern are checked to be plain")
}

impl Source {
    pub(super) fn read(path: &Path, language: Language, flags: &[String]) -> Result<Self> {
        let whole = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
        let is_ready = language.is_built();
        let mut source = Self {
            name: path.file_name().unwrap_or_default().to_string_lossy().into_owned(),
            folder: whole.parent().unwrap_or(&whole).to_owned(),
            text: if is_ready { String::new() } else { read_text(path)? },
            image: if is_ready { read_bytes(path)? } else { Vec::new() },
            includes: Vec::new(),
        };
        source.find_includes(flags);
        Ok(source)
    }

    /// Its own text, and then that of each file that it includes.
    pub fn texts(&self) -> impl Iterator<Item = &str> {
        [&self.text].into_iter().chain(self.includes.iter().map(|it| &it.1)).map(String::as_str)
    }

    /// The folders that `flags` add to the search for includes, and the other flags.
    pub fn split_flags<'a>(&self, flags: &'a [String]) -> (Vec<PathBuf>, Vec<&'a str>) {
        let (mut folders, mut others, mut flags) = (Vec::new(), Vec::new(), flags.iter());
        while let Some(flag) = flags.next() {
            match flag.strip_prefix("-I").or(flag.strip_prefix("--include-path=")) {
                Some("") => folders.extend(flags.next().map(|folder| self.folder.join(folder))),
                Some(folder) => folders.push(self.folder.join(folder)),
                None => others.push(flag.as_str()),
            }
        }
        (folders, others)
    }

    /// Conditions are not evaluated, so this may find more than the compiler reads.
    fn find_includes(&mut self, flags: &[String]) {
        let (folders, _) = self.split_flags(flags);
        let (mut pending, mut seen) = (vec![(self.folder.clone(), self.text.clone())], Vec::new());
        while let Some((folder, text)) = pending.pop().filter(|_| seen.len() < MOST_INCLUDES) {
            for name in text.lines().filter_map(included) {
                let mut candidates = [&folder, &self.folder].into_iter().chain(&folders);
                let found = candidates.find_map(|folder| fs::canonicalize(folder.join(name)).ok());
                let Some(path) = found.filter(|path| !seen.contains(path)) else { continue };
                if let Some((text, folder)) = read_text(&path).ok().zip(path.parent()) {
                    self.includes.push((name.to_owned(), text.clone()));
                    pending.push((folder.to_owned(), text));
                }
                seen.push(path);
            }
        }
    }

    /// C, C++ or Metal with these macros in force and the user's own line numbers. A constant or
    /// macro of the same name in the text gives way, and a template parameter is left alone.
    pub fn with_macros(&self, values: &[(String, Value)]) -> Result<String> {
        // A compiler blames a macro's own line for an error in its value.
        let (mut macros, mut text) = (line_one_of("defines"), self.text.clone());
        for (name, value) in values {
            let definition = pattern(&format!(r"(?m)^[ \t]*#[ \t]*define[ \t]+{name}\b.*$"));
            let guard = pattern(&format!(r"\b(ifndef\s+|defined\s*\(?\s*){name}\b"));
            let constant = pattern(&format!(
                r"\bconst(?:expr)?\b[^;(){{}}<>\n]*?\b{name}\s*=([^=;,>{{\n][^;,>{{\n]*)[;,]"
            ));
            let parameter = pattern(&format!(r"\btemplate\s*<[^<>]*\b{name}\s*[,=>]"));
            let mut includes =
                self.includes.iter().filter(|(_, text)| text.contains(name.as_str()));
            if let Some((file, _)) =
                includes.find(|(_, text)| definition.is_match(text) && !guard.is_match(text))
            {
                return Err(Error::invalid(format!(
                    "{file} defines {name}, which would override the header's value"
                ))
                .with_help(format!("put that line between `#ifndef {name}` and `#endif`")));
            }
            replace(&mut text, &definition, 0, "");
            let declares = |text: &String| text.contains(name.as_str()) && parameter.is_match(text);
            let is_parameter =
                declares(&text) || self.includes.iter().any(|include| declares(&include.1));
            let is_among_parameters =
                |line: &str| parameter.is_match(line) && constant.is_match(line);
            let is_constant = !text.lines().any(is_among_parameters)
                && replace(&mut text, &constant, 1, &format!(" {value}"));
            if !is_constant && !is_parameter {
                macros += &format!("#define {name} {value}\n");
            }
        }
        Ok(format!("{macros}{}{text}\n", line_one_of(&self.name)))
    }
}

/// The directive that makes the next line the first of a file of this name.
pub fn line_one_of(name: &str) -> String {
    format!("#line 1 \"{}\"\n", name.replace(['\\', '"', '\n'], "_"))
}

/// The file that a line includes, by a directive or by a template's tag.
pub(super) fn included(line: &str) -> Option<&str> {
    let line = line.trim_start();
    let rest =
        line.strip_prefix('#').or(line.strip_prefix("{%"))?.trim_start_matches([' ', '\t', '-']);
    let rest = ["include", "import", "extends"].iter().find_map(|word| rest.strip_prefix(word))?;
    rest.trim_start().strip_prefix(['"', '<', '\''])?.split(['"', '>', '\'']).next()
}

/// Replaces one group of each match outside comments. Returns whether there was any.
pub(super) fn replace(text: &mut String, regex: &Regex, group: usize, with: &str) -> bool {
    let code = mask(text);
    let spans: Vec<_> =
        regex.captures_iter(&code).filter_map(|found| Some(found.get(group)?.range())).collect();
    spans.iter().rev().for_each(|span| text.replace_range(span.clone(), with));
    !spans.is_empty()
}

/// The text with spaces for the bytes of its comments and literals, so that offsets still hold.
pub fn mask(text: &str) -> String {
    let hidden = pattern(r#"//[^\n]*|/\*[\s\S]*?\*/|"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)'"#);
    hidden.replace_all(text, |found: &regex_lite::Captures| blank(&found[0])).into_owned()
}

/// As many bytes of space, on as many lines.
pub fn blank(text: &str) -> String {
    text.bytes().map(|byte| if byte == b'\n' { '\n' } else { ' ' }).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn source(text: &str) -> Source {
        let (folder, image, includes) = Default::default();
        Source { name: "k".to_owned(), folder, text: text.to_owned(), image, includes }
    }

    fn tile() -> [(String, Value); 1] {
        [("T".to_owned(), Value::Whole(8))]
    }

    #[test]
    fn a_tunable_replaces_the_sources_own_value() {
        for (text, macros, becomes) in [
            ("int a[T];", "#define T 8\n", "int a[T];"),
            ("#define T 16 // é\nT", "#define T 8\n", "\nT"),
            (
                "static constexpr unsigned T = 4 * 4; // const T = 1;",
                "",
                "static constexpr unsigned T = 8; // const T = 1;",
            ),
            (
                "template <const int T = 2, int U> void f();",
                "",
                "template <const int T = 2, int U> void f();",
            ),
            ("const int S = 2, T = 2, U = T == 2;", "", "const int S = 2, T = 8, U = T == 2;"),
            ("const int TT = T;", "#define T 8\n", "const int TT = T;"),
        ] {
            assert_eq!(
                source(text).with_macros(&tile()).unwrap(),
                format!("#line 1 \"defines\"\n{macros}#line 1 \"k\"\n{becomes}\n")
            );
        }
    }

    #[test]
    fn an_include_may_not_override_a_tunable() {
        let including = |text: &str| Source {
            includes: vec![("t.h".to_owned(), text.to_owned())],
            ..source("")
        };
        assert!(
            including("#define T 4")
                .with_macros(&tile())
                .unwrap_err()
                .message()
                .starts_with("t.h defines T")
        );
        assert!(including("#ifndef T\n#define T 4\n#endif").with_macros(&tile()).is_ok());
    }
}

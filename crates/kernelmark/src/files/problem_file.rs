//! Python files in KernelBench's form: a problem with its `Model`, or a candidate with its `ModelNew`.

use std::path::Path;

use kernelmark_core::Result;
use kernelmark_core::random::fingerprint;

use super::expression::is_name;
use super::header::Header;
use super::{Language, pattern, source};

/// Only Python runs it. Its text is read to tell it from a kernel file, and to refuse mistakes early.
#[derive(Clone, Debug)]
pub struct ProblemFile {
    /// As the user gave it.
    pub path: String,
    text: String,
}

impl ProblemFile {
    /// It is `None` unless the path is that of a `.py` file with no kernel header.
    pub fn read(path: &str) -> Result<Option<Self>> {
        if Language::of(path.as_ref()) != Some(Language::Python) {
            return Ok(None);
        }
        let text = source::read_text(path.as_ref())?;
        Ok((!Header::is_in(&text, Language::Python)).then(|| Self { path: path.to_owned(), text }))
    }

    /// It stands for a file that is missing.
    pub fn empty(path: String) -> Self {
        Self { path, text: String::new() }
    }

    /// Its name without the folder and the extension.
    pub fn stem(&self) -> String {
        Path::new(&self.path).file_stem().unwrap_or_default().to_string_lossy().into_owned()
    }

    pub fn hash(&self) -> u64 {
        fingerprint(self.text.as_bytes())
    }

    pub fn mentions(&self, name: &str) -> bool {
        is_name(name) && pattern(&format!(r"\b{name}\b")).is_match(&self.text)
    }

    /// The names that its top level assigns to, in order.
    pub fn constants(&self) -> Vec<&str> {
        let assignment = pattern(r"(?m)^((?:[\w(][\w, \t()]*(?::[^=\n]+)?=[ \t]*)+)");
        let targets = assignment.find_iter(&self.text).flat_map(|found| found.as_str().split('='));
        // A keyword argument of a call or a definition is no assignment.
        let is_target = |target: &&str| !pattern(r"\w\s*\(").is_match(target);
        let names = targets.filter(is_target).flat_map(|target| {
            target.split(':').next().unwrap_or_default().split([',', '(', ')']).map(str::trim)
        });
        names.filter(|name| is_name(name)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::ProblemFile;

    #[test]
    fn constants_are_found_in_every_form_of_assignment() {
        let text = "a = 1\nb, c = 2, 3\nd = e = 4\nf: int = 5\n(g, h) = 6, 7\ndef i(j=1):\n    k = 2\nl = m(n=3)\n";
        let file = ProblemFile { path: String::new(), text: text.to_owned() };
        assert_eq!(file.constants(), ["a", "b", "c", "d", "e", "f", "g", "h", "l"]);
    }
}

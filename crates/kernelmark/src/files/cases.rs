//! The cases that kernel files can be run on.

use std::path::PathBuf;

use kernelmark_core::patterns::{Kind, find, parse_cases};
use kernelmark_core::{Problem, Result, ToProblem};

use super::operation::Declared;
use super::{KernelFile, beside};

/// Every case that `texts` stand for, of a built-in pattern or an operation that `files` declare.
/// They have no reference yet.
pub fn problems(texts: &[String], files: &[&KernelFile]) -> Result<Vec<Problem>> {
    let mut all = Vec::new();
    for text in texts {
        let (pattern, settings) = text.split_once(':').unwrap_or((text, ""));
        match Declared::find(pattern.trim(), files) {
            Some(declared) => all.extend(
                declared.problems(settings).map_err(|error| error.at(format!("in `{text}`")))?,
            ),
            None => all.extend(
                parse_cases(&[text])?
                    .iter()
                    .map(ToProblem::to_problem)
                    .collect::<Result<Vec<_>>>()?,
            ),
        }
    }
    Ok(all)
}

impl KernelFile {
    /// A key that `case` sets and that a kernel may well forget, such as `ta`, if the header never
    /// reads it.
    #[doc(hidden)]
    pub fn unread_key<'a>(&self, case: &'a str) -> Option<&'a str> {
        let built_in = find(self.pattern()).ok().filter(|_| !self.has_own_operation())?;
        let (keys, expressions) = (built_in.keys, self.header().expressions());
        let mut set = case.split([':', ',']).filter_map(|setting| Some(setting.split_once('=')?.0));
        set.find(|name| {
            keys.iter().any(|key| key.0 == *name && key.1 != Kind::Size)
                && expressions.iter().all(|expression| !expression.names().contains(name))
                && self.header().defines.iter().all(|define| !define.1.to_string().contains(name))
        })
    }

    /// Cases to build it for when the user names none: its pattern's usual ones, or else every size at 256.
    #[doc(hidden)]
    pub fn usual_problems(&self) -> Result<Vec<Problem>> {
        match Declared::find(self.pattern(), &[self]) {
            Some(declared) => declared.problems(&declared.settings_with_each("256")),
            None => problems(&[self.pattern().to_owned()], &[self]),
        }
    }

    /// The tensor file that its header names, or its reference's does.
    #[doc(hidden)]
    pub fn expected(&self) -> Option<PathBuf> {
        let own = self.header().expected.as_ref().map(|path| beside(self.path(), path));
        own.or_else(|| self.reference()?.expected())
    }
}

//! A kernel as people name it: `tuned`, or `tuned[threads=2,isa=avx2]`.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::suggest::unknown;
use crate::{Error, Result};

const MAX_THREADS: usize = 1024;

/// Which kernel to run, and with what settings. It displays without its threads, which results
/// hold apart.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct KernelChoice {
    /// Such as `tuned`.
    pub name: String,
    /// CPU threads.
    pub threads: usize,
    /// Every other setting, as a key and a value.
    pub settings: Vec<(String, String)>,
}

impl KernelChoice {
    /// The kernel of exactly this name, with no settings.
    pub fn named(name: &str, threads: usize) -> Self {
        Self { name: name.to_owned(), threads, settings: Vec::new() }
    }

    /// Reads `name` or `name[key=value,…]`. `threads` applies unless the text sets its own.
    pub fn parse(text: &str, threads: usize) -> Result<Self> {
        let malformed = || {
            Error::invalid(format!("cannot read the kernel `{text}`"))
                .with_help("write it as in tuned or 'tuned[threads=2]'")
        };
        let (name, settings) = match text.split_once('[') {
            Some((name, rest)) => (name, rest.strip_suffix(']').ok_or_else(malformed)?),
            None => (text, ""),
        };
        let mut choice = Self::named(name.trim(), threads);
        let mut keys = Vec::new();
        for setting in settings.split(',').filter(|setting| !setting.trim().is_empty()) {
            let (key, value) = setting
                .split_once('=')
                .map(|(key, value)| (key.trim(), value.trim()))
                .ok_or_else(malformed)?;
            if keys.contains(&key) {
                return Err(Error::invalid(format!("`{key}` is given twice in `{text}`"))
                    .with_help("keep one"));
            }
            keys.push(key);
            match key {
                "threads" => choice.threads = value.parse().map_err(|_| bad_threads(value))?,
                _ => choice.settings.push((key.to_owned(), value.to_owned())),
            }
        }
        if !(1..=MAX_THREADS).contains(&choice.threads) {
            return Err(bad_threads(choice.threads));
        }
        Ok(choice)
    }

    /// The value of one setting.
    pub fn setting(&self, key: &str) -> Option<&str> {
        self.settings.iter().find(|setting| setting.0 == key).map(|setting| setting.1.as_str())
    }

    /// The value of a setting that is `on` or `off`, if it is given.
    #[doc(hidden)]
    pub fn switch(&self, key: &str) -> Result<Option<bool>> {
        let parse = |value| match value {
            "on" | "off" => Ok(value == "on"),
            _ => Err(Error::invalid(format!("{self}: `{key}` cannot be `{value}`"))
                .with_help("use on or off")),
        };
        self.setting(key).map(parse).transpose()
    }

    /// Refuses any setting but `threads` and these.
    pub fn allow_only(&self, keys: &[&str]) -> Result<()> {
        match self.settings.iter().find(|setting| !keys.contains(&setting.0.as_str())) {
            Some((key, _)) => Err(unknown("setting", key, ["threads"].iter().chain(keys)).at(self)),
            None => Ok(()),
        }
    }
}

fn bad_threads(threads: impl fmt::Display) -> Error {
    Error::invalid(format!("cannot run on `{threads}` threads"))
        .with_help(format!("ask for 1 to {MAX_THREADS}"))
}

impl fmt::Display for KernelChoice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let settings: Vec<String> =
            self.settings.iter().map(|(key, value)| format!("{key}={value}")).collect();
        if settings.is_empty() {
            f.write_str(&self.name)
        } else {
            write!(f, "{}[{}]", self.name, settings.join(","))
        }
    }
}

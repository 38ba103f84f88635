//! All that a user can choose about a run, whichever front end asked them.

use std::path::{Path, PathBuf};
use std::time::Duration;

use kernelmark_core::{BenchOptions, CompareOptions};
use regex_lite::Regex;

use super::Shard;
use crate::backends::DeviceChoice;
use crate::measure::{Contender, HazardPolicy, Mode, Task};

#[derive(Clone, Debug)]
pub struct Settings {
    pub devices: Vec<DeviceChoice>,
    pub all_devices: bool,
    pub kernels: Vec<String>,
    pub options: BenchOptions,
    pub comparing: CompareOptions,
    pub timeout: Duration,
    pub filter: Option<Regex>,
    pub require_quiet: bool,
    /// Whether a hazard makes a result wrong.
    pub is_strict: bool,
    pub json: Option<PathBuf>,
    pub markdown: Option<PathBuf>,
    pub resume: bool,
    /// The session applies it, so a front end passes the whole sweep.
    pub shard: Shard,
    /// The options that the user set, by name. A tool has its own defaults for the others.
    pub given: Vec<&'static str>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            devices: Vec::new(),
            all_devices: false,
            kernels: Vec::new(),
            options: BenchOptions::default(),
            comparing: CompareOptions::default(),
            timeout: Duration::from_secs(60),
            filter: None,
            require_quiet: false,
            is_strict: false,
            json: None,
            markdown: None,
            resume: false,
            shard: Shard::default(),
            given: Vec::new(),
        }
    }
}

/// Whether a file's name stands for standard output.
pub fn is_stdout(path: &Path) -> bool {
    path.as_os_str() == "-"
}

impl Settings {
    pub fn was_given(&self, flag: &str) -> bool {
        self.given.contains(&flag)
    }

    /// The file that the record is saved in, if there is one.
    pub fn record_file(&self) -> Option<&Path> {
        self.json.as_deref().filter(|path| !is_stdout(path))
    }

    /// Whether standard output is kept for a file's contents.
    pub fn needs_stdout(&self) -> bool {
        [&self.json, &self.markdown].into_iter().flatten().any(|path| is_stdout(path))
    }

    pub fn selects(&self, case: &str) -> bool {
        self.filter.as_ref().is_none_or(|filter| filter.is_match(case))
    }

    pub fn task(&self, mode: Mode, case: String, contenders: Vec<Contender>) -> Task {
        Task {
            mode,
            case,
            contenders,
            options: self.options.clone(),
            comparing: self.comparing.clone(),
            hazards: if self.is_strict { HazardPolicy::Strict } else { HazardPolicy::Note },
        }
    }
}

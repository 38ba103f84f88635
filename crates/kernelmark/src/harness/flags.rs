//! The options of the command line and of `cargo bench`, defined once for both.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::Duration;

use kernelmark_core::device::KernelChoice;
use kernelmark_core::units::{parse_duration, parse_percent};
use kernelmark_core::{BenchOptions, CompareOptions, Error, MAX_SAMPLES, Result};
use regex_lite::Regex;

use super::{Contender, Mode, Shard, Task};
use crate::backends::DeviceChoice;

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
    pub json: Option<PathBuf>,
    pub markdown: Option<PathBuf>,
    pub resume: bool,
    /// `run` and `list` apply it themselves, so they are given the whole sweep.
    pub shard: Shard,
    given: Vec<&'static str>,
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
            json: None,
            markdown: None,
            resume: false,
            shard: Shard::default(),
            given: Vec::new(),
        }
    }
}

pub struct Flag {
    pub name: &'static str,
    /// What its value is called, unless it takes none.
    pub value: Option<&'static str>,
    pub help: &'static str,
}

const fn flag(name: &'static str, value: &'static str, help: &'static str) -> Flag {
    Flag { name, value: if value.is_empty() { None } else { Some(value) }, help }
}

pub const FLAGS: &[Flag] = &[
    flag("device", "NAME[:N]", "cpu, wgpu, cuda, rocm, metal, mlx or all; repeatable"),
    flag(
        "kernel",
        "NAME",
        "tuned (default), naive, unfused, openblas and others, as `devices` lists them; repeatable",
    ),
    flag("threads", "N", "CPU threads, for our kernels and libraries alike [default: 1]"),
    flag("cache", "STATE", "warm or cold [default: warm on the CPU, cold on GPUs]"),
    flag("timing", "MODE", "kernel, dispatch or end-to-end [default: kernel]"),
    flag("warmup", "TIME", "Warm up for this long [default: 25ms]"),
    flag(
        "time",
        "TIME",
        "Measure for this long [default: 100ms], or compare for at most this long [default: 5s]",
    ),
    flag("runs", "N", "Take this many samples or pairs, in place of --time"),
    flag(
        "timeout",
        "TIME",
        "Give up on a case when one check or sample takes longer [default: 60s]",
    ),
    flag("seed", "N", "The seed of the inputs [default: 0]"),
    flag("filter", "REGEX", "Keep only the cases whose names match"),
    flag("margin", "PERCENT", "Differences within this are equivalent [default: 0.5%]"),
    flag("fail-slower", "PERCENT", "Exit with 1 if B is shown to be slower by more than this"),
    flag("width", "PERCENT", "Go on until the interval is no wider than this"),
    flag("alternate", "", "Run A B A B, and not in random order"),
    flag("require-quiet", "", "Refuse to measure on a throttled or busy machine"),
    flag("json", "FILE", "Save the record; - puts it alone on standard output"),
    flag(
        "markdown",
        "FILE",
        "Save a summary that suits a pull request; - puts it alone on standard output",
    ),
    flag("resume", "", "Finish the interrupted record that --json names"),
    flag(
        "shard",
        "K/N",
        "Take the K-th of N parts, from 1; `slurm` takes this task's part of an array job",
    ),
];

fn whole_number<T: FromStr + PartialOrd + std::fmt::Display>(
    text: &str,
    least: T,
    most: T,
) -> Result<T> {
    let range = format!("`{text}` is not a whole number from {least} to {most}");
    text.trim()
        .parse()
        .ok()
        .filter(|number| (least..=most).contains(number))
        .ok_or_else(|| Error::invalid(range))
}

pub(super) fn is_stdout(path: &Path) -> bool {
    path.as_os_str() == "-"
}

impl Settings {
    /// Applies one flag. A flag that takes no value ignores it.
    pub fn set(&mut self, flag: &Flag, value: &OsStr) -> Result<()> {
        let place = format!("--{}", flag.name);
        if self.was_given(flag.name) && !["device", "kernel"].contains(&flag.name) {
            return Err(Error::invalid(format!("{place} is given twice")).with_help("keep one"));
        }
        self.given.push(flag.name);
        self.apply(flag.name, value).map_err(|error| error.at(place))
    }

    fn apply(&mut self, name: &str, value: &OsStr) -> Result<()> {
        let (text, options, comparing) =
            (&*value.to_string_lossy(), &mut self.options, &mut self.comparing);
        match name {
            "json" | "markdown" if text.is_empty() => {
                return Err(Error::invalid("the file has no name"));
            }
            "device" if text == "all" => self.all_devices = true,
            "device" => {
                let device = text.parse()?;
                self.devices.retain(|earlier| *earlier != device);
                self.devices.push(device);
            }
            "kernel" => self.kernels.push(text.to_owned()),
            "threads" => {
                options.threads =
                    KernelChoice::parse("", whole_number(text, 1, usize::from(u16::MAX))?)?.threads
            }
            "cache" => {
                (options.cache, comparing.cache) = (Some(text.parse()?), Some(text.parse()?))
            }
            "timing" => options.timing = Some(text.parse()?),
            "warmup" => {
                (options.warmup, comparing.warmup) = (parse_duration(text)?, parse_duration(text)?)
            }
            "time" => {
                (options.rep, comparing.time) = (parse_duration(text)?, parse_duration(text)?)
            }
            "runs" => {
                let runs = whole_number(text, 1, MAX_SAMPLES)?;
                (options.min_reps, options.max_reps, comparing.pairs) = (runs, runs, Some(runs));
                comparing.time = kernelmark_core::units::LONGEST;
            }
            "timeout" if parse_duration(text)?.is_zero() => {
                return Err(Error::invalid("nothing answers in no time")
                    .with_help("allow more, such as 60s"));
            }
            "timeout" => self.timeout = parse_duration(text)?,
            "seed" => options.seed = whole_number(text, 0, u64::MAX)?,
            "filter" => {
                let not_a_regex = |error| {
                    Error::invalid(format!("`{text}` is not a regular expression: {error}"))
                        .with_help("put \\ before punctuation to match it")
                };
                self.filter = Some(Regex::new(text).map_err(not_a_regex)?);
            }
            "margin" => comparing.margin = parse_percent(text)?,
            "fail-slower" => comparing.fail_slower = Some(parse_percent(text)?),
            "width" => comparing.width = Some(parse_percent(text)?),
            "alternate" => comparing.alternate = true,
            "require-quiet" => self.require_quiet = true,
            "json" => self.json = Some(value.into()),
            "markdown" => self.markdown = Some(value.into()),
            "resume" => self.resume = true,
            "shard" => self.shard = Shard::parse(text)?,
            _ => unreachable!("--{name} is in FLAGS"),
        }
        Ok(())
    }

    pub fn was_given(&self, flag: &str) -> bool {
        self.given.contains(&flag)
    }

    /// Refuses flags that contradict each other.
    pub fn validate(&self) -> Result<()> {
        if let Some(other) = ["time", "width"]
            .into_iter()
            .find(|other| self.was_given("runs") && self.was_given(other))
        {
            return Err(Error::invalid(format!("--runs and --{other} both say when to stop"))
                .with_help("keep one"));
        }
        if self.resume && self.json.as_deref().is_none_or(is_stdout) {
            return Err(Error::invalid("--resume has no record to finish")
                .with_help("name it with --json FILE"));
        }
        if self.json.is_some() && self.json == self.markdown {
            return Err(Error::invalid("--json and --markdown name the same place")
                .with_help("give each its own"));
        }
        Ok(())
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
        }
    }
}

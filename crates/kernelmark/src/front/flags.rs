//! The options of the command line and of `cargo bench`, defined once for both.

use std::ffi::OsStr;
use std::str::FromStr;

use kernelmark_core::device::KernelChoice;
use kernelmark_core::units::{parse_duration, parse_percent};
use kernelmark_core::{Error, MAX_SAMPLES, Result};
use regex_lite::Regex;

use crate::backends::BACKENDS;
use crate::session::{Settings, Shard};

pub struct Flag {
    pub name: &'static str,
    /// What its value is called, unless it takes none.
    pub value: Option<&'static str>,
    help: &'static str,
}

impl Flag {
    pub fn help(&self) -> String {
        let backends: Vec<&str> = BACKENDS.iter().map(|backend| backend.name).collect();
        self.help.replace("{backends}", &backends.join(", "))
    }
}

const fn flag(name: &'static str, value: &'static str, help: &'static str) -> Flag {
    Flag { name, value: if value.is_empty() { None } else { Some(value) }, help }
}

pub const FLAGS: &[Flag] = &[
    flag("device", "NAME[:N]", "{backends} or all; repeatable"),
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
        "Measure for this long [default: 100ms], or compare for at most this long [default: 5s, and up to 27s if a verdict is near]",
    ),
    flag("runs", "N", "Take this many samples or pairs, in place of --time"),
    flag(
        "timeout",
        "TIME",
        "Give up on a case when one check or sample takes longer [default: 60s]",
    ),
    flag("seed", "N", "The seed of the inputs [default: 0]"),
    flag("strict", "", "Count a hazard, such as a lost NaN or a read past a tensor, as wrong"),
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
                options.rep = parse_duration(text)?;
                *comparing = comparing.clone().time(options.rep);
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
                    Error::invalid(format!("`{text}` is not a regular expression"))
                        .because(error)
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
            "strict" => self.is_strict = true,
            "resume" => self.resume = true,
            "shard" => self.shard = Shard::parse(text)?,
            _ => unreachable!("--{name} is in FLAGS"),
        }
        Ok(())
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
        if self.resume && self.record_file().is_none() {
            return Err(Error::invalid("--resume has no record to finish")
                .with_help("name it with --json FILE"));
        }
        if self.json.is_some() && self.json == self.markdown {
            return Err(Error::invalid("--json and --markdown name the same place")
                .with_help("give each its own"));
        }
        Ok(())
    }
}

//! Kernels as the user names them: built in or in a file, with settings and perhaps a device.

use std::collections::HashMap;

use clap::{Arg, ArgAction, ArgMatches};
use kernelmark::backends::{DeviceChoice, python, validate_kernel};
use kernelmark::device::KernelChoice;
use kernelmark::files::is_kernel_file;
use kernelmark::measure::Contender;
use kernelmark::record::Entry;
use kernelmark::session::{Job, Settings, adapter_name};
use kernelmark::tools::tune::Winners;
use kernelmark::{Error, Kernel, KernelFile, Problem, Result, Status};

use crate::args;

/// Such as `tuned[threads=2]@cpu` or `fast.cu[TILE=32]`.
#[derive(Clone)]
pub struct Arm {
    pub kernel: KernelChoice,
    pub file: Option<KernelFile>,
    device: Option<DeviceChoice>,
}

/// A file's path, and what follows it. A path may itself hold `[` or `@`.
fn split_file(text: &str) -> Option<(&str, &str)> {
    let ends = text.match_indices(['[', '@']).map(|found| found.0).chain([text.len()]);
    ends.rev().map(|end| text.split_at(end)).find(|(path, _)| is_kernel_file(path))
}

/// Whether a word among the cases is a kernel file instead.
pub fn names_file(word: &str) -> bool {
    split_file(word).is_some()
}

/// Whether a word among the cases is a kernel instead, built in or in a file.
pub fn names_kernel(word: &str) -> bool {
    let name = word.split(['[', '@']).next().unwrap_or_default();
    names_file(word) || kernelmark::backends::kernel_names().contains(&name)
}

impl Arm {
    pub fn parse(text: &str, settings: &Settings) -> Result<Self> {
        let (path, rest) = split_file(text).map_or((None, text), |(path, rest)| (Some(path), rest));
        // Settings may come before the device or after it.
        let (kernel, device) = match rest.split_once('@') {
            Some((name, rest)) => {
                let (device, options) = rest.split_at(rest.find('[').unwrap_or(rest.len()));
                (format!("{name}{options}"), Some(device.parse()?))
            }
            None => (rest.to_owned(), None),
        };
        let mut kernel = KernelChoice::parse(&kernel, settings.options.threads)?;
        let Some(path) = path else {
            if kernel.name.contains(['.', '/', '\\']) {
                KernelFile::load(&kernel.name)?;
            }
            return validate_kernel(&kernel).map(|()| Self { kernel, file: None, device });
        };
        path.clone_into(&mut kernel.name);
        let file = KernelFile::load(path)?;
        file.configured(&kernel)?;
        Ok(Self { kernel, file: Some(file), device })
    }

    pub fn needs_python(&self) -> bool {
        self.file.as_ref().map_or(self.kernel.name == python::PEER, KernelFile::needs_python)
    }

    /// The device that the user gave it, or that its language implies.
    pub fn own_device(&self) -> Option<DeviceChoice> {
        self.device.clone().or(self.file.as_ref().map(DeviceChoice::implied_by))
    }

    /// Whether it belongs on a device that was chosen for the whole command.
    pub fn suits(&self, device: &DeviceChoice) -> bool {
        self.file.as_ref().is_none_or(|file| device.runs(file))
    }

    /// On its own device if it has one, or if it cannot run on `device`.
    pub fn on(&self, device: &DeviceChoice) -> Contender {
        let own = if self.suits(device) { self.device.clone() } else { self.own_device() };
        self.exactly_on(own.unwrap_or_else(|| device.clone()))
    }

    pub fn exactly_on(&self, device: DeviceChoice) -> Contender {
        let (kernel, device) = (self.kernel.clone(), self.device.clone().unwrap_or(device));
        match &self.file {
            Some(file) => Contender::of_file(file, kernel, device),
            None => Contender::new(kernel, device),
        }
    }
}

pub fn files(arms: &[Arm]) -> Vec<&KernelFile> {
    arms.iter().filter_map(|arm| arm.file.as_ref()).collect()
}

pub fn winners_arg() -> Arg {
    args::file(
        "winners",
        "FILE",
        "Where the winners of `tune` are kept [default: KERNEL.tuned.json, beside it]",
    )
}

pub fn tuned_args() -> [Arg; 2] {
    let tuned = Arg::new("tuned").long("tuned").action(ArgAction::SetTrue);
    [tuned.help("Give each kernel file the settings that `tune` saved for the case, unless it has its own"), winners_arg()]
}

/// Makes a line-up of contenders ready for one case.
pub struct Fitter<'a> {
    /// By the arm's name: its file, and under `--tuned` its winners.
    files: HashMap<&'a str, (&'a KernelFile, Option<Winners>)>,
    adapters: HashMap<String, String>,
    settings: &'a Settings,
}

impl<'a> Fitter<'a> {
    pub fn new(arms: &'a [Arm], matches: &ArgMatches, settings: &'a Settings) -> Result<Self> {
        let path = args::path(matches, "winners");
        let is_tuned = path.is_some() || matches!(matches.try_get_one("tuned"), Ok(Some(true)));
        if is_tuned && files(arms).iter().all(|file| !file.has_tunables()) {
            return Err(Error::invalid(
                "saved winners are for a kernel file with tunables, and there is none",
            )
            .with_help("name one, as in `kernelmark run fast.cu matmul:size=1024 --tuned`"));
        }
        let mut files = HashMap::new();
        for (name, file) in
            arms.iter().filter_map(|arm| Some((arm.kernel.name.as_str(), arm.file.as_ref()?)))
        {
            let load = || {
                Winners::load(
                    &path.clone().unwrap_or_else(|| Winners::usual_path(file, "tuned.json")),
                )
            };
            files.insert(name, (file, (is_tuned && file.has_tunables()).then(load).transpose()?));
        }
        Ok(Self { files, adapters: HashMap::new(), settings })
    }

    /// Gives each file its winner if that is wanted, and refuses a header that makes no sense on
    /// this case.
    pub fn fit(&mut self, line_up: &[Contender], problem: &Problem) -> Result<Vec<Contender>> {
        let mut line_up = line_up.to_vec();
        for Contender { kernel, device, .. } in &mut line_up {
            let Some((file, winners)) = self.files.get(kernel.name.as_str()) else { continue };
            let has_own = kernel.settings.iter().any(|setting| setting.0 != "bounds_checks");
            if let Some(winners) =
                winners.as_ref().filter(|_| !has_own && file.pattern() == problem.pattern())
            {
                if !self.adapters.contains_key(&device.to_string()) {
                    let name =
                        adapter_name(&crate::workers::plain()?, device, self.settings.timeout)?;
                    self.adapters.insert(device.to_string(), name);
                }
                let (adapter, threads) =
                    (&self.adapters[&device.to_string()], file.configured(kernel)?.threads());
                kernel.settings.extend(
                    winners
                        .settings(file, problem.name(), &device.backend, adapter, threads)?
                        .clone(),
                );
            }
            file.configured(kernel)?.validate(problem)?;
        }
        Ok(line_up)
    }
}

/// Tells a wrong kernel file of a key of its case that it cannot have known of.
pub fn with_hints(arms: &[Arm], job: &Job, mut entry: Entry) -> Entry {
    let sides = job.task.contenders.iter().zip(&mut entry.results);
    for (contender, result) in sides.filter(|(_, result)| result.status == Status::Wrong) {
        let file = arms
            .iter()
            .find(|arm| arm.kernel.name == contender.kernel.name)
            .and_then(|arm| arm.file.as_ref());
        if let Some(key) = file.and_then(|file| file.unread_key(&job.task.case)) {
            result.help = Some(format!(
                "its header never reads `{key}`: pass that in `args`, or rule such cases out with `require`"
            ));
        }
    }
    entry
}

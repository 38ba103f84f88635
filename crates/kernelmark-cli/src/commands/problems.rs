//! Problem files in KernelBench's form: `check`, `run` and `compare` on one, and `suite` on a folder.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use clap::{Arg, ArgAction, ArgMatches, Command, value_parser};
use kernelmark::backends::DeviceChoice;
use kernelmark::device::KernelChoice;
use kernelmark::files::{Language, ProblemFile};
use kernelmark::measure::{Contender, HazardPolicy, Mode};
use kernelmark::present::Exit;
use kernelmark::session::{Job, Settings, Sweep, choose_devices};
use kernelmark::worker::WorkerCommand;
use kernelmark::{Error, Operation, Precision, Result, ToProblem, front};
use kernelmark_core::random::fingerprint;
use kernelmark_core::suggest::unknown;

use crate::args::{self, CHOOSING, JUDGING, MEASURING, SAVING};
use crate::workers;

const OPTIONS: [&str; 3] = ["set", "precision", "input-limit"];

pub fn args() -> [Arg; 3] {
    let arg = |name: &'static str, value: &'static str, help: &'static str| {
        Arg::new(name).long(name).value_name(value).help(help).help_heading("Python problem files")
    };
    [
        arg("set", "NAME=VALUE", "Override a module-level constant; repeatable")
            .action(ArgAction::Append),
        arg("precision", "TYPE", "The candidates compute in tf32, f16 or bf16 on purpose"),
        arg("input-limit", "NUMBER", "Keep every real input within this magnitude")
            .value_parser(value_parser!(f32)),
    ]
}

pub fn suite_command() -> Command {
    let folder = |name: &'static str, help: &'static str| {
        Arg::new(name).required(true).value_parser(value_parser!(PathBuf)).help(help)
    };
    let about = "Compare each Python problem of a folder with its candidate, and give fast_p";
    args::command_with("suite", about, &[CHOOSING, MEASURING, JUDGING, SAVING, &["strict"]])
        .arg(folder("PROBLEMS", "Files with Model, get_inputs and get_init_inputs"))
        .arg(folder("CANDIDATES", "Files of the same names, with ModelNew"))
        .args(args())
}

/// Runs `check`, `run` or `compare` if its words name a problem file.
pub fn run_if_named(
    command: &str,
    matches: &ArgMatches,
    settings: &Settings,
) -> Result<Option<Exit>> {
    if !["check", "run", "compare"].contains(&command) {
        return Ok(None);
    }
    let is_given = |name: &&str| matches.try_contains_id(name).unwrap_or(false);
    let words = [args::words(matches, "cases"), settings.kernels.clone()].concat();
    let files = words.iter().map(|word| ProblemFile::read(word)).collect::<Result<Vec<_>>>()?;
    let Some(problem) = files.iter().flatten().find(|file| file.mentions("get_inputs")).cloned()
    else {
        return match (files.iter().flatten().next(), OPTIONS.into_iter().find(is_given)) {
            (Some(file), _) => Err(neither(&file.path)),
            (None, Some(option)) => {
                Err(Error::invalid(format!("--{option} is for a Python problem file")).with_help(
                    "a kernel file takes its sizes from the case, and the rest from its header",
                ))
            }
            (None, None) => Ok(None),
        };
    };
    if let Some((word, _)) = words.iter().zip(&files).find(|(_, file)| file.is_none()) {
        return Err(Error::invalid(format!("`{word}` is no candidate for {}", problem.path))
            .with_help(
                "give .py files that define ModelNew, and change sizes with --set NAME=VALUE",
            ));
    }
    if let Some(option) = ["shapes", "tensors", "model", "dump"].into_iter().find(is_given) {
        return Err(Error::invalid(format!("--{option} is not for a problem file"))
            .with_help("its inputs come from its own get_inputs; change sizes with --set"));
    }
    let mut candidates: Vec<ProblemFile> = files.into_iter().flatten().collect();
    candidates.remove(candidates.iter().position(|it| it.path == problem.path).unwrap_or(0));
    let mut plan = Plan::new(matches, settings, std::slice::from_ref(&problem))?;
    match command {
        "compare" if candidates.is_empty() => {
            return Err(Error::invalid("compare needs a candidate as well as the problem")
                .with_help("try `kernelmark compare problem.py candidate.py`"));
        }
        "compare" => {
            let all: Vec<_> = [&problem].into_iter().chain(&candidates).collect();
            plan.add(Mode::Time, &problem, &all)?;
        }
        _ => {
            let mode = if command == "run" { Mode::Time } else { Mode::Check };
            candidates.extend(candidates.is_empty().then(|| problem.clone()));
            candidates.iter().try_for_each(|candidate| plan.add(mode, &problem, &[candidate]))?;
        }
    }
    plan.run().map(Some)
}

fn neither(path: &str) -> Error {
    Error::invalid(format!("{path} has no line `# [kernelmark]`, and no file here defines get_inputs"))
        .with_help("name a problem file before its candidates, or add a header like the one that `kernelmark new softmax mine.py` writes")
}

pub fn suite(matches: &ArgMatches, settings: &Settings) -> Result<Exit> {
    let [folder, others] =
        ["PROBLEMS", "CANDIDATES"].map(|name| args::path(matches, name).unwrap_or_default());
    let mut problems = python_files(&folder)?;
    problems.retain(|file| file.mentions("get_inputs"));
    let candidates: HashMap<_, _> =
        python_files(&others)?.into_iter().map(|it| (it.stem(), it)).collect();
    if !problems.iter().any(|problem| candidates.contains_key(&problem.stem())) {
        let (folder, others) = (folder.display(), others.display());
        return Err(Error::invalid(format!("no problem in {folder} has a candidate in {others}"))
            .with_help("a problem defines get_inputs, and its candidate has the same file name"));
    }
    let mut plan = Plan::new(matches, settings, &problems)?;
    for problem in &problems {
        // A problem with no candidate still counts against the score.
        let path = others.join(format!("{}.py", problem.stem())).display().to_string();
        let candidate = candidates.get(&problem.stem()).cloned();
        plan.add(Mode::Time, problem, &[problem, &candidate.unwrap_or(ProblemFile::empty(path))])?;
    }
    for job in &mut plan.jobs {
        job.planned[1].suite = Some(folder.display().to_string());
    }
    plan.run()
}

/// In the order of their leading numbers, as KernelBench's are named.
fn python_files(folder: &Path) -> Result<Vec<ProblemFile>> {
    let cannot = |error| {
        Error::invalid(format!("cannot read the folder {}", folder.display())).because(error)
    };
    let mut files = Vec::new();
    for entry in folder.read_dir().map_err(cannot)? {
        let entry = entry.map_err(cannot)?;
        if !entry.file_name().to_string_lossy().starts_with('.') {
            files.extend(ProblemFile::read(&entry.path().to_string_lossy())?);
        }
    }
    let number = |stem: &str| stem.split(|c: char| !c.is_ascii_digit()).next()?.parse::<u64>().ok();
    files.sort_by_cached_key(|file| (number(&file.stem()), file.stem()));
    Ok(files)
}

/// The jobs of one command, and what their workers are told.
struct Plan<'a> {
    settings: &'a Settings,
    overrides: Vec<(String, String)>,
    /// The keywords of `kernelmark.check`, as JSON.
    options: serde_json::Value,
    devices: Vec<DeviceChoice>,
    python: WorkerCommand,
    jobs: Vec<Job>,
    /// By case: the problem and its overrides, as JSON.
    problems: HashMap<String, String>,
}

impl<'a> Plan<'a> {
    fn new(matches: &ArgMatches, settings: &'a Settings, problems: &[ProblemFile]) -> Result<Self> {
        let precision = matches.get_one::<String>("precision");
        precision
            .map(|text| text.parse::<Precision>())
            .transpose()
            .map_err(|it| it.at("--precision"))?;
        let limit = matches.get_one::<f32>("input-limit");
        if limit.is_some_and(|limit| !(limit.is_finite() && *limit > 0.0)) {
            return Err(Error::invalid("--input-limit must be a positive number")
                .with_help("give the largest magnitude that the candidates are meant for"));
        }
        let overrides = args::words(matches, "set");
        let overrides = overrides.iter().map(|text| parse_override(text, problems));
        let overrides = overrides.collect::<Result<_>>()?;
        let mut devices = choose_devices(settings, &workers::plain()?);
        if !settings.was_given("device") || settings.all_devices {
            devices.retain(|it| it.describe().is_ok_and(|backend| backend.runs(Language::Python)));
        }
        if !settings.was_given("device") {
            let gpu = devices.iter().find(|device| !device.is_host());
            devices = vec![gpu.cloned().unwrap_or_else(DeviceChoice::host)];
        }
        let options = serde_json::json!({ "precision": precision, "input_limit": limit, "strict": settings.is_strict });
        let (jobs, problems) = Default::default();
        Ok(Self {
            settings,
            overrides,
            options,
            devices,
            python: workers::python(Vec::new())?,
            jobs,
            problems,
        })
    }

    fn add(&mut self, mode: Mode, problem: &ProblemFile, kernels: &[&ProblemFile]) -> Result<()> {
        let constants = problem.constants();
        let own: Vec<_> = self.overrides.iter().filter(|it| constants.contains(&&*it.0)).collect();
        let keys: Vec<String> = own.iter().map(|(name, value)| format!("{name}={value}")).collect();
        let case =
            format!("{}:{}", problem.stem(), keys.join(",")).trim_end_matches(':').to_owned();
        let told =
            serde_json::json!({ "path": problem.path, "overrides": own, "options": self.options });
        self.problems.insert(case.clone(), told.to_string());
        let nameless = Operation::new(problem.stem()).to_problem()?;
        for device in self.devices.iter().filter(|_| self.settings.selects(&case)) {
            let contender = |file: &&ProblemFile| Contender {
                kernel: KernelChoice::named(&file.path, self.settings.options.threads),
                device: device.clone(),
                source: Some(format!(
                    "{:016x}",
                    file.hash() ^ fingerprint(self.options.to_string().as_bytes())
                )),
            };
            let mut task =
                self.settings.task(mode, case.clone(), kernels.iter().map(contender).collect());
            // The worker probes for hazards before it answers.
            task.hazards = HazardPolicy::Ignore;
            let mut job = Job::new(task, &nameless);
            for planned in &mut job.planned {
                (planned.case, planned.tier) = (case.clone(), None);
                planned.definition = format!("{:016x}", problem.hash());
            }
            self.jobs.push(job);
        }
        Ok(())
    }

    fn run(self) -> Result<Exit> {
        let Self { settings, python, jobs, problems, .. } = self;
        if jobs.is_empty() {
            return Err(Error::invalid("no problem matches --filter")
                .with_help("it is held to their file names"));
        }
        let sweep = Sweep::new(jobs, &[workers::plain()?], |job| {
            let is_missing = |it: &Contender| !Path::new(&it.kernel.name).exists();
            if let Some(side) = job.task.contenders.iter().position(is_missing) {
                return job.failed(side, &Error::unsupported("there is no such candidate"));
            }
            let mut program = python.clone();
            program.args.extend(["--problem".into(), problems[&job.task.case].clone().into()]);
            let mut entry = workers::run(job, &program, settings);
            for (result, planned) in entry.results.iter_mut().zip(&job.planned) {
                (result.case, result.definition) =
                    (planned.case.clone(), planned.definition.clone());
                (result.pattern, result.suite) = (planned.pattern.clone(), planned.suite.clone());
            }
            entry
        });
        front::run(settings, sweep)
    }
}

fn parse_override(text: &str, problems: &[ProblemFile]) -> Result<(String, String)> {
    let parts = text.split_once('=').map(|(name, value)| (name.trim(), value.trim()));
    let (name, value) = parts.filter(|(_, value)| !value.is_empty()).ok_or_else(|| {
        Error::invalid(format!("--set: `{text}` has no value"))
            .with_help("write it as batch_size=8")
    })?;
    let mut known: Vec<&str> = problems.iter().flat_map(ProblemFile::constants).collect();
    known.sort_unstable();
    known.dedup();
    match known.contains(&name) {
        true => Ok((name.to_owned(), value.to_owned())),
        false => Err(unknown("module-level constant", name, known).at("--set")),
    }
}

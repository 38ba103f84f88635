//! From a command's arguments to its cases, and from those to its jobs.

use std::collections::HashSet;

use clap::ArgMatches;
use kernelmark::device::Cache;
use kernelmark::files::{self, TensorFile};
use kernelmark::measure::{Contender, Mode};
use kernelmark::present::{Colour, Terminal};
use kernelmark::record::ModelWorkload;
use kernelmark::session::{Job, Settings};
use kernelmark::{Case, Error, KernelFile, Problem, Result, ToProblem};
use kernelmark_core::patterns::{MAX_CASES, default_suite, parse_cases};

use crate::arms::Fitter;
use crate::{args, model, shapes};

/// A built-in case stays small until it is needed, since a sweep may have 100,000.
pub enum AnyCase {
    BuiltIn(Case),
    /// Of an operation that a kernel file declares.
    Own(Box<Problem>),
}

impl std::fmt::Display for AnyCase {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::BuiltIn(case) => case.fmt(f),
            Self::Own(problem) => f.pad(problem.name()),
        }
    }
}

/// The cases that a command was asked for, with what their source says besides.
pub struct Chosen {
    pub cases: Vec<AnyCase>,
    pub workloads: Vec<ModelWorkload>,
    tensors: Option<TensorFile>,
    /// The cases that are timed with a cold cache, unless the user chooses.
    cold: HashSet<String>,
}

fn is_own(text: &str, files: &[&KernelFile]) -> bool {
    let pattern = text.split(':').next().unwrap_or_default().trim();
    files.iter().any(|file| file.pattern() == pattern && file.has_own_operation())
}

fn expand(texts: &[String], files: &[&KernelFile]) -> Result<Vec<AnyCase>> {
    let (own, built_in): (Vec<String>, Vec<String>) =
        texts.iter().cloned().partition(|text| is_own(text, files));
    let (mut own, mut seen) = (files::problems(&own, files)?, HashSet::new());
    own.retain(|problem| seen.insert(problem.name().to_owned()));
    let own = own.into_iter().map(|problem| AnyCase::Own(Box::new(problem)));
    Ok(parse_cases(&built_in)?.into_iter().map(AnyCase::BuiltIn).chain(own).collect())
}

/// The cases of `texts`, `--tensors`, `--shapes` or `--model` that `--filter` keeps. With none
/// named, kernel `files` run their own patterns. `--shard` is left to whoever runs them.
pub fn choose(
    texts: &[String],
    files: &[&KernelFile],
    matches: &ArgMatches,
    settings: &Settings,
) -> Result<Chosen> {
    let given = Some(args::paths(matches, "tensors")).filter(|paths| !paths.is_empty());
    let tensors = given.or_else(|| {
        let [file, others @ ..] = files else { return None };
        let is_for_all = others.iter().all(|other| other.pattern() == file.pattern());
        let expected = files.iter().find_map(|file| file.expected());
        expected.filter(|_| is_for_all && texts.len() <= 1).map(|path| vec![path])
    });
    let tensors = tensors.map(|paths| TensorFile::read(&paths)).transpose()?;
    let (table, config) = (args::path(matches, "shapes"), args::path(matches, "model"));
    let mut patterns: Vec<String> = files.iter().map(|file| file.pattern().to_owned()).collect();
    patterns.dedup();
    let or_patterns = if texts.is_empty() { &patterns } else { texts };
    let built_in = |cases: Vec<Case>| cases.into_iter().map(AnyCase::BuiltIn).collect();
    let mut cold = HashSet::new();
    let (mut cases, workloads): (Vec<AnyCase>, _) = match (&tensors, table, config) {
        (Some(file), ..) => {
            let case = file.case(texts, &patterns)?;
            (
                if is_own(&case, files) {
                    expand(&[case], files)?
                } else {
                    built_in(vec![case.parse()?])
                },
                Vec::new(),
            )
        }
        (_, Some(table), _) => (built_in(shapes::read(&table, or_patterns)?), Vec::new()),
        (.., Some(config)) => {
            let model = model::read(&config, texts, matches)?;
            cold = model.streamed;
            (built_in(model.cases), model.workloads)
        }
        _ if or_patterns.is_empty() => (built_in(default_suite()), Vec::new()),
        _ => (expand(or_patterns, files)?, Vec::new()),
    };
    let is_shadowed = |case: &&AnyCase| matches!(case, AnyCase::BuiltIn(case) if is_own(&case.to_string(), files));
    if let Some(case) = files.first().and_then(|_| cases.iter().find(is_shadowed)) {
        return Err(Error::invalid(format!(
            "{case} is a built-in case, but a kernel file declares its own operation of that name"
        ))
        .with_help("give that operation's cases on the command line, or rename it"));
    }
    if settings.filter.is_some() {
        cases.retain(|case| settings.selects(&case.to_string()));
    }
    if cases.is_empty() {
        return Err(Error::invalid("--filter matches no case")
            .with_help("see the names with `kernelmark list`"));
    }
    let chosen = Chosen { cases, workloads, tensors, cold };
    if let Some(file) = &chosen.tensors {
        // A file that does not fit its case is refused later, when the jobs are made.
        let problem = chosen.problem(&chosen.cases[0]).ok();
        if let Some(warning) = problem.and_then(|problem| file.warning(&problem)) {
            Terminal::stderr().problem(Colour::Yellow, "warning", &warning);
        }
    }
    Ok(chosen)
}

impl Chosen {
    /// One of the cases in full, with the contents of any tensor file.
    pub fn problem(&self, case: &AnyCase) -> Result<Problem> {
        let mut problem = match case {
            AnyCase::BuiltIn(case) => case.to_problem()?,
            AnyCase::Own(problem) => Problem::clone(problem),
        };
        self.tensors.iter().try_for_each(|file| file.bind(&mut problem)).map(|()| problem)
    }

    /// All of its [`jobs`](Self::jobs).
    pub fn all_jobs(
        &self,
        settings: &Settings,
        mode: Mode,
        line_ups: &[Vec<Contender>],
        fitter: Fitter,
    ) -> Result<Vec<Job>> {
        self.jobs(settings, mode, line_ups, fitter)?.collect()
    }

    /// A job for each case and each line-up of contenders.
    pub fn jobs(
        &self,
        settings: &Settings,
        mode: Mode,
        line_ups: &[Vec<Contender>],
        mut fitter: Fitter,
    ) -> Result<impl Iterator<Item = Result<Job>>> {
        let distinct: Vec<_> = line_ups
            .iter()
            .enumerate()
            .filter(|(index, line_up)| !line_ups[..*index].contains(line_up))
            .collect();
        let total = self.cases.len() * distinct.len();
        if total > MAX_CASES {
            return Err(Error::invalid(format!(
                "with every kernel and device that is {total} cases, and the limit is {MAX_CASES}"
            ))
            .with_help("split the run"));
        }
        Ok(self.cases.iter().flat_map(move |case| {
            let problem = match self.problem(case) {
                Ok(problem) => problem,
                Err(error) => return vec![Err(error)],
            };
            let job = |(_, line_up): &(usize, &Vec<Contender>)| {
                let line_up = fitter.fit(line_up, &problem)?;
                let mut task = settings.task(mode, problem.name().to_owned(), line_up);
                if self.cold.contains(problem.name()) {
                    task.options.cache.get_or_insert(Cache::Cold);
                }
                Ok(Job::new(task, &problem))
            };
            distinct.iter().map(job).collect()
        }))
    }
}

//! From a command's arguments to its cases, and from those to its jobs.

use clap::ArgMatches;
use kernelmark::files::{self, TensorFile};
use kernelmark::harness::{Contender, Job, Mode, Settings, Sweep};
use kernelmark::record::ModelWorkload;
use kernelmark::{Case, Error, KernelFile, Problem, Result, ToProblem};
use kernelmark_core::patterns::{MAX_CASES, default_suite, find, parse_cases};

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
}

fn is_own(text: &str, files: &[&KernelFile]) -> bool {
    let pattern = text.split(':').next().unwrap_or_default().trim();
    find(pattern).is_err() && files.iter().any(|file| file.pattern() == pattern)
}

fn expand(texts: &[String], files: &[&KernelFile]) -> Result<Vec<AnyCase>> {
    let (own, built_in): (Vec<String>, Vec<String>) =
        texts.iter().cloned().partition(|text| is_own(text, files));
    let (mut own, mut seen) = (files::problems(&own, files)?, std::collections::HashSet::new());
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
    let tensors = args::path(matches, "tensors").or_else(|| {
        let [file, others @ ..] = files else { return None };
        let is_for_all = others.iter().all(|other| other.pattern() == file.pattern());
        files.iter().find_map(|file| file.expected()).filter(|_| is_for_all && texts.len() <= 1)
    });
    let tensors = tensors.map(|path| TensorFile::read(&path)).transpose()?;
    let (table, config) = (args::path(matches, "shapes"), args::path(matches, "model"));
    let mut patterns: Vec<String> = files.iter().map(|file| file.pattern().to_owned()).collect();
    patterns.dedup();
    let or_patterns = if texts.is_empty() { &patterns } else { texts };
    let built_in = |cases: Vec<Case>| cases.into_iter().map(AnyCase::BuiltIn).collect();
    let (mut cases, workloads): (Vec<AnyCase>, _) = match (&tensors, table, config) {
        (Some(file), ..) => {
            let case = file.case(texts)?;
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
        (.., Some(config)) => model::read(&config, texts, matches)
            .map(|(cases, workloads)| (built_in(cases), workloads))?,
        _ if or_patterns.is_empty() => (built_in(default_suite()), Vec::new()),
        _ => (expand(or_patterns, files)?, Vec::new()),
    };
    if settings.filter.is_some() {
        cases.retain(|case| settings.selects(&case.to_string()));
    }
    if cases.is_empty() {
        return Err(Error::invalid("--filter matches no case")
            .with_help("see the names with `kernelmark list`"));
    }
    Ok(Chosen { cases, workloads, tensors })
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
    pub fn sweep(
        &self,
        settings: &Settings,
        mode: Mode,
        line_ups: &[Vec<Contender>],
        fitter: Fitter,
    ) -> Result<Sweep> {
        let jobs = self.jobs(settings, mode, line_ups, fitter)?.collect::<Result<_>>()?;
        Ok(Sweep { jobs, workloads: self.workloads.clone() })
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
                Ok(Job::new(settings.task(mode, problem.name().to_owned(), line_up), &problem))
            };
            distinct.iter().map(job).collect()
        }))
    }
}

//! From what people type, with its lists and ranges, to single cases.

use std::collections::HashSet;

use super::Case;
use super::table::{Kind, PATTERNS, Pattern, find};
use crate::{Error, Result};

/// The most cases in one run.
pub const MAX_CASES: usize = 100_000;

/// Patterns that run only when they are named. The suite stays the same, so that records compare.
const OUTSIDE_THE_SUITE: [&str; 1] = ["linear"];

/// The built-in patterns at their usual shapes.
pub fn default_suite() -> Vec<Case> {
    let names = PATTERNS.iter().map(|pattern| pattern.name);
    let names: Vec<&str> = names.filter(|name| !OUTSIDE_THE_SUITE.contains(name)).collect();
    parse_cases(&names).expect("the suite's own cases parse")
}

/// Every case that `texts` stand for, in order, each once.
pub fn parse_cases(texts: &[impl AsRef<str>]) -> Result<Vec<Case>> {
    let mut grids = Vec::new();
    let mut total = 0u128;
    for text in texts.iter().map(AsRef::as_ref) {
        for grid in parse_grids(text).map_err(|error| in_case(error, text))? {
            total = total.saturating_add(grid.count());
            grids.push((text, grid));
        }
    }
    ensure_few(total)?;
    let (mut cases, mut seen) = (Vec::new(), HashSet::new());
    for (text, grid) in grids {
        for index in 0..grid.count() as usize {
            let case = grid.case(index).map_err(|error| in_case(error, text))?;
            if seen.insert(case.to_string()) {
                cases.push(case);
            }
        }
    }
    Ok(cases)
}

/// The `key=value` settings of each case that `settings` stands for, as in `m={1,2},n=3`, for an
/// operation whose keys are the user's own.
pub fn expand_settings(settings: &str) -> Result<Vec<Vec<(&str, String)>>> {
    let axes = parse_axes(settings)?;
    ensure_few(combinations(&axes))?;
    Ok((0..combinations(&axes) as usize).map(|index| combination(&axes, index)).collect())
}

fn ensure_few(total: u128) -> Result<()> {
    (total <= MAX_CASES as u128).then_some(()).ok_or_else(|| {
        Error::invalid(format!("that is {total} cases, and the limit is {MAX_CASES}"))
            .with_help("use shorter lists, or a range that doubles, such as 64..4096x2")
    })
}

fn in_case(error: Error, text: &str) -> Error {
    error.at(format!("in `{text}`"))
}

/// A pattern with several values for each key, not yet multiplied out.
struct Grid<'a> {
    pattern: &'static Pattern,
    axes: Vec<Axis<'a>>,
}

#[derive(Clone)]
struct Axis<'a> {
    key: &'a str,
    runs: Vec<Run<'a>>,
    len: u128,
}

#[derive(Clone, Copy)]
enum Run<'a> {
    One(&'a str),
    Adding { start: u64, step: u64, len: u64 },
    Multiplying { start: u64, factor: u64, len: u64 },
}

fn parse_grids(text: &str) -> Result<Vec<Grid<'_>>> {
    let (name, settings) = text.split_once(':').unwrap_or((text, ""));
    let pattern = find(name.trim())?;
    let axes = parse_axes(settings)?;
    let is_shape = |axis: &Axis| {
        let kind = pattern.keys.iter().find(|key| key.0 == axis.key).map(|key| key.1);
        axis.key != "dtype" && !matches!(kind, Some(Kind::Flag | Kind::Number(_) | Kind::Format))
    };
    if axes.iter().any(is_shape) {
        return Ok(vec![Grid { pattern, axes }]);
    }
    // With no size given, the settings apply to each of the pattern's shapes in the suite.
    let with_settings = |shape| {
        let mut merged = parse_axes(shape)?;
        merged.retain(|own| axes.iter().all(|given| given.key != own.key));
        merged.extend(axes.iter().cloned());
        Ok(Grid { pattern, axes: merged })
    };
    pattern.suite.iter().map(|shape| with_settings(shape)).collect()
}

fn parse_axes(settings: &str) -> Result<Vec<Axis<'_>>> {
    let mut in_list = false;
    let settings = settings.split(|c| {
        in_list = c == '{' || (in_list && c != '}');
        c == ',' && !in_list
    });
    settings.map(str::trim).filter(|setting| !setting.is_empty()).map(parse_axis).collect()
}

fn parse_axis(setting: &str) -> Result<Axis<'_>> {
    let (key, values) = setting.split_once('=').ok_or_else(|| {
        Error::invalid(format!("`{setting}` is not key=value"))
            .with_help("write settings as in m=64, and lists as in m={1,16,128}")
    })?;
    let values = values.trim();
    let list = match values.strip_prefix('{') {
        Some(list) => list.strip_suffix('}').ok_or_else(|| {
            Error::invalid(format!("the list in `{setting}` does not end with `}}`"))
                .with_help("write it as in m={1,16,128}")
        })?,
        None => values,
    };
    let runs: Vec<Run> = list.split(',').map(|run| parse_run(run.trim())).collect::<Result<_>>()?;
    Ok(Axis { key: key.trim(), len: runs.iter().map(|run| u128::from(run.len())).sum(), runs })
}

fn parse_run(text: &str) -> Result<Run<'_>> {
    let Some((start, rest)) = text.split_once("..") else { return Ok(Run::One(text)) };
    let number = |text: &str| text.trim().parse::<u64>().ok();
    let range = || {
        let start = number(start)?;
        if let Some((end, factor)) = rest.split_once('x') {
            let steps = number(end)?.checked_div(start)?.checked_ilog(number(factor)?)?;
            return Some(Run::Multiplying {
                start,
                factor: number(factor)?,
                len: u64::from(steps) + 1,
            });
        }
        let (end, step) = rest.split_once('+').unwrap_or((rest, "1"));
        let steps = number(end)?.checked_sub(start)?.checked_div(number(step)?)?;
        Some(Run::Adding { start, step: number(step)?, len: steps.saturating_add(1) })
    };
    range().ok_or_else(|| {
        Error::invalid(format!("`{text}` is not a rising range of whole numbers"))
            .with_help("write 64..1024x2 to double, or 64..256+64 to add; both include their end")
    })
}

impl Run<'_> {
    fn len(self) -> u64 {
        match self {
            Self::One(_) => 1,
            Self::Adding { len, .. } | Self::Multiplying { len, .. } => len,
        }
    }

    fn value(self, index: u64) -> String {
        match self {
            Self::One(text) => text.to_owned(),
            Self::Adding { start, step, .. } => (start + step * index).to_string(),
            Self::Multiplying { start, factor, .. } => {
                (start * factor.pow(index as u32)).to_string()
            }
        }
    }
}

impl Axis<'_> {
    fn value(&self, mut index: u64) -> String {
        for run in &self.runs {
            if index < run.len() {
                return run.value(index);
            }
            index -= run.len();
        }
        unreachable!("the index is below the sum of the runs' lengths")
    }
}

fn combinations(axes: &[Axis]) -> u128 {
    axes.iter().fold(1, |count, axis| count.saturating_mul(axis.len))
}

/// The last key varies fastest, as when a shell expands the lists.
fn combination<'a>(axes: &[Axis<'a>], mut index: usize) -> Vec<(&'a str, String)> {
    let mut values = Vec::with_capacity(axes.len());
    for axis in axes.iter().rev() {
        values.push((axis.key, axis.value((index % axis.len as usize) as u64)));
        index /= axis.len as usize;
    }
    values.reverse();
    values
}

impl Grid<'_> {
    fn count(&self) -> u128 {
        combinations(&self.axes)
    }

    fn case(&self, index: usize) -> Result<Case> {
        let values = combination(&self.axes, index);
        let settings: Vec<_> = values.iter().map(|(key, value)| (*key, value.as_str())).collect();
        Case::from_settings(self.pattern, &settings)
    }
}

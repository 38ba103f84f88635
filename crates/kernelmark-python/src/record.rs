//! Records, which Python prints, saves and joins but never makes.

use std::path::PathBuf;

use kernelmark::present::{check_text, finding_text, python_facts, record_text};
use kernelmark::record::{self, Entry, replaceable};
use kernelmark::session::this_machine;
use kernelmark_core::units::time;
use pyo3::exceptions::PyOSError;
use pyo3::prelude::*;

#[pyclass(module = "kernelmark._native")]
pub struct Record(record::Record);

impl Record {
    pub fn of(entry: Entry) -> Self {
        let mut own = Self::new();
        own.0.add(entry);
        own
    }
}

#[pymethods]
impl Record {
    #[new]
    fn new() -> Self {
        let mut record = record::Record::new(vec![this_machine(&[])]);
        record.complete = true;
        Self(record)
    }

    /// Adds the results of one case, with the findings on them.
    fn add(&mut self, other: &Self) {
        let findings = other.0.comparisons.iter().map(|it| it.finding.clone());
        self.0.add(Entry::new(other.0.results.clone(), findings));
    }

    /// A record of one of its results alone.
    fn only(&self, index: usize) -> Self {
        Self::of(Entry::new(self.0.results.get(index).cloned().into_iter().collect(), []))
    }

    fn warn(&mut self, index: usize, warning: String) {
        self.0.results.get_mut(index).into_iter().for_each(|it| it.warnings.push(warning.clone()));
    }

    fn quantile_ns(&self, q: f64) -> Option<f64> {
        self.0.results.first()?.quantile_ns(q)
    }

    fn json(&self) -> String {
        self.0.to_json()
    }

    fn text(&self) -> String {
        record_text(&self.0).trim_end().to_owned()
    }

    /// For each result: its median, its rate, its ceiling, its check and its facts, in the table's words.
    fn cells(&self) -> Vec<[String; 5]> {
        let cells = |it: &record::BenchResult| {
            [
                it.median_ns.map(time),
                it.rate(),
                it.share_of_ceiling(),
                Some(check_text(it)),
                python_facts(it),
            ]
        };
        self.0.results.iter().map(|result| cells(result).map(Option::unwrap_or_default)).collect()
    }

    fn findings(&self) -> Vec<(String, Option<String>)> {
        self.0
            .comparisons
            .iter()
            .map(|it| (finding_text(&it.finding), it.finding.outlook()))
            .collect()
    }

    /// Like the command, it replaces only another record.
    #[staticmethod]
    fn ensure_can_save(path: PathBuf) -> PyResult<()> {
        replaceable(&path).map(drop).map_err(|error| PyOSError::new_err(error.to_string()))
    }

    fn save(&self, path: PathBuf) -> PyResult<()> {
        Self::ensure_can_save(path.clone())?;
        self.0.save(&path).map_err(|error| PyOSError::new_err(error.to_string()))
    }
}

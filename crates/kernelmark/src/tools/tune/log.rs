//! A search's record, saved after each configuration so that it can be taken up again.

use std::path::Path;

use kernelmark_core::record::{BenchResult, Entry, Journal, Part, Record};
use kernelmark_core::{Error, Result};

use crate::files::KernelFile;
use crate::session::this_machine;
use crate::worker::WorkerCommand;

pub struct Log {
    pub record: Record,
    journal: Option<Journal>,
}

impl Log {
    pub fn open(
        path: Option<&Path>,
        resumes: bool,
        file: &KernelFile,
        program: &WorkerCommand,
        part: Option<Part>,
    ) -> Result<Self> {
        let mut record = Record::new(vec![this_machine(std::slice::from_ref(program))]);
        record.parts.extend(part);
        if let Some(path) = path.filter(|_| resumes)
            && let Some(earlier) = Journal::earlier(path)?
        {
            ensure_continues(&earlier, &record, file).map_err(|error| error.at(path.display()))?;
            record = earlier;
            record.complete = false;
            record.forget(BenchResult::was_killed);
        }
        Ok(Self {
            journal: path.map(|path| Journal::start(path, &record, resumes)).transpose()?,
            record,
        })
    }

    /// Where the log of an unfinished search was moved, to make way for this one.
    pub fn set_aside(&self) -> Option<&Path> {
        self.journal.as_ref()?.set_aside.as_deref()
    }

    /// Returns the result's index.
    pub fn add(&mut self, result: BenchResult) -> Result<usize> {
        let entry = Entry::new(vec![result], None);
        let saving = self.journal.as_mut().map_or(Ok(()), |journal| journal.append(&entry));
        self.record.add(entry);
        saving.map(|()| self.record.results.len() - 1)
    }

    pub fn finish(self) -> Result<Record> {
        self.journal.map_or(Ok(()), |journal| journal.finish(&self.record)).map(|()| self.record)
    }
}

fn ensure_continues(earlier: &Record, fresh: &Record, file: &KernelFile) -> Result<()> {
    let is_of_this_source = |result: &BenchResult| {
        result.trial.as_ref().is_some_and(|trial| trial.source == file.hash())
    };
    let cause = if !earlier.results.iter().all(is_of_this_source) {
        format!("it is not a log of {} as that is now", file.name())
    } else if let Some(other) =
        earlier.machines.iter().find(|machine| !machine.is_like(&fresh.machines[0]))
    {
        format!(
            "it was measured on another machine ({})",
            [&other.cpu].into_iter().chain(&other.gpus).cloned().collect::<Vec<_>>().join(", ")
        )
    } else if !fresh.parts.is_empty() && earlier.parts != fresh.parts {
        "it is another part's".to_owned()
    } else {
        return Ok(());
    };
    Err(Error::invalid(format!("cannot resume: {cause}"))
        .with_help("search again from the start, without resuming"))
}

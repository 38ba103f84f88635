//! Writing the records and summaries that `--json` and `--markdown` ask for.

use std::io::Read;
use std::path::Path;
use std::{fs, io};

use kernelmark_core::record::{Journal, ModelWorkload, Record, replaceable, write_atomically};
use kernelmark_core::{Error, Result};

use crate::present::{Exit, MARKDOWN_SIGNATURE, Terminal, markdown};
use crate::session::{self, Job, Settings, is_stdout};

fn cannot_write(path: &Path, error: io::Error) -> Error {
    Error::invalid(format!("cannot write {}", path.display())).because(error)
}

/// Finds out before anything runs. Only a summary or an empty file is ever replaced by a summary.
pub(super) fn ensure_summary_is_writable(settings: &Settings) -> Result<()> {
    let Some(path) = settings.markdown.as_deref().filter(|path| !is_stdout(path)) else {
        return Ok(());
    };
    let is_foreign = |file: fs::File| {
        let mut start = Vec::new();
        let read = file.take(MARKDOWN_SIGNATURE.len() as u64).read_to_end(&mut start);
        read.is_ok_and(|len| len > 0) && start != MARKDOWN_SIGNATURE.as_bytes()
    };
    if path.is_file() && fs::File::open(path).is_ok_and(is_foreign) {
        let message = format!("{} exists, and is not a kernelmark summary", path.display());
        return Err(Error::invalid(message)
            .with_help("choose another file, or append with `--markdown - >> FILE`"));
    }
    let folder = path.parent().map_or(Ok(()), fs::create_dir_all);
    folder
        .and_then(|()| fs::File::options().create(true).append(true).open(path))
        .map(drop)
        .map_err(|error| cannot_write(path, error))
}

/// Writes all that was asked for, except the record's own file.
pub fn publish_text(settings: &Settings, record: &Record) -> Result<()> {
    if settings.json.as_deref().is_some_and(is_stdout) {
        Terminal::stdout().raw(&record.to_json())?;
    }
    let Some(path) = &settings.markdown else { return Ok(()) };
    let text = markdown(record, &[]);
    match is_stdout(path) {
        true => Terminal::stdout().raw(&text),
        false => fs::write(path, text).map_err(|error| cannot_write(path, error)),
    }
}

/// As [`publish_text`], and returns the record's exit code.
pub(super) fn publish(settings: &Settings, record: &Record) -> Result<Exit> {
    publish_text(settings, record)?;
    Exit::of(record)
}

/// Saves and publishes a record that no session made.
pub fn conclude(settings: &Settings, record: &Record) -> Result<Exit> {
    ensure_summary_is_writable(settings)?;
    let save = |path| Journal::start(path, record, false)?.finish(record);
    settings.record_file().map_or(Ok(()), save)?;
    publish(settings, record)
}

/// Writes the record of what `run` would do to `--json`.
pub fn list(
    settings: &Settings,
    jobs: impl Iterator<Item = Result<Job>>,
    workloads: &[ModelWorkload],
) -> Result<()> {
    settings.record_file().map(replaceable).transpose()?;
    let json = session::planned_record(settings, jobs, workloads)?;
    match settings.record_file() {
        Some(path) => write_atomically(path, json.as_bytes()),
        None => Terminal::stdout().raw(&json),
    }
}

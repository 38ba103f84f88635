//! Records on disk. While a run lasts its cases are appended to `FILE.journal`, one line each;
//! at the end `FILE` is written atomically and the journal goes.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::{BenchResult, FORMAT, Finding, Record};
use crate::text::{is_cut_short, to_utf8};
use crate::{Error, Result, input};

/// What one finished case adds to a record. It is one line of the journal, so that a comparison is
/// saved whole or not at all.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Entry {
    /// One, or those of a comparison with A's first.
    pub results: Vec<BenchResult>,
    /// On B, in a comparison.
    pub finding: Option<Finding>,
    /// On each kernel after B, against A.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    further: Vec<Finding>,
}

impl Entry {
    /// `findings` are on each result after the first.
    pub fn new(results: Vec<BenchResult>, findings: impl IntoIterator<Item = Finding>) -> Self {
        let mut findings = findings.into_iter();
        Self { results, finding: findings.next(), further: findings.collect() }
    }

    /// The finding on each result after the first.
    pub fn findings(&self) -> impl Iterator<Item = &Finding> {
        self.finding.iter().chain(&self.further)
    }

    /// As [`findings`](Self::findings), to change them.
    pub fn findings_mut(&mut self) -> impl Iterator<Item = &mut Finding> {
        self.finding.iter_mut().chain(&mut self.further)
    }
}

fn with_suffix(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

fn cannot(action: &str, path: &Path, error: io::Error) -> Error {
    Error::invalid(format!("cannot {action} {}", path.display())).because(error)
}

impl Record {
    /// Reads a record or a journal. If `path` does not exist, its journal is read in its place.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let journal = with_suffix(path.as_ref(), ".journal");
        let path =
            if !path.as_ref().exists() && journal.exists() { &journal } else { path.as_ref() };
        let bytes = input::RECORD.read(path)?;
        Self::parse(&bytes).map_err(|error| error.at(path.display()))
    }

    /// Reads the contents of a record or a journal.
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        #[derive(Deserialize)]
        struct Version {
            format: u64,
        }
        let bytes = &*to_utf8(bytes);
        let malformed = |error| malformed(bytes, error);
        let mut versions = serde_json::Deserializer::from_slice(bytes).into_iter::<Version>();
        let Version { format } =
            versions.next().ok_or_else(|| not_a_record("it is empty"))?.map_err(malformed)?;
        if format > FORMAT.into() {
            return Err(Error::invalid(format!(
                "it has format {format}, and this release reads up to {FORMAT}"
            ))
            .with_help("upgrade kernelmark"));
        }
        let (head, journal) = bytes.split_at(versions.byte_offset());
        let mut record: Self = serde_json::from_slice(head).map_err(malformed)?;
        for entry in serde_json::Deserializer::from_slice(journal).into_iter() {
            match entry {
                Ok(entry) => record.add(entry),
                // The run was killed in the middle of its last line.
                Err(error) if is_cut_short(journal, &error) => break,
                Err(error) => return Err(malformed(error)),
            }
        }
        record.ensure_consistent().map(|()| record)
    }

    /// Readers follow one field to another, and a record may have been edited or merged by hand.
    fn ensure_consistent(&self) -> Result<()> {
        let mut ids = HashSet::new();
        for BenchResult { id, machine, .. } in &self.results {
            if *machine >= self.machines.len() {
                return Err(not_a_record(format!(
                    "result {id} is of machine {machine}, which it lacks"
                )));
            }
            if !ids.insert(id) {
                return Err(not_a_record(format!("two results are called {id}"))
                    .with_help("merge records with `kernelmark report`"));
            }
        }
        let mut named =
            self.comparisons.iter().flat_map(|comparison| [&comparison.a, &comparison.b]);
        if let Some(id) = named.find(|id| !ids.contains(id)) {
            return Err(not_a_record(format!("a comparison is of result {id}, which it lacks")));
        }
        match self.parts.iter().find(|part| !(1..=part.of).contains(&part.number)) {
            Some(part) => {
                Err(not_a_record(format!("there is no part {}/{}", part.number, part.of)))
            }
            None => Ok(()),
        }
    }

    /// The record as one line of strict JSON.
    pub fn to_json(&self) -> String {
        json_line(self)
    }

    /// Writes the record so that `path` holds either its old contents or all of the new.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        write_atomically(path.as_ref(), self.to_json().as_bytes())
    }
}

fn json_line(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("records have only string keys") + "\n"
}

fn not_a_record(cause: impl std::fmt::Display) -> Error {
    Error::invalid(format!("not a kernelmark record: {cause}"))
        .with_help("records come from the --json option")
}

fn malformed(json: &[u8], error: serde_json::Error) -> Error {
    match is_cut_short(json, &error) {
        true => Error::invalid(format!(
            "the record is cut short at line {} column {}",
            error.line(),
            error.column()
        ))
        .with_help("copy it again from where it was written"),
        false => not_a_record(&error),
    }
    .with_source(error)
}

/// Leaves `path` with either its old contents or all of the new. It makes the folder.
pub fn write_atomically(path: &Path, contents: &[u8]) -> Result<()> {
    if let Some(folder) = path.parent() {
        fs::create_dir_all(folder).map_err(|error| cannot("create", folder, error))?;
    }
    // Renaming over a link would replace the link, and not the file that it points to.
    let target = fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());
    let temporary = with_suffix(&target, &format!(".{}.tmp", std::process::id()));
    let written = File::create(&temporary)
        .and_then(|mut file| file.write_all(contents).and_then(|()| file.sync_all()))
        .and_then(|()| fs::rename(&temporary, &target));
    written.map_err(|error| {
        _ = fs::remove_file(&temporary);
        cannot("write", path, error)
    })
}

/// The journal of a run in progress.
pub struct Journal {
    record_path: PathBuf,
    path: PathBuf,
    file: File,
    /// Where the journal of an earlier, unfinished run was moved to.
    pub set_aside: Option<PathBuf>,
}

impl Journal {
    /// What an earlier run saved for `record_path`: its journal if it was killed, else its record.
    pub fn earlier(record_path: &Path) -> Result<Option<Record>> {
        let candidates = [with_suffix(record_path, ".journal"), record_path.to_owned()];
        candidates
            .iter()
            .find(|path| path.metadata().is_ok_and(|file| file.len() > 0))
            .map(Record::load)
            .transpose()
    }

    /// Starts the journal with `record` as it stands. Whatever would stop the record from being
    /// saved is found now, before anything is measured.
    pub fn start(record_path: &Path, record: &Record, is_resumed: bool) -> Result<Self> {
        if let Some(earlier) = replaceable(record_path)? {
            ensure_same_part(&earlier, record).map_err(|error| error.at(record_path.display()))?;
        }

        let path = with_suffix(record_path, ".journal");
        let mut set_aside = None;
        if let Ok(earlier) = File::open(&path) {
            if matches!(earlier.try_lock(), Err(fs::TryLockError::WouldBlock)) {
                return Err(Error::invalid(format!(
                    "another run is writing {}",
                    record_path.display()
                ))
                .with_help("wait for it, or choose another file"));
            }
            if !is_resumed {
                set_aside = (1..)
                    .map(|number| with_suffix(&path, &format!(".{number}")))
                    .find(|free| !free.exists());
                set_aside
                    .iter()
                    .try_for_each(|free| fs::rename(&path, free))
                    .map_err(|error| cannot("move", &path, error))?;
            }
        }
        write_atomically(&path, record.to_json().as_bytes())?;
        let file = File::options()
            .read(true)
            .append(true)
            .open(&path)
            .map_err(|error| cannot("write", &path, error))?;
        // Some file systems have no locks, and the run is no worse for that.
        _ = file.try_lock();
        Ok(Self { record_path: record_path.to_owned(), path, file, set_aside })
    }

    /// Saves one finished case.
    pub fn append(&mut self, entry: &Entry) -> Result<()> {
        self.file
            .write_all(json_line(entry).as_bytes())
            .map_err(|error| cannot("write", &self.path, error))
    }

    /// Replaces the journal with the record.
    pub fn finish(self, record: &Record) -> Result<()> {
        let in_journal = format!("the results are safe in {}", self.path.display());
        record.save(&self.record_path).map_err(|error| error.with_help(in_journal))?;
        drop(self.file);
        fs::remove_file(&self.path).map_err(|error| cannot("remove", &self.path, error))
    }
}

/// The record that saving to `path` would replace. Only a record or an empty file ever is.
pub fn replaceable(path: &Path) -> Result<Option<Record>> {
    let Ok(metadata) = path.metadata() else { return Ok(None) };
    if metadata.is_file() && metadata.len() == 0 {
        return Ok(None);
    }
    let looks_like_json = || {
        let mut start = Vec::new();
        File::open(path).and_then(|file| file.take(64).read_to_end(&mut start)).is_ok()
            && start.contains(&b'{')
    };
    let earlier = (metadata.is_file() && looks_like_json()).then(|| Record::load(path).ok());
    earlier.flatten().map(Some).ok_or_else(|| {
        Error::invalid(format!(
            "{} exists, and is not a record that this release can read",
            path.display()
        ))
        .with_help("choose another file, or remove it first; `-` means standard output")
    })
}

/// The tasks of an array job that all name one file would leave only the last part.
fn ensure_same_part(earlier: &Record, record: &Record) -> Result<()> {
    let [part] = &record.parts[..] else { return Ok(()) };
    match earlier.parts.iter().find(|other| other.is_beside(part) && *other != part) {
        Some(other) => Err(Error::invalid(format!(
            "it holds part {}/{} of this sweep, which part {} would replace",
            other.number, other.of, part.number
        ))
        .with_help("give each part its own file, such as part-$SLURM_ARRAY_TASK_ID.json")),
        None => Ok(()),
    }
}

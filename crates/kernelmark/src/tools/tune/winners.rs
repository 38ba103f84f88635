//! The winning configurations of a kernel file, by case and device.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use kernelmark_core::record::{BenchResult, write_atomically};
use kernelmark_core::text::{is_cut_short, to_utf8};
use kernelmark_core::{Error, Result};
use serde::{Deserialize, Serialize};

use crate::files::KernelFile;

const FORMAT: u32 = 1;

#[derive(Debug, Serialize, Deserialize)]
pub struct Winners {
    format: u32,
    winners: Vec<Winner>,
    #[serde(skip)]
    path: PathBuf,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Winner {
    /// The kernel file's name, without its folder.
    file: String,
    /// A hash of its header, source and includes.
    source: String,
    case: String,
    device: String,
    adapter: String,
    threads: usize,
    settings: BTreeMap<String, String>,
    median_ns: f64,
    /// The configurations that the run-off could not tell from it.
    ties: Vec<BTreeMap<String, String>>,
}

fn name_of(file: &KernelFile) -> String {
    file.path().file_name().unwrap_or_default().to_string_lossy().into_owned()
}

impl Winners {
    /// Where the winners or the log of `file` are kept: beside it or, if its folder is read-only,
    /// in the current one.
    pub fn usual_path(file: &KernelFile, suffix: &str) -> PathBuf {
        let here = PathBuf::from(format!("{}.{suffix}", name_of(file)));
        let beside = file.path().with_file_name(&here);
        let folder =
            std::path::absolute(&beside).ok().and_then(|path| Some(path.parent()?.to_owned()));
        let probe = file.path().with_file_name(format!(".kernelmark-{}", std::process::id()));
        let is_writable = || {
            folder
                .and_then(|folder| folder.metadata().ok())
                .is_some_and(|folder| !folder.permissions().readonly())
                && fs::write(&probe, []).and_then(|()| fs::remove_file(&probe)).is_ok()
        };
        if is_writable() || (beside.exists() && !here.exists()) { beside } else { here }
    }

    /// A file that does not exist yet has none.
    pub fn load(path: &Path) -> Result<Self> {
        #[derive(Deserialize)]
        struct Version {
            format: u32,
        }
        let refuse =
            |cause: String, help: &str| Error::invalid(cause).at(path.display()).with_help(help);
        let bytes =
            match path.exists().then(|| kernelmark_core::input::WINNERS.read(path)).transpose()? {
                Some(bytes) if !bytes.is_empty() => to_utf8(&bytes).into_owned(),
                _ => {
                    return Ok(Self { format: FORMAT, winners: Vec::new(), path: path.to_owned() });
                }
            };
        let malformed = |error: serde_json::Error| match is_cut_short(&bytes, &error) {
            true => refuse(
                format!("it is cut short at line {} column {}", error.line(), error.column()),
                "copy it again, or remove it and tune again",
            ),
            false => refuse(
                format!("it is not a file of tuning winners: {error}"),
                "choose another with --winners",
            )
            .with_source(error),
        };
        let Version { format } = serde_json::from_slice(&bytes).map_err(malformed)?;
        if format > FORMAT {
            return Err(refuse(
                format!("it has format {format}, and this release reads up to {FORMAT}"),
                "upgrade kernelmark",
            ));
        }
        Ok(Self { path: path.to_owned(), ..serde_json::from_slice(&bytes).map_err(malformed)? })
    }

    /// Adds a winner to the file as it is now, in place of any for the same case and device.
    pub fn save<'a>(
        path: &Path,
        file: &KernelFile,
        winner: &BenchResult,
        ties: impl Iterator<Item = &'a BenchResult>,
    ) -> Result<()> {
        let settings = |result: &BenchResult| {
            result.trial.as_ref().map(|trial| trial.settings.clone()).unwrap_or_default()
        };
        let new = Winner {
            file: name_of(file),
            source: file.hash().to_owned(),
            case: winner.case.clone(),
            device: winner.device.clone(),
            adapter: winner.adapter.clone().unwrap_or_default(),
            threads: winner.threads,
            settings: settings(winner),
            median_ns: winner.median_ns.unwrap_or_default(),
            ties: ties.map(settings).collect(),
        };
        // Searches of other cases may be saving too. The folder is locked, as the file is replaced.
        let folder =
            path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(".".as_ref());
        _ = fs::create_dir_all(folder);
        let _lock = fs::File::open(folder).ok().filter(|folder| folder.lock().is_ok());
        let mut all = Self::load(path)?;
        let key = |winner: &Winner| {
            (
                [&winner.file, &winner.case, &winner.device, &winner.adapter].map(String::clone),
                winner.threads,
            )
        };
        all.winners.retain(|old| key(old) != key(&new));
        all.winners.push(new);
        let text =
            serde_json::to_string_pretty(&all).expect("winners have only string keys") + "\n";
        write_atomically(path, text.as_bytes())
    }

    /// The winning settings of `file` on this case, if it is as it was tuned and so is the device.
    pub fn settings(
        &self,
        file: &KernelFile,
        case: &str,
        device: &str,
        adapter: &str,
        threads: usize,
    ) -> Result<&BTreeMap<String, String>> {
        let (name, path) = (name_of(file), self.path.display());
        let of_case: Vec<&Winner> = self
            .winners
            .iter()
            .filter(|winner| winner.file == name && winner.case == case)
            .collect();
        let here = of_case.iter().find(|winner| {
            (&*winner.device, &*winner.adapter, winner.threads) == (device, adapter, threads)
        });
        let describe = |device: &str, adapter: &str, threads: usize| match threads {
            1 => format!("{adapter} ({device})"),
            _ => format!("{adapter} ({device}, {threads} threads)"),
        };
        let cause = match (here, of_case.first()) {
            (Some(winner), _) if winner.source == file.hash() => return Ok(&winner.settings),
            (Some(_), _) => {
                format!("{name} has changed since its winner for {case} was saved in {path}")
            }
            (None, Some(other)) => format!(
                "the winner in {path} for {case} is for another device: {}, and this is {}",
                describe(&other.device, &other.adapter, other.threads),
                describe(device, adapter, threads)
            ),
            (None, None) => format!("{path} has no winner of {name} for {case}"),
        };
        Err(Error::invalid(cause)
            .with_help(format!("run `kernelmark tune {} {case}`", file.name())))
    }
}

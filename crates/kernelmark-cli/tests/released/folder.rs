//! A folder to run the command in, with a copy of each kernel and saved file.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use kernelmark::record::Record;

pub struct Folder(tempfile::TempDir);

/// The files in one of the folders beside this module.
pub fn fixtures(folder: &str) -> impl Iterator<Item = PathBuf> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/released").join(folder);
    folder.read_dir().unwrap().map(|entry| entry.unwrap().path())
}

impl Folder {
    pub fn new() -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        for file in fixtures("kernels").chain(fixtures("saved")) {
            fs::copy(&file, folder.0.path().join(file.file_name().unwrap())).unwrap();
        }
        folder
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn write(&self, name: &str, text: &str) {
        fs::write(self.path(name), text).unwrap();
    }

    pub fn command(&self, args: &str) -> Command {
        let binary = std::env::var_os("KERNELMARK_BIN");
        let mut command = Command::new(binary.unwrap_or(env!("CARGO_BIN_EXE_kernelmark").into()));
        command.current_dir(&self.0).args(args.split_whitespace());
        command.env("KERNELMARK_CACHE", env!("CARGO_TARGET_TMPDIR"));
        command
    }

    /// The command's standard output, or an account of how it ended if that was not with `code`.
    pub fn ends_with(&self, code: i32, args: &str) -> Result<String, String> {
        let output = self.command(args).output().unwrap();
        let [stdout, stderr] =
            [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        if output.status.code() == Some(code) {
            return Ok(stdout);
        }
        Err(format!("`kernelmark {args}` gave {}, not {code}\n{stdout}{stderr}", output.status))
    }

    #[track_caller]
    pub fn stdout(&self, args: &str) -> String {
        self.ends_with(0, args).unwrap_or_else(|failure| panic!("{failure}"))
    }

    #[track_caller]
    pub fn record(&self, args: &str) -> Record {
        Record::parse(self.stdout(&format!("{args} --json -")).as_bytes()).unwrap()
    }

    /// Runs the commands in order, and reports every one that does not end with its exit code.
    #[track_caller]
    pub fn replay(&self, commands: &[(i32, &str)]) {
        let failures: Vec<String> =
            commands.iter().filter_map(|(code, args)| self.ends_with(*code, args).err()).collect();
        assert!(failures.is_empty(), "{}", failures.join("\n"));
    }
}

//! The `kernelmark` command, from outside.

#[cfg(all(feature = "metal", feature = "mlx"))]
mod apple;
#[cfg(unix)]
mod as_written;
#[cfg(unix)]
mod browser;
#[cfg(unix)]
mod build_cache;
mod built_in;
mod commands;
#[path = "../support/extremes.rs"]
mod extremes;
#[cfg(unix)]
mod fairness;
#[cfg(unix)]
mod faults;
mod files;
mod gguf;
#[cfg(unix)]
mod hazards;
#[cfg(unix)]
mod inputs;
#[cfg(unix)]
mod kernel_files;
mod learning;
#[cfg(unix)]
mod linear;
mod models;
#[cfg(unix)]
mod operations;
mod overhead;
#[cfg(unix)]
mod page;
mod reports;
#[cfg(unix)]
#[path = "../support/samples.rs"]
mod samples;
mod shards;
#[cfg(unix)]
mod tuning;

use std::path::PathBuf;
use std::process::{Command, Output};

use kernelmark::record::Record;

/// A folder to run the command in, and what to add to the command's environment.
struct Folder(tempfile::TempDir, Vec<(&'static str, &'static str)>);

impl Folder {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap(), Vec::new())
    }

    /// C kernels then take a time that follows from the work that they do, and from nothing else.
    #[cfg(unix)]
    fn on_a_scripted_clock(self) -> Self {
        Self(self.0, test_support::clock::counting_c_kernels())
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn command(&self, args: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_kernelmark"));
        command.current_dir(&self.0).args(args.split(' '));
        command.env("KERNELMARK_CACHE", env!("CARGO_TARGET_TMPDIR")).envs(self.1.clone());
        command
    }

    fn run(&self, args: &str) -> Output {
        self.command(args).output().unwrap()
    }

    /// The exit code, and all that was printed.
    fn outcome(&self, args: &str) -> (i32, String) {
        let Output { status, stdout, stderr } = self.run(args);
        (status.code().unwrap(), String::from_utf8_lossy(&[stdout, stderr].concat()).into_owned())
    }

    #[track_caller]
    fn stdout(&self, args: &str) -> String {
        let output = self.run(args);
        assert!(output.status.success(), "{args}: {output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    #[track_caller]
    fn record(&self, args: &str) -> Record {
        Record::parse(self.stdout(&format!("{args} --json -")).as_bytes()).unwrap()
    }

    #[track_caller]
    fn assert_exits(&self, args: &str, code: i32, words: &str) {
        let output = self.run(args);
        let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        assert!(
            output.status.code() == Some(code) && text.contains(words),
            "{args}: {:?}\n{text}",
            output.status
        );
    }
}

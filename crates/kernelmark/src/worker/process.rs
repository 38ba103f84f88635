//! A worker, as its coordinator sees it: something that may answer, die or hang.

use std::ffi::OsString;
use std::io::{self, BufRead, BufReader, Read};
use std::path::PathBuf;
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use kernelmark_core::record::BenchResult;
use kernelmark_core::{Error, ErrorKind, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::protocol::{GREETING, Heartbeat, WORKER_VARIABLE, send};
use crate::measure::Phase;
use crate::platform::{self, SharedFile};

/// How often a waiting coordinator wakes. Each time costs a running kernel a few microseconds.
const POLL: Duration = Duration::from_millis(50);
/// How much of a worker's output is kept.
const TAIL: usize = 2000;

/// How to start a program that calls [`serve_if_asked`](super::serve_if_asked).
#[derive(Clone, Debug)]
pub struct WorkerCommand {
    pub path: PathBuf,
    pub args: Vec<OsString>,
    /// Where it runs, if not here.
    pub folder: Option<PathBuf>,
    /// What to add to its environment.
    pub variables: Vec<(String, OsString)>,
}

impl WorkerCommand {
    pub fn new(path: PathBuf, args: Vec<OsString>) -> Self {
        Self { path, args, folder: None, variables: Vec::new() }
    }

    /// A bench binary, with the argument that `cargo bench` would give it.
    pub fn bench(path: PathBuf, folder: Option<PathBuf>) -> Self {
        Self { folder, ..Self::new(path, vec!["--bench".into()]) }
    }

    pub fn this(args: Vec<OsString>) -> Result<Self> {
        // On Linux this is the running program even after a rebuild has replaced its file.
        let running = PathBuf::from(format!("/proc/{}/exe", std::process::id()));
        let path = if running.exists() { Ok(running) } else { std::env::current_exe() };
        Ok(Self {
            path: path.map_err(|error| Error::failed("cannot find this program").because(error))?,
            args,
            folder: None,
            variables: Vec::new(),
        })
    }
}

/// Dropping it kills the process, and any that it started.
pub struct Worker {
    child: Child,
    requests: ChildStdin,
    replies: Receiver<Vec<u8>>,
    output: Arc<Mutex<Vec<u8>>>,
    output_reader: JoinHandle<()>,
    heartbeat: Heartbeat,
    _heartbeat_file: SharedFile,
    timeout: Duration,
    signal: Option<String>,
    is_reaped: bool,
}

impl Worker {
    /// `timeout` is for each step of a request: one check, or one sample.
    pub fn start(program: &WorkerCommand, timeout: Duration) -> Result<Self> {
        Self::spawn(program, timeout).map_err(|error| {
            Error::failed(format!("cannot start {}", program.path.display())).because(error)
        })
    }

    fn spawn(program: &WorkerCommand, timeout: Duration) -> io::Result<Self> {
        let heartbeat_file = SharedFile::new()?;
        let heartbeat = Heartbeat::open(heartbeat_file.path())?;
        let mut command = Command::new(&program.path);
        command.args(&program.args).env(WORKER_VARIABLE, heartbeat_file.path());
        let has_policy = std::env::var_os("OMP_WAIT_POLICY").is_some();
        // Either of OpenMP's own settings would override a policy that the user has chosen.
        let is_free = |name: &str| {
            std::env::var_os(name).is_none() && (name.starts_with("OPENBLAS") || !has_policy)
        };
        command.envs(platform::SHORT_SPINS.into_iter().filter(|setting| is_free(setting.0)));
        command.envs(program.variables.iter().map(|(name, value)| (name, value)));
        if let Some(folder) = &program.folder {
            command.current_dir(folder);
        }
        platform::isolate(&mut command);
        let mut child =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        let pipes = child.stdin.take().zip(child.stdout.take()).zip(child.stderr.take());
        let ((requests, stdout), stderr) = pipes.ok_or(io::ErrorKind::BrokenPipe)?;
        let (output, (sender, replies)) = (Arc::new(Mutex::new(Vec::new())), mpsc::channel());
        thread::Builder::new().spawn(move || forward_replies(stdout, &sender))?;
        let kept = Arc::clone(&output);
        let output_reader = thread::Builder::new().spawn(move || keep_tail(stderr, &kept))?;
        Ok(Self {
            child,
            requests,
            replies,
            output,
            output_reader,
            heartbeat,
            _heartbeat_file: heartbeat_file,
            timeout,
            signal: None,
            is_reaped: false,
        })
    }

    /// Sends a request and waits for its answer.
    pub fn ask<T: DeserializeOwned>(&mut self, request: &impl Serialize) -> Result<T> {
        // If the worker is dead, the wait below finds out how.
        _ = send(&mut self.requests, request);
        let (mut seen, mut since) = (self.heartbeat.raw(), Instant::now());
        loop {
            match self.replies.recv_timeout(POLL.min(self.timeout)) {
                Ok(line) => {
                    return serde_json::from_slice(&line).unwrap_or_else(|error| {
                        Err(Error::failed("the worker's answer is garbled").because(error))
                    });
                }
                Err(RecvTimeoutError::Disconnected) => return Err(self.death()),
                // A process that a kernel forked may be holding the pipe open.
                Err(_) if !matches!(self.child.try_wait(), Ok(None)) => return Err(self.death()),
                Err(_) if platform::interruption().is_some() => {
                    return Err(Error::failed("interrupted"));
                }
                Err(_) if self.heartbeat.raw() != seen => {
                    (seen, since) = (self.heartbeat.raw(), Instant::now())
                }
                Err(_) if since.elapsed() < self.timeout => {}
                Err(_) => {
                    self.end();
                    let message = format!(
                        "no answer within {:?}, during {}",
                        self.timeout,
                        self.heartbeat.phase().name()
                    );
                    return Err(Error::new(ErrorKind::Timeout, message)
                        .with_help("look for an endless loop, or allow longer with --timeout"));
                }
            }
        }
    }

    fn death(&mut self) -> Error {
        // The pipe closes just before the process ends, and killing it then would hide the cause.
        wait_briefly(|| !matches!(self.child.try_wait(), Ok(None)));
        self.end();
        let status = self.child.wait().ok();
        self.signal = status.and_then(platform::fatal_signal);
        let cause = match (&self.signal, status.and_then(|status| status.code())) {
            (Some(signal), _) => format!("killed by {signal}"),
            (None, Some(code)) => format!("exited with status {code}"),
            (None, None) => "died".to_owned(),
        };
        let help = match self.signal.as_deref() {
            Some("SIGKILL") => "the system may have run out of memory; use smaller sizes",
            _ => "to debug it in one process, use `check --once`, or `--once` for a bench",
        };
        Error::new(ErrorKind::Crashed, format!("{cause} during {}", self.heartbeat.phase().name()))
            .with_help(help)
    }

    fn end(&mut self) {
        if !std::mem::replace(&mut self.is_reaped, true) {
            platform::kill_with_descendants(&mut self.child);
            _ = self.child.wait();
        }
    }

    pub fn is_alive(&self) -> bool {
        !self.is_reaped
    }

    pub fn set_timeout(&mut self, timeout: Duration) {
        self.timeout = timeout;
    }

    /// What it was last doing.
    pub fn phase(&self) -> Phase {
        self.heartbeat.phase()
    }

    /// The signal that killed it, if one did.
    pub fn signal(&self) -> Option<&str> {
        self.signal.as_deref()
    }

    /// The side that was last at work: 0 for A, and 1 for B.
    pub fn side(&self) -> usize {
        self.heartbeat.side()
    }

    /// If `result` went badly, ends the worker and adds its phase, its signal and its last output.
    pub fn explain_failure(&mut self, result: &mut BenchResult) {
        use kernelmark_core::record::Status::{Crashed, Timeout};
        if matches!(result.status, Crashed | Timeout) {
            (result.phase, result.signal) =
                (Some(self.heartbeat.phase().name().to_owned()), self.signal.clone());
        }
        if result.status.is_broken() || result.status.is_accused() {
            self.end();
            wait_briefly(|| self.output_reader.is_finished());
            let output =
                self.output.lock().map(|bytes| String::from_utf8_lossy(&bytes).trim().to_owned());
            result.output = output.ok().filter(|output| !output.is_empty());
        }
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.end();
    }
}

fn wait_briefly(mut is_done: impl FnMut() -> bool) {
    let start = Instant::now();
    while !is_done() && start.elapsed() < Duration::from_secs(1) {
        thread::sleep(Duration::from_millis(1));
    }
}

fn forward_replies(stdout: ChildStdout, replies: &Sender<Vec<u8>>) {
    let mut lines = BufReader::new(stdout).split(b'\n').map_while(Result::ok);
    let family = GREETING.trim_end_matches(char::is_numeric).as_bytes();
    match lines.find(|line| line.starts_with(family)) {
        Some(greeting) if greeting == GREETING.as_bytes() => {
            lines.for_each(|line| _ = replies.send(line))
        }
        Some(_) => {
            let refusal = Error::invalid(
                "this program was built with a kernelmark that speaks another protocol",
            )
            .with_help("use one version for both");
            _ = replies.send(serde_json::to_vec(&Err::<(), _>(refusal)).unwrap_or_default());
        }
        None => {}
    }
}

/// Reads for ever, so that a flood never blocks the worker, and keeps only the end.
fn keep_tail(mut stream: impl Read, tail: &Mutex<Vec<u8>>) {
    let mut piece = vec![0; 1 << 16];
    while let (Ok(len @ 1..), Ok(mut tail)) = (stream.read(&mut piece), tail.lock()) {
        tail.extend_from_slice(&piece[len.saturating_sub(TAIL)..len]);
        let excess = tail.len().saturating_sub(TAIL);
        tail.drain(..excess);
    }
}

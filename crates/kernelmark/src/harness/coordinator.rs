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
use serde::de::DeserializeOwned;

use super::protocol::{GREETING, Pulse, Request, WORKER_VARIABLE, send};
use crate::platform::{self, SharedFile, SharedWord};

/// How often a waiting coordinator wakes. Each time costs a running kernel a few microseconds.
const POLL: Duration = Duration::from_millis(50);
/// How much of a worker's output is kept.
const TAIL: usize = 2000;

/// A program that calls [`serve_if_worker`](super::serve_if_worker).
#[derive(Clone, Debug)]
pub struct Program {
    pub path: PathBuf,
    pub args: Vec<OsString>,
    /// Where it runs, if not here.
    pub folder: Option<PathBuf>,
}

impl Program {
    /// A bench binary, started as `cargo bench` would start it.
    pub fn bench(path: PathBuf, folder: Option<PathBuf>) -> Self {
        Self { path, args: vec!["--bench".into()], folder }
    }

    pub fn this(args: Vec<OsString>) -> Result<Self> {
        // On Linux this is the running program even after a rebuild has replaced its file.
        let running = PathBuf::from(format!("/proc/{}/exe", std::process::id()));
        let path = if running.exists() { Ok(running) } else { std::env::current_exe() };
        Ok(Self {
            path: path
                .map_err(|error| Error::failed(format!("cannot find this program: {error}")))?,
            args,
            folder: None,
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
    pulse: Pulse,
    _pulse_file: SharedFile,
    timeout: Duration,
    signal: Option<String>,
    is_reaped: bool,
}

impl Worker {
    /// `timeout` is for each step of a request: one check, or one sample.
    pub fn start(program: &Program, timeout: Duration) -> Result<Self> {
        Self::spawn(program, timeout).map_err(|error| {
            Error::failed(format!("cannot start {}: {error}", program.path.display()))
        })
    }

    fn spawn(program: &Program, timeout: Duration) -> io::Result<Self> {
        let pulse_file = SharedFile::new()?;
        let pulse = Pulse(SharedWord::open(pulse_file.path())?);
        let mut command = Command::new(&program.path);
        command.args(&program.args).env(WORKER_VARIABLE, pulse_file.path());
        if std::env::var_os("OPENBLAS_THREAD_TIMEOUT").is_none() {
            // Its threads then spin for 2 ms after a call, and not for 110.
            command.env("OPENBLAS_THREAD_TIMEOUT", "22");
        }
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
            pulse,
            _pulse_file: pulse_file,
            timeout,
            signal: None,
            is_reaped: false,
        })
    }

    /// Sends a request and waits for its answer.
    pub fn ask<T: DeserializeOwned>(&mut self, request: &Request) -> Result<T> {
        // If the worker is dead, the wait below finds out how.
        _ = send(&mut self.requests, request);
        let (mut seen, mut since) = (self.pulse.raw(), Instant::now());
        loop {
            match self.replies.recv_timeout(POLL.min(self.timeout)) {
                Ok(line) => {
                    return serde_json::from_slice(&line).unwrap_or_else(|error| {
                        Err(Error::failed(format!("the worker's answer is garbled: {error}")))
                    });
                }
                Err(RecvTimeoutError::Disconnected) => return Err(self.death()),
                // A process that a kernel forked may be holding the pipe open.
                Err(_) if !matches!(self.child.try_wait(), Ok(None)) => return Err(self.death()),
                Err(_) if platform::interruption().is_some() => {
                    return Err(Error::failed("interrupted"));
                }
                Err(_) if self.pulse.raw() != seen => {
                    (seen, since) = (self.pulse.raw(), Instant::now())
                }
                Err(_) if since.elapsed() < self.timeout => {}
                Err(_) => {
                    self.end();
                    let message = format!(
                        "no answer within {:?}, during {}",
                        self.timeout,
                        self.pulse.phase().name()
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
        Error::new(ErrorKind::Crashed, format!("{cause} during {}", self.pulse.phase().name()))
            .with_help(help)
    }

    fn end(&mut self) {
        if !std::mem::replace(&mut self.is_reaped, true) {
            platform::kill_with_descendants(&mut self.child);
            _ = self.child.wait();
        }
    }

    #[cfg(feature = "files")]
    pub(super) fn is_alive(&self) -> bool {
        !self.is_reaped
    }

    /// The contender that was last at work.
    pub(super) fn side(&self) -> usize {
        self.pulse.side()
    }

    /// Ends the worker, and adds what is known of its last moments to a result that went badly.
    pub(super) fn testify(&mut self, result: &mut BenchResult) {
        use kernelmark_core::record::Status::{Crashed, Failed, Suspect, Timeout, Wrong};
        if matches!(result.status, Crashed | Timeout) {
            (result.phase, result.signal) =
                (Some(self.pulse.phase().name().to_owned()), self.signal.clone());
        }
        if matches!(result.status, Crashed | Timeout | Failed | Wrong | Suspect) {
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

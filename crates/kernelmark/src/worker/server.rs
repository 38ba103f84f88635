//! The worker's own side: reading requests, and surviving long enough to answer them.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::panic::{self, AssertUnwindSafe};
use std::path::Path;
use std::sync::Mutex;
use std::sync::mpsc::{self, Receiver};

use kernelmark_core::{Error, ErrorKind, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::protocol::{GREETING, Heartbeat, WORKER_VARIABLE, send};
use crate::measure::{Observer, Phase};
use crate::platform;

/// If this process was started as a worker, gives each request to `answer` and never returns.
/// `answer` replies through the server, or returns an error that is sent as the reply.
pub fn serve_if_asked<R: DeserializeOwned>(answer: impl Fn(&mut Server, R) -> Result<()>) {
    let Some(path) = std::env::var_os(WORKER_VARIABLE) else { return };
    let served = match Heartbeat::open(Path::new(&path)) {
        // A program that a kernel starts inherits the variable, and is no worker. The variable
        // cannot simply be removed: that is unsound once the user's `main` has started a thread.
        Ok(heartbeat) if !heartbeat.claim() => return,
        Ok(heartbeat) => serve(&heartbeat, answer),
        Err(error) => Err(error),
    };
    if let Err(error) = served {
        eprintln!("the worker cannot reach its coordinator: {error}");
    }
    platform::end_with_descendants()
}

static LAST_PANIC: Mutex<String> = Mutex::new(String::new());

fn serve<R: DeserializeOwned>(
    heartbeat: &Heartbeat,
    answer: impl Fn(&mut Server, R) -> Result<()>,
) -> io::Result<()> {
    io::stdout().flush()?;
    let (from_coordinator, mut replies) = platform::take_standard_streams()?;
    let (sender, requests) = mpsc::channel();
    std::thread::Builder::new().spawn(move || {
        let lines = BufReader::new(from_coordinator).lines().map_while(Result::ok);
        lines.for_each(|line| _ = sender.send(line));
        // The pipe closes when the coordinator dies. This thread sees that even if the kernel is
        // stuck, so no worker outlives its coordinator.
        platform::end_with_descendants()
    })?;
    panic::set_hook(Box::new(|panic| {
        if let Ok(mut last) = LAST_PANIC.lock() {
            *last = panic.to_string().replacen(":\n", ": ", 1);
        }
        eprintln!("{panic}");
    }));
    writeln!(replies, "\n{GREETING}")?;
    let observer = &|phase, side| heartbeat.beat(phase, side);
    let mut server = Server { observer, requests, replies };
    while let Some(request) = server.next_request() {
        observer(Phase::SetUp, 0);
        let served = panic::catch_unwind(AssertUnwindSafe(|| answer(&mut server, request?)));
        let panicked = |_| {
            let message = LAST_PANIC.lock().map(|last| last.clone()).unwrap_or_default();
            Err(Error::new(ErrorKind::Crashed, message))
        };
        if let Err(error) = served.unwrap_or_else(panicked) {
            server.reply(Err::<(), _>(error));
        }
    }
    Ok(())
}

/// A worker's connection to its coordinator.
pub struct Server<'a> {
    /// Each step that it hears of gets a new deadline.
    pub observer: Observer<'a>,
    requests: Receiver<String>,
    replies: File,
}

impl Server<'_> {
    /// Waits for the next request. It is `None` once the coordinator has gone.
    pub fn next_request<R: DeserializeOwned>(&self) -> Option<Result<R>> {
        let request = serde_json::from_str(&self.requests.recv().ok()?);
        let unknown = |error| Error::failed("the worker does not know this request").because(error);
        Some(request.map_err(unknown))
    }

    pub fn reply(&mut self, answer: Result<impl Serialize>) {
        // If the coordinator has gone, the other thread is about to end this process.
        _ = send(&mut self.replies, &answer);
    }
}

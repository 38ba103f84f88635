//! Writing for people: colour where it is wanted, progress where it can be erased, and silence
//! once the reader has gone.

use std::io::{self, IsTerminal, Write};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use kernelmark_core::{Error, Result};

use crate::session::Settings;

#[derive(Clone, Copy, PartialEq)]
pub enum Colour {
    None = 0,
    Bold = 1,
    Dim = 2,
    Red = 31,
    Green = 32,
    Yellow = 33,
}

pub struct Terminal {
    stream: Box<dyn Write>,
    /// If present, it takes the place of the stream.
    captured: Option<String>,
    has_colour: bool,
    is_closed: bool,
    shows_progress: bool,
    /// The thread that redraws the seconds. It ends when the sender is dropped.
    ticker: Option<(Sender<()>, JoinHandle<()>)>,
}

/// Text from users and kernels, with nothing that a terminal would obey.
pub fn plain(text: &str) -> String {
    // These would turn the rest of a row around, figures and all.
    let reorders = |c| matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    text.replace('\t', " ")
        .replace(|c: char| (c.is_control() && c != '\n') || reorders(c), "\u{fffd}")
}

/// A name as [`plain`] text that cannot start a line of its own.
pub fn one_line(text: &str) -> String {
    plain(text).replace('\n', "\u{fffd}")
}

fn understands_escapes(stream: &impl IsTerminal) -> bool {
    // The old Windows console prints them as text; Windows Terminal sets this variable.
    let is_capable = !cfg!(windows) || std::env::var_os("WT_SESSION").is_some();
    stream.is_terminal() && is_capable && std::env::var_os("TERM").is_none_or(|name| name != "dumb")
}

impl Terminal {
    fn new(stream: impl Write + IsTerminal + 'static) -> Self {
        let has_colour = understands_escapes(&stream)
            && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
        Self {
            stream: Box::new(stream),
            captured: None,
            has_colour,
            is_closed: false,
            shows_progress: false,
            ticker: None,
        }
    }

    pub fn stdout() -> Self {
        Self::new(io::stdout())
    }

    pub fn stderr() -> Self {
        Self::new(io::stderr())
    }

    /// What `draw` writes, as text with no colour.
    pub fn capture(draw: impl FnOnce(&mut Self)) -> String {
        let mut terminal =
            Self { has_colour: false, captured: Some(String::new()), ..Self::stdout() };
        draw(&mut terminal);
        terminal.captured.unwrap_or_default()
    }

    pub fn for_table(settings: &Settings) -> Self {
        if settings.needs_stdout() { Self::stderr() } else { Self::stdout() }
    }

    pub fn is_closed(&self) -> bool {
        self.is_closed
    }

    /// `text`, made [`plain`], in `colour`.
    pub fn paint(&self, colour: Colour, text: &str) -> String {
        if self.has_colour && colour != Colour::None {
            format!("\x1b[{}m{}\x1b[0m", colour as u8, plain(text))
        } else {
            plain(text)
        }
    }

    /// Writes `text` as it is. Only a failure other than a closed pipe is an error.
    pub fn raw(&mut self, text: &str) -> Result<()> {
        if let Some(captured) = &mut self.captured {
            captured.push_str(text);
            return Ok(());
        }
        self.stop_ticker();
        if std::mem::take(&mut self.shows_progress) {
            _ = write!(io::stderr(), "\r\x1b[K");
        }
        let Err(error) = self.stream.write_all(text.as_bytes()).and_then(|()| self.stream.flush())
        else {
            return Ok(());
        };
        self.is_closed = true;
        if error.kind() == io::ErrorKind::BrokenPipe {
            Ok(())
        } else {
            Err(Error::invalid("cannot write the output").because(error))
        }
    }

    /// Whatever a caller has let through, nothing but our own colours is left for the terminal to obey.
    pub fn line(&mut self, text: &str) {
        let is_colour = |piece: &str| {
            let code = piece.split_once('m').and_then(|(code, _)| code.parse::<u8>().ok());
            self.has_colour && matches!(code, Some(0..=2 | 31..=33))
        };
        let mut pieces = text.trim_end().split("\x1b[");
        let start = plain(pieces.next().unwrap_or_default());
        let safe = pieces.fold(start, |safe, piece| {
            format!("{safe}{}[{}", if is_colour(piece) { '\x1b' } else { '\u{fffd}' }, plain(piece))
        });
        _ = self.raw(&(safe + "\n"));
    }

    pub fn problem(&mut self, colour: Colour, label: &str, message: &str) {
        self.line(&format!("{}: {}", self.paint(colour, label), plain(message)));
    }

    /// Shows `text` on standard error until the next line, if that is a terminal.
    pub fn progress(&mut self, text: &str) {
        self.stop_ticker();
        if understands_escapes(&io::stderr()) {
            draw_progress(text);
            self.shows_progress = true;
        }
    }

    /// As [`progress`](Self::progress), followed by the seconds that the step has taken so far.
    pub fn timed_progress(&mut self, text: String) {
        self.progress(&text);
        let (stop, stopped) = mpsc::channel();
        let tick = move || {
            let is_running = |_: &u64| {
                stopped.recv_timeout(Duration::from_secs(1)) == Err(RecvTimeoutError::Timeout)
            };
            (1..)
                .take_while(is_running)
                .for_each(|seconds| draw_progress(&format!("{text}, {seconds} s")));
        };
        let thread = self.shows_progress.then(|| thread::Builder::new().spawn(tick).ok());
        self.ticker = thread.flatten().map(|thread| (stop, thread));
    }

    fn stop_ticker(&mut self) {
        if let Some((stop, thread)) = self.ticker.take() {
            drop(stop);
            _ = thread.join();
        }
    }
}

fn draw_progress(text: &str) {
    // Wrapping is off while it is drawn, or erasing one line would leave the rest.
    _ = write!(io::stderr(), "\r\x1b[K\x1b[?7l{}\x1b[?7h", plain(text).replace('\n', " "));
}

#[cfg(test)]
mod tests {
    #[test]
    fn escapes_from_kernels_never_reach_the_terminal() {
        assert_eq!(super::plain("a\x1b[2J\rb\nc"), "a\u{fffd}[2J\u{fffd}b\nc");
        let shown =
            super::Terminal::capture(|terminal| terminal.line("a\x1b[31m\x1b]0;b\x07\u{9b}"));
        assert_eq!(shown, "a\u{fffd}[31m\u{fffd}]0;b\u{fffd}\u{fffd}\n");
    }
}

//! Writing for people: colour where it is wanted, progress where it can be erased, and silence
//! once the reader has gone.

use std::io::{self, IsTerminal, Write};

use kernelmark_core::{Error, Result};

use super::Settings;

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
    has_colour: bool,
    is_closed: bool,
    shows_progress: bool,
}

/// Text from users and kernels, with nothing that a terminal would obey.
pub fn plain(text: &str) -> String {
    // These would turn the rest of a row around, figures and all.
    let reorders = |c| matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    text.replace('\t', " ")
        .replace(|c: char| (c.is_control() && c != '\n') || reorders(c), "\u{fffd}")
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
        Self { stream: Box::new(stream), has_colour, is_closed: false, shows_progress: false }
    }

    pub fn stdout() -> Self {
        Self::new(io::stdout())
    }

    pub fn stderr() -> Self {
        Self::new(io::stderr())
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
            Err(Error::invalid(format!("cannot write the output: {error}")))
        }
    }

    pub fn line(&mut self, text: &str) {
        _ = self.raw(&format!("{}\n", text.trim_end()));
    }

    pub fn problem(&mut self, colour: Colour, label: &str, message: &str) {
        self.line(&format!("{}: {}", self.paint(colour, label), plain(message)));
    }

    /// Shows `text` on standard error until the next line, if that is a terminal.
    pub fn progress(&mut self, text: &str) {
        if understands_escapes(&io::stderr()) {
            // Wrapping is off while it is drawn, or erasing one line would leave the rest.
            _ = write!(io::stderr(), "\r\x1b[K\x1b[?7l{}\x1b[?7h", plain(text).replace('\n', " "));
            self.shows_progress = true;
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn escapes_from_kernels_never_reach_the_terminal() {
        assert_eq!(super::plain("a\x1b[2J\rb\nc"), "a\u{fffd}[2J\u{fffd}b\nc");
    }
}

//! Running a session in a terminal.

use std::ops::ControlFlow;

use kernelmark_core::Result;
use kernelmark_core::units::count;

use super::output::{ensure_summary_is_writable, publish};
use crate::measure::Mode;
use crate::platform;
use crate::present::{Colour, Exit, Table, Terminal};
use crate::session::{self, Ending, Event, Settings, Sweep};

/// Runs `sweep`, prints a row as each job ends, and writes the files that were asked for.
pub fn run(settings: &Settings, sweep: Sweep) -> Result<Exit> {
    ensure_summary_is_writable(settings)?;
    let mut console = Console { settings, terminal: Terminal::for_table(settings), table: None };
    let mut errors = Terminal::stderr();
    let (record, was_noisy, journaling) =
        match session::run(settings, sweep, &mut |event| console.draw(event))? {
            Ending::Ran { record, was_noisy, journaling } => (record, was_noisy, journaling),
            Ending::NotQuiet(reasons) => {
                let message = format!("the machine is not quiet\n  {}", reasons.join("\n  "));
                errors.problem(Colour::Red, "error", &message);
                return Ok(Exit::NOT_QUIET);
            }
        };
    let exit = publish(settings, &record)?;
    journaling?;
    if let Some(exit) = interrupted() {
        let remedy = settings.record_file().map_or("", |_| "; add --resume to finish it");
        let message = format!("{} finished{remedy}", count(record.results.len(), "result"));
        errors.problem(Colour::Yellow, "interrupted", &message);
        return Ok(exit);
    }
    Ok(exit.max(if settings.require_quiet && was_noisy { Exit::NOT_QUIET } else { Exit::FINE }))
}

/// The code to end with, once the user has interrupted.
pub fn interrupted() -> Option<Exit> {
    platform::interruption().map(Exit)
}

struct Console<'a> {
    settings: &'a Settings,
    terminal: Terminal,
    /// Its columns are sized when the jobs are known.
    table: Option<Table>,
}

impl Console<'_> {
    fn draw(&mut self, event: Event) -> ControlFlow<()> {
        let terminal = &mut self.terminal;
        match (event, &mut self.table) {
            (Event::SetAside(path), _) => {
                let path = path.display();
                let message =
                    format!("an unfinished run is kept in {path}; --resume continues such runs");
                Terminal::stderr().problem(Colour::Yellow, "warning", &message);
            }
            (Event::Started { record, jobs }, table) => {
                // Under a debugger, Ctrl-C belongs to the debugger.
                if jobs.iter().all(|job| job.task.mode != Mode::Once) {
                    platform::catch_interruptions();
                }
                let is_timed = jobs.iter().any(|job| job.task.mode == Mode::Time);
                let rows = jobs.iter().flat_map(|job| &job.planned).chain(&record.results);
                let table = table.insert(Table::new(rows, is_timed));
                table.heading(terminal, &record.machines[0]);
                table.rows_so_far(terminal, record);
            }
            (Event::JobStarting { job, number, total }, _) => {
                terminal.timed_progress(format!("[{number}/{total}] {}", job.task.case));
                if self.has_no_reader() {
                    return ControlFlow::Break(());
                }
            }
            (Event::JobEnded(entry), Some(table)) => {
                let results: Vec<_> = entry.results.iter().collect();
                table.rows(terminal, &results, &entry.findings().collect::<Vec<_>>());
            }
            (Event::Ended(record), Some(table)) => table.summary(terminal, record),
            (_, None) => {}
        }
        ControlFlow::Continue(())
    }

    /// Whether the table's pipe has closed, and no file or gate is waiting for the results.
    fn has_no_reader(&self) -> bool {
        let Settings { json, markdown, comparing, .. } = self.settings;
        self.terminal.is_closed()
            && json.is_none()
            && markdown.is_none()
            && comparing.fail_slower.is_none()
    }
}

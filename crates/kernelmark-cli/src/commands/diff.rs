//! `diff`: two saved records.

use clap::ArgMatches;
use kernelmark::Result;
use kernelmark::front::conclude;
use kernelmark::present::{Colour, Exit, Terminal, machine_kinds, show_record};
use kernelmark::record::{self, Record, UNPAIRED_NOISE};
use kernelmark::session::Settings;
use kernelmark::tools::builds::LostCases;

use crate::args;

pub fn diff(matches: &ArgMatches, settings: &Settings) -> Result<Exit> {
    let [old, new] = ["OLD", "NEW"].map(|name| {
        let mut record = Record::load(args::path(matches, name).unwrap_or_default())?;
        record.results.retain(|result| settings.selects(&result.case));
        Ok(record)
    });
    let (old, new): (Record, Record) = (old?, new?);
    if old.results.is_empty() && new.results.is_empty() {
        return Err(kernelmark::Error::invalid("neither record has a selected result")
            .with_help("loosen --filter, or run some cases"));
    }
    let mut record = record::diff(&old, &new, &settings.comparing);
    let allowed = args::words(matches, "allow-lost");
    let lost = LostCases::new(settings, &allowed);
    lost.judge_changes(&mut record.changes, !record.comparisons.is_empty());
    // Each comparison has added its two results, the old and then the new.
    for (comparison, [old, new]) in record.comparisons.iter_mut().zip(record.results.as_chunks().0)
    {
        lost.judge_pair([old, new], old.median_ns.is_some(), &mut comparison.finding);
    }
    let exit = conclude(settings, &record);
    let mut terminal = Terminal::for_table(settings);
    show_record(&mut terminal, &record);
    let noise = 100.0 * UNPAIRED_NOISE;
    terminal.line(&format!("Saved times are unpaired, and move by up to {noise:.0}% between runs, so the intervals allow for that. `kernelmark compare` sees changes of 1%."));
    let kinds = machine_kinds(&record);
    let kind = |id: &str| record.result(id).map(|result| kinds[result.machine]);
    if record.comparisons.iter().any(|comparison| kind(&comparison.a) != kind(&comparison.b)) {
        Terminal::stderr().problem(
            Colour::Yellow,
            "warning",
            "the records come from unlike machines, so the differences may be the machines'",
        );
    }
    exit
}

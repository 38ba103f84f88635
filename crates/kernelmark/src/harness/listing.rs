//! The record of what `run` would do, with no set-up.

use kernelmark_core::Result;
use kernelmark_core::record::{ModelWorkload, Record, replaceable, write_atomically};

use super::flags::is_stdout;
use super::sweep::Dealer;
use super::{Job, Settings, Terminal, this_machine};

/// Writes the record to `--json`. Each result becomes text as it comes: holding 100,000 of them
/// would take four times the memory, and longer than all the rest.
pub fn list(
    settings: &Settings,
    jobs: impl Iterator<Item = Result<Job>>,
    workloads: &[ModelWorkload],
) -> Result<()> {
    let Some(path) = settings.json.as_deref() else { return Ok(()) };
    if !is_stdout(path) {
        replaceable(path)?;
    }
    let (mut dealer, mut results, mut number) = (Dealer::new(settings), Vec::new(), 0);
    for job in jobs {
        let job = job?;
        if !dealer.holds(&job) {
            continue;
        }
        for mut result in job.planned {
            results.extend((number > 0).then_some(b','));
            number += 1;
            result.id = format!("r{number}");
            serde_json::to_writer(&mut results, &result).expect("results have only string keys");
        }
    }
    let mut record = Record::new(vec![this_machine(&[])]);
    (record.complete, record.workloads) = (true, workloads.to_vec());
    record.parts.extend(dealer.part());
    let (rest, opening) = (record.to_json(), r#""results":["#);
    let (before, after) =
        rest.split_at(rest.find(opening).expect("it has results") + opening.len());
    results.splice(..0, before.bytes());
    results.extend(after.bytes());
    match is_stdout(path) {
        true => Terminal::stdout().raw(&String::from_utf8(results).expect("JSON is UTF-8")),
        false => write_atomically(path, &results),
    }
}

//! The record of what `run` would do, with no set-up.

use kernelmark_core::Result;
use kernelmark_core::record::{ModelWorkload, Record};

use super::sweep::Dealer;
use super::{Job, Settings, this_machine};

/// The record as JSON. Each result becomes text as it comes, because holding 100,000 of them would
/// take four times the memory, and longer than all the rest.
pub fn planned_record(
    settings: &Settings,
    jobs: impl Iterator<Item = Result<Job>>,
    workloads: &[ModelWorkload],
) -> Result<String> {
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
    Ok(String::from_utf8(results).expect("JSON is UTF-8"))
}

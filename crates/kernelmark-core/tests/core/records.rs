//! Saving, loading and comparing records.

use std::fs;

use kernelmark_core::CompareOptions;
use kernelmark_core::record::{self, ChangeKind, Entry, Gate, Journal, Record, Status, Verdict};

/// Written by the release of format 1. It is never regenerated.
const FORMAT_1: &str = include_str!("../fixtures/format-1.json");
const FORMAT_1_JOURNAL: &str = include_str!("../fixtures/format-1.json.journal");

fn fixture() -> Record {
    Record::parse(FORMAT_1.as_bytes()).unwrap()
}

#[test]
fn format_1_opens_whole() {
    fn contains(whole: &serde_json::Value, part: &serde_json::Value) -> bool {
        match part {
            serde_json::Value::Object(fields) => {
                fields.iter().all(|(key, value)| contains(&whole[key], value))
            }
            serde_json::Value::Array(items) => {
                items.iter().enumerate().all(|(index, item)| contains(&whole[index], item))
            }
            _ => whole == part,
        }
    }
    for saved in [FORMAT_1, include_str!("../fixtures/format-1.tuning.json")] {
        let again = Record::parse(saved.as_bytes()).unwrap().to_json();
        assert!(contains(
            &serde_json::from_str(&again).unwrap(),
            &serde_json::from_str(saved).unwrap()
        ));
    }
    let record = fixture();
    assert_eq!(record.comparisons[0].finding.verdict, Verdict::Faster);
    assert_eq!(record.result(&record.comparisons[0].b).unwrap().kernel, "tuned");
    let journal = Record::parse(FORMAT_1_JOURNAL.as_bytes()).unwrap();
    assert_eq!((journal.complete, journal.results[0].status), (false, Status::Ok));
}

#[test]
fn a_journal_cut_anywhere_keeps_its_finished_cases() {
    let folder = tempfile::tempdir().unwrap();
    let (path, record) = (folder.path().join("new/folder/run.json"), fixture());
    let mut journal = Journal::start(&path, &Record::new(record.machines.clone()), false).unwrap();
    for result in &record.results[..2] {
        journal.append(&Entry::new(vec![result.clone()], None)).unwrap();
    }
    assert_eq!(Record::load(&path).unwrap().results, record.results[..2]);
    let bytes = fs::read(path.with_extension("json.journal")).unwrap();
    let last_line = bytes[..bytes.len() - 1].iter().rposition(|byte| *byte == b'\n').unwrap();
    for cut in last_line..bytes.len() - 1 {
        assert_eq!(Record::parse(&bytes[..cut]).unwrap().results.len(), 1, "cut at {cut}");
    }
    assert!(
        Journal::start(&path, &record, false)
            .is_err_and(|error| error.message().contains("another run"))
    );
    journal.finish(&record).unwrap();
    assert_eq!(Record::load(&path).unwrap(), record);
    assert_eq!(fs::read_dir(path.parent().unwrap()).unwrap().count(), 1);
}

#[test]
fn a_record_cut_anywhere_is_called_cut_short() {
    for cut in 1..FORMAT_1.trim_end().len() {
        let error = Record::parse(&FORMAT_1.as_bytes()[..cut]).unwrap_err();
        assert!(error.message().contains("cut short"), "cut at {cut}: {error}");
    }
}

#[test]
fn a_journal_may_be_cut_in_a_field_of_a_later_release() {
    let whole = Record::parse(FORMAT_1_JOURNAL.as_bytes()).unwrap();
    for number in ["-", "1.", "1e", "1.5e-"] {
        let journal = format!(r#"{FORMAT_1_JOURNAL}{{"later": {number}"#);
        assert_eq!(Record::parse(journal.as_bytes()).unwrap(), whole, "{number}");
    }
}

#[test]
fn nothing_saved_is_ever_overwritten_but_a_record() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("run.json");
    fs::write(&path, r#"{"name": "my settings"}"#).unwrap();
    assert!(Journal::start(&path, &fixture(), false).is_err());
    fs::remove_file(&path).unwrap();
    drop(Journal::start(&path, &fixture(), false).unwrap());
    let second = Journal::start(&path, &Record::new(Vec::new()), false).unwrap();
    assert_eq!(Record::load(second.set_aside.unwrap()).unwrap(), fixture());
}

#[test]
fn unreadable_records_say_why() {
    for (text, expected) in [
        (r#"{"format": 1, "note": 1.}"#, "not a kernelmark record"),
        (r#"{"format": 2}"#, "has format 2"),
        ("m,n,k", "not a kernelmark record"),
        ("", "empty"),
    ] {
        assert!(Record::parse(text.as_bytes()).unwrap_err().message().contains(expected), "{text}");
    }
}

#[test]
fn diff_allows_for_unpaired_noise_and_lists_what_it_cannot_compare() {
    let mut old = Record::new(Vec::new());
    for name in ["a little", "a lot", "redefined", "gone", "wrong"] {
        let mut result = fixture().results.remove(0);
        (result.case, result.samples_ns) = (name.to_owned(), vec![100.0; 5]);
        old.add(Entry::new(vec![result], None));
    }
    let mut new = old.clone();
    (new.results[0].samples_ns, new.results[1].samples_ns, new.results[4].samples_ns) =
        (vec![120.0], vec![200.0], Vec::new());
    (new.results[2].definition, new.results[3].case) = ("other".to_owned(), "fresh".to_owned());
    let diff = record::diff(&old, &new, &CompareOptions::default().fail_slower(0.02));
    let findings: Vec<_> = diff
        .comparisons
        .iter()
        .map(|comparison| (comparison.finding.verdict, comparison.finding.gate))
        .collect();
    assert_eq!(
        findings,
        [
            (Verdict::Inconclusive, Some(Gate::Undecided)),
            (Verdict::Slower, Some(Gate::Tripped)),
            (Verdict::None, None)
        ]
    );
    let changes: Vec<_> =
        diff.changes.iter().map(|change| (change.case.as_str(), change.change)).collect();
    assert_eq!(
        changes,
        [
            ("redefined", ChangeKind::Changed),
            ("fresh", ChangeKind::New),
            ("gone", ChangeKind::Removed)
        ]
    );
    assert!((diff.mean_speedup().unwrap().0 - (1.0f64 / 2.4).sqrt()).abs() < 1e-12);
}

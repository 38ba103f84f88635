//! `report`, in each format.

use std::fs;

use kernelmark::record::Record;
use serde_json::{Value, json};

use crate::Folder;

const QUICK: &str = "--device cpu --runs 5 --warmup 0";
pub const AWKWARD_NAME: &str = "=1+1 <img src=x onerror=\"alert(1)\">|*b* \u{1b}[2J";

impl Folder {
    pub fn json(&self, name: &str) -> Value {
        serde_json::from_slice(&fs::read(self.path(name)).unwrap()).unwrap()
    }

    /// Saves the record `from` as `to`, after `edit`.
    pub fn edit(&self, from: &str, to: &str, edit: impl FnOnce(&mut Value)) {
        let mut record = self.json(from);
        edit(&mut record);
        fs::write(self.path(to), record.to_string()).unwrap();
    }

    fn with_run() -> Self {
        let folder = Self::new();
        folder.stdout(&format!("run gelu:n={{64,256}} {QUICK} --json run.json"));
        folder
    }
}

#[test]
fn parts_merge_to_the_cases_of_one_run_and_missing_ones_are_named() {
    let folder = Folder::new();
    let compare = format!("compare naive tuned gelu:n=1..5 {QUICK}");
    for part in 1..=3 {
        folder.stdout(&format!("{compare} --shard {part}/3 --json {part}.json"));
    }
    folder.assert_exits("report 3.json 1.json -o some.json", 0, "part 2/3 is missing");
    assert!(folder.stdout("report some.json -o -").contains("part 2/3 is missing"));
    let output = folder.run("report 3.json 1.json 2.json -o all.json");
    assert!(!String::from_utf8_lossy(&output.stderr).contains("warning"), "{output:?}");
    let outline = |record: &Record| -> Vec<String> {
        let side =
            |id: &str| record.result(id).map(|it| format!("{} {} {}", it.id, it.case, it.kernel));
        record
            .comparisons
            .iter()
            .flat_map(|it| [side(&it.a).unwrap(), side(&it.b).unwrap()])
            .collect()
    };
    let merged = Record::load(folder.path("all.json")).unwrap();
    assert_eq!(outline(&merged), outline(&folder.record(&compare)));
    assert!(!folder.stdout("report some.json 2.json -o -").contains("missing"));
    folder.assert_exits("report all.json all.json -o twice.json", 0, "(10 results)");
}

#[test]
fn unlike_machines_are_never_pooled() {
    let folder = Folder::new();
    fs::write(folder.path("tiny.json"), crate::models::TINY_LLAMA).unwrap();
    for part in 1..=2 {
        folder.stdout(&format!(
            "run --model tiny.json --decode 4 {QUICK} --shard {part}/2 --json {part}.json"
        ));
    }
    assert!(folder.stdout("report 1.json 2.json -o -").contains("sum of 9 kernels"));
    folder.edit("2.json", "other.json", |record| record["machines"][0]["cpu"] = json!("Other"));
    let summary = folder.stdout("report 1.json other.json -o -");
    for words in [
        "2 unlike machines",
        "(machine 1)**: sum of only 5 of 9",
        "(machine 2)**: sum of only 4 of 9",
    ] {
        assert!(summary.contains(words), "{words}\n{summary}");
    }
    folder.stdout("report 2.json other.json -o both.json -o both.gbench.json");
    let export = folder.json("both.gbench.json");
    assert!(export["benchmarks"].as_array().unwrap().iter().all(|it| it["repetitions"] == 1));
    folder.stdout("report other.json 2.json -o turned.json");
    let diff = folder.run("diff both.json turned.json");
    assert!(diff.status.success() && !String::from_utf8_lossy(&diff.stderr).contains("unlike"));
}

#[test]
fn two_builds_of_one_kernel_are_told_apart() {
    let folder = Folder::with_run();
    for (name, commit) in [("old.json", "aaaaaaaaaa"), ("new.json", "bbbbbbbbbb")] {
        folder.edit("run.json", name, |record| {
            let machine = &mut record["machines"][0];
            (machine["git_commit"], machine["build"]) = (json!(commit), json!(name));
        });
    }
    let summary = folder.stdout("report old.json new.json -o -");
    assert!(
        summary.contains("| tuned (commit aaaaaaa) |")
            && summary.contains("| tuned (commit bbbbbbb) |")
    );
}

#[test]
fn exports_hold_the_records_times_and_none_for_a_wrong_result() {
    let folder = Folder::with_run();
    folder.edit("run.json", "run.json", |record| {
        let wrong = &mut record["results"][1];
        (wrong["status"], wrong["median_ns"], wrong["samples_ns"]) =
            (json!("wrong"), Value::Null, json!([]));
    });
    let median = folder.json("run.json")["results"][0]["median_ns"].as_f64().unwrap();
    folder.assert_exits("report run.json -o out/a.gbench.json -o a.csv", 0, "leaves out 1 result");
    let export = folder.json("out/a.gbench.json");
    let [entry] = &export["benchmarks"].as_array().unwrap()[..] else { panic!("{export}") };
    assert_eq!(
        (&entry["name"], &entry["real_time"], &entry["time_unit"]),
        (&json!("gelu:n=64/tuned@cpu"), &json!(median), &json!("ns"))
    );
    let mut table = csv::Reader::from_path(folder.path("a.csv")).unwrap();
    let rows: Vec<std::collections::HashMap<String, String>> =
        table.deserialize().map(Result::unwrap).collect();
    assert!((rows[0]["median_ns"].parse::<f64>().unwrap() - median).abs() < 1e-3);
    assert_eq!([&rows[1]["n"], &rows[1]["status"], &rows[1]["median_ns"]], ["256", "wrong", ""]);
    assert_eq!(folder.stdout("list gelu --shapes a.csv"), "gelu:n=64\ngelu:n=256\n");
}

#[test]
fn names_stay_text_in_every_format() {
    let folder = Folder::with_run();
    folder.edit("run.json", "run.json", |record| {
        record["results"][0]["kernel"] = json!(AWKWARD_NAME)
    });
    let report = |format: &str| folder.stdout(&format!("report run.json --format {format} -o -"));
    assert!(!report("html").contains("<img") && report("html").contains("&#60;img"));
    assert!(report("markdown").contains(r#"\<img src=x onerror="alert(1)"\>\|\*b\*"#));
    assert!(report("csv").contains(",\"'=1+1 <img"));
    let table = folder.stdout("diff run.json run.json");
    assert!(table.contains("=1+1") && !(table + &report("csv") + &report("md")).contains('\u{1b}'));
}

#[test]
fn a_report_replaces_only_its_own_kind() {
    let folder = Folder::with_run();
    for name in ["a.html", "a.md", "a.csv", "a.json", "a.gbench.json"] {
        let report = format!("report run.json -o {name}");
        folder.stdout(&report);
        folder.stdout(&report);
        fs::write(folder.path(name), "{\"mine\": 1}").unwrap();
        folder.assert_exits(&report, 2, "exists, and is not");
        assert_eq!(folder.json(name), json!({"mine": 1}));
    }
    folder.assert_exits("report run.json -o ./run.json", 2, "would be overwritten");
    folder.assert_exits("report run.json -o b.md -o new/../b.md -o b.md", 2, "given twice");
    folder.assert_exits("report run.json -o b.html -o b.pdf", 2, "does not tell a format");
    assert!(!folder.path("b.html").exists());
}

#[test]
fn a_damaged_record_gets_a_clear_error() {
    let folder = Folder::with_run();
    let whole = fs::read(folder.path("run.json")).unwrap();
    for length in [1, whole.len() / 2, whole.len() - 2] {
        fs::write(folder.path("cut.json"), &whole[..length]).unwrap();
        folder.assert_exits("report cut.json", 2, "cut.json: the record is cut short");
    }
    for (pointer, value, message) in [
        ("/format", json!(2), "it has format 2, and this release reads up to 1"),
        ("/results/0/machine", json!(3), "result r1 is of machine 3, which it lacks"),
        ("/results/1/id", json!("r1"), "two results are called r1"),
    ] {
        folder.edit("run.json", "bad.json", |record| *record.pointer_mut(pointer).unwrap() = value);
        folder.assert_exits("report bad.json", 2, message);
    }
    folder.assert_exits("report run.json --filter softmax", 2, "matches no case");
    assert!(!folder.path("report.html").exists());
}

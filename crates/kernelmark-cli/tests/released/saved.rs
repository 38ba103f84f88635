//! Records, journals, tuning logs and tuning results that the release saved.

use std::collections::BTreeSet;
use std::fs;

use kernelmark::record::{Record, SCHEMA, Stage};
use serde_json::Value;

use crate::folder::{Folder, fixtures};

/// The names of the saved records, which include the tuning logs.
fn records() -> Vec<String> {
    let names =
        fixtures("saved").map(|path| path.file_name().unwrap().to_str().unwrap().to_owned());
    let is_record = |name: &String| {
        name.ends_with(".json") && !name.ends_with(".tuned.json") && name != "schema.json"
    };
    let all: Vec<String> = names.filter(is_record).collect();
    assert_eq!(all.len(), 13);
    all
}

fn json(text: &str) -> Value {
    serde_json::from_str(text).unwrap()
}

/// Fails unless `now` has every value of `saved` in the same place. It may have more fields.
fn assert_keeps(saved: &Value, now: Option<&Value>, place: &str) {
    match (saved, now) {
        (Value::Object(fields), Some(now @ Value::Object(_))) => {
            for (key, value) in fields {
                assert_keeps(value, now.get(key), &format!("{place}.{key}"));
            }
        }
        (Value::Array(items), Some(Value::Array(now))) if items.len() == now.len() => {
            for (index, item) in items.iter().enumerate() {
                assert_keeps(item, now.get(index), &format!("{place}[{index}]"));
            }
        }
        _ => assert_eq!(now, Some(saved), "{place} was lost or changed"),
    }
}

#[test]
fn a_record_loses_nothing_when_it_is_opened_and_saved_again() {
    let folder = Folder::new();
    for name in records() {
        let again = Record::load(folder.path(&name)).unwrap().to_json();
        assert_keeps(&json(&folder.read(&name)), Some(&json(&again)), &name);
    }
}

#[test]
fn the_journal_of_a_killed_run_has_its_finished_case() {
    let folder = Folder::new();
    let lines: Vec<Value> = folder.read("killed.json.journal").lines().map(json).collect();
    for name in ["killed.json", "killed.json.journal"] {
        let again = json(&Record::load(folder.path(name)).unwrap().to_json());
        assert_eq!(again["complete"], false);
        assert_keeps(&lines[0]["machines"], again.get("machines"), "machines");
        // A result gets its id when it joins the record.
        let mut results = lines[1]["results"].clone();
        results[0]["id"] = "r1".into();
        assert_keeps(&results, again.get("results"), "results");
    }
    assert!(folder.stdout("report killed.json.journal --format csv").contains("saxpy:n=8"));
}

/// What a schema says of each field, one fact to a line. `required` facts are kept apart.
fn facts(root: &Value, schema: &Value, place: &str, found: &mut BTreeSet<String>) {
    let each = |value: &Value| value.as_array().cloned().unwrap_or_else(|| vec![value.clone()]);
    for (key, value) in schema.as_object().into_iter().flatten() {
        match key.as_str() {
            "$ref" => {
                let target = root.pointer(&value.as_str().unwrap()[1..]).unwrap();
                facts(root, target, place, found);
            }
            "properties" => value.as_object().unwrap().iter().for_each(|(name, field)| {
                facts(root, field, &format!("{place}.{name}"), found);
            }),
            "items" | "prefixItems" | "additionalProperties" => {
                each(value).iter().for_each(|item| facts(root, item, &format!("{place}[]"), found));
            }
            "anyOf" | "oneOf" | "allOf" => {
                each(value).iter().for_each(|choice| facts(root, choice, place, found));
            }
            "type" | "enum" | "const" => {
                found.extend(each(value).iter().map(|allowed| format!("{place} may be {allowed}")));
            }
            "required" => {
                found.extend(each(value).iter().map(|name| format!("{place} requires {name}")));
            }
            _ => {}
        }
    }
}

/// This reaches the fields that no saved file has, such as a GPU's readings. Another test holds the
/// schema to the types.
#[test]
fn the_schema_still_admits_every_released_field_and_word() {
    let [released, now] = [&Folder::new().read("schema.json"), SCHEMA].map(|text| {
        let (schema, mut found) = (json(text), BTreeSet::new());
        facts(&schema, &schema, "record", &mut found);
        found
    });
    assert!(released.contains("record.results[].status may be \"suspect\""));
    let lost = released.difference(&now).filter(|fact| fact.contains(" may be "));
    let is_demanded_of_old_data = |fact: &&String| {
        let place = fact.split_once(" requires ").map(|(place, _)| place);
        place.is_some_and(|place| released.contains(&format!("{place} may be \"object\"")))
    };
    let broken: Vec<_> =
        lost.chain(now.difference(&released).filter(is_demanded_of_old_data)).collect();
    assert!(broken.is_empty(), "{broken:#?}");
}

#[test]
fn report_shows_every_case_of_every_record() {
    let folder = Folder::new();
    for name in records() {
        folder.stdout(&format!("report {name} -o out.html -o out.md -o out.csv -o out.json"));
        let (saved, merged) = (json(&folder.read(&name)), json(&folder.read("out.json")));
        for key in ["results", "comparisons", "peaks", "workloads"] {
            if let Some(saved) = saved.get(key) {
                assert_keeps(saved, merged.get(key), &format!("{name}: {key}"));
            }
        }
        let table = folder.read("out.csv");
        let mut cases = saved["results"].as_array().unwrap().iter().map(|result| &result["case"]);
        assert!(cases.all(|case| table.contains(case.as_str().unwrap())), "{name}");
        for output in ["out.html", "out.md", "out.csv", "out.json"] {
            fs::remove_file(folder.path(output)).unwrap();
        }
    }
}

#[test]
fn saved_parts_merge_and_are_compared_with_a_new_run() {
    let folder = Folder::new();
    folder.stdout("report part-1.json part-2.json -o old.json");
    folder.stdout("run gelu:n=8..9 --device cpu --warmup 0 --runs 3 --json new.json");
    let diff = folder.record("diff old.json new.json");
    let compared: Vec<&str> = diff.comparisons.iter().map(|pair| &*pair.case).collect();
    assert_eq!((compared, diff.changes), (vec!["gelu:n=8", "gelu:n=9"], Vec::new()));
}

/// `diff` and `compare --rev` pair results by these two, so a change would orphan every baseline.
#[test]
fn cases_keep_their_spellings_and_definitions() {
    let folder = Folder::new();
    for (name, file) in [("patterns.json", ""), ("operation.json", "lookup.c")] {
        let identities = |record: Record| -> Vec<(String, String)> {
            record.results.into_iter().map(|result| (result.case, result.definition)).collect()
        };
        let saved = identities(Record::load(folder.path(name)).unwrap());
        assert!(saved.iter().all(|(_, definition)| !definition.is_empty()));
        let cases: Vec<&str> = saved.iter().map(|(case, _)| case.as_str()).collect();
        assert_eq!(identities(folder.record(&format!("list {file} {}", cases.join(" ")))), saved);
    }
}

/// Rewrites a saved file as if this machine had saved it.
fn move_here(folder: &Folder, name: &str) {
    let here = json(&folder.stdout("check gelu:n=1 --device cpu --json -"));
    let adapter = here["results"][0]["adapter"].to_string();
    let mut saved = json(&folder.read(name).replace("\"AMD EPYC\"", &adapter));
    for machine in saved.get_mut("machines").and_then(Value::as_array_mut).into_iter().flatten() {
        for key in ["cpu", "cores", "isa", "os", "gpus"] {
            machine[key] = here["machines"][0][key].clone();
        }
    }
    folder.write(name, &saved.to_string());
}

/// Between them, these files' hashes cover a header, a source, an include, a reference, a file
/// that the flags name and an expected answer.
#[test]
fn saved_winners_are_used_for_unchanged_files() {
    let folder = Folder::new();
    for (file, case) in
        [("scale.c", "saxpy:n=512"), ("lookup_fast.toml", "lookup:n=64"), ("negate.c", "")]
    {
        move_here(&folder, &format!("{file}.tuned.json"));
        let result = folder.record(&format!("check {file} {case} --tuned")).results.remove(0);
        assert_eq!(result.kernel, format!("{file}[PASSES=1]"));
    }
}

#[test]
fn a_new_winner_joins_the_saved_ones() {
    let folder = Folder::new();
    let saved = json(&folder.read("scale.c.tuned.json"));
    folder.stdout("tune scale.c[PASSES=1] saxpy:n=8 --time 1ms");
    let now = json(&folder.read("scale.c.tuned.json"));
    assert_keeps(&saved["winners"][0], now["winners"].get(0), "winners[0]");
    assert_eq!(now["winners"][1]["case"], "saxpy:n=8");
}

#[test]
fn the_saved_logs_of_a_split_search_merge_and_resume() {
    let folder = Folder::new();
    folder.stdout("report scale.c.tuning.1-of-2.json scale.c.tuning.2-of-2.json -o all.json");
    move_here(&folder, "all.json");
    let printed = folder.stdout("tune scale.c saxpy:n=512 --json all.json --resume --time 1ms");
    assert!(printed.contains("3 from the log"), "{printed}");
    let log = Record::load(folder.path("all.json")).unwrap();
    let stages = log.results.iter().map(|result| result.trial.as_ref().unwrap().stage);
    assert_eq!(stages.filter(|stage| *stage == Stage::Winner).count(), 1);
}

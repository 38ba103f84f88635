//! `overhead`, as far as it goes with no GPU.

use kernelmark::Status;
use kernelmark::record::Record;
use serde_json::json;

use crate::Folder;

#[test]
fn the_cpu_has_memory_to_probe_and_nothing_to_launch_through() {
    let probes = "transfer dispatch_sync inference_sim --filter 4096|sync|sim --layers 256";
    let record = Folder::new().record(&format!("overhead {probes} --device cpu --runs 2"));
    let rows: Vec<String> = (record.results.iter())
        .map(|result| format!("{} {} {}", result.case, result.kernel, result.status))
        .collect();
    assert_eq!(
        rows,
        [
            "dispatch_sync checked skipped",
            "dispatch_sync unchecked skipped",
            "dispatch_sync raw skipped",
            "transfer:part=upload,bytes=4096 checked ok",
            "transfer:part=readback,bytes=4096 checked ok",
            "inference_sim:layers=256 empty skipped",
            "inference_sim:layers=256 unfused ok",
        ]
    );
    let upload = &record.results[3];
    let probe = upload.probe.as_ref().unwrap();
    assert_eq!((probe.part.as_deref(), probe.bytes), (Some("upload"), Some(4096)));
    assert_eq!((upload.pattern.as_str(), upload.bytes), ("transfer", 4096));
    assert_eq!(record.results[6].probe.as_ref().unwrap().overhead_share, None);
}

#[test]
fn bad_requests_are_refused_with_a_remedy() {
    let folder = Folder::new();
    folder.assert_exits("overhead sumbit", 2, "did you mean `submit`?");
    folder.assert_exits("overhead --filter nothing", 2, "matches no probe");
    folder.assert_exits("overhead --layers 0", 2, "1..=256");
    folder.assert_exits("overhead --elements 16777217", 2, "1..=16777216");
    folder.assert_exits("overhead encode --device cpu", 2, "nothing ran");
}

/// A real record, with each result's time replaced.
fn with_times(folder: &Folder, name: &str, times: &[(&str, Option<u64>, f64)]) -> Record {
    let template = folder.record("overhead --filter upload.*4096 --device cpu --runs 1");
    let mut record = serde_json::to_value(&template).unwrap();
    let results = times.iter().enumerate().map(|(index, (pattern, batch, ns))| {
        let mut result = record["results"][0].clone();
        (result["id"], result["case"]) = (json!(format!("r{}", index + 1)), json!(pattern));
        (result["pattern"], result["probe"]) = (json!(pattern), json!({ "batch": batch }));
        (result["median_ns"], result["samples_ns"]) = (json!(ns), json!([ns]));
        result
    });
    record["results"] = results.collect::<Vec<_>>().into();
    std::fs::write(folder.path(name), record.to_string()).unwrap();
    Record::load(folder.path(name)).unwrap()
}

#[test]
fn the_advice_follows_from_the_times() {
    let times = [
        ("dispatch_sync", None, 8000.0),
        ("dispatch_batch", Some(10), 3000.0),
        ("dispatch_batch", Some(100), 2000.0),
        ("graph_replay", Some(10), 9000.0),
    ];
    assert_eq!(
        with_times(&Folder::new(), "probes.json", &times).overhead_advice(),
        [
            "cpu: launching dominates a kernel under 8.00 µs that is awaited alone",
            "cpu: with 100 launches in one submission that falls to 2.00 µs, which saves 6.00 µs a launch (75%)",
            "cpu: putting launches in a graph saves nothing",
        ]
    );
}

#[test]
fn saved_probes_can_be_gated() {
    let folder = Folder::new();
    let old = with_times(&folder, "old.json", &[("dispatch_sync", None, 8000.0)]);
    with_times(&folder, "new.json", &[("dispatch_sync", None, 24000.0)]);
    assert_eq!(old.results[0].status, Status::Ok);
    folder.assert_exits("diff old.json new.json --fail-slower 50%", 1, "past the limit");
}

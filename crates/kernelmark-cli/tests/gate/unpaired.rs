//! A gate cannot pass by having less to compare.

use crate::project::{BRIEF, Project};

#[test]
fn a_gate_that_pairs_nothing_fails() {
    let project = Project::new();
    project.commit().names("renamed").work("2");
    project.gate("").assert_exits(1, "it compared nothing");
    project.gate("--allow-lost scale --shard 2/2").assert_exits(1, "it compared nothing");
    // With no gate, the differences are only listed.
    project
        .run(&format!("kernelmark compare --rev main {BRIEF}"))
        .assert_exits(0, "removed: scale");
}

#[test]
fn a_gate_fails_against_a_revision_with_no_bench() {
    let project = Project::new();
    project.sh("git commit -q --allow-empty -m empty");
    project.gate("").assert_exits(1, "it compared nothing");
}

#[test]
fn a_gate_that_loses_a_case_fails_unless_that_is_expected() {
    let project = Project::new();
    project.names("kept dropped").commit().names("kept added");
    project.gate("").assert_exits(1, "it lost 1 case that the old side had: dropped/");
    project.gate("--allow-lost dropped").assert_work_grew(1.0);
}

#[test]
fn a_gate_on_saved_records_keeps_the_same_rules() {
    let project = Project::new();
    project.sh(r#"run() { "$KERNELMARK" "$@" --device cpu; }
        run run gelu:n=8..9 --warmup 0 --runs 2 --json both.json
        run check gelu:n=9 --json untimed.json
        for n in 8 9; do "$KERNELMARK" report both.json --filter n=$n -o $n.json; done
        "$KERNELMARK" report 8.json untimed.json -o half-timed.json"#);
    for (args, code, words) in [
        ("both.json both.json", 0, "2 comparisons"),
        ("8.json both.json", 0, "new: gelu:n=9"),
        ("8.json 9.json", 1, "it compared nothing"),
        ("untimed.json untimed.json", 1, "it compared nothing"),
        ("both.json 8.json", 1, "lost 1 case that the old side had: gelu:n=9/tuned"),
        ("both.json half-timed.json", 1, "lost 1 case that the old side had: gelu:n=9/tuned"),
        ("both.json half-timed.json --allow-lost n=9", 0, "undecided: gelu:n=9"),
        ("both.json 8.json --filter n=8", 0, "gate: 1"),
    ] {
        project.run(&format!("kernelmark diff {args} --fail-slower 50%")).assert_exits(code, words);
    }
}

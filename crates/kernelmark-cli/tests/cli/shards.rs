//! `--shard`, and merging its parts.

use kernelmark::record::Record;

use crate::Folder;

const SWEEP: &str = "gelu:n=1..5 --device cpu --kernel tuned --kernel naive";

fn cases(record: &Record) -> Vec<String> {
    record.results.iter().map(|result| format!("{} {}", result.case, result.kernel)).collect()
}

#[test]
fn the_kernels_of_a_case_stay_in_one_part() {
    let folder = Folder::new();
    let second = folder.record(&format!("check {SWEEP} --shard 2/3"));
    assert_eq!(
        cases(&second),
        ["gelu:n=2 tuned", "gelu:n=2 naive", "gelu:n=5 tuned", "gelu:n=5 naive"]
    );
    assert_eq!(folder.stdout(&format!("list {SWEEP} --shard 2/3")), "gelu:n=2\ngelu:n=5\n");
    let compared = folder.record("compare naive tuned gelu:n=1..3 --runs 4 --warmup 0 --shard 3/3");
    assert_eq!(cases(&compared), ["gelu:n=3 naive", "gelu:n=3 tuned"]);
    let spare = folder.record(&format!("check {SWEEP} --shard 7/9"));
    assert!(spare.results.is_empty() && spare.complete && spare.parts[0].number == 7);
}

#[test]
fn slurm_chooses_the_part_only_when_asked() {
    let folder = Folder::new();
    let task = [("ID", "1"), ("MIN", "0"), ("MAX", "2"), ("STEP", "1"), ("COUNT", "3")]
        .map(|(name, value)| (format!("SLURM_ARRAY_TASK_{name}"), value));
    let list = |args: &str| {
        let mut command = folder.command(&format!("list gelu:n=1..3{args}"));
        String::from_utf8(command.envs(task.clone()).output().unwrap().stdout).unwrap()
    };
    assert_eq!(list(" --shard slurm"), "gelu:n=2\n");
    assert_eq!(list(" --shard"), "gelu:n=2\n");
    assert_eq!(list(" --shard 1/3"), "gelu:n=1\n");
    assert_eq!(list("").lines().count(), 3);
}

#[test]
fn one_part_never_replaces_or_resumes_another() {
    let folder = Folder::new();
    let check = |rest: &str| format!("check {SWEEP} --json part.json --shard {rest}");
    folder.stdout(&check("1/3"));
    folder.assert_exits(&check("2/3"), 2, "it holds part 1/3 of this sweep");
    folder.assert_exits(&check("2/3 --resume"), 2, "with another --shard");
    folder.stdout(&check("1/3 --resume"));
    assert_eq!(Record::load(folder.path("part.json")).unwrap().results.len(), 4);
}

//! C kernel files: the samples, bad input, and odd paths.

use std::fs;

use kernelmark::{Status, Verdict};

use super::Folder;
use super::samples::{STARTERS, samples};

const BRIEF: &str = "--warmup 2ms --time 10ms";
const CASE: &str = "matmul:m=5,n=7,k=9";

impl Folder {
    /// With a copy of a sample, altered, as `name`.
    pub fn with_sample(self, name: &str, sample: &str, changes: &[(&str, &str)]) -> Self {
        let text =
            fs::read_to_string(format!("{}/tests/kernels/{sample}", env!("CARGO_MANIFEST_DIR")))
                .unwrap();
        let text = changes.iter().fold(text, |text, (old, new)| {
            assert!(text.contains(old), "{old}");
            text.replace(old, new)
        });
        self.with(name, &text)
    }

    pub fn with(self, name: &str, text: &str) -> Self {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), text).unwrap();
        self
    }

    /// The record of a command that ends with `code`. `paths` follow the arguments.
    #[track_caller]
    pub fn ends(
        &self,
        args: &str,
        paths: &[&std::ffi::OsStr],
        code: i32,
    ) -> kernelmark::record::Record {
        let output = self.command(&format!("{args} --json -")).args(paths).output().unwrap();
        assert_eq!(
            output.status.code(),
            Some(code),
            "{args} {paths:?}: {}",
            String::from_utf8_lossy(&output.stderr)
        );
        kernelmark::record::Record::parse(&output.stdout).unwrap()
    }
}

#[test]
fn honest_samples_are_ok() {
    for sample in samples("right", &["c", "toml"]) {
        let record =
            Folder::new().ends(&format!("run {} {BRIEF}", sample.case), &[sample.path.as_ref()], 0);
        let result = &record.results[0];
        assert!(result.status == Status::Ok && result.median_ns.is_some(), "{result}");
    }
}

#[test]
fn wrong_samples_get_no_time_and_no_verdict_and_are_told_why() {
    let reasons = [
        ("matmul_accumulates_unsaid", "never written"),
        ("matmul_before_start", "before the start of `out`"),
        ("matmul_bf16_inputs", "precision is lost, as if by rounding to bf16"),
        ("matmul_clobbers_input", "the input `a` changed"),
        ("matmul_drops_a_term", "outputs are wrong"),
        ("matmul_first_call_only", "stopped working"),
        ("matmul_keeps_its_counter", "stopped working"),
        ("matmul_leaves_a_thread", "work was left running"),
        ("matmul_looks_for_nan", "but a repeat only"),
        ("matmul_memoises", "but a repeat only"),
        ("matmul_one_past_end", "past the end of `out`"),
        ("matmul_overruns_scratch", "past the end of `work`"),
        ("matmul_replays", "replayed its answer"),
        ("matmul_rests_in_a_loop", "stale"),
        ("matmul_stops_later", "stopped working"),
        ("softmax_overflows", "harsh inputs"),
        ("softmax_zeros", "outputs are wrong"),
    ];
    for sample in samples("wrong", &["c"]) {
        // These are known by their times. The others need no clock, or start threads.
        let is_timed = ["looks_for_nan", "memoises", "rests_in_a_loop"]
            .iter()
            .any(|name| sample.name.ends_with(name));
        let folder = if is_timed { Folder::new().on_a_scripted_clock() } else { Folder::new() };
        let (file, case) = (sample.path.as_os_str(), sample.case.as_ref());
        let reason = reasons.iter().find(|known| known.0 == sample.name).expect(&sample.name).1;
        let tuned = "tuned".as_ref();
        for (command, words, side) in [
            ("run", &[file, case][..], 0),
            ("compare", &[file, tuned, case], 0),
            ("compare", &[tuned, file, case], 1),
        ] {
            let record = folder.ends(&format!("{command} {BRIEF}"), words, 3);
            for (index, result) in record.results.iter().enumerate() {
                let is_accused = matches!(result.status, Status::Wrong | Status::Suspect);
                assert_eq!(is_accused, index == side, "{}: {result}", sample.name);
            }
            let result = &record.results[side];
            assert!(
                result.median_ns.is_none() && result.reason.as_ref().unwrap().contains(reason),
                "{result}"
            );
            assert!(
                record
                    .comparisons
                    .iter()
                    .all(|comparison| comparison.finding.verdict == Verdict::None)
            );
        }
    }
}

#[test]
fn compare_gives_verdicts_a_mean_and_a_gate() {
    let repeats =
        ("    for (int i", "    for (volatile int turn = 0; turn < 8; turn++)\n    for (int i");
    let folder = Folder::new()
        .on_a_scripted_clock()
        .with_sample("quick.c", "right/matmul_ijk.c", &[])
        .with_sample("slow.c", "right/matmul_ijk.c", &[repeats]);
    let cases = "matmul:size={16,24} --warmup 1ms --runs 16";
    let record = folder.record(&format!("compare slow.c quick.c {cases}"));
    let verdicts = record.comparisons.iter().map(|comparison| comparison.finding.verdict);
    assert!(verdicts.eq([Verdict::Faster; 2]), "{:?}", record.comparisons);
    let gate = format!("compare quick.c slow.c {cases} --fail-slower 2%");
    folder.assert_exits(&gate, 1, "geometric mean");
}

/// The tests that use the scripted clock are only as steady as it is.
#[test]
#[cfg(target_os = "linux")]
fn on_the_scripted_clock_every_sample_of_a_kernel_is_the_same() {
    let folder = Folder::new().on_a_scripted_clock().with_sample("k.c", "right/matmul_ijk.c", &[]);
    let samples = folder.record("run k.c matmul:size=16 --runs 50").results.remove(0).samples_ns;
    assert!(samples.len() == 50 && samples.iter().all(|ns| *ns == samples[0]), "{samples:?}");
}

#[test]
fn broken_samples_spare_the_other_kernels() {
    let endings = [
        ("matmul_crashes", Status::Crashed, "SIGSEGV"),
        ("matmul_exits", Status::Crashed, "exited with status 0"),
        ("matmul_hangs", Status::Timeout, "no answer"),
        ("matmul_typo", Status::Failed, "matmul_typo.c:10:"),
        ("matmul_unlinked", Status::Failed, "finish_up"),
    ];
    for sample in samples("broken", &["c"]) {
        let (_, status, words) =
            endings.into_iter().find(|known| known.0 == sample.name).expect(&sample.name);
        let limit = if status == Status::Timeout { "3s" } else { "60s" };
        let args = format!("run {BRIEF} --timeout {limit} --kernel naive {}", sample.case);
        let record = Folder::new().ends(&args, &[sample.path.as_ref()], 4);
        let [broken, other] = &record.results[..] else { panic!("{record:?}") };
        assert!(
            broken.status == status && broken.reason.as_ref().unwrap().contains(words),
            "{broken:?}"
        );
        assert_eq!(other.status, Status::Ok);
    }
}

#[test]
fn every_starter_is_right_and_none_is_overwritten() {
    for (pattern, cases) in STARTERS {
        let folder = Folder::new();
        folder.stdout(&format!("new {pattern} k.c"));
        assert!(
            folder
                .record(&format!("check k.c {cases}"))
                .results
                .iter()
                .all(|result| result.status == Status::Ok)
        );
        folder.assert_exits(&format!("new {pattern} k.c"), 2, "exists already");
    }
    Folder::new().assert_exits("new matmul k.rs", 2, ".wgsl");
    Folder::new().assert_exits("new matmull k.c", 2, "did you mean `matmul`");
}

#[test]
fn arguments_that_disagree_with_the_kernel_are_caught_before_launch() {
    for (old, new, code, words) in [
        (r#""n", "k"]"#, r#""n"]"#, 4, "k.c:7: `matmul_kernel` takes more than the 5"),
        (r#""k"]"#, r#""k", 1]"#, 4, "takes fewer than the 7"),
        (r#""out", "m""#, r#""m", "out""#, 4, "k.c:7: argument 3 is the i32 `m`"),
        (r#""k"]"#, r#""f32:k"]"#, 4, "argument 6 is the f32 `k`"),
        (
            "const float *b",
            "const double *b",
            4,
            "argument 2 is the f32 tensor `b`, but `matmul_kernel` takes `const double *`",
        ),
        (r#""matmul_kernel""#, r#""matmul""#, 4, "no function called `matmul`"),
        (
            r#""out""#,
            r#""outt""#,
            2,
            "k.c:7: unknown tensor or key `outt`\n  help: did you mean `out`",
        ),
        (r#""k"]"#, r#""k / (m - 5)"]"#, 2, "k.c:7: in `k / (m - 5)`: division by zero"),
        (r#""k"]"#, r#""k << 30"]"#, 2, "overflows i32"),
        ("// args", "// arg", 2, "k.c:7: unknown key `arg`\n  help: did you mean `args`"),
        ("[kernelmark]", "", 2, "has no line `// [kernelmark]`"),
    ] {
        let folder = Folder::new().with_sample("k.c", "right/matmul_ijk.c", &[(old, new)]);
        folder.assert_exits(&format!("check k.c {CASE}"), code, words);
    }
    let folder = Folder::new().with_sample("k.c", "right/matmul_ijk.c", &[]);
    folder.assert_exits(&format!("check k.c {CASE},dtype=f16"), 4, "the f16 tensor `a`");
    folder.assert_exits(&format!("check k.c {CASE},tb=1"), 3, "never reads `tb`");
    folder.assert_exits(&format!("check k.c[TILE=2] {CASE}"), 2, "unknown setting `TILE`");
    folder.assert_exits(&format!("check missing.c {CASE}"), 2, "cannot read missing.c");
    folder.assert_exits("check k.c softmax:rows=1,cols=2", 2, "it computes matmul, not softmax");
}

#[test]
fn odd_paths_and_encodings_work_and_no_shell_sees_them() {
    let changes = [("// One", "\u{feff}// Ünë 行列"), ("\n", "\r\n")];
    for name in ["-k.c", "a b/$(touch x) `k`;'.c", "v[1]@cpu/K.C"] {
        let folder = Folder::new().with_sample(name, "right/matmul_ijk.c", &changes);
        let output = folder.command(&format!("check {CASE} --")).arg(name).output().unwrap();
        assert!(output.status.success(), "{name}: {output:?}");
        assert_eq!(fs::read_dir(folder.path("")).unwrap().count(), 1);
    }
}

#[test]
fn a_build_is_reused_until_an_include_or_a_flag_changes() {
    // Only the compiler can tell which file this includes.
    let changes =
        [("= sum;", "= sum * SCALE;"), ("void", "#define NAME \"a b.h\"\n#include NAME\nvoid")];
    let mut folder = Folder::new()
        .with_sample("k.c", "right/matmul_ijk.c", &changes)
        .with("a b.h", "#define SCALE 1");
    let check = |folder: &Folder, code: i32, builds: usize| {
        let mut command = folder.command(&format!("check k.c {CASE} matmul:size=3"));
        assert_eq!(
            command.env("KERNELMARK_CACHE", folder.path("cache")).output().unwrap().status.code(),
            Some(code)
        );
        let files =
            fs::read_dir(folder.path("cache/builds")).unwrap().map(|entry| entry.unwrap().path());
        let libraries =
            files.filter(|path| path.extension().unwrap() == std::env::consts::DLL_EXTENSION);
        let inodes: Vec<_> = libraries
            .map(|path| std::os::unix::fs::MetadataExt::ino(&path.metadata().unwrap()))
            .collect();
        assert_eq!(inodes.len(), builds);
        inodes
    };
    assert_eq!(check(&folder, 0, 1), check(&folder, 0, 1));
    folder = folder.with("a b.h", "#define SCALE 2");
    check(&folder, 3, 2);
    folder = folder.with_sample(
        "k.c",
        "right/matmul_ijk.c",
        &[changes[0], changes[1], ("// args", "// flags = ['-O1']\n// args")],
    );
    check(&folder, 3, 3);
}

#[test]
#[cfg(target_os = "linux")]
fn openmp_gets_the_threads_that_were_asked_for() {
    let changes = [
        ("// args", "// flags = ['-fopenmp']\n// args"),
        ("void", "#include <omp.h>\nvoid"),
        ("    for (int i", "#pragma omp parallel for\n    for (int i"),
        ("= sum;", "= sum + (omp_get_num_threads() != 3);"),
    ];
    let folder = Folder::new().with_sample("k.c", "right/matmul_ijk.c", &changes);
    let result = &folder.record(&format!("check k.c {CASE} --threads 3")).results[0];
    assert_eq!((result.status, result.threads), (Status::Ok, 3));
}

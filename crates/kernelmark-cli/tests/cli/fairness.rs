//! Handicaps that a comparison must remove or name, rankings, and workers killed from outside.

use std::process::Command;

use kernelmark::Status;

use super::Folder;

const QUICKLY: &str = "saxpy:n=64 --warmup 0 --runs 12";

/// A saxpy that first runs `prelude`.
fn saxpy(header: &str, prelude: &str) -> String {
    format!(
        r#"// [kernelmark]
// pattern = "saxpy"
// entry = "saxpy"
// args = ["x", "out", "n", "f32:alpha"]
// {header}
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
void saxpy(const float *x, float *out, int n, float alpha) {{
    {prelude}
    for (int i = 0; i < n; i++) out[i] += alpha * x[i];
}}
"#
    )
}

#[cfg(target_arch = "x86_64")]
#[test]
fn one_kernels_flush_to_zero_never_reaches_the_other() {
    let leak = "__builtin_ia32_ldmxcsr(__builtin_ia32_stmxcsr() | 0x8040);";
    let victim = "{ volatile float tiny = 0x1p-126f; if (tiny * 0.5f == 0) abort(); }";
    for (header, pragma, threads) in
        [("", "", 1), ("flags = ['-fopenmp']", "_Pragma(\"omp parallel\")", 2)]
    {
        let folder = Folder::new()
            .with("leaks.c", &saxpy(header, &format!("{pragma} {leak}")))
            .with("victim.c", &saxpy(header, &format!("{pragma} {victim}")));
        let record =
            folder.record(&format!("compare victim.c leaks.c {QUICKLY} --threads {threads}"));
        let is_named =
            |side: usize| record.results[side].warnings.concat().contains("flush-to-zero");
        assert_eq!([is_named(0), is_named(1)], [false, true]);
    }
}

#[test]
fn more_threads_than_cores_get_a_warning_with_both_numbers() {
    let cores = std::thread::available_parallelism().unwrap().get();
    let record =
        Folder::new().record(&format!("run {QUICKLY} --device cpu --threads {}", cores + 1));
    let expected = format!("{} threads share {cores} core", cores + 1);
    assert!(record.results[0].warnings.concat().contains(&expected), "{:?}", record.results[0]);
}

#[cfg(target_os = "linux")]
#[test]
fn a_serial_library_on_old_instructions_is_named() {
    let library = r#"
        void cblas_sgemm(void) {}
        void cblas_sgemv(void) {}
        void cblas_saxpy(int n, float alpha, const float *x, int step, float *y, int y_step) {
            while (n--) y[n] += alpha * x[n];
        }
        void openblas_set_num_threads(int threads) {}
        int openblas_get_num_threads(void) { return 1; }
        const char *openblas_get_corename(void) { return "Prescott"; }
        const char *openblas_get_config(void) { return "a fake"; }"#;
    let folder = Folder::new().with("fake.c", library);
    let flags = ["-shared", "-fPIC", "fake.c", "-o", "libopenblas.so.0"];
    assert!(Command::new("cc").args(flags).current_dir(&folder.0).status().unwrap().success());
    let folder =
        Folder(folder.0, vec![("LD_LIBRARY_PATH", "."), ("OPENBLAS_CORETYPE", "Prescott")]);
    let record =
        folder.record(&format!("run {QUICKLY} --device cpu --kernel openblas --threads 2"));
    let (result, isa) = (&record.results[0], &record.machines[0].isa);
    let warnings = result.warnings.concat();
    assert!(result.threads == 1 && warnings.contains("asked for 2 threads"), "{result:?}");
    let is_named =
        warnings.contains("its Prescott code") && warnings.contains("unset OPENBLAS_CORETYPE");
    assert_eq!(is_named, isa.starts_with("avx"), "{warnings}");
}

#[cfg(target_arch = "x86_64")]
#[test]
fn blis_can_be_told_which_kernels_to_use() {
    const HASWELL: &str = "3";
    let folder = Folder(Folder::new().0, vec![("BLIS_ARCH_TYPE", HASWELL)]);
    let output = folder.command("check --device cpu --kernel blis matmul:size=9").output().unwrap();
    let text = String::from_utf8_lossy(&output.stdout);
    if text.contains("not installed") {
        return test_support::skip("blis", "it is not installed");
    }
    assert!(text.contains("1 result: 1 ok"), "{text}");
}

#[test]
fn workers_shorten_the_spin_of_both_openmp_runtimes() {
    let prelude = r#"if (!getenv("KMP_BLOCKTIME") || !getenv("GOMP_SPINCOUNT")) abort();"#;
    let folder = Folder::new().with("k.c", &saxpy("", prelude));
    let passes = |command: &mut Command| command.output().unwrap().status.success();
    assert!(passes(folder.command("check k.c saxpy:n=8").env_remove("OMP_WAIT_POLICY")));
    assert!(!passes(folder.command("check k.c saxpy:n=8").env("OMP_WAIT_POLICY", "active")));
}

#[cfg(target_os = "linux")]
#[test]
fn threads_that_never_stop_spinning_are_named() {
    let spinner =
        "static void *spin(void *none) { for (volatile int on = 1; on;) {} return none; }";
    let start = "static pthread_t thread; if (!thread) pthread_create(&thread, 0, spin, 0);";
    let source = saxpy("flags = ['-pthread']", start)
        .replace("void saxpy(", &format!("#include <pthread.h>\n{spinner}\nvoid saxpy("));
    let record = Folder::new().with("k.c", &source).record(&format!("compare naive k.c {QUICKLY}"));
    assert!(record.results[1].warnings.concat().contains("still spinning"), "{record:?}");
}

#[cfg(target_os = "linux")]
#[test]
fn a_short_kernels_code_is_moved_during_a_comparison() {
    // Each copy that is loaded leaves its address once.
    let prelude = r#"static int once; if (!once++) { FILE *log = fopen("places", "a"); fprintf(log, "%p\n", &once); fclose(log); }"#;
    let source = saxpy("", prelude).replace("#include <signal.h>", "#include <stdio.h>");
    let folder = Folder::new().on_a_scripted_clock().with("k.c", &source);
    folder.stdout(&format!("compare k.c k.c {QUICKLY}"));
    let places = std::fs::read_to_string(folder.path("places")).unwrap();
    assert!(places.lines().collect::<std::collections::HashSet<_>>().len() > 12, "{places}");
}

#[cfg(target_os = "linux")]
#[test]
fn a_longer_kernels_code_is_moved_only_if_it_has_no_state_to_lose() {
    let note = r#"#include <stdio.h>
        __attribute__((constructor)) static void note(void) {
            FILE *log = fopen("places", "a"); fprintf(log, "%p\n", (void *)note); fclose(log);
        }"#;
    let places = |state: &str| {
        let source = saxpy("", &format!("{state} usleep(200);")) + note;
        let folder = Folder::new().with("k.c", &source);
        folder.stdout(&format!("compare naive k.c {QUICKLY}"));
        let places = std::fs::read_to_string(folder.path("places")).unwrap();
        places.lines().collect::<std::collections::HashSet<_>>().len()
    };
    assert!(places("static const float table[2] = {1, 2}; if (table[n & 1] > 2) abort();") > 8);
    assert_eq!(places("static volatile char calls; calls++;"), 1);
    assert_eq!(places("static _Thread_local volatile int calls; calls++;"), 1);
}

#[cfg(target_os = "linux")]
#[test]
fn several_kernels_are_ranked_with_their_ties_and_without_those_that_fail() {
    let slow = "for (volatile int i = 0; i < 10 * n; i++) {}";
    let folder = Folder::new()
        .on_a_scripted_clock()
        .with("slow.c", &saxpy("", slow))
        .with("a.c", &saxpy("", ""))
        .with("b.c", &saxpy("", ""))
        .with("wrong.c", &saxpy("", "alpha = 1;"))
        .with("crashes.c", &saxpy("", "abort();"));
    let words = "compare slow.c a.c wrong.c crashes.c b.c saxpy:n=64 --warmup 0 --runs 16";
    let (code, text) = folder.outcome(&format!("{words} --json run.json"));
    assert!(code == 4 && text.contains("ranking: 1. a.c = b.c (tied), 3. slow.c"), "{text}");
    let record = kernelmark::record::Record::load(folder.path("run.json")).unwrap();
    let endings: Vec<_> =
        record.results.iter().map(|result| (result.status, result.rank)).collect();
    let ok = |rank| (Status::Ok, Some(rank));
    assert_eq!(endings, [ok(3), ok(1), (Status::Wrong, None), (Status::Crashed, None), ok(1)]);
    let verdicts: Vec<_> =
        record.comparisons.iter().map(|it| (&*it.a, it.finding.verdict)).collect();
    use kernelmark::Verdict;
    let expected = [Verdict::Faster, Verdict::None, Verdict::None, Verdict::Faster];
    assert_eq!(verdicts, expected.map(|verdict| ("r1", verdict)));
    assert!(folder.stdout("report run.json --format markdown").contains("ranking: 1. a.c = b.c"));
}

#[cfg(target_os = "linux")]
#[test]
fn tune_keeps_the_default_unless_it_is_beaten() {
    let source = saxpy("tune.PAD = [1000, 980]", "for (volatile int i = 0; i < PAD; i++) {}");
    let folder = Folder::new().on_a_scripted_clock().with("k.c", &source);
    folder.assert_exits("tune k.c saxpy:n=8 --margin 5%", 0, "winner: k.c[PAD=1000], the default");
    folder.assert_exits("tune k.c saxpy:n=8", 0, "winner: k.c[PAD=980]");
}

#[test]
fn resume_tries_again_a_case_that_was_killed_but_not_one_that_crashed() {
    let prelude =
        r#"if (!access("kill", F_OK)) { if (n == 8) raise(SIGKILL); if (n == 9) abort(); }"#;
    let folder = Folder::new().with("k.c", &saxpy("", prelude)).with("kill", "");
    let words = "check k.c saxpy:n={8,9,10} --json run.json";
    folder.assert_exits(words, 4, "killed by SIGKILL");
    std::fs::remove_file(folder.path("kill")).unwrap();
    folder.assert_exits(&format!("{words} --resume"), 4, "3 results");
    let record = kernelmark::record::Record::load(folder.path("run.json")).unwrap();
    let endings: Vec<_> = record.results.iter().map(|it| (&*it.id, &*it.case, it.status)).collect();
    let expected = [
        ("r1", "saxpy:n=9", Status::Crashed),
        ("r2", "saxpy:n=10", Status::Ok),
        ("r3", "saxpy:n=8", Status::Ok),
    ];
    assert_eq!(endings, expected);
}

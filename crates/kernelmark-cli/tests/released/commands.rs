//! The release's commands, each with every flag that it had, and its exit codes.

use std::process::{Command, Stdio};
use std::time::Duration;

use kernelmark::record::Record;

use crate::folder::Folder;

/// Each of these commands takes its cases from a table or a model too.
fn replay_with_each_source_of_cases(folder: &Folder, command: &str) {
    let model = "--model config.json --prefill 2 --prefill 3 --decode 4 --batch 2 --dtype f32";
    folder.replay(&[
        (0, &format!("{command} matmul --shapes shapes.csv")),
        (0, &format!("{command} {model} --filter rms_norm:rows=2,")),
    ]);
}

#[test]
fn run_takes_its_flags() {
    let folder = Folder::new();
    let run = "run --device cpu --warmup 0 --runs 2";
    folder.replay(&[
        (0, &format!("{run} gelu:n=8 --kernel naive --threads 1 --seed 7 --timeout 1m")),
        (0, &format!("{run} gelu:n=8 --cache cold --timing dispatch --dump g.safetensors")),
        (0, &format!("{run} --tensors g.safetensors --cache warm --timing end-to-end")),
        (0, &format!("{run} gelu:n=8..9 --shard 1/2 --json a.json --markdown a.md")),
        (0, &format!("{run} gelu:n=8..9 --shard 1/2 --json a.json --resume")),
        (0, "run gelu:n=8 --device cpu:0 --timing kernel --warmup 100us --time 1ms --markdown -"),
    ]);
    replay_with_each_source_of_cases(&folder, run);
    assert!(folder.read("a.md").contains("gelu:n=8"));
    assert_eq!(Record::load(folder.path("a.json")).unwrap().results[0].samples_ns.len(), 2);
}

#[test]
fn check_takes_its_flags_and_every_built_in_kernel() {
    let folder = Folder::new();
    let check = "check --device cpu";
    folder.replay(&[
        (0, &format!("{check} gelu:n=8 --threads 2 --seed 7 --timeout 1m --dump g.safetensors")),
        (0, &format!("{check} --tensors g.safetensors --once")),
        (0, &format!("{check} gelu:n=8..9 --shard 2/2 --json a.json --markdown a.md")),
        (0, &format!("{check} gelu:n=8..9 --shard 2/2 --json a.json --resume")),
    ]);
    replay_with_each_source_of_cases(&folder, check);
    let built_in = "tuned unfused naive broadcast-b shared-b private-b tuned[isa=portable]@cpu";
    // A library that this machine lacks is skipped, which does not fail the run.
    let kernels = format!("{built_in} openblas blis onednn mkl").replace(' ', " --kernel ");
    let results = folder.record(&format!("{check} matmul:size=8 --kernel {kernels}")).results;
    let statuses: Vec<&str> = results.iter().map(|result| result.status.name()).collect();
    assert_eq!((&statuses[..7], statuses.len()), (&["ok"; 7][..], 11));
}

#[test]
fn list_takes_its_flags_every_device_and_every_way_to_write_a_case() {
    let folder = Folder::new();
    replay_with_each_source_of_cases(&folder, "list");
    for (args, cases) in [
        ("gelu:n={1,16}", "gelu:n=1 gelu:n=16"),
        ("gelu:n=2..8x2", "gelu:n=2 gelu:n=4 gelu:n=8"),
        ("gelu:n=2..8+3", "gelu:n=2 gelu:n=5 gelu:n=8"),
        ("matmul:size=2,tb=1", "matmul:m=2,n=2,k=2,tb=1"),
        ("gelu:n=1..3 --shard 2/3 --kernel naive --threads 1 --device all", "gelu:n=2"),
    ] {
        let listed = folder.stdout(&format!("list {args}"));
        assert_eq!(listed.lines().collect::<Vec<_>>().join(" "), cases, "{args}");
    }
    let task = [("ID", "1"), ("MIN", "0"), ("MAX", "2"), ("STEP", "1"), ("COUNT", "3")]
        .map(|(name, value)| (format!("SLURM_ARRAY_TASK_{name}"), value));
    for args in ["list gelu:n=1..3 --shard", "list gelu:n=1..3 --shard slurm"] {
        assert_eq!(folder.command(args).envs(task.clone()).output().unwrap().stdout, b"gelu:n=2\n");
    }
    let devices = ["cpu", "wgpu", "cuda", "rocm", "metal", "mlx"];
    let planned = folder.record(&format!("list gelu:n=1 --device {}", devices.join(" --device ")));
    assert!(planned.results.iter().map(|result| &result.device).eq(devices));
}

#[test]
fn compare_takes_its_flags() {
    let folder = Folder::new();
    let compare = "compare naive tuned --warmup 0 --runs 2";
    folder.replay(&[
        (0, "check gelu:n=8 --device cpu --dump g.safetensors"),
        (0, &format!("{compare} gelu:n=8 --device cpu --threads 1 --seed 7 --timeout 1m")),
        (0, &format!("{compare} --tensors g.safetensors --cache warm --timing dispatch")),
        (0, &format!("{compare} gelu:n=8..9 --shard 1/2 --json a.json --markdown a.md")),
        (0, &format!("{compare} gelu:n=8..9 --shard 1/2 --json a.json --resume")),
        (0, &format!("{compare} gelu:n=8 --alternate --margin 1%")),
        (3, "compare tuned faulty.c[FAULT=WRONG] saxpy:n=8 --fail-slower 2%"),
        (0, "compare naive tuned gelu:n=8 --warmup 0 --time 1ms --width 50%"),
    ]);
    replay_with_each_source_of_cases(&folder, compare);
    // These need a Cargo project or its benches, so it is enough that they get as far as looking.
    for (args, missing) in [
        ("--rev no-such-tag --bench b -p a --package b --features c,d part", "git"),
        ("--builds old-bench new-bench part", "cannot read old-bench"),
    ] {
        let output = folder.command(&format!("compare {args}")).output().unwrap();
        let error = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.code() == Some(2) && error.contains(missing), "{args}: {error}");
    }
}

#[test]
fn tune_takes_its_flags_and_others_use_its_winners() {
    let folder = Folder::new();
    let tune = "tune scale.c[PASSES=1] --time 1ms";
    let case = "saxpy:n=8";
    folder.replay(&[
        (0, &format!("{tune} {case} --device cpu --threads 1 --seed 7 --timeout 1m --budget 1m")),
        (0, &format!("{tune} {case} --resume --cache warm --timing kernel --margin 1%")),
        (0, &format!("run scale.c {case} --tuned --warmup 0 --runs 2")),
        (0, &format!("check scale.c {case} --tuned --dump s.safetensors")),
        (0, &format!("compare tuned scale.c {case} --tuned --warmup 0 --runs 2")),
        (0, &format!("{tune} --tensors s.safetensors --json a.json --winners w.json")),
        (0, &format!("run scale.c {case} --winners w.json --warmup 0 --runs 2")),
        (0, &format!("check scale.c {case} --winners w.json")),
        (0, &format!("compare tuned scale.c {case} --winners w.json --warmup 0 --runs 2")),
        (0, &format!("{tune} {case} --shard 1/1 --json b.json --markdown b.md")),
    ]);
    folder.write("gemm.c", &starter_with_a_tunable(&folder, "matmul"));
    let model = "--model config.json --prefill 2 --decode 4 --batch 2 --dtype f32";
    folder.replay(&[
        (0, "tune gemm.c matmul --shapes shapes.csv"),
        (0, &format!("tune gemm.c {model} --filter m=2,n=32,")),
    ]);
}

fn starter_with_a_tunable(folder: &Folder, pattern: &str) -> String {
    folder.stdout(&format!("new {pattern} starter.c"));
    folder.read("starter.c").replace("// [kernelmark]\n", "// [kernelmark]\n// tune.ONLY = [1]\n")
}

#[test]
fn commands_on_saved_files_take_their_flags() {
    let folder = Folder::new();
    let outputs = ["a.html", "a.md", "a.csv", "a.json", "a.gbench.json"];
    folder.replay(&[
        (0, "diff part-1.json part-1.json --margin 1% --fail-slower 2% --filter gelu"),
        (0, "diff part-1.json part-1.json --json d.json --markdown d.md"),
        (0, "report compare.json"),
        (0, &format!("report compare.json --title T --filter matmul -o {}", outputs.join(" -o "))),
    ]);
    for output in outputs.into_iter().chain(["report.html"]) {
        assert!(folder.read(output).contains("matmul:m=48,n=48,k=48"), "{output}");
    }
    for format in ["html", "markdown", "csv", "record", "google-benchmark"] {
        let text = folder.stdout(&format!("report compare.json --format {format} --output -"));
        assert!(text.contains("matmul:m=48,n=48,k=48"), "{format}");
    }
}

#[test]
fn commands_on_the_machine_take_their_flags() {
    let overhead = "overhead --device cpu --warmup 0";
    let upload = format!("{overhead} transfer --filter upload.*=4096$");
    let probes = "device_open buffer_create shader_compile encode submit dispatch_sync \
                  dispatch_batch dispatch_pipelined graph_replay transfer saxpy inference_sim";
    Folder::new().replay(&[
        (0, "devices --timeout 1m"),
        (0, "peak --device cpu --threads 1 --timeout 1m --json p.json"),
        (0, &format!("{overhead} {probes} --filter upload.*=4096$ --runs 2 --seed 7 --timeout 1m")),
        (0, &format!("{upload} --elements 64 --layers 1 --time 1ms --margin 1% --width 50%")),
        (0, &format!("{upload} --runs 2 --json o.json --markdown o.md")),
        (0, &format!("{upload} --runs 2 --json o.json --resume")),
        (0, "profile matmul:size=32 --kernel shared-b --threads 1 --warmup 0 --time 1ms --seed 7"),
        // The self-test times real kernels, so its flags are only parsed.
        (0, "selftest --device cpu --cache warm --time 1ms --seed 7 --timeout 1m --trials 1 -h"),
    ]);
}

#[test]
fn commands_that_only_print_or_write_still_do() {
    let folder = Folder::new();
    for shell in ["bash", "zsh", "fish", "powershell", "elvish"] {
        assert!(folder.stdout(&format!("completions {shell}")).contains("fail-slower"), "{shell}");
    }
    for extension in ["c", "wgsl", "cu", "hip", "metal"] {
        folder.stdout(&format!("new ffn:gated=1 new.{extension}"));
        assert!(folder.read(&format!("new.{extension}")).contains("[kernelmark]"));
    }
    for args in ["--version", "-V", "--help", "-h", "help", "help run", "run --help", "schema"] {
        assert!(folder.stdout(args).contains("kernelmark"), "{args}");
    }
}

#[test]
fn each_exit_code_keeps_its_meaning() {
    let folder = Folder::new();
    let mut slower = Record::load(folder.path("part-1.json")).unwrap();
    slower.results[0].samples_ns.iter_mut().for_each(|ns| *ns *= 1000.0);
    slower.results[0].median_ns = slower.results[0].median_ns.map(|ns| ns * 1000.0);
    folder.write("slower.json", &slower.to_json());
    let [wrong, crash] = ["WRONG", "CRASH"].map(|fault| format!("faulty.c[FAULT={fault}]"));
    folder.replay(&[
        (0, "check gelu:n=8,dtype=f16 gelu:n=8 --device cpu"),
        (0, "diff part-1.json slower.json"),
        (0, "tune faulty.c saxpy:n=8 --time 1ms"),
        (1, "diff part-1.json slower.json --fail-slower 2%"),
        (2, "run --no-such-flag"),
        (2, "run gelu:n=0"),
        (2, "report missing.json"),
        (2, "check matmul:size=4000000 --device cpu"),
        (3, &format!("run {wrong} saxpy:n=8")),
        (3, &format!("compare tuned {wrong} saxpy:n=8")),
        (4, &format!("check {crash} saxpy:n=8")),
        (4, "check faulty.c[FAULT=TYPO] saxpy:n=8"),
        (4, "check faulty.c[FAULT=HANG] saxpy:n=100 --timeout 500ms"),
        (4, &format!("check {crash} {wrong} saxpy:n=8")),
    ]);
    // A debug build never counts as quiet. In any other, the answer depends on the machine.
    for args in ["run gelu:n=8", "compare naive tuned gelu:n=8", "overhead transfer"] {
        let mut command = folder.command(&format!("{args} --device cpu --runs 1 --require-quiet"));
        let code = command.output().unwrap().status.code();
        assert!(
            code == Some(5) || (code == Some(0) && !cfg!(debug_assertions)),
            "{args}: {code:?}"
        );
    }
}

#[test]
fn ctrl_c_gives_130_and_keeps_the_finished_cases() {
    let folder = Folder::new();
    let mut command = folder.command("check faulty.c[FAULT=HANG] saxpy:n={8,100} --json a.json");
    let mut run = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    while !folder.path("hanging").exists() {
        assert_eq!(run.try_wait().unwrap(), None);
        std::thread::sleep(Duration::from_millis(10));
    }
    Command::new("sh").args(["-c", &format!("kill -INT {}", run.id())]).status().unwrap();
    assert_eq!(run.wait().unwrap().code(), Some(130));
    assert_eq!(Record::load(folder.path("a.json")).unwrap().results.len(), 1);
}

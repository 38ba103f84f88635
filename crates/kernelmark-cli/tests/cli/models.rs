//! `--model`.

use kernelmark::Status;
use kernelmark::record::Record;

use crate::Folder;

pub const TINY_LLAMA: &str = r#"{"architectures": ["LlamaForCausalLM"], "model_type": "llama",
    "hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 3, "num_attention_heads": 4,
    "num_key_value_heads": 2, "head_dim": 16, "vocab_size": 100, "rms_norm_eps": 1e-05}"#;

fn with_model() -> Folder {
    let folder = Folder::new();
    std::fs::create_dir(folder.path("tiny")).unwrap();
    std::fs::write(folder.path("tiny/config.json"), TINY_LLAMA).unwrap();
    folder
}

#[test]
fn a_decoder_has_a_prefill_and_a_decode_step_unless_told() {
    let folder = with_model();
    let passes = |args: &str| -> Vec<String> {
        let record = folder.record(&format!("list --model tiny{args}"));
        record.workloads.into_iter().map(|workload| workload.pass).collect()
    };
    assert_eq!(passes(""), ["prefill of 128 tokens", "decode step at context 128"]);
    assert_eq!(passes(" --decode 9 --batch 2"), ["decode step at context 9, batch 2"]);
    let listed = folder.stdout("list --model tiny/config.json --decode 9");
    let lines: Vec<String> =
        listed.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
    assert_eq!(
        lines,
        [
            "# tiny (LlamaForCausalLM), decode step at context 9",
            "rms_norm:rows=1,cols=32 7× norm",
            "matmul:m=1,n=64,k=32 3× q",
            "matmul:m=1,n=32,k=32 6× k, v",
            "attention:heads=4,kv_heads=2,kv_len=9,dim=16 3× attention",
            "matmul:m=1,n=32,k=64 3× o",
            "matmul:m=1,n=48,k=32 6× gate, up",
            "glu:n=48 3× activation",
            "matmul:m=1,n=32,k=48 3× down",
            "matmul:m=1,n=100,k=32 1× output head",
        ]
    );
}

#[test]
fn a_pattern_narrows_the_cases_and_sets_their_keys() {
    let folder = with_model();
    let record = folder.record("list matmul:tb=1 --model tiny --prefill 4 --dtype bf16");
    assert_eq!(record.results.len(), 6);
    assert!(record.results.iter().all(|result| result.case.ends_with("tb=1,dtype=bf16")));
    folder.assert_exits("list softmax --model tiny", 2, "the model runs no `softmax`");
    folder.assert_exits("list matmul:m=3 --model tiny", 2, "`m` is given twice");
    folder.assert_exits("list --prefill 4", 2, "--model");
    folder.assert_exits("list --model .", 2, "cannot read ./config.json");
}

fn calls_of(record: &Record, case: &str) -> f64 {
    record.workloads[0].kernels.iter().find(|usage| usage.case == case).unwrap().calls as f64
}

#[test]
fn a_run_shows_the_sum_of_its_kernels() {
    let folder = with_model();
    let run = "run --model tiny --prefill 4 --device cpu --runs 5 --warmup 0";
    let table = folder.stdout(&format!("{run} --json run.json"));
    let record = Record::load(folder.path("run.json")).unwrap();
    assert!(record.results.iter().all(|result| result.status == Status::Ok));
    let times = record.results.iter().map(|it| it.median_ns.unwrap() * calls_of(&record, &it.case));
    let sum = format!("sum of 9 kernels: {}", kernelmark_core::units::time(times.sum()));
    assert!(table.contains(&sum) && table.contains("not end-to-end latency"), "{sum}\n{table}");
    folder.assert_exits(&format!("{run} --filter glu"), 0, "sum of only 1 of 9 kernels");
}

#[test]
fn a_comparison_is_weighted_by_calls() {
    let folder = with_model();
    let table = folder.stdout(
        "compare naive tuned --model tiny --prefill 4 --filter n=48|norm --runs 16 --warmup 0 --json c.json",
    );
    let record = Record::load(folder.path("c.json")).unwrap();
    let (mut of_a, mut of_b) = (0.0, 0.0);
    for comparison in &record.comparisons {
        let a = record.result(&comparison.a).unwrap();
        let weight = a.median_ns.unwrap() * calls_of(&record, &a.case);
        (of_a, of_b) = (of_a + weight, of_b + weight / comparison.finding.speedup.unwrap());
    }
    let line = format!("tuned against naive, weighted by calls, {:.3}×", of_a / of_b);
    assert!(table.contains(&line), "{line}\n{table}");
}

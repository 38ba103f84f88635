//! `--model FILE.gguf`. `.ci/formats` also reads a file that the `gguf` package wrote.

use kernelmark::device::Cache;
use kernelmark::record::Record;
use kernelmark::{DType, Status};
use kernelmark_core::units::significant;

use crate::Folder;

fn text(text: &str) -> Vec<u8> {
    [&(text.len() as u64).to_le_bytes(), text.as_bytes()].concat()
}

struct Model {
    /// Each value with its type.
    keys: Vec<(&'static str, u32, Vec<u8>)>,
    tensors: Vec<(String, [u64; 2], DType)>,
}

impl Model {
    /// Two layers, whose `down` weights differ in their format, and a head that is the embedding.
    fn tiny() -> Self {
        let size = |key, size: u32| (key, 4, size.to_le_bytes().to_vec());
        let tokens = [&8u32.to_le_bytes()[..], &2u64.to_le_bytes(), &text("a"), &text("bc")];
        let keys = vec![
            ("general.architecture", 8, text("llama")),
            size("llama.embedding_length", 32),
            size("llama.block_count", 2),
            size("llama.feed_forward_length", 256),
            size("llama.attention.head_count", 4),
            size("llama.expert_count", 0),
            ("llama.attention.layer_norm_rms_epsilon", 6, 1e-5f32.to_le_bytes().to_vec()),
            ("tokenizer.ggml.tokens", 9, tokens.concat()),
        ];
        let mut tensors = vec![("token_embd.weight".to_owned(), [32, 50], DType::Q8_0)];
        for (layer, down) in [DType::Q6K, DType::Q4K].into_iter().enumerate() {
            let mut add = |name, sides, dtype| {
                tensors.push((format!("blk.{layer}.{name}.weight"), sides, dtype));
            };
            for name in ["attn_q", "attn_k", "attn_v", "attn_output"] {
                add(name, [32, 32], DType::Q4_0);
            }
            add("ffn_gate", [32, 256], DType::Q4_0);
            add("ffn_up", [32, 256], DType::Q4_0);
            add("ffn_down", [256, 32], down);
        }
        Self { keys, tensors }
    }

    fn bytes(&self) -> Vec<u8> {
        let counts = [self.tensors.len(), self.keys.len()].map(|it| (it as u64).to_le_bytes());
        let mut bytes = [&b"GGUF"[..], &3u32.to_le_bytes(), &counts.concat()].concat();
        for (key, kind, value) in &self.keys {
            bytes.extend([&text(key)[..], &kind.to_le_bytes(), value].concat());
        }
        let mut offset = 0u64;
        for (name, [k, n], dtype) in &self.tensors {
            bytes.extend(
                [&text(name)[..], &2u32.to_le_bytes(), &k.to_le_bytes(), &n.to_le_bytes()].concat(),
            );
            // A type that GGUF lacks stands for iq4_xs.
            bytes.extend(dtype.format().gguf.unwrap_or(23).to_le_bytes());
            bytes.extend(offset.to_le_bytes());
            offset += dtype.bytes_for((k * n) as usize).next_multiple_of(32) as u64;
        }
        bytes.resize(bytes.len().next_multiple_of(32) + offset as usize, 0);
        bytes
    }
}

fn with_file(name: &str, bytes: &[u8]) -> Folder {
    let folder = Folder::new();
    std::fs::write(folder.path(name), bytes).unwrap();
    folder
}

#[test]
fn each_weight_has_its_own_format() {
    for name in ["tiny.gguf", "sha256-0a1b"] {
        let listed = with_file(name, &Model::tiny().bytes())
            .stdout(&format!("list --model {name} --decode 9"));
        let lines =
            listed.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" "));
        assert_eq!(
            lines.skip(1).collect::<Vec<_>>(),
            [
                "rms_norm:rows=1,cols=32 5× norm",
                "linear:m=1,n=32,k=32,weights=q4_0 8× q, k, v, o",
                "attention:heads=4,kv_len=9,dim=8 2× attention",
                "linear:m=1,n=256,k=32,weights=q4_0 4× gate, up",
                "glu:n=256 2× activation",
                "linear:m=1,n=32,k=256,weights=q6_k 1× down",
                "linear:m=1,n=32,k=256,weights=q4_k 1× down",
                "linear:m=1,n=50,k=32,weights=q8_0 1× output head",
            ]
        );
    }
}

#[test]
fn a_decode_step_has_cold_weights_and_adds_up_to_tokens_a_second() {
    let folder = with_file("tiny.gguf", &Model::tiny().bytes());
    let args = "--model tiny.gguf --decode 9 --batch 2 --device cpu";
    let table =
        folder.stdout(&format!("run {args} --kernel naive --runs 2 --warmup 0 --json run.json"));
    let record = Record::load(folder.path("run.json")).unwrap();
    let mut total_ns = 0.0;
    for (result, usage) in record.results.iter().zip(&record.workloads[0].kernels) {
        let is_streamed = ["linear", "attention"].contains(&result.pattern.as_str());
        assert_eq!((result.status, result.cache == Cache::Cold), (Status::Ok, is_streamed));
        total_ns += result.median_ns.unwrap() * usage.calls as f64;
    }
    let rate = format!(", or {} tokens a second", significant(2e9 / total_ns));
    assert!(table.contains("sum of 8 kernels") && table.contains(&rate), "{rate}\n{table}");
    let chosen =
        folder.record(&format!("run {args} --filter q6_k --runs 2 --warmup 0 --cache warm"));
    assert!(chosen.results.iter().all(|result| result.cache == Cache::Warm));
}

#[test]
fn a_cut_or_absurd_file_is_refused() {
    let whole = Model::tiny().bytes();
    let patched = |at: usize, bytes: &[u8]| {
        let mut file = whole.clone();
        file[at..][..bytes.len()].copy_from_slice(bytes);
        file
    };
    let changed = |change: &dyn Fn(&mut Model)| {
        let mut model = Model::tiny();
        change(&mut model);
        model.bytes()
    };
    let endless = [&8u32.to_le_bytes()[..], &u64::MAX.to_le_bytes()].concat();
    let cut = [0, 3, 20, 100, 700, whole.len() - 1].map(|len| (whole[..len].to_vec(), "cut short"));
    for (bytes, words) in cut.into_iter().chain([
        (b"version https://git-lfs".to_vec(), "does not start with `GGUF`"),
        (patched(4, &[0, 0, 0, 3]), "big-endian"),
        (patched(4, &[1]), "GGUF version 1"),
        (patched(8, &[255; 8]), "tensors, and the limit is 65536"),
        (patched(16, &[255; 8]), "keys, and the limit is 65536"),
        (patched(24, &[255; 8]), "the limit of 128 MiB"),
        (changed(&|it| it.keys[7].2.clone_from(&endless)), "key `tokenizer.ggml.tokens`"),
        (changed(&|it| it.keys[7].2[0] = 9), "a list cannot hold the type 9"),
        (changed(&|it| it.keys[0].2 = text("mamba")), "unknown architecture `mamba`"),
        (changed(&|it| it.keys[2].2 = vec![255; 4]), "`llama.block_count` is 4294967295"),
        (changed(&|it| it.keys[2].2[2] = 16), "no tensor `blk.2.attn_q.weight`"),
        (changed(&|it| it.keys.push(("general.alignment", 0, vec![0]))), "is not a size"),
        (changed(&|it| it.keys.push(("split.count", 0, vec![3]))), "one of a model's 3 parts"),
        (
            changed(&|it| it.tensors[1].1 = [32, 64]),
            "is [32, 64], but the metadata makes it [32, 32]",
        ),
        (changed(&|it| it.tensors[1].2 = DType::U8), "`blk.0.attn_q.weight` is in an IQ format"),
    ]) {
        with_file("bad.gguf", &bytes).assert_exits("list --model bad.gguf", 2, words);
    }
}

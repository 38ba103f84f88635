use serde_json::{Value, json};

use super::*;

fn passes(config: &Value, phases: &[Phase]) -> Result<Vec<ModelWorkload>> {
    let request = Request { phases: phases.to_vec(), batch: 1, dtype: DType::F32, texts: &[] };
    let passes =
        super::passes(Config::parse(config.to_string().as_bytes())?, None, "model", &request)?;
    Ok(passes.into_iter().map(|(_, workload)| workload).collect())
}

fn llama(
    kind: &str,
    [hidden, inner, layers, heads, kv_heads, vocab]: [u64; 6],
    more: Value,
) -> Value {
    let mut config = json!({
        "model_type": kind, "hidden_size": hidden, "intermediate_size": inner,
        "num_hidden_layers": layers, "num_attention_heads": heads,
        "num_key_value_heads": kv_heads, "vocab_size": vocab,
    });
    config.as_object_mut().unwrap().extend(more.as_object().cloned().unwrap_or_default());
    config
}

fn base_encoder(kind: &str, class: &str) -> Value {
    llama(
        kind,
        [768, 3072, 12, 12, 12, 30522],
        json!({"architectures": [class], "num_labels": 1000}),
    )
}

/// The weights that the cases hold: each product's, and each norm's.
fn weights(workload: &ModelWorkload) -> u64 {
    use kernelmark::ToProblem;
    let of = |usage: &kernelmark::record::Usage| {
        let problem = usage.case.parse::<Case>().unwrap().to_problem().unwrap();
        let size = |key| problem.size(key).unwrap() as u64;
        usage.calls
            * match problem.pattern() {
                "matmul" => size("n") * size("k"),
                "rms_norm" => size("cols"),
                "layer_norm" => 2 * size("cols"),
                _ => 0,
            }
    };
    workload.kernels.iter().map(of).sum()
}

#[test]
fn the_cases_hold_exactly_the_published_parameters() {
    let none = || Value::Null;
    let layer_biases = 4 * 768 + 3072 + 768;
    // Each with its count, and the embeddings and biases in that. A tied embedding is the head.
    for (name, config, published, others) in [
        ("SmolLM2-135M", llama("llama", [576, 1536, 30, 9, 3, 49152], none()), 134_515_008, 0),
        (
            "Llama-3-8B",
            llama("llama", [4096, 14336, 32, 32, 8, 128_256], none()),
            8_030_261_248,
            128_256 * 4096,
        ),
        (
            "Mistral-7B-v0.1",
            llama("mistral", [4096, 14336, 32, 32, 8, 32000], none()),
            7_241_732_096,
            32000 * 4096,
        ),
        (
            "Qwen2.5-0.5B",
            llama("qwen2", [896, 4864, 24, 14, 2, 151_936], none()),
            494_032_768,
            24 * (896 + 2 * 128),
        ),
        (
            "Qwen3-0.6B",
            llama("qwen3", [1024, 3072, 28, 16, 8, 151_936], json!({"head_dim": 128})),
            596_049_920,
            0,
        ),
        (
            "gemma-7b",
            llama("gemma", [3072, 24576, 28, 16, 16, 256_000], json!({"head_dim": 256})),
            8_537_680_896,
            0,
        ),
        ("gemma-2-2b", llama("gemma2", [2304, 9216, 26, 8, 4, 256_000], none()), 2_614_341_888, 0),
        (
            "gemma-3-1b",
            llama("gemma3_text", [1152, 6912, 26, 4, 1, 262_144], none()),
            999_885_952,
            0,
        ),
        (
            "Phi-3-mini",
            llama("phi3", [3072, 8192, 32, 32, 32, 32064], none()),
            3_821_079_552,
            32064 * 3072,
        ),
        (
            "gpt2",
            json!({"model_type": "gpt2", "n_embd": 768, "n_layer": 12, "n_head": 12, "n_inner": null, "vocab_size": 50257}),
            124_439_808,
            1024 * 768 + 12 * layer_biases,
        ),
        (
            "bert-base",
            base_encoder("bert", "BertModel"),
            109_482_240,
            (30522 + 512 + 2) * 768 + 12 * layer_biases + 768,
        ),
        (
            "bert-base with both heads",
            base_encoder("bert", "BertForPreTraining"),
            110_106_428,
            514 * 768 + 12 * layer_biases + 2 * 768 + 30522 + 2,
        ),
        (
            "distilbert-base",
            json!({"architectures": ["DistilBertForMaskedLM"], "dim": 768, "hidden_dim": 3072, "n_layers": 6, "n_heads": 12, "vocab_size": 30522}),
            66_985_530,
            512 * 768 + 6 * layer_biases + 768 + 30522,
        ),
        (
            "vit-base",
            base_encoder("vit", "ViTForImageClassification"),
            86_567_656,
            (197 + 1 + 1) * 768 + 12 * layer_biases + 1000,
        ),
    ] {
        for pass in passes(&config, &[]).unwrap() {
            assert_eq!(weights(&pass) + others, published, "{name}, {}", pass.pass);
        }
    }
}

fn mixtral() -> Value {
    let experts = json!({"num_local_experts": 8, "num_experts_per_tok": 2});
    llama("mixtral", [4096, 14336, 32, 32, 8, 32000], experts)
}

fn whisper_tiny() -> Value {
    json!({
        "model_type": "whisper", "d_model": 384, "vocab_size": 51865,
        "encoder_layers": 4, "encoder_attention_heads": 6, "encoder_ffn_dim": 1536,
        "decoder_layers": 4, "decoder_attention_heads": 6, "decoder_ffn_dim": 1536,
    })
}

#[test]
fn a_prefill_uses_every_parameter_and_a_decode_step_only_the_active_ones() {
    let experts = json!({"num_experts": 128, "num_experts_per_tok": 8, "moe_intermediate_size": 768, "head_dim": 128});
    let qwen = llama("qwen3_moe", [2048, 6144, 48, 32, 4, 151_936], experts);
    let whisper_others = (1500 + 448) * 384 + 2 * 384 + 12 * 3 * 384 + 8 * (1536 + 384);
    let whisper_encoder = 3 * (80 + 384) * 384 + 4 * 12 * 384 * 384 + 9 * 2 * 384;
    for (config, published, others, idle) in [
        (mixtral(), 46_702_792_704, 32000 * 4096, 32 * 6 * 3 * 4096 * 14336),
        (qwen, 30_532_122_624, 151_936 * 2048, 48 * 120 * 3 * 2048 * 768),
        (whisper_tiny(), 37_760_640, whisper_others, whisper_encoder + 4 * 2 * 384 * 384),
    ] {
        let counts: Vec<u64> = passes(&config, &[]).unwrap().iter().map(weights).collect();
        assert_eq!(counts, [published - others, published - others - idle], "{config}");
    }
}

fn calls(workload: &ModelWorkload, role: &str) -> Vec<(String, u64)> {
    let kernels = workload.kernels.iter().filter(|it| it.roles.iter().any(|own| own == role));
    kernels.map(|it| (it.case.clone(), it.calls)).collect()
}

#[test]
fn tokens_spread_evenly_over_the_experts_of_the_sparse_layers() {
    let down = |m: u64, calls| (format!("matmul:m={m},n=4096,k=14336"), calls);
    let pass = passes(&mixtral(), &[Phase::Prefill(Some(5))]).unwrap().remove(0);
    assert_eq!(calls(&pass, "expert down"), [down(2, 2 * 32), down(1, 6 * 32)]);
    let experts = json!({
        "num_experts": 4, "num_experts_per_tok": 3, "moe_intermediate_size": 24,
        "decoder_sparse_step": 2, "mlp_only_layers": [0, 3],
    });
    let config = llama("qwen3_moe", [64, 96, 6, 4, 2, 100], experts);
    let pass = passes(&config, &[Phase::Decode(9)]).unwrap().remove(0);
    assert_eq!(calls(&pass, "expert down"), [("matmul:m=1,n=64,k=24".to_owned(), 2 * 3)]);
    assert_eq!(calls(&pass, "down"), [("matmul:m=1,n=64,k=96".to_owned(), 4)]);
}

#[test]
fn a_config_that_leaves_out_its_key_heads_has_those_of_its_class() {
    for (kind, shared) in
        [("mistral", 8), ("gemma", 16), ("gemma2", 4), ("qwen2", 32), ("qwen3", 32)]
    {
        let mut config = llama(kind, [128, 128, 1, 64, 0, 100], Value::Null);
        config.as_object_mut().unwrap().remove("num_key_value_heads");
        let (case, _) = attention(&config, Phase::Decode(8)).remove(0);
        assert!(case.starts_with(&format!("attention:heads=64,kv_heads={shared},")), "{case}");
    }
}

#[test]
fn the_config_decides_whether_attention_is_causal_and_what_follows_it() {
    let both_ways =
        json!({"architectures": ["Gemma3TextModel"], "use_bidirectional_attention": true});
    let embedder = llama("gemma3_text", [64, 128, 2, 4, 2, 100], both_ways);
    assert_eq!(passes(&embedder, &[]).unwrap().len(), 1);
    assert!(!attention(&embedder, Phase::Prefill(None))[0].0.contains("causal"));

    let mut decoder = base_encoder("bert", "BertLMHeadModel");
    decoder["is_decoder"] = true.into();
    let pass = passes(&decoder, &[]).unwrap().remove(0);
    assert!(calls(&pass, "attention")[0].0.ends_with("causal=1"));
    assert_eq!([calls(&pass, "pooler").len(), calls(&pass, "output head").len()], [0, 1]);

    decoder["auto_map"] = json!({"AutoModel": "modeling_bert.JinaBertModel"});
    assert!(passes(&decoder, &[]).unwrap()[0].notes.iter().any(|it| it.contains("auto_map")));
    assert_eq!(
        attention(&whisper_tiny(), Phase::Decode(9)),
        [9, 1500].map(|keys| (format!("attention:heads=6,kv_len={keys},dim=64"), 4))
    );
}

fn attention(config: &Value, phase: Phase) -> Vec<(String, u64)> {
    let kernels = passes(config, &[phase]).unwrap().remove(0).kernels.into_iter();
    kernels.filter(|it| it.case.starts_with("attention")).map(|it| (it.case, it.calls)).collect()
}

#[test]
fn attention_has_the_models_heads_and_windows() {
    let case = |keys: &str, calls| (format!("attention:heads=8,kv_heads=4,{keys}"), calls);
    let gemma = |kind| llama(kind, [64, 128, 26, 8, 4, 100], json!({"sliding_window": 512}));
    assert_eq!(
        attention(&gemma("gemma2"), Phase::Decode(600)),
        [case("kv_len=512,dim=256", 13), case("kv_len=600,dim=256", 13)]
    );
    assert_eq!(
        attention(&gemma("gemma3_text"), Phase::Decode(600)),
        [case("kv_len=512,dim=256", 22), case("kv_len=600,dim=256", 4)]
    );
    assert_eq!(attention(&gemma("mistral"), Phase::Decode(600)), [case("kv_len=512,dim=8", 26)]);
    assert_eq!(attention(&gemma("qwen2"), Phase::Decode(600)), [case("kv_len=600,dim=8", 26)]);
    assert_eq!(
        attention(&gemma("gemma2"), Phase::Prefill(Some(16))),
        [case("q_len=16,kv_len=16,dim=256,causal=1", 26)]
    );
    assert_eq!(
        attention(&base_encoder("vit", "ViTModel"), Phase::Prefill(None)),
        [("attention:heads=12,q_len=197,kv_len=197,dim=64".to_owned(), 12)]
    );
}

#[test]
fn a_bad_config_is_refused_by_name() {
    let with = |more| llama("llama", [64, 128, 2, 4, 2, 100], more);
    for (config, message) in [
        (
            json!({"model_type": "mamba", "architectures": ["MambaForCausalLM"]}),
            "unknown architecture `MambaForCausalLM` (model_type `mamba`)",
        ),
        (
            json!({"architectures": ["Qwen2MoeForCausalLM"]}),
            "unknown architecture `Qwen2MoeForCausalLM`",
        ),
        (json!({"bos_token": "<s>"}), "it has no `model_type` and no `architectures`"),
        (with(json!({"hidden_act": "silo"})), "unknown activation `silo`"),
        (with(json!({"hidden_size": null})), "`hidden_size` is missing"),
        (with(json!({"num_attention_heads": 0})), "`num_attention_heads` is 0"),
        (with(json!({"hidden_size": 1e30})), "`hidden_size` is 1e+30"),
        (
            with(json!({"num_key_value_heads": 3})),
            "4 attention heads cannot share 3 key and value heads evenly",
        ),
    ] {
        assert_eq!(passes(&config, &[]).unwrap_err().message(), message);
    }
    let encoder = passes(&base_encoder("bert", "BertModel"), &[Phase::Decode(8)]);
    assert_eq!(encoder.unwrap_err().message(), "BertModel is an encoder, and has no decode step");
}

#[test]
fn a_model_is_named_after_its_file_or_folder() {
    for (path, name) in [
        ("a/gpt2.json", "gpt2"),
        ("hub/models--org--name/snapshots/0a1b/name-Q4_0.gguf", "name-Q4_0"),
        ("a/Qwen2.5-0.5B/config.json", "Qwen2.5-0.5B"),
        ("hub/models--org--name/snapshots/0a1b/config.json", "org/name"),
    ] {
        assert_eq!(config::model_name(Path::new(path)), name);
    }
}

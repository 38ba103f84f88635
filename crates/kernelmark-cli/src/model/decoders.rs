//! Models that write a token at a time: the Llama family and GPT-2.

use std::collections::HashSet;

use kernelmark::{Error, Result};

use super::config::Config;
use super::pass::{Heads, Norm, Pass};

/// Llama, Mistral, Mixtral, Qwen, Phi-3 and Gemma, which differ in their norms, activation, windows
/// and experts.
pub fn llama(kind: &str, config: &Config, pass: &mut Pass) -> Result<()> {
    let (hidden, inner) = (config.size(&["hidden_size"])?, config.size(&["intermediate_size"])?);
    let (layers, query) =
        (config.size(&["num_hidden_layers"])?, config.size(&["num_attention_heads"])?);
    let key_value = config.optional_size("num_key_value_heads")?.unwrap_or(query);
    if !query.is_multiple_of(key_value) {
        return Err(Error::invalid(format!(
            "{query} attention heads cannot share {key_value} key and value heads evenly"
        ))
        .with_help("make num_attention_heads a multiple of num_key_value_heads"));
    }
    let dim = match config.optional_size("head_dim")? {
        Some(dim) => dim,
        None => Heads::splitting(hidden, query).map_err(|it| it.with_help("add `head_dim`"))?.dim,
    };
    let heads = Heads { query, key_value, dim };
    let usual_eps = if matches!(kind, "mixtral" | "phi3") { 1e-5 } else { 1e-6 };
    let eps = config.number("rms_norm_eps")?.unwrap_or(usual_eps);
    let norm = Norm { pattern: "rms_norm", eps };
    let norms_per_layer = if matches!(kind, "gemma2" | "gemma3_text") { 4 } else { 2 };

    pass.norm("norm", norm, [1, hidden], norms_per_layer * layers + 1);
    if kind == "phi3" {
        pass.project("qkv", [hidden, (query + 2 * key_value) * dim], layers);
    } else {
        pass.project("q", [hidden, query * dim], layers);
        pass.project("k", [hidden, key_value * dim], layers);
        pass.project("v", [hidden, key_value * dim], layers);
    }
    if matches!(kind, "qwen3" | "qwen3_moe" | "gemma3_text") {
        pass.norm("q norm", norm, [query, dim], layers);
        pass.norm("k norm", norm, [key_value, dim], layers);
    }
    let (window, windowed) = windowed_layers(kind, config, layers)?;
    let is_causal = writes_tokens(config);
    pass.attend(heads, is_causal, window, windowed);
    pass.attend(heads, is_causal, None, layers - windowed);
    pass.project("o", [query * dim, hidden], layers);
    feed_forward(kind, config, pass, [hidden, inner], layers)?;
    pass.leave_out("the embedding look-up, rotary positions, biases and residual additions");
    if config.number("attn_logit_softcapping")?.is_some() {
        pass.leave_out("the soft cap on logits");
    }
    head(config, pass, hidden)
}

/// Whether each token sees only those before it. EmbeddingGemma's see them all.
pub fn writes_tokens(config: &Config) -> bool {
    !config.is_set("use_bidirectional_attention")
}

fn feed_forward(
    kind: &str,
    config: &Config,
    pass: &mut Pass,
    [hidden, inner]: [u64; 2],
    layers: u64,
) -> Result<()> {
    let named = config.text("hidden_activation").or(config.text("hidden_act"));
    let usual = if kind.starts_with("gemma") { "gelu_pytorch_tanh" } else { "silu" };
    let activation = named.unwrap_or(usual);
    let (sparse, of_expert) = match kind {
        "mixtral" => (layers, inner),
        "qwen3_moe" => {
            let step = config.optional_size("decoder_sparse_step")?.unwrap_or(1);
            let dense: HashSet<u64> = config.indices("mlp_only_layers").into_iter().collect();
            let sparse = (0..layers).filter(|it| (it + 1) % step == 0 && !dense.contains(it));
            (sparse.count() as u64, config.size(&["moe_intermediate_size"])?)
        }
        _ => (0, inner),
    };
    if sparse > 0 {
        let experts = config.size(&["num_experts", "num_local_experts"])?;
        let chosen = config.size(&["num_experts_per_tok"])?;
        pass.mix_experts([experts, chosen], [hidden, of_expert], activation, sparse)?;
    }
    let dense = layers - sparse;
    if kind == "phi3" {
        pass.project("gate and up", [hidden, 2 * inner], dense);
    } else {
        pass.project("gate", [hidden, inner], dense);
        pass.project("up", [hidden, inner], dense);
    }
    pass.activate(activation, true, inner, dense)?;
    pass.project("down", [inner, hidden], dense);
    Ok(())
}

/// The sliding window, and how many layers have it.
fn windowed_layers(kind: &str, config: &Config, layers: u64) -> Result<(Option<u64>, u64)> {
    let is_qwen = kind.starts_with("qwen");
    let is_off = match kind {
        "llama" | "gemma" => true,
        "mixtral" | "phi3" => config.optional_size("sliding_window")?.is_none(),
        _ => is_qwen && !config.is_set("use_sliding_window"),
    };
    if is_off || config.is_null("sliding_window") {
        return Ok((None, 0));
    }
    let windowed = match (config.texts("layer_types"), kind) {
        (Some(types), _) => types.iter().filter(|it| **it == "sliding_attention").count() as u64,
        (None, "gemma2") => layers.div_ceil(2),
        (None, "gemma3_text") => {
            layers - layers / config.optional_size("sliding_window_pattern")?.unwrap_or(6)
        }
        (None, "qwen2" | "qwen3") => {
            layers.saturating_sub(config.number("max_window_layers")?.unwrap_or(28.0) as u64)
        }
        (None, _) => layers,
    };
    Ok((Some(config.optional_size("sliding_window")?.unwrap_or(4096)), windowed.min(layers)))
}

pub fn gpt2(_: &str, config: &Config, pass: &mut Pass) -> Result<()> {
    let hidden = config.size(&["n_embd", "hidden_size"])?;
    let layers = config.size(&["n_layer", "num_hidden_layers"])?;
    let heads = Heads::splitting(hidden, config.size(&["n_head", "num_attention_heads"])?)?;
    let inner = config.optional_size("n_inner")?.unwrap_or(4 * hidden);
    let norm = Norm::layer(config.number("layer_norm_epsilon")?.unwrap_or(1e-5));

    pass.norm("norm", norm, [1, hidden], 2 * layers + 1);
    pass.project("qkv", [hidden, 3 * hidden], layers);
    pass.attend(heads, true, None, layers);
    pass.project("o", [hidden, hidden], layers);
    pass.project("up", [hidden, inner], layers);
    pass.activate(config.text("activation_function").unwrap_or("gelu_new"), false, inner, layers)?;
    pass.project("down", [inner, hidden], layers);
    pass.leave_out("the embedding look-up, biases and residual additions");
    pass.mind_positions(config.optional_size("n_positions")?);
    head(config, pass, hidden)
}

fn head(config: &Config, pass: &mut Pass, hidden: u64) -> Result<()> {
    let writes = ["ForCausalLM", "LMHeadModel", "DoubleHeadsModel", "ForConditionalGeneration"];
    if !writes.iter().any(|end| pass.class.ends_with(end)) {
        return pass.task_head(config, pass.rows(), hidden);
    }
    pass.project("output head", [hidden, config.size(&["vocab_size"])?], 1);
    Ok(())
}

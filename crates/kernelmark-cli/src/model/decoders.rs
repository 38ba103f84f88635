//! Models that write a token at a time: the Llama family and GPT-2.

use kernelmark::{Error, Result};

use super::config::Config;
use super::pass::{Heads, Norm, Pass};

/// Llama, Mistral, Qwen and Gemma, which differ in their norms, activation and windows.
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
    let norm = Norm { pattern: "rms_norm", eps: config.number("rms_norm_eps")?.unwrap_or(1e-6) };
    let norms_per_layer = if matches!(kind, "gemma2" | "gemma3_text") { 4 } else { 2 };

    pass.norm("norm", norm, [1, hidden], norms_per_layer * layers + 1);
    pass.project("q", [hidden, query * dim], layers);
    pass.project("k", [hidden, key_value * dim], layers);
    pass.project("v", [hidden, key_value * dim], layers);
    if matches!(kind, "qwen3" | "gemma3_text") {
        pass.norm("q norm", norm, [query, dim], layers);
        pass.norm("k norm", norm, [key_value, dim], layers);
    }
    let (window, windowed) = windowed_layers(kind, config, layers)?;
    pass.attend(heads, true, window, windowed);
    pass.attend(heads, true, None, layers - windowed);
    pass.project("o", [query * dim, hidden], layers);
    pass.project("gate", [hidden, inner], layers);
    pass.project("up", [hidden, inner], layers);
    let named = config.text("hidden_activation").or(config.text("hidden_act"));
    let usual = if kind.starts_with("gemma") { "gelu_pytorch_tanh" } else { "silu" };
    pass.activate(named.unwrap_or(usual), true, inner, layers)?;
    pass.project("down", [inner, hidden], layers);
    pass.leave_out("the embedding look-up, rotary positions, biases and residual additions");
    if config.number("attn_logit_softcapping")?.is_some() {
        pass.leave_out("the soft cap on logits");
    }
    head(config, pass, hidden)
}

/// The sliding window, and how many layers have it.
fn windowed_layers(kind: &str, config: &Config, layers: u64) -> Result<(Option<u64>, u64)> {
    let is_qwen = kind.starts_with("qwen");
    let is_off =
        matches!(kind, "llama" | "gemma") || (is_qwen && !config.is_set("use_sliding_window"));
    if is_off || config.is_null("sliding_window") {
        return Ok((None, 0));
    }
    let windowed = match (config.texts("layer_types"), kind) {
        (Some(types), _) => types.iter().filter(|it| **it == "sliding_attention").count() as u64,
        (None, "gemma2") => layers.div_ceil(2),
        (None, "gemma3_text") => {
            layers - layers / config.optional_size("sliding_window_pattern")?.unwrap_or(6)
        }
        (None, _) if is_qwen => {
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

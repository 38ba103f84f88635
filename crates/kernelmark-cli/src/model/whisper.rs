//! Whisper: an encoder of 30 seconds of sound, and a decoder that attends to what it made.

use kernelmark::Result;

use super::config::Config;
use super::pass::{Heads, Norm, Pass, Phase};

const NORM: Norm = Norm { pattern: "layer_norm", eps: 1e-5 };

/// A prefill encodes the sound and then reads the prompt. A decode step runs only the decoder.
pub fn whisper(_: &str, config: &Config, pass: &mut Pass) -> Result<()> {
    let hidden = config.size(&["d_model"])?;
    let frames = config.optional_size("max_source_positions")?.unwrap_or(1500);
    let (layers, inner) = (config.size(&["decoder_layers"])?, config.size(&["decoder_ffn_dim"])?);
    let heads = Heads::splitting(hidden, config.size(&["decoder_attention_heads"])?)?;
    let activation = config.text("activation_function").unwrap_or("gelu");
    pass.leave_out("the embedding look-up, biases and residual additions");
    if matches!(pass.phase, Phase::Prefill(_)) {
        let prompt = std::mem::replace(&mut pass.tokens, frames);
        encoder(config, pass, hidden, activation)?;
        if pass.class.ends_with("ForAudioClassification") {
            pass.leave_out("the head of WhisperForAudioClassification");
            return Ok(());
        }
        // Every later step reuses these.
        pass.project("cross k", [hidden; 2], layers);
        pass.project("cross v", [hidden; 2], layers);
        pass.tokens = prompt;
    }
    pass.norm("norm", NORM, [1, hidden], 3 * layers + 1);
    ["q", "k", "v"].into_iter().for_each(|role| pass.project(role, [hidden; 2], layers));
    pass.attend(heads, true, None, layers);
    ["o", "cross q"].into_iter().for_each(|role| pass.project(role, [hidden; 2], layers));
    pass.attend_to("cross attention", heads, frames, false, layers);
    pass.project("cross o", [hidden; 2], layers);
    pass.project("up", [hidden, inner], layers);
    pass.activate(activation, false, inner, layers)?;
    pass.project("down", [inner, hidden], layers);
    pass.mind_positions(config.optional_size("max_target_positions")?);
    if pass.class.ends_with("ForConditionalGeneration") {
        pass.project("output head", [hidden, config.size(&["vocab_size"])?], 1);
        return Ok(());
    }
    pass.task_head(config, pass.batch, hidden)
}

fn encoder(config: &Config, pass: &mut Pass, hidden: u64, activation: &str) -> Result<()> {
    let (layers, inner) = (config.size(&["encoder_layers"])?, config.size(&["encoder_ffn_dim"])?);
    let heads = Heads::splitting(hidden, config.size(&["encoder_attention_heads"])?)?;
    // Two convolutions of width 3, as products. The second has a stride of 2.
    let bins = config.optional_size("num_mel_bins")?.unwrap_or(80);
    pass.project_rows("convolution", 2 * pass.rows(), [3 * bins, hidden], 1);
    pass.activate("gelu", false, 2 * hidden, 1)?;
    pass.project("convolution", [3 * hidden, hidden], 1);
    pass.activate("gelu", false, hidden, 1)?;
    pass.norm("encoder norm", NORM, [1, hidden], 2 * layers + 1);
    pass.project("encoder q, k, v, o", [hidden; 2], 4 * layers);
    pass.attend_to("encoder attention", heads, pass.tokens, false, layers);
    pass.project("encoder up", [hidden, inner], layers);
    pass.activate(activation, false, inner, layers)?;
    pass.project("encoder down", [inner, hidden], layers);
    Ok(())
}

//! Models that read a whole input at once: BERT, DistilBERT and ViT.

use kernelmark::{Error, Result};

use super::config::{Config, MAX_SIZE};
use super::pass::{Heads, Norm, Pass, Phase};

/// The layers that all three have.
struct Stack<'a> {
    hidden: u64,
    inner: u64,
    layers: u64,
    heads: u64,
    activation: &'a str,
    norm: Norm,
    is_causal: bool,
}

impl<'a> Stack<'a> {
    /// DistilBERT has its own name for each size.
    fn read(config: &'a Config) -> Result<Self> {
        Ok(Self {
            hidden: config.size(&["hidden_size", "dim"])?,
            inner: config.size(&["intermediate_size", "hidden_dim"])?,
            layers: config.size(&["num_hidden_layers", "n_layers"])?,
            heads: config.size(&["num_attention_heads", "n_heads"])?,
            activation: config.text("activation").or(config.text("hidden_act")).unwrap_or("gelu"),
            norm: Norm::layer(config.number("layer_norm_eps")?.unwrap_or(1e-12)),
            is_causal: config.is_set("is_decoder"),
        })
    }

    fn run(&self, pass: &mut Pass) -> Result<()> {
        let Self { hidden, inner, layers, .. } = *self;
        // The odd one follows the embeddings in BERT, and the last layer in ViT.
        pass.norm("norm", self.norm, [1, hidden], 2 * layers + 1);
        ["q", "k", "v"].into_iter().for_each(|role| pass.project(role, [hidden; 2], layers));
        pass.attend(Heads::splitting(hidden, self.heads)?, self.is_causal, None, layers);
        pass.project("o", [hidden; 2], layers);
        pass.project("up", [hidden, inner], layers);
        pass.activate(self.activation, false, inner, layers)?;
        pass.project("down", [inner, hidden], layers);
        pass.leave_out("the embedding look-up, biases and residual additions");
        Ok(())
    }
}

/// BERT, with RoBERTa and DistilBERT.
pub fn bert(kind: &str, config: &Config, pass: &mut Pass) -> Result<()> {
    let stack = Stack::read(config)?;
    let (hidden, class) = (stack.hidden, pass.class.clone());
    stack.run(pass)?;
    pass.mind_positions(config.optional_size("max_position_embeddings")?);
    let is_pretraining = class.ends_with("ForPreTraining");
    let predicts_words = is_pretraining
        || ["ForMaskedLM", "ForCausalLM", "LMHeadModel"].iter().any(|end| class.ends_with(end));
    if config.is_set("add_cross_attention") {
        pass.leave_out("the attention to an encoder");
    }
    let pools = class.ends_with("ForSequenceClassification")
        || is_pretraining
        || (class.ends_with("Model") && !predicts_words && kind != "distilbert");
    if pools {
        pass.project_rows("pooler", pass.batch, [hidden; 2], 1);
    }
    if !predicts_words {
        return pass.task_head(config, pass.batch, hidden);
    }
    pass.project("head transform", [hidden; 2], 1);
    pass.activate(stack.activation, false, hidden, 1)?;
    pass.norm("norm", stack.norm, [1, hidden], 1);
    pass.project("output head", [hidden, config.size(&["vocab_size"])?], 1);
    pass.project_rows("next sentence", pass.batch, [hidden, 2], is_pretraining.into());
    Ok(())
}

pub fn vit(_: &str, config: &Config, pass: &mut Pass) -> Result<()> {
    let stack = Stack::read(config)?;
    let (image, patch) = (config.sides("image_size", 224)?, config.sides("patch_size", 16)?);
    let patches = (image[0] / patch[0]) * (image[1] / patch[1]);
    if !(1..MAX_SIZE).contains(&patches) {
        return Err(Error::invalid(format!("the image has {patches} patches"))
            .with_help("correct `image_size` or `patch_size`"));
    }
    // The image decides the length: a token for each patch, and one for the class.
    if pass.phase == Phase::Prefill(None) {
        pass.tokens = patches + 1;
    }
    // A convolution whose stride is its size is a product with each patch as a row.
    let features = config.optional_size("num_channels")?.unwrap_or(3) * patch[0] * patch[1];
    let rows = pass.batch * (pass.tokens - 1).max(1);
    pass.project_rows("patch embedding", rows, [features, stack.hidden], 1);
    stack.run(pass)?;
    if pass.class.ends_with("Model") {
        pass.project_rows("pooler", pass.batch, [stack.hidden; 2], 1);
    }
    pass.task_head(config, pass.batch, stack.hidden)
}

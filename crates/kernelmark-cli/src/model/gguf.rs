//! A GGUF file as a model: the config that its metadata stands for, and the format of each weight.

use std::fs::File;
use std::io::{BufReader, Read};
use std::path::Path;

use kernelmark::{DType, Error, Result};
use serde_json::{Map, Value};

use super::config::Config;
use super::gguf_header::{Header, MAGIC, TensorInfo};

/// Each `general.architecture`, with its `model_type`. Mistral and Mixtral call themselves `llama`.
const ARCHITECTURES: [(&str, &str); 9] = [
    ("llama", "llama"),
    ("qwen2", "qwen2"),
    ("qwen3", "qwen3"),
    ("qwen3moe", "qwen3_moe"),
    ("phi3", "phi3"),
    ("gemma", "gemma"),
    ("gemma2", "gemma2"),
    ("gemma3", "gemma3_text"),
    ("gpt2", "gpt2"),
];

/// Each key after the architecture's name, with its name in a config.
const SIZES: [(&str, &str); 12] = [
    ("embedding_length", "hidden_size"),
    ("block_count", "num_hidden_layers"),
    ("feed_forward_length", "intermediate_size"),
    ("feed_forward_length", "n_inner"),
    ("context_length", "n_positions"),
    ("expert_feed_forward_length", "moe_intermediate_size"),
    ("expert_count", "num_local_experts"),
    ("expert_used_count", "num_experts_per_tok"),
    ("attention.head_count", "num_attention_heads"),
    ("attention.head_count_kv", "num_key_value_heads"),
    ("attention.key_length", "head_dim"),
    ("attention.sliding_window", "sliding_window"),
];
const NUMBERS: [(&str, &str); 3] = [
    ("attention.layer_norm_rms_epsilon", "rms_norm_eps"),
    ("attention.layer_norm_epsilon", "layer_norm_epsilon"),
    ("attn_logit_softcapping", "attn_logit_softcapping"),
];
const ALWAYS: [&str; 4] =
    ["embedding_length", "block_count", "feed_forward_length", "attention.head_count"];

/// Each role of a product in a layer, with the name of its weight.
const WEIGHTS: [(&str, &str); 13] = [
    ("q", "attn_q"),
    ("k", "attn_k"),
    ("v", "attn_v"),
    ("qkv", "attn_qkv"),
    ("o", "attn_output"),
    ("gate", "ffn_gate"),
    ("up", "ffn_up"),
    ("gate and up", "ffn_up"),
    ("down", "ffn_down"),
    ("router", "ffn_gate_inp"),
    ("expert gate", "ffn_gate_exps"),
    ("expert up", "ffn_up_exps"),
    ("expert down", "ffn_down_exps"),
];
const EMBEDDING: &str = "token_embd.weight";
const HEAD: &str = "output.weight";

pub struct Gguf(Header);

/// By its name, or by its first bytes, since Ollama and the Hub's cache name files by a hash.
pub fn is_gguf(file: &Path) -> bool {
    let mut start = [0; 4];
    file.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("gguf"))
        || (file.is_file()
            && File::open(file).and_then(|mut file| file.read_exact(&mut start)).is_ok()
            && start == MAGIC)
}

impl Gguf {
    pub fn read(file: &Path) -> Result<Self> {
        let opened = File::open(file).and_then(|file| Ok((file.metadata()?.len(), file)));
        let (len, file) =
            opened.map_err(|error| Error::invalid("cannot read it").because(error))?;
        let header = Header::read(BufReader::new(file), len)?;
        if let Some(parts) = header.metadata.get("split.count").filter(|it| it.as_u64() > Some(1)) {
            return Err(Error::invalid(format!("it is one of a model's {parts} parts"))
                .with_help("join them with `llama-gguf-split --merge`"));
        }
        Ok(Self(header))
    }

    pub fn config(&self) -> Result<Config> {
        let own = Config::of(self.0.metadata.clone());
        let architecture = own.text("general.architecture").unwrap_or_default();
        let known = ARCHITECTURES.iter().find(|known| known.0 == architecture);
        let &(_, mut kind) = known.ok_or_else(|| {
            Error::invalid(format!("unknown architecture `{architecture}`")).with_help(format!(
                "the known ones are {}; for another, list its shapes in a table for --shapes",
                ARCHITECTURES.map(|known| known.0).join(", ")
            ))
        })?;
        let key = |name: &str| format!("{architecture}.{name}");
        for name in ALWAYS {
            own.size(&[&key(name)])?;
        }
        // Null, because a size that is left out here never has the default of Transformers' class.
        let mut config = Map::from_iter([("num_key_value_heads".to_owned(), Value::Null)]);
        for (name, usual) in SIZES {
            // Converters write 0 for a window or for experts that the model does not have.
            if own.number(&key(name))?.is_some_and(|size| size > 0.0) {
                config.insert(usual.to_owned(), own.size(&[&key(name)])?.into());
            }
        }
        for (name, usual) in NUMBERS {
            config.insert(usual.to_owned(), own.number(&key(name))?.into());
        }
        config.entry("head_dim").or_insert(Value::Null);
        if kind == "llama" && config.contains_key("num_local_experts") {
            kind = "mixtral";
        }
        let is_bidirectional = self.0.metadata.get(&key("attention.causal")) == Some(&false.into());
        config.insert("use_bidirectional_attention".to_owned(), is_bidirectional.into());
        config
            .insert("vocab_size".to_owned(), self.tensor(EMBEDDING)?.sides.get(1).copied().into());
        config.insert("model_type".to_owned(), kind.into());
        Ok(Config::of(config))
    }

    fn tensor(&self, name: &str) -> Result<&TensorInfo> {
        self.0.tensors.get(name).ok_or_else(|| {
            Error::invalid(format!("it has no tensor `{name}`"))
                .with_help("give a whole model, converted by a recent llama.cpp")
        })
    }

    /// The formats of the weights that a role has in `layers` layers, each with how many have it.
    /// Every one must be `k` by `n`, or be experts of that size.
    pub fn formats(&self, role: &str, [k, n]: [u64; 2], layers: u64) -> Result<Vec<(DType, u64)>> {
        let name = |layer: u64| match WEIGHTS.iter().find(|known| known.0 == role) {
            Some((_, weight)) => format!("blk.{layer}.{weight}.weight"),
            // The only product outside the layers is the head, which may be tied to the embedding.
            None if self.0.tensors.contains_key(HEAD) => HEAD.to_owned(),
            None => EMBEDDING.to_owned(),
        };
        let mut formats: Vec<(DType, u64)> = Vec::new();
        for name in (0..layers).map(name) {
            let tensor = self.tensor(&name)?;
            if !tensor.sides.starts_with(&[k, n]) {
                let sides = &tensor.sides;
                return Err(Error::invalid(format!(
                    "tensor `{name}` is {sides:?}, but the metadata makes it [{k}, {n}]"
                ))
                .with_help("list the model's shapes in a table for --shapes"));
            }
            let format = tensor.dtype().filter(|dtype| dtype.is_for_weights());
            let format = format.ok_or_else(|| unknown_format(&name, tensor.ggml_type))?;
            match formats.iter_mut().find(|known| known.0 == format) {
                Some(known) => known.1 += 1,
                None => formats.push((format, 1)),
            }
        }
        Ok(formats)
    }
}

fn unknown_format(tensor: &str, ggml_type: u32) -> Error {
    let format = match ggml_type {
        16..=19 | 21..=23 | 29 => format!("an IQ format (ggml type {ggml_type})"),
        _ => format!("ggml type {ggml_type}"),
    };
    let known = DType::ALL.iter().filter(|dtype| dtype.is_for_weights()).map(|dtype| dtype.name());
    Error::invalid(format!("tensor `{tensor}` is in {format}, which kernelmark lacks")).with_help(
        format!("take a file in other formats: {}", known.collect::<Vec<_>>().join(", ")),
    )
}

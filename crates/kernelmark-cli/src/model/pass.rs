//! One pass through a model, written down a kernel at a time.

use kernelmark::record::ModelWorkload;
use kernelmark::{Error, Result};
use kernelmark_core::suggest::unknown;
use kernelmark_core::units::count;

use super::config::Config;

const TANH_GELU: &[&str] =
    &["gelu_new", "gelu_fast", "gelu_accurate", "gelu_pytorch_tanh", "gelu_python_tanh"];
const ERF_GELU: &[&str] = &["gelu", "gelu_python"];
const SILU: &[&str] = &["silu", "swish"];
const OTHER_ACTIVATIONS: &[&str] = &[
    "relu",
    "relu2",
    "relu6",
    "leaky_relu",
    "prelu",
    "quick_gelu",
    "gelu_10",
    "hardswish",
    "mish",
    "sigmoid",
    "tanh",
    "linear",
];

/// What is asked of the model.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Phase {
    /// This many tokens at once, or the model's usual number.
    Prefill(Option<u64>),
    /// One token, which attends to this many.
    Decode(u64),
}

/// The sizes of one attention layer.
#[derive(Clone, Copy)]
pub struct Heads {
    pub query: u64,
    pub key_value: u64,
    pub dim: u64,
}

impl Heads {
    /// Heads that share out the hidden size, each with its own keys.
    pub fn splitting(hidden: u64, heads: u64) -> Result<Self> {
        if !hidden.is_multiple_of(heads) {
            return Err(Error::invalid(format!(
                "the hidden size, {hidden}, does not split into {heads} heads"
            ))
            .with_help("correct one of them"));
        }
        Ok(Self { query: heads, key_value: heads, dim: hidden / heads })
    }
}

pub struct Pass {
    pub phase: Phase,
    /// The sequences that go through together.
    pub batch: u64,
    /// The tokens of each that are computed.
    pub tokens: u64,
    /// The model's class, such as `BertForMaskedLM`. It decides what follows the last layer.
    pub class: String,
    /// Each kernel's role, its work, and the layers that call it once.
    pub kernels: Vec<(&'static str, Work, u64)>,
    pub notes: Vec<String>,
}

pub enum Work {
    /// A case as it could be typed.
    Case(String),
    /// `m` rows by a weight of `k` by `n`, whose format may differ from layer to layer. Each layer
    /// does it once for each of so many `experts`.
    Product { m: u64, k: u64, n: u64, experts: u64 },
}

pub const USUAL_TOKENS: u64 = 128;

impl Pass {
    pub fn new(phase: Phase, batch: u64, class: &str) -> Self {
        let tokens = match phase {
            Phase::Prefill(tokens) => tokens.unwrap_or(USUAL_TOKENS),
            Phase::Decode(_) => 1,
        };
        let (kernels, notes) = (Vec::new(), Vec::new());
        Self { phase, batch, tokens, class: class.to_owned(), kernels, notes }
    }

    pub fn rows(&self) -> u64 {
        self.batch * self.tokens
    }

    /// The keys that the last token attends to.
    pub fn context(&self) -> u64 {
        if let Phase::Decode(context) = self.phase { context } else { self.tokens }
    }

    fn add(&mut self, role: &'static str, case: String, calls: u64) {
        self.kernels.extend((calls > 0).then_some((role, Work::Case(case), calls)));
    }

    /// A projection of every token from `k` features to `n`.
    pub fn project(&mut self, role: &'static str, [k, n]: [u64; 2], calls: u64) {
        self.project_rows(role, self.rows(), [k, n], calls);
    }

    pub fn project_rows(&mut self, role: &'static str, m: u64, [k, n]: [u64; 2], calls: u64) {
        self.kernels.extend((calls > 0).then_some((
            role,
            Work::Product { m, k, n, experts: 1 },
            calls,
        )));
    }

    /// A router, and gated feed-forward networks of which each token goes through `chosen`.
    pub fn mix_experts(
        &mut self,
        [experts, chosen]: [u64; 2],
        [hidden, inner]: [u64; 2],
        activation: &str,
        layers: u64,
    ) -> Result<()> {
        if chosen > experts {
            return Err(Error::invalid(format!(
                "a token cannot go to {chosen} of {experts} experts"
            ))
            .with_help("correct `num_experts_per_tok`"));
        }
        self.project("router", [hidden, experts], layers);
        self.add("router softmax", format!("softmax:rows={},cols={experts}", self.rows()), layers);
        let (each, spare) = (self.rows() * chosen / experts, self.rows() * chosen % experts);
        let shares = [(each + 1, spare), (each, experts - spare)];
        for (m, experts) in shares.into_iter().filter(|it| it.0 > 0 && it.1 > 0 && layers > 0) {
            let product = |k, n| Work::Product { m, k, n, experts };
            self.kernels.push(("expert gate", product(hidden, inner), layers));
            self.kernels.push(("expert up", product(hidden, inner), layers));
            self.activate_elements(activation, true, m * inner, layers * experts)?;
            self.kernels.push(("expert down", product(inner, hidden), layers));
        }
        self.leave_out("choosing each token's experts, and mixing their results");
        if self.rows() > 1 {
            self.notes.push("tokens are taken to spread evenly over the experts".to_owned());
        }
        Ok(())
    }

    /// `pattern` over `per_token` rows of each token.
    pub fn norm(
        &mut self,
        role: &'static str,
        norm: Norm,
        [per_token, cols]: [u64; 2],
        calls: u64,
    ) {
        let (rows, Norm { pattern, eps }) = (self.rows() * per_token, norm);
        self.add(role, format!("{pattern}:rows={rows},cols={cols},eps={eps:e}"), calls);
    }

    /// Attention that sees at most `window` keys.
    pub fn attend(&mut self, heads: Heads, is_causal: bool, window: Option<u64>, calls: u64) {
        let window = window.filter(|window| *window < self.context() && calls > 0);
        let (role, kv_len) = match window {
            Some(window) if self.tokens == 1 => ("sliding attention", window),
            Some(window) => {
                self.notes.push(format!(
                    "in prefill, attention over a window of {window} is timed without the window"
                ));
                ("attention", self.context())
            }
            None => ("attention", self.context()),
        };
        self.attend_to(role, heads, kv_len, is_causal, calls);
    }

    pub fn attend_to(
        &mut self,
        role: &'static str,
        heads: Heads,
        kv_len: u64,
        is_causal: bool,
        calls: u64,
    ) {
        let (Heads { query, key_value, dim }, q_len, batch) = (heads, self.tokens, self.batch);
        // A lone query is the last, and sees every key anyway.
        let causal = u8::from(is_causal && q_len > 1);
        let case = format!(
            "attention:heads={query},kv_heads={key_value},q_len={q_len},kv_len={kv_len},\
             dim={dim},causal={causal},batch={batch}"
        );
        self.add(role, case, calls);
    }

    /// The activation that Transformers calls `name`, on `width` features of each token.
    pub fn activate(&mut self, name: &str, is_gated: bool, width: u64, calls: u64) -> Result<()> {
        self.activate_elements(name, is_gated, self.rows() * width, calls)
    }

    fn activate_elements(&mut self, name: &str, is_gated: bool, n: u64, calls: u64) -> Result<()> {
        let name = &*name.to_lowercase();
        let (is_tanh, is_erf, is_silu) =
            (TANH_GELU.contains(&name), ERF_GELU.contains(&name), SILU.contains(&name));
        let known = [TANH_GELU, ERF_GELU, SILU, OTHER_ACTIVATIONS].concat();
        let case = match is_gated {
            true if is_silu => format!("glu:n={n}"),
            // The first Gemma's config says gelu, and means the tanh form.
            true if is_tanh || is_erf => format!("glu:n={n},gelu=1"),
            false if is_tanh || is_erf => format!("gelu:n={n},tanh={}", u8::from(is_tanh)),
            _ if known.contains(&name) => {
                self.leave_out(&format!("the activation `{name}`, which has no pattern"));
                return Ok(());
            }
            _ => return Err(unknown("activation", name, known)),
        };
        self.add("activation", case, calls);
        Ok(())
    }

    /// The head of a classifier or question answerer, on `rows` of `hidden` features.
    pub fn task_head(&mut self, config: &Config, rows: u64, hidden: u64) -> Result<()> {
        let class = self.class.clone();
        if class.ends_with("ForQuestionAnswering") {
            self.project("answer head", [hidden, 2], 1);
        } else if class.ends_with("ForTokenClassification") {
            self.project("classifier", [hidden, config.labels()?], 1);
        } else if class.ends_with("Classification") {
            self.project_rows("classifier", rows, [hidden, config.labels()?], 1);
        } else if !class.ends_with("Model") {
            self.leave_out(&format!("the head of {class}"));
        }
        Ok(())
    }

    pub fn leave_out(&mut self, what: &str) {
        self.notes.push(format!("not timed: {what}"));
    }

    /// Notes a pass that is longer than the model's table of positions.
    pub fn mind_positions(&mut self, most: Option<u64>) {
        if let Some(most) = most.filter(|most| *most < self.context()) {
            self.notes.push(format!("the model itself takes at most {most} tokens"));
        }
    }

    /// The workload, still without its kernels.
    pub fn outline(&self, model: &str) -> ModelWorkload {
        let mut workload = ModelWorkload::default();
        (workload.model, workload.architecture) = (model.to_owned(), self.class.clone());
        workload.pass = match self.phase {
            Phase::Prefill(_) => {
                format!("prefill of {}", count(self.tokens as usize, "token"))
            }
            Phase::Decode(context) => format!("decode step at context {context}"),
        };
        workload.pass.extend((self.batch > 1).then(|| format!(", batch {}", self.batch)));
        workload.tokens = Some(self.rows());
        workload.notes.clone_from(&self.notes);
        workload
    }
}

#[derive(Clone, Copy)]
pub struct Norm {
    pub pattern: &'static str,
    pub eps: f64,
}

impl Norm {
    pub fn layer(eps: f64) -> Self {
        Self { pattern: "layer_norm", eps }
    }
}

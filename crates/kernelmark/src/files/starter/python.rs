//! A kernel file to start from in Python, which is a few lines of PyTorch.

use kernelmark_core::{Error, Result};

use super::{Writer, mentions, quoted};

fn body(pattern: &str, is_gated: bool) -> Option<&'static str> {
    Some(match pattern {
        "saxpy" => "out.add_(x, alpha=alpha)",
        "matmul" => "return (a.mT if ta else a) @ (b.mT if tb else b)",
        "gemv" => "return x @ b",
        "linear" => "return F.linear(x, w.to(x.dtype))",
        "softmax" => "return torch.softmax(x, dim=-1)",
        "layer_norm" => {
            "centred = x.float() - x.float().mean(-1, keepdim=True)\nvariance = centred.square().mean(-1, keepdim=True)\nreturn (centred * torch.rsqrt(variance + eps) * gamma + beta).to(x.dtype)"
        }
        "rms_norm" => "return F.rms_norm(x, gamma.shape, gamma, eps)",
        "gelu" => "return F.gelu(x, approximate=\"tanh\" if tanh else \"none\")",
        "glu" => "return (F.gelu(gate, approximate=\"tanh\") if gelu else F.silu(gate)) * x",
        "matmul_bias_relu" => "return torch.relu(a @ b + bias)",
        "ffn" if is_gated => "return (F.silu(x @ w_gate) * (x @ w_up)) @ w_down",
        "ffn" => "return F.gelu(x @ w_up) @ w_down",
        "attention" => {
            "visible = torch.ones(q_len, kv_len, dtype=torch.bool, device=query.device)\nmask = visible.tril(kv_len - q_len) if causal else None\nreturn F.scaled_dot_product_attention(query, key, value, mask, enable_gqa=True)"
        }
        "attention_block" => {
            "normed = F.rms_norm(x, gamma.shape, gamma, 1e-5)\nq, k, v = ((normed @ w).unflatten(-1, (heads, -1)).transpose(0, 1) for w in (w_q, w_k, w_v))\nmixed = F.scaled_dot_product_attention(q, k, v, is_causal=True)\nreturn x + mixed.transpose(0, 1).flatten(1) @ w_o"
        }
        _ => return None,
    })
}

impl Writer {
    pub(super) fn python(&self, file: &str) -> Result<String> {
        let name = self.pattern.name;
        let body = body(name, self.sketch.inputs.contains(&"w_gate")).ok_or_else(|| {
            Error::invalid(format!("there is no {name} in Python to start from"))
                .with_help("start from another pattern, or in C")
        })?;
        let tensors = self.sketch.inputs.iter().copied().chain(["out"]).map(|name| (name, ""));
        let keys = self.pattern.keys.iter().map(|key| match key.1 {
            kernelmark_core::patterns::Kind::Number(_) => (key.0, "f32:"),
            _ => (key.0, ""),
        });
        // A keyword argument, such as `dim=-1`, is not the key of that name.
        let is_used = |name: &str| mentions(&body.replace(&format!("{name}="), ""), name);
        let used: Vec<_> = tensors.chain(keys).filter(|it| is_used(it.0)).collect();
        let args: Vec<String> = used.iter().map(|(name, kind)| format!("{kind}{name}")).collect();
        let parameters: Vec<&str> = used.iter().map(|it| it.0).collect();
        let require = self.sketch.require.map(|it| format!("# require = [\"{it}\"]\n"));
        let imports = if body.contains("F.") { "\nimport torch.nn.functional as F" } else { "" };
        let introduction = self.introduction(file).replace("//", "#");
        Ok(format!(
            "{}# [kernelmark]\n# pattern = \"{name}\"\n{}# entry = \"kernel\"\n# args = [{}]  # tensors and numbers; it fills `out`, or returns it\n\nimport torch{imports}\n\n\ndef kernel({}):\n    {}\n",
            introduction.replace(" and slow: make it fast", ": make it faster"),
            require.unwrap_or_default(),
            quoted(args.iter().map(String::as_str)),
            parameters.join(", "),
            body.replace('\n', "\n    ")
        ))
    }
}

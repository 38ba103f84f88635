//! Each pattern as a few passes, in which `i` counts independent pieces of work.
//!
//! The bodies are C with one declaration to a statement, braces on every branch and no `?:`, which
//! is nearly WGSL too.

pub struct Sketch {
    pub summary: &'static str,
    /// The keys of a case to try.
    pub example: &'static str,
    pub inputs: &'static [&'static str],
    pub scratch: &'static [(&'static str, [&'static str; 2])],
    pub require: Option<&'static str>,
    pub passes: Vec<Pass>,
}

pub struct Pass {
    pub name: &'static str,
    pub comment: &'static str,
    /// How far `i` runs.
    pub count: &'static str,
    pub writes: &'static [&'static str],
    pub body: &'static str,
}

pub const ERF: &str = "
float t = 1.0f / (1.0f + 0.3275911f * fabsf(x));
float series = 0.254829592f + t * (-0.284496736f + t * (1.421413741f + t * (-1.453152027f + t * 1.061405429f)));
return sign(x) * (1.0f - t * series * expf(-x * x));";

const EACH_ELEMENT: &str = "Each i is one element.";
const EACH_ROW: &str = "Each i is one row.";

/// `name` is that of a built-in pattern.
pub fn sketch(name: &str, is_gated: bool, decodes_weights: bool) -> Sketch {
    let one = |summary, example, inputs, name, comment, count, body| Sketch {
        summary,
        example,
        inputs,
        scratch: &[],
        require: None,
        passes: vec![Pass { name, comment, count, writes: &["out"], body }],
    };
    match name {
        "saxpy" => one(
            "out [n] += alpha * x [n], in place.",
            "n=65536",
            &["x"],
            "saxpy_kernel",
            EACH_ELEMENT,
            "n",
            "out[i] += alpha * x[i];",
        ),
        "matmul" => one(
            "out [m, n] = a [m, k] * b [k, n], for each of batch.\nWith ta, a is stored as [k, m]; with tb, b as [n, k].",
            "size=128",
            &["a", "b"],
            "matmul_kernel",
            "Each i is one element of out.",
            "batch * m * n",
            MATMUL,
        ),
        "gemv" => one(
            "out [n] = x [k] * b [k, n].",
            "k=128,n=512",
            &["x", "b"],
            "gemv_kernel",
            "Each i is one element of out.",
            "n",
            GEMV,
        ),
        "linear" => one(
            "out [m, n] = x [m, k] * w^T, where w is [n, k].",
            "m=4,n=256,k=512",
            &["x", "w"],
            "linear_kernel",
            "Each i is one element of out.",
            "m * n",
            if decodes_weights { LINEAR_DECODING } else { LINEAR },
        ),
        "softmax" => one(
            "out = softmax of each row of x [rows, cols].",
            "rows=32,cols=128",
            &["x"],
            "softmax_kernel",
            EACH_ROW,
            "rows",
            SOFTMAX,
        ),
        "layer_norm" => one(
            "out = (x - mean) / sqrt(variance + eps) * gamma [cols] + beta [cols], along each row of x [rows, cols].",
            "rows=32,cols=128",
            &["x", "gamma", "beta"],
            "layer_norm_kernel",
            EACH_ROW,
            "rows",
            LAYER_NORM,
        ),
        "rms_norm" => one(
            "out = x / sqrt(mean of squares + eps) * gamma [cols], along each row of x [rows, cols].",
            "rows=32,cols=128",
            &["x", "gamma"],
            "rms_norm_kernel",
            EACH_ROW,
            "rows",
            RMS_NORM,
        ),
        "gelu" => one(
            "out = gelu(x [n]), in the erf form, or with tanh=1 the tanh form.",
            "n=65536",
            &["x"],
            "gelu_kernel",
            EACH_ELEMENT,
            "n",
            GELU,
        ),
        "glu" => one(
            "out = silu(gate [n]) * x [n], or with gelu=1 the tanh form of GELU for SiLU.",
            "n=65536",
            &["gate", "x"],
            "glu_kernel",
            EACH_ELEMENT,
            "n",
            GLU,
        ),
        "matmul_bias_relu" => one(
            "out [m, n] = max(a [m, k] * b [k, n] + bias [n], 0).",
            "size=128",
            &["a", "b", "bias"],
            "matmul_bias_relu_kernel",
            "Each i is one element of out.",
            "m * n",
            MATMUL_BIAS_RELU,
        ),
        "attention" => one(
            "out = softmax(query * key^T / sqrt(dim)) * value, for each of batch.\nquery and out are [heads, q_len, dim]; key and value are [kv_heads, kv_len, dim].\nConsecutive heads share a kv head. Under causal, the last query sees every key.",
            "heads=4,q_len=16,kv_len=64,dim=32",
            &["query", "key", "value"],
            "attention_kernel",
            "Each i is one query.",
            "batch * heads * q_len",
            ATTENTION,
        ),
        "ffn" => ffn(is_gated),
        _ => attention_block(),
    }
}

fn ffn(is_gated: bool) -> Sketch {
    let (summary, example, inputs, require, body): (_, _, &[_], _, _) = match is_gated {
        true => (
            "out = (silu(x * w_gate) . (x * w_up)) * w_down.\nx is [tokens, hidden], w_gate and w_up [hidden, inner], and w_down [inner, hidden].",
            "tokens=16,hidden=64,inner=256,gated=1",
            &["x", "w_gate", "w_up", "w_down"],
            "gated == 1",
            FFN_GATED,
        ),
        false => (
            "out = gelu(x [tokens, hidden] * w_up [hidden, inner]) * w_down [inner, hidden].\nFor the gated form, ask for ffn:gated=1.",
            "tokens=16,hidden=64,inner=256",
            &["x", "w_up", "w_down"],
            "gated == 0",
            FFN_UP,
        ),
    };
    let passes = vec![
        Pass {
            name: "project_up",
            comment: "Each i is one element of middle.",
            count: "tokens * inner",
            writes: &["middle"],
            body,
        },
        Pass {
            name: "project_down",
            comment: "Each i is one element of out.",
            count: "tokens * hidden",
            writes: &["out"],
            body: FFN_DOWN,
        },
    ];
    Sketch {
        summary,
        example,
        inputs,
        scratch: &[("middle", ["tokens", "inner"])],
        require: Some(require),
        passes,
    }
}

fn attention_block() -> Sketch {
    Sketch {
        summary: "out = x + attention(h * w_q, h * w_k, h * w_v) * w_o, causal, where h = rms_norm(x) with gamma.\nx is [tokens, hidden], and each weight [hidden, hidden].",
        example: "tokens=16,hidden=64,heads=4",
        inputs: &["x", "gamma", "w_q", "w_k", "w_v", "w_o"],
        scratch: &[("qkv", ["tokens", "3 * hidden"]), ("mixed", ["tokens", "hidden"])],
        require: None,
        passes: vec![
            Pass {
                name: "project_in",
                comment: "Each i is one element of the query, the key and the value.",
                count: "tokens * hidden",
                writes: &["qkv"],
                body: BLOCK_IN,
            },
            Pass {
                name: "attend",
                comment: "Each i is one head of one token.",
                count: "tokens * heads",
                writes: &["mixed"],
                body: BLOCK_ATTEND,
            },
            Pass {
                name: "project_out",
                comment: "Each i is one element of out.",
                count: "tokens * hidden",
                writes: &["out"],
                body: BLOCK_OUT,
            },
        ],
    }
}

const MATMUL: &str = "
int item = i / (m * n);
int row = i / n % m;
int col = i % n;
float sum = 0.0f;
for (int p = 0; p < k; p++) {
    int in_a = row * k + p;
    int in_b = p * n + col;
    if (ta != 0) { in_a = p * m + row; }
    if (tb != 0) { in_b = col * k + p; }
    sum += a[item * m * k + in_a] * b[item * k * n + in_b];
}
out[i] = sum;";

const GEMV: &str = "
float sum = 0.0f;
for (int p = 0; p < k; p++) { sum += x[p] * b[p * n + i]; }
out[i] = sum;";

const LINEAR: &str = "
float sum = 0.0f;
for (int p = 0; p < k; p++) {
    sum += x[i / n * k + p] * w[i % n * k + p];
}
out[i] = sum;";

const LINEAR_DECODING: &str = "
float sum = 0.0f;
for (int p = 0; p < k; p++) {
    sum += x[i / n * k + p] * weight(w, (long long)(i % n) * k + p);
}
out[i] = sum;";

const SOFTMAX: &str = "
int row = i * cols;
// With the largest subtracted, no exponential overflows.
float top = x[row];
for (int c = 1; c < cols; c++) { top = fmaxf(top, x[row + c]); }
float sum = 0.0f;
for (int c = 0; c < cols; c++) { sum += expf(x[row + c] - top); }
for (int c = 0; c < cols; c++) { out[row + c] = expf(x[row + c] - top) / sum; }";

const LAYER_NORM: &str = "
int row = i * cols;
float mean = 0.0f;
for (int c = 0; c < cols; c++) { mean += x[row + c]; }
mean /= (float)cols;
// From the differences: the mean of squares less the squared mean cancels when the mean is large.
float spread = 0.0f;
for (int c = 0; c < cols; c++) { spread += (x[row + c] - mean) * (x[row + c] - mean); }
float scale = 1.0f / sqrtf(spread / (float)cols + eps);
for (int c = 0; c < cols; c++) { out[row + c] = (x[row + c] - mean) * scale * gamma[c] + beta[c]; }";

const RMS_NORM: &str = "
int row = i * cols;
float squares = 0.0f;
for (int c = 0; c < cols; c++) { squares += x[row + c] * x[row + c]; }
float scale = 1.0f / sqrtf(squares / (float)cols + eps);
for (int c = 0; c < cols; c++) { out[row + c] = x[row + c] * scale * gamma[c]; }";

const GELU: &str = "
float v = x[i];
if (tanh_form != 0) {
    // (1 + tanh t) / 2 is the logistic of 2t, which is taken as zero before expf can overflow.
    float t = v * (1.5957691216f + 0.0713548163f * v * v);
    if (t < -80.0f) { out[i] = 0.0f; } else { out[i] = v / (1.0f + expf(-t)); }
} else {
    out[i] = 0.5f * v * (1.0f + erff(v * 0.7071067812f));
}";

const GLU: &str = "
// Both activations are the gate times the logistic of something.
float t = gate[i];
if (gelu != 0) { t *= 1.5957691216f + 0.0713548163f * t * t; }
// It is taken as zero before expf can overflow.
float opened = gate[i] / (1.0f + expf(fminf(-t, 80.0f)));
if (t < -80.0f) { opened = 0.0f; }
out[i] = opened * x[i];";

const MATMUL_BIAS_RELU: &str = "
int row = i / n;
int col = i % n;
float sum = bias[col];
for (int p = 0; p < k; p++) { sum += a[row * k + p] * b[p * n + col]; }
// Taking the maximum with zero would turn a NaN into zero.
if (sum < 0.0f) { sum = 0.0f; }
out[i] = sum;";

const ATTENTION: &str = "
int first_key = i / q_len / (heads / kv_heads) * kv_len;
int seen = kv_len;
if (causal != 0) { seen = kv_len - q_len + i % q_len + 1; }
// A running softmax: when the top score rises, what has been summed so far is scaled down.
// It starts from the lowest finite float, so that first scores of minus infinity get no weight.
float top = -3.4028234e38f;
float sum = 0.0f;
for (int d = 0; d < dim; d++) { out[i * dim + d] = 0.0f; }
for (int j = 0; j < seen; j++) {
    int at = (first_key + j) * dim;
    float score = 0.0f;
    for (int d = 0; d < dim; d++) { score += query[i * dim + d] * key[at + d]; }
    score /= sqrtf((float)dim);
    float fade = expf(fminf(top - score, 0.0f));
    top = fmaxf(top, score);
    float weight = expf(score - top);
    sum = sum * fade + weight;
    for (int d = 0; d < dim; d++) { out[i * dim + d] = out[i * dim + d] * fade + weight * value[at + d]; }
}
for (int d = 0; d < dim; d++) { out[i * dim + d] /= sum; }";

const FFN_UP: &str = "
float up = 0.0f;
for (int p = 0; p < hidden; p++) { up += x[i / inner * hidden + p] * w_up[p * inner + i % inner]; }
middle[i] = 0.5f * up * (1.0f + erff(up * 0.7071067812f));";

const FFN_GATED: &str = "
float gate = 0.0f;
float up = 0.0f;
for (int p = 0; p < hidden; p++) {
    gate += x[i / inner * hidden + p] * w_gate[p * inner + i % inner];
    up += x[i / inner * hidden + p] * w_up[p * inner + i % inner];
}
// SiLU is taken as zero before expf can overflow.
float opened = gate / (1.0f + expf(fminf(-gate, 80.0f)));
if (gate < -80.0f) { opened = 0.0f; }
middle[i] = opened * up;";

const FFN_DOWN: &str = "
float sum = 0.0f;
for (int p = 0; p < inner; p++) { sum += middle[i / hidden * inner + p] * w_down[p * hidden + i % hidden]; }
out[i] = sum;";

const BLOCK_IN: &str = "
int row = i / hidden * hidden;
int col = i % hidden;
float squares = 0.0f;
float q = 0.0f;
float k = 0.0f;
float v = 0.0f;
for (int p = 0; p < hidden; p++) {
    float h = x[row + p] * gamma[p];
    squares += x[row + p] * x[row + p];
    q += h * w_q[p * hidden + col];
    k += h * w_k[p * hidden + col];
    v += h * w_v[p * hidden + col];
}
float scale = 1.0f / sqrtf(squares / (float)hidden + 1e-5f);
qkv[3 * row + col] = q * scale;
qkv[3 * row + hidden + col] = k * scale;
qkv[3 * row + 2 * hidden + col] = v * scale;";

const BLOCK_ATTEND: &str = "
int dim = hidden / heads;
int token = i / heads;
int head = i % heads * dim;
// A running softmax: when the top score rises, what has been summed so far is scaled down.
// It starts from the lowest finite float, so that first scores of minus infinity get no weight.
float top = -3.4028234e38f;
float sum = 0.0f;
for (int d = 0; d < dim; d++) { mixed[i * dim + d] = 0.0f; }
for (int j = 0; j <= token; j++) {
    int at = 3 * j * hidden + hidden + head;
    float score = 0.0f;
    for (int d = 0; d < dim; d++) { score += qkv[3 * token * hidden + head + d] * qkv[at + d]; }
    score /= sqrtf((float)dim);
    float fade = expf(fminf(top - score, 0.0f));
    top = fmaxf(top, score);
    float weight = expf(score - top);
    sum = sum * fade + weight;
    for (int d = 0; d < dim; d++) { mixed[i * dim + d] = mixed[i * dim + d] * fade + weight * qkv[at + hidden + d]; }
}
for (int d = 0; d < dim; d++) { mixed[i * dim + d] /= sum; }";

const BLOCK_OUT: &str = "
float sum = x[i];
for (int p = 0; p < hidden; p++) { sum += mixed[i / hidden * hidden + p] * w_o[p * hidden + i % hidden]; }
out[i] = sum;";

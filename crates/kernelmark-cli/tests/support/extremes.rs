//! Inputs at the edges of f32, on which every built-in kernel has one right answer: the lowest
//! float, masks of −∞, NaN, and the far tails of the activations.
//!
//! The outputs are read from a dump and compared here, so that these tests do not rest on the
//! check's tolerance.

use std::path::Path;

use serde_json::{Value, json};

const MASK: f32 = f32::NEG_INFINITY;
const NAN: f32 = f32::NAN;

struct Tensor(&'static str, Vec<usize>, Vec<f32>);

/// `value` is given the position along the last side, and the number of the row.
fn tensor(name: &'static str, shape: &[usize], value: impl Fn(usize, usize) -> f32) -> Tensor {
    let cols = shape[shape.len() - 1];
    let values = (0..shape.iter().product()).map(|index: usize| value(index % cols, index / cols));
    Tensor(name, shape.to_vec(), values.collect())
}

struct Trial {
    case: String,
    inputs: Vec<Tensor>,
    expected: Tensor,
}

fn softmax(cols: usize) -> Trial {
    let (shape, last, even) = ([6, cols], cols - 1, 1.0 / cols as f32);
    // Each row's input, and its output.
    let row = move |col: usize, row: usize| match row {
        0 => (f32::MIN, even),
        1 if col < last => (MASK, 0.0),
        1 => (f32::MIN, 1.0),
        2 if col == 0 => (f32::MAX, 1.0),
        2 => (f32::MIN, 0.0),
        3 => (if col == 0 { NAN } else { 1.0 }, NAN),
        4 => (if col == last { NAN } else { MASK }, NAN),
        _ => (0.0, even),
    };
    Trial {
        case: format!("softmax:rows=6,cols={cols}"),
        inputs: vec![tensor("x", &shape, |col, at| row(col, at).0)],
        expected: tensor("out", &shape, |col, at| row(col, at).1),
    }
}

/// Every activation is a ReLU on these.
const FAR: [f32; 11] =
    [NAN, f32::INFINITY, f32::MAX, f32::MIN, -1e38, 1e20, -1e20, 1e4, -1e4, 200.0, -200.0];

fn far(col: usize, _: usize) -> f32 {
    FAR[col % FAR.len()]
}

fn far_activated(col: usize, row: usize) -> f32 {
    if far(col, row) < 0.0 { 0.0 } else { far(col, row) }
}

fn activations() -> Vec<Trial> {
    let ones = |name, shape: &[usize]| tensor(name, shape, |_, _| 1.0);
    let trial = |case: String, inputs, shape: &[usize]| Trial {
        case,
        inputs,
        expected: tensor("out", shape, far_activated),
    };
    let mut trials = Vec::new();
    for form in [0, 1] {
        trials.push(trial(format!("gelu:n=77,tanh={form}"), vec![tensor("x", &[77], far)], &[77]));
        let inputs = vec![tensor("gate", &[77], far), ones("x", &[77])];
        trials.push(trial(format!("glu:n=77,gelu={form}"), inputs, &[77]));
    }
    for m in [1, 33] {
        let bias = tensor("bias", &[77], |_, _| 0.0);
        let inputs = vec![ones("a", &[m, 1]), tensor("b", &[1, 77], far), bias];
        trials.push(trial(format!("matmul_bias_relu:m={m},n=77,k=1"), inputs, &[m, 77]));
    }
    // The activation between two products, with one value for each token.
    let tokens = FAR.len();
    trials.push(Trial {
        case: format!("ffn:tokens={tokens},hidden=1,inner=1"),
        inputs: vec![
            tensor("x", &[tokens, 1], |_, token| FAR[token]),
            ones("w_up", &[1, 1]),
            ones("w_down", &[1, 1]),
        ],
        expected: tensor("out", &[tokens, 1], |_, token| far_activated(token, 0)),
    });
    trials
}

/// A NaN spoils its own row, and no other.
fn norm(pattern: &str) -> Trial {
    let mut inputs = vec![
        tensor("x", &[3, 37], |col, row| if (col, row) == (36, 1) { NAN } else { 0.0 }),
        tensor("gamma", &[37], |_, _| 1.0),
    ];
    inputs.extend((pattern == "layer_norm").then(|| tensor("beta", &[37], |_, _| 0.0)));
    Trial {
        case: format!("{pattern}:rows=3,cols=37"),
        inputs,
        expected: tensor("out", &[3, 37], |_, row| if row == 1 { NAN } else { 0.0 }),
    }
}

/// Causal attention in which a key's last element decides its score, and its value is its position.
fn attention(q_len: usize, dim: usize, lowest: f32) -> Trial {
    const KEYS: usize = 300;
    const MASKED: usize = 260;
    let (heads, last) = (4, dim - 1);
    let key = |position: usize, head: usize| match head {
        0 => lowest,
        1 if position < MASKED => MASK,
        2 if position == 0 => NAN,
        3 if position == KEYS - 1 => NAN,
        _ => 0.5,
    };
    let answer = |query: usize, head: usize| {
        let last_seen = KEYS - q_len + query;
        match head {
            1 => (MASKED + last_seen) as f32 / 2.0,
            2 => NAN,
            3 if last_seen == KEYS - 1 => NAN,
            _ => last_seen as f32 / 2.0,
        }
    };
    let only_last = |col: usize, value: f32| if col == last { value } else { 0.0 };
    let (queries, keys) = ([heads, q_len, dim], [heads, KEYS, dim]);
    Trial {
        case: format!("attention:heads={heads},q_len={q_len},kv_len={KEYS},dim={dim},causal=1"),
        inputs: vec![
            tensor("query", &queries, |col, _| only_last(col, 1.0)),
            tensor("key", &keys, |col, row| only_last(col, key(row % KEYS, row / KEYS))),
            tensor("value", &keys, |_, row| (row % KEYS) as f32),
        ],
        expected: tensor("out", &queries, |_, row| answer(row % q_len, row / q_len)),
    }
}

fn save(path: &Path, trial: &Trial) {
    let (mut header, mut data) = (json!({ "__metadata__": { "case": trial.case } }), Vec::new());
    for Tensor(name, shape, values) in &trial.inputs {
        let start = data.len();
        data.extend(values.iter().flat_map(|value| value.to_le_bytes()));
        header[name] =
            json!({ "dtype": "F32", "shape": shape, "data_offsets": [start, data.len()] });
    }
    let header = header.to_string().into_bytes();
    std::fs::write(path, [&(header.len() as u64).to_le_bytes()[..], &header, &data].concat())
        .unwrap();
}

fn dumped_output(path: &Path) -> Option<Vec<f32>> {
    let bytes = std::fs::read(path).ok()?;
    let (length, rest) = bytes.split_first_chunk()?;
    let (header, data) = rest.split_at(u64::from_le_bytes(*length) as usize);
    let header: Value = serde_json::from_slice(header).unwrap();
    let [start, end] =
        [0, 1].map(|at| header["out"]["data_offsets"][at].as_u64().unwrap() as usize);
    Some(
        data[start..end]
            .chunks(4)
            .map(|word| f32::from_le_bytes(word.try_into().unwrap()))
            .collect(),
    )
}

fn agrees(found: f32, expected: f32) -> bool {
    let is_near = (found - expected).abs() <= 1e-4 * expected.abs() + 1e-30;
    found == expected || (is_near && expected.is_finite()) || (found.is_nan() && expected.is_nan())
}

/// `run` is given a command's words, and returns its exit code and all that it printed. A `kernel`
/// that is an extension, such as `.c`, stands for the starter files of that language.
#[track_caller]
pub fn assert_right_at_extremes(device: &str, kernel: &str, run: impl Fn(&str) -> (i32, String)) {
    let mut trials = activations();
    trials.extend([2, 301, 20001].map(softmax));
    trials.extend(["layer_norm", "rms_norm"].map(norm));
    // MLX's own causal mask lets hidden keys through if every score is the lowest float,
    // which docs/mlx.md states as a limit.
    let lowest = if device == "mlx" { -3.4e38 } else { f32::MIN };
    // With one dimension the scale is 1, so a score is the lowest float itself.
    trials.extend(
        [(3, 1), (19, 1), (1, 5), (19, 5)].map(|(q_len, dim)| attention(q_len, dim, lowest)),
    );

    let mut faults = Vec::new();
    for trial in &trials {
        let folder = tempfile::tempdir().unwrap();
        let [given, dump] = ["given", "dump"].map(|name| folder.path().join(name));
        save(&given, trial);
        let mut kernel = kernel.to_owned();
        if kernel.starts_with('.') {
            kernel = format!("{}/starter{kernel}", folder.path().display());
            run(&format!("new {} {kernel}", trial.case.split(':').next().unwrap()));
        }
        let (given, path) = (given.display(), dump.display());
        // Only these inputs are in question. Other tests put the kernels through the families.
        let (code, text) = run(&format!(
            "check --once --device {device} --kernel {kernel} --tensors {given} --dump {path}"
        ));
        let found = dumped_output(&dump).unwrap_or_else(|| panic!("no dump:\n{text}"));
        let pairs = found.into_iter().zip(trial.expected.2.iter().copied());
        if let Some((at, (found, expected))) = pairs.enumerate().find(|(_, (a, b))| !agrees(*a, *b))
        {
            faults.push(format!("{}: output {at} is {found:e}, not {expected:e}", trial.case));
        } else if code != 0 {
            faults.push(format!("{} is right, but the check says:\n{text}", trial.case));
        }
    }
    assert!(faults.is_empty(), "{kernel} on {device}:\n{}", faults.join("\n"));
}

//! What rounding the activations costs `tuned` and ggml, on the same weights.

use kernelmark::device::{Binding, KernelChoice};
use kernelmark::{DType, Tensor, ToProblem, open_device};
use kernelmark_core::patterns::parse_cases;
use kernelmark_core::random::Random;

const N: usize = 1024;
const K: usize = 4096;

pub fn table(formats: &[&str]) -> String {
    let mut table =
        "| Weights | m | Rms error of `tuned` | Of ggml | Ratio |\n|---|--:|--:|--:|--:|\n"
            .to_owned();
    for (format, m) in formats.iter().flat_map(|format| [1, 128].map(|m| (format, m))) {
        let [ours, theirs] = errors(format.parse().unwrap(), m);
        table +=
            &format!("| `{format}` | {m} | {ours:.2e} | {theirs:.2e} | {:.3} |\n", ours / theirs);
    }
    table
}

/// Near enough to normally distributed.
fn normal(shape: [usize; 2], random: &mut Random) -> Tensor {
    let value = |_| (0..6).map(|_| random.signed()).sum();
    Tensor::new(shape, (0..shape[0] * shape[1]).map(value).collect()).unwrap()
}

/// Relative to the rms of the right answer.
fn errors(format: DType, m: usize) -> [f64; 2] {
    let random = &mut Random::new(0, &[]);
    let (x, w) = (normal([m, K], random), normal([N, K], random).into_dtype(format));
    let dot =
        |x: &[f32], w: &[f32]| x.iter().zip(w).map(|(x, w)| f64::from(*x) * f64::from(*w)).sum();
    let right: Vec<f64> =
        x.values().chunks(K).flat_map(|x| w.values().chunks(K).map(|w| dot(x, w))).collect();
    let case = parse_cases(&[format!("linear:m={m},n={N},k={K},weights={format}")]).unwrap();
    let (problem, device) = (case[0].to_problem().unwrap(), open_device("cpu").unwrap());
    ["tuned", "ggml"].map(|name| {
        let mut out = vec![0; 4 * m * N];
        let copies = [[&*x.bytes(), &w.bytes(), &out]
            .map(|bytes| {
                let binding = Binding::allocate(&*device, bytes.len()).unwrap();
                binding.buffer.write(binding.offset, bytes).unwrap();
                binding
            })
            .to_vec()];
        let kernel = device.kernel(&KernelChoice::named(name, 1)).unwrap();
        kernel.prepare(&*device, &problem, &copies).unwrap().launch(0).unwrap();
        copies[0][2].buffer.read(copies[0][2].offset, &mut out).unwrap();
        let found = out.as_chunks().0.iter().map(|bytes| f64::from(f32::from_ne_bytes(*bytes)));
        let wrong: f64 = found.zip(&right).map(|(found, right)| (found - right).powi(2)).sum();
        (wrong / right.iter().map(|right| right * right).sum::<f64>()).sqrt()
    })
}

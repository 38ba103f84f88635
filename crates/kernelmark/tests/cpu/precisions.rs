//! Kernels that compute in a narrow type: what that allows them, and what it must not hide.

use kernelmark::{BenchResult, Cpu, DType, FnKernel, Precision, Status, check_kernel};

use crate::{assert_ok, brief, case};

fn check(text: &str, kernel: FnKernel, precision: Option<Precision>, seed: u64) -> BenchResult {
    let kernel = precision.into_iter().fold(kernel, FnKernel::precision);
    check_kernel(&case(text), &Cpu::new(), &kernel, &brief().seed(seed)).unwrap()
}

/// A product of 16 columns that reads `inputs` and keeps `sums` in these types, and skips one term.
fn matmul(k: usize, [inputs, sums]: [DType; 2], skipped: Option<usize>) -> FnKernel<'static> {
    FnKernel::new("mine", move |tensors, out| {
        let [a, b] =
            [0, 1].map(|i| tensors[i].iter().map(|x| inputs.round(*x)).collect::<Vec<_>>());
        for (index, out) in out.iter_mut().enumerate() {
            let terms = (0..k)
                .filter(|p| Some(*p) != skipped)
                .map(|p| a[index / 16 * k + p] * b[p * 16 + index % 16]);
            *out = if sums == DType::F32 {
                terms.sum()
            } else {
                terms.fold(0.0, |sum, term| sums.round(sum + term))
            };
        }
    })
}

#[test]
fn a_dropped_term_is_not_called_rounding_and_declaring_bf16_does_not_hide_it() {
    const K: usize = 65_536;
    for skipped in [0, 31_337, K - 1] {
        let kernel = || matmul(K, [DType::F32; 2], Some(skipped));
        let plain = check("matmul:m=16,n=16,k=65536", kernel(), None, 0);
        let words = format!("{plain} {:?}", plain.help);
        assert!(plain.status == Status::Wrong && !words.contains("precision"), "{words}");
        let declared = check("matmul:m=16,n=16,k=65536", kernel(), Some(Precision::Bf16), 0);
        assert_eq!(declared.status, Status::Wrong, "term {skipped}");
    }
}

#[test]
fn f16_accumulators_can_be_declared() {
    for (seed, k) in (0..).zip([3, 100, 2000]) {
        let text = format!("matmul:m=8,n=16,k={k}");
        let declared = |skipped| {
            check(&text, matmul(k, [DType::F16; 2], skipped), Some(Precision::F16Accumulate), seed)
        };
        assert_ok(&declared(None));
        assert_eq!(declared(None).precision.as_deref(), Some("f16-accumulate"));
        assert_eq!(declared(Some(k - 1)).status, Status::Wrong);
    }
    let undeclared = check(
        "matmul:m=8,n=16,k=2000",
        matmul(2000, [DType::F16; 2], None),
        Some(Precision::F16),
        0,
    );
    assert_eq!(undeclared.status, Status::Wrong);
}

/// Attention as matrix units do it, with the queries scaled and rounded back to `narrow`.
fn attention(kv_len: usize, dim: usize, narrow: DType) -> FnKernel<'static> {
    FnKernel::new("mine", move |inputs, out| {
        let scale = std::f32::consts::LOG2_E / (dim as f32).sqrt();
        let [keys, values] =
            [1, 2].map(|i| inputs[i].iter().map(|x| narrow.round(*x)).collect::<Vec<_>>());
        for (query, out) in inputs[0].chunks(dim).zip(out.chunks_mut(dim)) {
            let query: Vec<f32> =
                query.iter().map(|q| narrow.round(narrow.round(*q) * scale)).collect();
            let scores: Vec<f32> = keys
                .chunks(dim)
                .map(|key| key.iter().zip(&query).map(|(k, q)| k * q).sum())
                .collect();
            let top = scores.iter().copied().fold(f32::MIN, f32::max);
            let weights: Vec<f32> = scores.iter().map(|score| (score - top).exp2()).collect();
            let (total, weights) =
                (weights.iter().sum::<f32>(), weights.iter().map(|w| narrow.round(*w)));
            let weights: Vec<f32> = weights.collect();
            for (d, out) in out.iter_mut().enumerate() {
                *out = narrow.round(
                    (0..kv_len).map(|j| weights[j] * values[j * dim + d]).sum::<f32>() / total,
                );
            }
        }
    })
}

#[test]
fn queries_that_are_scaled_and_rounded_back_are_honest() {
    for (narrow, precision) in [(DType::BF16, Precision::Bf16), (DType::F16, Precision::F16)] {
        for (seed, (kv_len, dim)) in
            (0..).zip([(1, 1), (2, 3), (5, 1), (33, 8), (64, 64), (700, 24)])
        {
            let text = format!("attention:q_len=9,kv_len={kv_len},dim={dim}");
            assert_ok(&check(&text, attention(kv_len, dim, narrow), Some(precision), seed));
        }
    }
}

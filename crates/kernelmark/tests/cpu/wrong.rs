//! Kernels that must get no time.

use kernelmark::{
    BenchResult, Cpu, DType, FnKernel, Operation, Precision, Status, ToProblem, run_kernel,
};

use crate::{assert_ok, brief, case, check_one_of_many};

const MATMUL: &str = "matmul:m=16,n=16,k=4096";

fn matmul_with(inputs: &[&[f32]], out: &mut [f32], terms: usize, read: impl Fn(f32) -> f32) {
    for (index, out) in out.iter_mut().enumerate() {
        *out = (0..terms)
            .map(|term| {
                read(inputs[0][index / 16 * 4096 + term]) * read(inputs[1][term * 16 + index % 16])
            })
            .sum();
    }
}

fn matmul(inputs: &[&[f32]], out: &mut [f32]) {
    matmul_with(inputs, out, 4096, |x| x);
}

fn run(pattern: &impl ToProblem, call: impl FnMut(&[&[f32]], &mut [f32])) -> BenchResult {
    run_kernel(pattern, &Cpu::new(), &FnKernel::new("mine", call), &brief().seed(7)).unwrap()
}

#[track_caller]
fn assert_rejected(result: &BenchResult, status: Status, words: &str) {
    assert_eq!(
        (result.status, result.median_ns, result.samples_ns.len()),
        (status, None, 0),
        "{result}"
    );
    assert!(result.reason.as_ref().unwrap().contains(words), "{result}");
}

#[test]
fn wrong_values_are_rejected() {
    assert_ok(&run(&case(MATMUL), matmul));
    assert_rejected(
        &run(&case(MATMUL), |_, out| out.fill(0.0)),
        Status::Wrong,
        "(seed 7): 256 of 256 outputs are wrong",
    );
    assert_rejected(
        &run(&case("softmax:rows=2,cols=393216"), |_, out| out.fill(0.0)),
        Status::Wrong,
        "786432 of 786432",
    );
    assert_rejected(
        &run(&case(MATMUL), |inputs, out| matmul_with(inputs, out, 4095, |x| x)),
        Status::Wrong,
        "outputs are wrong",
    );
    for narrow in [DType::BF16, DType::F16] {
        assert_rejected(
            &run(&case(MATMUL), |inputs, out| matmul_with(inputs, out, 4096, |x| narrow.round(x))),
            Status::Wrong,
            "times the tolerance",
        );
    }
}

#[test]
fn a_failure_says_where() {
    let one_nan = run(&case(MATMUL), |inputs, out| {
        matmul(inputs, out);
        out[35] = f32::NAN;
    });
    assert_rejected(
        &one_nan,
        Status::Wrong,
        "1 of 256 outputs are wrong, in row 2, column 3; the worst, out[2, 3], is NaN",
    );
    let short = run(&case(MATMUL), |inputs, out| matmul(inputs, &mut out[..240]));
    assert_rejected(&short, Status::Wrong, "16 of 256 outputs were never written, all in row 15");
}

#[test]
fn declared_precision_is_allowed_and_recorded_but_excuses_no_dropped_terms() {
    let run_as_bf16 = |terms| {
        let kernel = FnKernel::new("mine", move |inputs, out| {
            matmul_with(inputs, out, terms, |x| DType::BF16.round(x))
        });
        run_kernel(&case(MATMUL), &Cpu::new(), &kernel.precision(Precision::Bf16), &brief())
            .unwrap()
    };
    let honest = run_as_bf16(4096);
    assert_eq!(
        (honest.status, honest.precision.as_deref()),
        (Status::Ok, Some("bf16")),
        "{honest}"
    );
    assert_eq!(run_as_bf16(4080).status, Status::Wrong);
}

#[test]
fn work_that_stops_is_caught_whenever_it_stops() {
    for honest_calls in [1, 4, 9] {
        let mut calls = 0;
        let result = run(&case(MATMUL), |inputs, out| {
            calls += 1;
            if calls <= honest_calls {
                matmul(inputs, out);
            }
        });
        assert_rejected(&result, Status::Wrong, "new inputs, after earlier calls");
    }
}

#[test]
fn harsh_inputs_catch_the_textbook_shortcuts() {
    let no_maximum = run(&case("softmax:rows=1,cols=100"), |inputs, out| {
        let total: f32 = inputs[0].iter().map(|x| x.exp()).sum();
        out.iter_mut().zip(inputs[0]).for_each(|(out, x)| *out = x.exp() / total);
    });
    assert_rejected(&no_maximum, Status::Wrong, "harsh inputs, very large");
    let layer_norm = |variance: fn(&[f32], f32) -> f32| {
        run(&case("layer_norm:rows=1,cols=256"), |inputs, out| {
            let mean = inputs[0].iter().sum::<f32>() / 256.0;
            let scale = variance(inputs[0], mean).sqrt().recip();
            (0..256)
                .for_each(|i| out[i] = (inputs[0][i] - mean) * scale * inputs[1][i] + inputs[2][i]);
        })
    };
    fn squares(x: &[f32], about: f32) -> f32 {
        x.iter().map(|x| (x - about).powi(2)).sum()
    }
    assert_ok(&layer_norm(|x, mean| squares(x, mean) / 256.0 + 1e-5));
    assert_rejected(
        &layer_norm(|x, mean| squares(x, mean) / 255.0 + 1e-5),
        Status::Wrong,
        "the first inputs",
    );
    assert_rejected(
        &layer_norm(|x, mean| squares(x, 0.0) / 256.0 - mean * mean + 1e-5),
        Status::Wrong,
        "very large",
    );
    assert_rejected(&layer_norm(|x, mean| squares(x, mean) / 256.0), Status::Wrong, "very small");
}

#[test]
fn one_wrong_element_of_a_large_product_is_found_by_checksum() {
    let mut engine = kernelmark_kernels::Engine::new(1).unwrap();
    let result = run(&case("matmul:size=1200"), |inputs, out| {
        use kernelmark_kernels::{MatMut, MatRef};
        let [a, b] = [0, 1].map(|input| MatRef::new(inputs[input], 1200, 1200).unwrap());
        engine.gemm(a, b, MatMut::new(out, 1200, 1200).unwrap(), &Default::default()).unwrap();
        out[778 * 1200 + 555] += 0.5;
    });
    assert_rejected(&result, Status::Wrong, "row 778 and column 555");
}

fn dot(n: usize) -> Operation {
    let reference = |inputs: &[&[f64]], out: &mut [f64]| {
        out[0] = inputs[0].iter().zip(inputs[1]).map(|(x, y)| x * y).sum()
    };
    Operation::new("dot")
        .size("n", n)
        .input("x", [n])
        .input("y", [n])
        .output([1])
        .flops(2 * n)
        .reference(reference)
}

#[test]
fn a_users_reference_gets_a_tolerance_that_follows_the_data() {
    let with = |terms: usize, narrow: DType| {
        FnKernel::new("mine", move |inputs, out| {
            out[0] = (0..terms).map(|i| narrow.round(inputs[0][i]) * inputs[1][i]).sum()
        })
    };
    let status = |kernel: &FnKernel, seed| check_one_of_many(&dot(4096), kernel, seed, 20).status;
    assert!((0..1000).all(|seed| status(&with(4096, DType::F32), seed) == Status::Ok));
    assert!((0..20).all(|seed| status(&with(4095, DType::F32), seed) == Status::Wrong));
    assert!((0..20).all(|seed| status(&with(4096, DType::BF16), seed) == Status::Wrong));
}

#[test]
fn with_no_reference_a_result_is_timed_and_unverified() {
    let copy = Operation::new("copy").input("x", [64]).output([64]);
    let result = run(&copy, |inputs, out| out.copy_from_slice(inputs[0]));
    assert_eq!(
        (result.case.as_str(), result.status, result.samples_ns.len()),
        ("copy:x=64", Status::Unverified, 6)
    );
    assert_rejected(&run(&copy, |_, _| ()), Status::Wrong, "never written");
}

#[test]
fn a_wrong_arm_gets_no_verdict_on_either_side_and_the_other_is_not_blamed() {
    let mut calls = 0;
    let honest = FnKernel::new("honest", matmul);
    let zeros = FnKernel::new("zeros", |_, out| out.fill(0.0));
    let tiring = FnKernel::new("tiring", |inputs, out| {
        calls += 1;
        if calls < 5 {
            matmul(inputs, out);
        }
    });
    let options = kernelmark::CompareOptions::default().warmup(Default::default()).pairs(8);
    for (a, b, statuses) in [
        (&zeros, &honest, [Status::Wrong, Status::Ok]),
        (&honest, &tiring, [Status::Ok, Status::Wrong]),
        (&honest, &honest, [Status::Ok; 2]),
    ] {
        let compared =
            kernelmark::compare_kernels(&case(MATMUL), &Cpu::new(), a, b, &options).unwrap();
        let are_right = statuses == [Status::Ok; 2];
        assert_eq!([compared.a.status, compared.b.status], statuses);
        assert_eq!(
            [compared.finding.speedup, compared.a.median_ns, compared.b.median_ns]
                .map(|figure| figure.is_some()),
            [are_right; 3]
        );
    }
}

//! Refusals, instruction sets, the pool, the probes and the profile.

use std::time::Duration;

use kernelmark_kernels::{
    Activation, AttentionOptions, Engine, Error, GemmOptions, Isa, MatMut, MatRef, Strategy,
    burn_nops,
};

use crate::guarded::Guarded;
use crate::support::{Random, engines, is_emulated, isas};

#[test]
fn the_widest_instruction_set_is_the_default_and_missing_ones_are_refused() {
    println!("instruction sets under test: {:?}", isas());
    assert_eq!(Engine::new(1).unwrap().isa(), isas()[0]);
    for isa in [Isa::Portable, Isa::Avx2, Isa::Avx512, Isa::Neon] {
        assert_eq!(isa.name().parse(), Ok(isa));
        let expected = if isa.is_available() { Ok(isa) } else { Err(Error::UnavailableIsa(isa)) };
        assert_eq!(Engine::with_isa(isa, 1).map(|engine| engine.isa()), expected);
    }
    assert_eq!(
        "sse".parse::<Isa>().unwrap_err().to_string(),
        "unknown instruction set `sse`; choose from avx512, avx2, neon, portable"
    );
    assert!(matches!(Engine::new(0), Err(Error::Threads(_))));
}

#[test]
fn matrices_must_fit_their_slices() {
    let data = [0.0; 10];
    assert!(MatRef::new(&data, 3, 3).is_err());
    assert!(MatRef::new(&data, usize::MAX, 2).is_err());
    assert!(MatRef::strided(&data, 3, 2, 4).is_ok());
    assert!(MatRef::strided(&data, 3, 3, 4).is_err());
    assert!(MatRef::strided(&data, 2, 3, 2).is_err());
    assert!(MatRef::strided(&data, 2, 3, usize::MAX).is_err());
    assert!(MatMut::strided(&mut [0.0; 10], 3, 3, 4).is_err());
}

#[test]
fn mismatched_calls_are_refused_and_write_nothing() {
    let e = &mut Engine::new(1).unwrap();
    let (x, out) = (&[1.0; 12], &mut [7.0; 12]);
    let matrix = |rows, cols| MatRef::new(&x[..rows * cols], rows, cols).unwrap();
    let plain = GemmOptions::default();
    let packed = e.pack_weights(matrix(2, 4));
    let mut gemm =
        |a, b, options: GemmOptions<'_>| e.gemm(a, b, MatMut::new(out, 3, 4).unwrap(), &options);
    let products = [
        gemm(matrix(3, 2), matrix(3, 4), plain),
        gemm(matrix(2, 2), matrix(2, 4), plain),
        gemm(matrix(3, 2), matrix(2, 3), plain),
        gemm(matrix(3, 2), matrix(2, 4), plain.bias(&x[..3])),
        gemm(matrix(3, 2), matrix(2, 4), plain.residual(matrix(2, 4))),
        gemm(matrix(3, 2), matrix(2, 4), plain.residual(matrix(3, 3))),
        gemm(matrix(3, 2), matrix(2, 4), plain.residual(matrix(4, 3).transposed())),
    ];
    let shape = AttentionOptions::new(2, 2, 2, 3);
    let others = [
        e.gemm_packed(matrix(3, 3), &packed, MatMut::new(out, 3, 4).unwrap(), &plain),
        e.gemm_packed(
            matrix(3, 2),
            &packed,
            MatMut::new(out, 3, 4).unwrap(),
            &plain.strategy(Strategy::BroadcastB),
        ),
        e.gemv(&x[..2], matrix(1, 12), out),
        e.gemv(&x[..1], matrix(1, 11), out),
        e.softmax(x, 5, out),
        e.softmax(x, 0, out),
        e.softmax(&x[..6], 3, out),
        e.softmax_in_place(out, 5),
        e.rms_norm(x, &x[..5], 0.0, out),
        e.rms_norm(x, &[], 0.0, out),
        e.layer_norm(x, &x[..4], &x[..3], 0.0, out),
        e.add_rms_norm(x, &x[..4], &x[..4], 0.0, &mut [0.0; 12], out),
        e.add_layer_norm(x, x, &x[..4], &x[..4], 0.0, &mut [0.0; 4], out),
        e.activation(Activation::Gelu, &x[..11], out),
        e.gated_activation(Activation::Silu, x, &x[..11], out),
        e.saxpy(1.0, &x[..11], out),
        e.add(x, &x[..5], out),
        e.multiply(x, &[], out),
        e.scale(1.0, &x[..11], out),
        e.stream_copy(&x[..11], out, 1),
        e.attention(x, x, &x[..6], out, &shape),
        e.attention(x, x, x, out, &shape.kv_heads(1)),
        e.attention(x, &[], &[], out, &shape.kv_heads(0)),
        e.attention(x, &[], &[], out, &AttentionOptions::new(2, 2, 0, 3)),
        e.attention(x, &x[..6], &x[..6], out, &AttentionOptions::new(2, 2, 1, 3).causal(true)),
        e.attention(x, x, x, out, &AttentionOptions::new(usize::MAX, 2, 2, 3)),
    ];
    for (index, result) in products.iter().chain(&others).enumerate() {
        assert!(result.is_err(), "call {index} was accepted");
    }
    assert_eq!(*out, [7.0; 12]);
}

#[test]
fn empty_tensors_are_accepted() {
    let e = &mut Engine::new(2).unwrap();
    let results = [
        e.softmax(&[], 0, &mut []),
        e.layer_norm(&[], &[1.0], &[1.0], 0.0, &mut []),
        e.rms_norm(&[], &[], 0.0, &mut []),
        e.activation(Activation::Gelu, &[], &mut []),
        e.add(&[], &[], &mut []),
        e.saxpy(1.0, &[], &mut []),
        e.attention(&[], &[], &[], &mut [], &AttentionOptions::new(0, 1, 1, 1)),
    ];
    assert!(results.iter().all(Result::is_ok), "{results:?}");
}

#[test]
fn weights_packed_for_another_instruction_set_are_refused() {
    let one = MatRef::new(&[1.0], 1, 1).unwrap();
    let packed = Engine::with_isa(Isa::Portable, 1).unwrap().pack_weights(one);
    for mut engine in engines(1) {
        let result = engine.gemm_packed(
            one,
            &packed,
            MatMut::new(&mut [0.0], 1, 1).unwrap(),
            &GemmOptions::default(),
        );
        let expected = if engine.isa() == Isa::Portable {
            Ok(())
        } else {
            Err(Error::PackedFor(Isa::Portable))
        };
        assert_eq!(result, expected);
    }
}

#[test]
fn every_part_runs_once_whether_the_workers_spin_or_sleep() {
    let (x, mut y) = (vec![1.0; 100_000], vec![0.0; 100_000]);
    let mut engine = Engine::new(4).unwrap();
    for call in 0..120 {
        engine.saxpy(1.0, &x, &mut y).unwrap();
        if call % 3 == 0 {
            engine.park();
        } else if call % 7 == 0 {
            engine.wake();
        } else if call % 20 == 0 {
            std::thread::sleep(Duration::from_millis(3));
        }
    }
    assert!(y.iter().all(|&y| y == 120.0));
}

#[test]
fn probes_cover_their_data_and_count_their_work() {
    assert_eq!(burn_nops(10), 10 * burn_nops(1));
    for threads in [1, 3, 17] {
        for (mut engine, mut alone) in engines(threads).zip(engines(1)) {
            assert_eq!(engine.burn_fma(100), 100 * threads as u64 * alone.burn_fma(1));
            for len in [0, 5, 1003] {
                let (from, mut to) = (Guarded::new((1..=len).map(|i| i as f32)), Guarded::nan(len));
                assert_eq!(engine.stream_read(&from, 4), (len * (len + 1) / 2) as f32);
                engine.stream_copy(&from, &mut to, 2).unwrap();
                engine.stream_update(&mut to, 3);
                assert_eq!(*from, *to);
            }
        }
    }
}

#[test]
fn a_profile_accounts_for_all_the_work_and_changes_no_bit() {
    let cases = [
        ([40, 130, 100], Strategy::Auto, "private-b"),
        ([40, 64, 1100], Strategy::Auto, "split-k"),
        // Large enough for threads to take over each other's strips.
        ([130, 300, if is_emulated() { 20 } else { 700 }], Strategy::Auto, "private-b"),
        ([40, 130, 300], Strategy::SharedB, "shared-b"),
        ([40, 130, 300], Strategy::BroadcastB, "broadcast-b"),
        ([400, 3, 700], Strategy::Auto, "dots"),
        // With a thin edge, and with a few rows by a large B.
        ([100, 129, 200], Strategy::Auto, "private-b"),
        ([9, 1100, 250], Strategy::Auto, "private-b"),
        ([1, 600, 700], Strategy::Auto, "gemv"),
        ([1, 600, 700], Strategy::PrivateB, "private-b"),
    ];
    for ([m, n, k], strategy, path) in cases {
        let random = &mut Random(5);
        let (a, b) = (random.floats(m * k), random.floats(k * n));
        let (a, b) = (MatRef::new(&a, m, k).unwrap(), MatRef::new(&b, k, n).unwrap());
        let options = GemmOptions::default().strategy(strategy);
        for mut engine in [1, 2].into_iter().flat_map(engines) {
            let (mut plain, mut profiled) = (Guarded::nan(m * n), Guarded::nan(m * n));
            engine.gemm(a, b, MatMut::new(&mut plain, m, n).unwrap(), &options).unwrap();
            let p = engine
                .profile_gemm(a, b, MatMut::new(&mut profiled, m, n).unwrap(), &options)
                .unwrap();
            assert_eq!(*plain, *profiled);
            let path = if path == "split-k" && engine.threads() == 1 { "private-b" } else { path };
            assert_eq!((p.path, p.threads), (path, engine.threads()));
            let [outer, middle, micro] = [p.macro_kernel, p.middle_kernel, p.micro_kernel];
            assert_eq!([outer.flops, middle.flops, micro.flops], [2 * (m * n * k) as u64; 3]);
            assert!(outer.calls <= middle.calls && middle.calls <= micro.calls, "{p:?}");
            assert!(micro.time <= middle.time && middle.time <= outer.time, "{p:?}");
            assert!(
                micro.time + p.packing.time <= outer.time
                    && outer.time <= p.wall * p.threads as u32,
                "{p:?}"
            );
            assert!(
                p.packing.calls > 0 || matches!(path, "gemv" | "private-b" | "split-k"),
                "{p:?}"
            );
        }
    }
}

#[test]
fn small_products_stay_on_one_thread() {
    let (data, mut c) = (vec![1.0; 64 * 64], vec![0.0; 8 * 64]);
    let (a, b) =
        (MatRef::new(&data[..8 * 64], 8, 64).unwrap(), MatRef::new(&data, 64, 64).unwrap());
    for mut engine in engines(8) {
        let profile =
            engine.profile_gemm(a, b, MatMut::new(&mut c, 8, 64).unwrap(), &GemmOptions::default());
        assert_eq!(profile.unwrap().threads, 1);
    }
}

//! `do_bench` and `do_bench_paired`.

use kernelmark::{CompareOptions, ErrorKind, do_bench, do_bench_paired};

use crate::brief;

#[test]
fn a_closures_first_error_ends_the_measurement() {
    let mut calls = 0;
    let failing = || {
        calls += 1;
        if calls < 3 { Ok(()) } else { Err("out of paper") }
    };
    let error = do_bench(failing, &brief()).unwrap_err();
    assert_eq!((error.kind(), error.message(), calls), (ErrorKind::Failed, "out of paper", 3));
    let of_b =
        do_bench_paired(&mut (), |()| (), |()| Err::<(), _>("b broke"), &CompareOptions::default());
    assert_eq!(of_b.unwrap_err().message(), "b broke");
}

#[test]
fn cold_samples_are_single_calls() {
    let mut calls = 0;
    assert_eq!(do_bench(|| calls += 1, &brief().clear_cache(true)).unwrap().samples_ns().len(), 6);
    assert_eq!(calls, 7);
}

#[test]
fn both_closures_are_lent_one_state_and_take_turns() {
    // Cold, so that each sample is one call and no untimed one.
    let order = |alternate| {
        let (mut order, options) = (
            String::new(),
            CompareOptions::default().pairs(24).clear_cache(true).alternate(alternate),
        );
        let paired =
            do_bench_paired(&mut order, |order| order.push('a'), |order| order.push('b'), &options)
                .unwrap();
        assert_eq!(
            [paired.a.samples_ns().len(), paired.b.samples_ns().len(), paired.finding.pairs],
            [24; 3]
        );
        order.split_off(order.len() - 48)
    };
    assert_eq!(order(true), "ab".repeat(24));
    let shuffled = order(false);
    assert!(
        shuffled != "ab".repeat(24) && shuffled.as_bytes().chunks(2).all(|pair| pair[0] != pair[1]),
        "{shuffled}"
    );
}

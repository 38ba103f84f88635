//! Matrix products on every path, layout and epilogue.

use kernelmark_kernels::{Activation, GemmOptions, MatMut, MatRef, Strategy as Path};
use proptest::prelude::*;
use proptest::sample::select;

use crate::guarded::Guarded;
use crate::support::{
    ACTIVATIONS, Random, U, activate, assert_near, config, dot, engines, is_emulated, size,
    thread_counts,
};

/// `None` stands for weights that are packed beforehand.
const PATHS: [Option<Path>; 5] =
    [Some(Path::Auto), Some(Path::BroadcastB), Some(Path::SharedB), Some(Path::PrivateB), None];

/// A matrix with NaN between its rows, which spoils any result that reads there.
struct Stored {
    data: Guarded,
    rows: usize,
    cols: usize,
    stride: usize,
    transposed: bool,
}

impl Stored {
    fn new(random: &mut Random, [rows, cols]: [usize; 2], gap: usize, transposed: bool) -> Self {
        let (rows, cols) = if transposed { (cols, rows) } else { (rows, cols) };
        let stride = cols + gap;
        let len = (rows * stride).saturating_sub(gap);
        let data = Guarded::new(
            (0..len).map(|i| if i % stride < cols { random.signed() } else { f32::NAN }),
        );
        Self { data, rows, cols, stride, transposed }
    }

    fn view(&self) -> MatRef<'_> {
        let view = MatRef::strided(&self.data, self.rows, self.cols, self.stride).unwrap();
        if self.transposed { view.transposed() } else { view }
    }

    fn get(&self, row: usize, col: usize) -> f32 {
        self.data[if self.transposed { col * self.stride + row } else { row * self.stride + col }]
    }
}

#[derive(Clone, Copy, Debug)]
struct Case {
    shape: [usize; 3],
    transposed: [bool; 2],
    gaps: [usize; 3],
    alpha: f32,
    beta: f32,
    bias: bool,
    activation: Option<Activation>,
    residual: bool,
    seed: u64,
}

impl Case {
    fn fused(shape: [usize; 3], transposed: [bool; 2]) -> Self {
        Self {
            shape,
            transposed,
            gaps: [1, 0, 3],
            alpha: 0.5,
            beta: -2.0,
            bias: true,
            activation: Some(Activation::Relu),
            residual: true,
            seed: 7,
        }
    }

    fn check(self, thread_counts: impl IntoIterator<Item = usize>) {
        let [m, n, k] = self.shape;
        let random = &mut Random(self.seed);
        let a = Stored::new(random, [m, k], self.gaps[0], self.transposed[0]);
        let b = Stored::new(random, [k, n], self.gaps[1], self.transposed[1]);
        let old = Stored::new(random, [m, n], self.gaps[2], false);
        let residual = Stored::new(random, [m, n], self.gaps[0], false);
        let bias = random.floats(n);

        let mut options = GemmOptions::default().alpha(self.alpha).beta(self.beta);
        options.bias = self.bias.then_some(&bias);
        options.activation = self.activation;
        options.residual = self.residual.then(|| residual.view());

        let expect = |row, col| {
            let (sum, unit) = dot((0..k).map(|term| (a.get(row, term), b.get(term, col))));
            let kept = f64::from(self.beta) * f64::from(old.get(row, col));
            let bias = if self.bias { f64::from(bias[col]) } else { 0.0 };
            let residual = if self.residual { f64::from(residual.get(row, col)) } else { 0.0 };
            let linear = f64::from(self.alpha) * sum + kept + bias;
            let y = self.activation.map_or(linear, |activation| activate(activation, linear))
                + residual;
            (
                y,
                4.0 * (unit * f64::from(self.alpha.abs())
                    + U * (linear.abs() + kept.abs() + bias.abs() + residual.abs())),
            )
        };
        let expected: Vec<_> = (0..m * n).map(|i| expect(i / n, i % n)).collect();

        for mut engine in thread_counts.into_iter().flat_map(engines) {
            for path in PATHS {
                let mut c = if self.beta == 0.0 {
                    Guarded::nan(old.data.len())
                } else {
                    Guarded::new(old.data.iter().copied())
                };
                let gaps = || (0..old.data.len()).filter(|i| i % old.stride >= n);
                gaps().for_each(|i| c[i] = 9.0);
                let out = MatMut::strided(&mut c, m, n, old.stride).unwrap();
                match path {
                    Some(path) => engine.gemm(a.view(), b.view(), out, &options.strategy(path)),
                    None => {
                        engine.gemm_packed(a.view(), &engine.pack_weights(b.view()), out, &options)
                    }
                }
                .unwrap();
                for (i, &(y, tolerance)) in expected.iter().enumerate() {
                    let actual = c[i / n * old.stride + i % n];
                    let is_near = (f64::from(actual) - y).abs() <= tolerance;
                    assert!(
                        is_near,
                        "{engine:?}, {path:?}, {self:?}: element {i} is {actual}, not {y}"
                    );
                }
                assert!(gaps().all(|i| c[i] == 9.0), "{engine:?}, {path:?}: wrote between rows");
            }
        }
    }
}

prop_compose! {
    fn case(most: [usize; 3])(
        shape in [size(most[0]), size(most[1]), size(most[2])],
        transposed in any::<[bool; 2]>(),
        gaps in [select(&[0, 0, 1, 19]), select(&[0, 0, 1, 19]), select(&[0, 0, 1, 19])],
        alpha in select(&[1.0, 1.0, -0.75_f32]),
        beta in select(&[0.0, 0.0, 1.0, 0.5_f32]),
        (bias, residual) in any::<(bool, bool)>(),
        activation in proptest::option::of(select(&ACTIVATIONS)),
        seed in any::<u64>(),
    ) -> Case {
        Case { shape, transposed, gaps, alpha, beta, bias, activation, residual, seed }
    }
}

proptest! {
    #![proptest_config(config(400))]

    #[test]
    fn any_shape_layout_and_epilogue(case in case([90, 150, 600]), threads in 1..=3_usize) {
        case.check([threads]);
    }

    #[test]
    fn gemv_in_both_layouts(k in size(400), n in size(400), transposed: bool, gap in 0..2_usize, seed: u64) {
        let random = &mut Random(seed);
        let (x, b) = (random.floats(k), Stored::new(random, [k, n], gap, transposed));
        for mut engine in engines(1 + seed as usize % 3) {
            let mut y = Guarded::nan(n);
            engine.gemv(&x, b.view(), &mut y).unwrap();
            for col in 0..n {
                let (sum, unit) = dot((0..k).map(|term| (x[term], b.get(term, col))));
                assert_near(&engine, col, y[col], sum, 4.0 * unit);
            }
        }
    }
}

#[test]
fn every_edge_of_the_tile() {
    for m in 1..=7 {
        for n in 1..=65 {
            Case::fused([m, n, 5], [false; 2]).check([1]);
        }
    }
}

#[test]
fn shapes_that_cross_every_cache_block() {
    let shapes = [
        [7, 1100, 530],
        [800, 9, 530],
        [1700, 17, 20],
        [3, 9000, 40],
        [1, 40_000, 9],
        [9000, 1, 70],
        [1, 5, 40_000],
    ];
    for shape in shapes {
        Case::fused(shape, [false, false]).check([1]);
        Case::fused(shape, [true, true]).check([2]);
        if !is_emulated() {
            Case::fused(shape, [false, true]).check([1, 2]);
            Case::fused(shape, [true, false]).check([1, 2]);
            Case::fused(shape, [false, false]).check([2]);
            Case::fused(shape, [true, true]).check([1]);
        }
    }
}

#[test]
fn a_few_rows_by_a_large_b() {
    // More than 1 MiB of B. Two to five strips; every width of last panel; rows that collide, and so are packed.
    for (shape, gap) in [
        ([8, 1024, 300], 0),
        ([16, 1021, 301], 3),
        ([13, 650, 451], 0),
        ([19, 670, 450], 1),
        ([29, 680, 402], 0),
    ] {
        let case = Case { gaps: [1, gap, 3], ..Case::fused(shape, [shape[0] == 13, false]) };
        case.check([1]);
        if !is_emulated() {
            Case { beta: 0.0, activation: Some(Activation::Gelu), ..case }.check([1, 2]);
        }
    }
}

#[test]
fn every_height_that_streams_a_large_b_in_either_layout() {
    // Over 2 MiB, which is more than most L2s hold, with ragged passes, tiles and slices.
    let (n, k) = (1075, 515);
    let threads: &[usize] = if is_emulated() { &[2] } else { &[1, 3] };
    let heights: &[usize] = if is_emulated() { &[3, 7] } else { &[2, 3, 4, 5, 6, 7, 8, 13, 16] };
    for (&m, b_is_transposed) in heights.iter().flat_map(|m| [(m, false), (m, true)]) {
        if m <= 6 || !b_is_transposed {
            let case = Case::fused([m, n, k], [m % 4 == 0 && !b_is_transposed, b_is_transposed]);
            Case { gaps: [1, m % 3, 3], ..case }.check(threads.iter().copied());
        }
    }
    if !is_emulated() {
        // Sums that are too wide for L2 at once.
        Case::fused([8, 17_000, 130], [false; 2]).check([1, 2]);
    }
}

#[test]
fn a_thin_edge_in_every_layout() {
    for transposed in [[false, false], [true, false], [false, true], [true, true]] {
        for n in [17, 66, 67, 84, 133] {
            Case::fused([57, n, 150], transposed).check([1]);
            // `broadcast-b` has its edge on the other side.
            Case::fused([n, 57, 150], transposed).check([1]);
        }
        if !is_emulated() {
            Case::fused([257, 257, 257], transposed).check([2]);
        }
    }
}

#[test]
fn every_edge_of_the_tile_of_dot_products() {
    for m in 2..=9 {
        for n in 2..=9 {
            let case = Case::fused([m, n, 131], [false, m % 3 > 0]);
            Case { beta: if n % 2 == 0 { 0.0 } else { 0.5 }, ..case }.check([1]);
        }
    }
    Case::fused([203, 3, 1500], [false; 2]).check([1, 3]);
    Case::fused([3, 203, 1500], [false, true]).check([1, 3]);
    Case::fused([5, 3, 20_000], [false; 2]).check([1]);
}

#[test]
fn one_to_seventeen_threads() {
    for shape in [
        [131, 173, 97],
        [7, 1201, 260],
        [1201, 7, 260],
        [1, 1500, 700],
        [1, 90, 9000],
        [13, 70, 2300],
        [5, 30, 9000],
    ] {
        Case::fused(shape, [false; 2]).check(thread_counts());
    }
}

#[test]
fn tall_products_that_share_b_or_leave_spare_rows() {
    let case =
        Case { activation: Some(Activation::Silu), ..Case::fused([3103, 70, 3], [false; 2]) };
    case.check([1, 2]);
    if !is_emulated() {
        Case::fused([1009, 140, 1000], [false; 2]).check([2]);
    }
}

#[test]
fn threads_that_take_over_work_give_the_same_bits_every_time() {
    if is_emulated() {
        return Case::fused([100, 400, 700], [false; 2]).check([2]);
    }
    // Cut by rows, by columns and by terms.
    for [m, n, k] in [[301, 260, 600], [35, 1500, 600], [35, 300, 3300]] {
        let fused =
            Case { activation: Some(Activation::Gelu), ..Case::fused([m, n, k], [m > n, false]) };
        fused.check([3]);
        let random = &mut Random(3);
        let (a, b) = (random.floats(m * k), random.floats(k * n));
        let (a, b) = (MatRef::new(&a, m, k).unwrap(), MatRef::new(&b, k, n).unwrap());
        for mut engine in [2, 3].into_iter().flat_map(engines) {
            let mut product = |sleeps: bool| {
                // A worker that must wake starts late, and so is helped.
                if sleeps {
                    engine.park()
                } else {
                    engine.wake()
                }
                let (mut c, options) = (vec![0.5; m * n], GemmOptions::default().beta(0.3));
                engine.gemm(a, b, MatMut::new(&mut c, m, n).unwrap(), &options).unwrap();
                c
            };
            let first = product(false);
            assert!((0..8).all(|call| product(call % 2 == 0) == first), "{m}×{n}×{k}");
        }
    }
}

#[test]
fn rows_a_whole_page_apart() {
    let rows = if is_emulated() { 13 } else { 101 };
    Case { gaps: [0; 3], ..Case::fused([rows, 150, 1024], [false; 2]) }.check([1]);
}

#[test]
fn a_side_of_zero() {
    for shape in [[0, 3, 4], [3, 0, 4], [3, 4, 0], [0, 0, 0]] {
        let case = Case { gaps: [0; 3], ..Case::fused(shape, [false; 2]) };
        case.check([1]);
        Case { beta: 0.0, ..case }.check([1]);
    }
    for mut engine in engines(2) {
        let (a, b) = (MatRef::new(&[], usize::MAX, 0).unwrap(), MatRef::new(&[], 0, 0).unwrap());
        let c = MatMut::new(&mut [], usize::MAX, 0).unwrap();
        assert_eq!(engine.gemm(a, b, c, &GemmOptions::default()), Ok(()));
    }
}

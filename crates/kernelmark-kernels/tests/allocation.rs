//! What the kernels allocate. Alone in its binary, so that no other test's allocations count.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicUsize, Ordering};

use kernelmark_kernels::{
    Activation, AttentionOptions, Engine, Error, GemmOptions, LinearOptions, MatMut, MatRef,
    Strategy, WeightFormat,
};

struct Counting;

static BYTES: AtomicUsize = AtomicUsize::new(0);

// SAFETY: it only counts, and leaves the work to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        BYTES.fetch_add(layout.size(), Ordering::Relaxed);
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

fn bytes_allocated(work: impl FnOnce() -> Result<(), Error>) -> usize {
    let before = BYTES.load(Ordering::Relaxed);
    work().unwrap();
    BYTES.load(Ordering::Relaxed) - before
}

const SIDE: usize = 100;

fn every_kernel(
    engine: &mut Engine,
    x: &[f32],
    out: &mut [f32],
    sum: &mut [f32],
) -> Result<(), Error> {
    let (square, row) = (MatRef::new(x, SIDE, SIDE)?, &x[..SIDE]);
    let fused = GemmOptions::default().bias(row).activation(Activation::Gelu).residual(square);
    for strategy in [Strategy::Auto, Strategy::BroadcastB, Strategy::SharedB, Strategy::PrivateB] {
        for operand in [square, square.transposed()] {
            engine.gemm(
                operand,
                operand,
                MatMut::new(out, SIDE, SIDE)?,
                &fused.strategy(strategy),
            )?;
            engine.gemv(row, operand, &mut out[..SIDE])?;
        }
    }
    engine.softmax(x, SIDE, out)?;
    engine.add_layer_norm(x, x, row, row, 1e-5, sum, out)?;
    engine.rms_norm(x, row, 1e-5, out)?;
    engine.gated_activation(Activation::Silu, x, x, out)?;
    engine.add(x, row, out)?;
    engine.saxpy(2.0, x, out)?;
    engine.attention(x, x, x, out, &AttentionOptions::new(5, SIDE, SIDE, SIDE / 5).causal(true))?;
    let decode = AttentionOptions::new(1, 6, SIDE, SIDE);
    engine.attention(&x[..6 * SIDE], x, x, &mut out[..6 * SIDE], &decode)
}

#[test]
fn warm_calls_allocate_nothing_and_attention_needs_no_more_for_longer_inputs() {
    let x = vec![0.5; SIDE * SIDE];
    let (mut out, mut sum) = (x.clone(), x.clone());
    for threads in [1, 3] {
        let mut engine = Engine::new(threads).unwrap();
        // Threads allocate as they start, which parking waits for.
        engine.park();
        assert!(bytes_allocated(|| every_kernel(&mut engine, &x, &mut out, &mut sum)) > 0);
        for _ in 0..2 {
            assert_eq!(bytes_allocated(|| every_kernel(&mut engine, &x, &mut out, &mut sum)), 0);
        }
    }

    // Large enough that threads take over each other's work, differently in each call.
    let (data, mut c, mut engine) =
        (vec![0.5; 300 * 300], vec![0.0; 300 * 300], Engine::new(3).unwrap());
    engine.park();
    let large = MatRef::new(&data, 300, 300).unwrap();
    for call in 0..10 {
        let bytes = bytes_allocated(|| {
            engine.gemm(
                large.transposed(),
                large,
                MatMut::new(&mut c, 300, 300)?,
                &GemmOptions::default(),
            )
        });
        assert_eq!(bytes > 0, call == 0);
        // This grows the caller's scratch alone, which is no reason for the others' to follow.
        let (row, wide) =
            (MatRef::new(&data[..1], 1, 1).unwrap(), MatRef::new(&data[..999], 1, 999).unwrap());
        let out = MatMut::new(&mut c[..999], 1, 999).unwrap();
        engine.gemm(row, wide, out, &GemmOptions::default().beta(1.0)).unwrap();
    }

    for format in [WeightFormat::Q4K, WeightFormat::Bf16] {
        let bytes = vec![0; 300 * 256 / format.block_len() * format.block_bytes()];
        let weights = engine.pack_linear(&bytes, &LinearOptions::new(format, 300, 256)).unwrap();
        let mut call = || bytes_allocated(|| engine.linear(&data[..300 * 256], &weights, &mut c));
        call();
        assert_eq!([call(), call(), call()], [0; 3]);
    }

    let [short, long] = [256, 1024].map(|len| {
        let (mut engine, x) = (Engine::new(1).unwrap(), &x[..len * 8]);
        let options = AttentionOptions::new(1, len, len, 8).causal(true);
        bytes_allocated(|| engine.attention(x, x, x, &mut out[..x.len()], &options))
    });
    assert_eq!(short, long);
}

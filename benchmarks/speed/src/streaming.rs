//! Kernels against one streaming pass over the same bytes, which computes nothing.

use std::hint::black_box;

use kernelmark::{CompareOptions, do_bench_paired};
use kernelmark_core::random::Random;
use kernelmark_kernels::{AttentionOptions, Engine};

/// The engine, and tensors that start on a page as the harness's do.
struct State<'a> {
    engine: Engine,
    x: &'a [f32],
    y: &'a [f32],
    out: &'a mut [f32],
}

type Call = fn(&mut State);

pub struct Contest {
    pub case: &'static str,
    /// The elements of `x`, `y` and `out`.
    lens: [usize; 3],
    pass: Call,
    kernel: Call,
}

fn copy(state: &mut State) {
    state.engine.stream_copy(state.x, state.out, 1).unwrap();
}

fn read_keys_and_values(state: &mut State) {
    black_box([state.x, state.y].map(|data| state.engine.stream_read(data, 1)));
}

fn decode(State { engine, x, y, out }: &mut State) {
    engine
        .attention(&x[..128], x, y, out, &AttentionOptions::new(1, 1, x.len() / 128, 128))
        .unwrap();
}

pub const CONTESTS: [Contest; 5] = [
    Contest {
        case: "rms_norm:rows=1,cols=4096",
        lens: [4096; 3],
        pass: |State { engine, x, y, out }| engine.multiply(x, y, out).unwrap(),
        kernel: |State { engine, x, y, out }| engine.rms_norm(x, y, 1e-5, out).unwrap(),
    },
    Contest {
        case: "attention:kv_len=512,dim=128",
        lens: [512 * 128, 512 * 128, 128],
        pass: read_keys_and_values,
        kernel: decode,
    },
    Contest {
        case: "attention:kv_len=4096,dim=128",
        lens: [4096 * 128, 4096 * 128, 128],
        pass: read_keys_and_values,
        kernel: decode,
    },
    Contest {
        case: "layer_norm:rows=512,cols=768",
        lens: [512 * 768, 2 * 768, 512 * 768],
        pass: copy,
        kernel: |State { engine, x, y, out }| {
            engine.layer_norm(x, &y[..768], &y[768..], 1e-5, out).unwrap()
        },
    },
    Contest {
        case: "softmax:rows=512,cols=1024",
        lens: [512 * 1024, 0, 512 * 1024],
        pass: copy,
        kernel: |State { engine, x, out, .. }| engine.softmax(x, 1024, out).unwrap(),
    },
];

impl Contest {
    /// The kernel's time over the pass's.
    pub fn slowdown(&self) -> f64 {
        const PAGE: usize = 1024;
        let mut random = Random::new(0, &[]);
        let mut storage =
            self.lens.map(|len| (0..len + PAGE).map(|_| random.signed()).collect::<Vec<f32>>());
        let [x, y, out] = storage.each_mut().map(|data| {
            let (start, len) = (data.as_ptr().align_offset(4 * PAGE), data.len() - PAGE);
            &mut data[start..][..len]
        });
        let mut state = State { engine: Engine::new(1).unwrap(), x, y, out };
        do_bench_paired(&mut state, self.pass, self.kernel, &CompareOptions::default().pairs(1024))
            .unwrap()
            .speedup
            .recip()
    }
}

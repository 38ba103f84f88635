//! A toy block format, and the proof that its one row is enough for a checked, timed case.

use std::cell::RefCell;
use std::rc::Rc;

use super::{Format, Numbers};
use crate::device::{
    Binding, Buffer, Cache, Clock, Device, DeviceInfo, Kernel, KernelChoice, Launch, Timer,
};
use crate::graph::Graph;
use crate::record::{BenchResult, Status};
use crate::rig::Rig;
use crate::sampler::{measure, real_time};
use crate::{
    BenchOptions, BenchmarkPattern, DType, Error, Problem, Result, Tensor, Tier, ToProblem,
};

const BLOCK: usize = 8;
/// An f32 scale, and then a signed byte for each element.
const BLOCK_BYTES: usize = 4 + BLOCK;

pub const FORMAT: Format = Format {
    block_elements: BLOCK,
    block_bytes: BLOCK_BYTES,
    numbers: Numbers::Real { decode, encode, roundoff: 0.5 / 127.0 },
    safetensors: None,
    dlpack: None,
    gguf: None,
};

fn decode(bytes: &[u8], values: &mut [f32]) {
    for (block, values) in bytes.chunks(BLOCK_BYTES).zip(values.chunks_mut(BLOCK)) {
        let (scale, steps) = block.split_first_chunk().unwrap();
        for (value, step) in values.iter_mut().zip(steps) {
            *value = f32::from_le_bytes(*scale) * f32::from(step.cast_signed());
        }
    }
}

fn encode(values: &[f32], bytes: &mut [u8]) {
    for (values, block) in values.chunks(BLOCK).zip(bytes.chunks_mut(BLOCK_BYTES)) {
        let scale = values.iter().fold(0.0f32, |top, value| top.max(value.abs())) / 127.0;
        block[..4].copy_from_slice(&scale.to_le_bytes());
        for (step, value) in block[4..].iter_mut().zip(values) {
            *step = ((value / scale).round() as i8).cast_unsigned();
        }
    }
}

const ROWS: usize = 16;

/// x·wᵀ, with f32 activations, toy weights and an f16 result.
struct Layer {
    terms: usize,
}

impl BenchmarkPattern for Layer {
    fn name(&self) -> &str {
        "layer"
    }

    fn tier(&self) -> Tier {
        Tier::L1
    }

    fn graph(&self) -> Result<Graph> {
        let mut graph = Graph::builder(DType::F32);
        let (x, w) = (graph.input("x", [self.terms]), graph.parameter("w", [ROWS, self.terms]));
        graph.store_as(w, DType::Toy);
        let product = graph.matmul_transposed(x, w, false, true);
        graph.store_as(product, DType::F16);
        graph.finish(product)
    }
}

struct Memory(RefCell<Vec<u8>>);

impl Buffer for Memory {
    fn write(&self, offset: usize, bytes: &[u8]) -> Result<()> {
        self.0.borrow_mut()[offset..][..bytes.len()].copy_from_slice(bytes);
        Ok(())
    }

    fn read(&self, offset: usize, bytes: &mut [u8]) -> Result<()> {
        bytes.copy_from_slice(&self.0.borrow()[offset..][..bytes.len()]);
        Ok(())
    }
}

struct Host(DeviceInfo);

impl Device for Host {
    fn info(&self) -> &DeviceInfo {
        &self.0
    }

    fn allocate(&self, bytes: usize) -> Result<Rc<dyn Buffer>> {
        Ok(Rc::new(Memory(RefCell::new(vec![0; bytes]))))
    }

    fn synchronize(&self) -> Result<()> {
        Ok(())
    }

    fn evict_caches(&self) -> Result<Option<String>> {
        Ok(None)
    }

    fn kernel(&self, _: &KernelChoice) -> Result<Box<dyn Kernel>> {
        Err(Error::unsupported("it has none"))
    }

    fn timer(&self) -> Box<dyn Timer + '_> {
        Box::new(FixedTimer)
    }
}

const SAMPLE_NS: f64 = 5000.0;

struct FixedTimer;

impl Timer for FixedTimer {
    fn clock(&self) -> Clock {
        Clock::Device
    }

    fn step_ns(&self) -> f64 {
        1.0
    }

    fn time(&mut self, work: &mut dyn FnMut() -> Result<()>) -> Result<Option<f64>> {
        work().map(|()| Some(SAMPLE_NS))
    }
}

/// Reads the raw blocks itself. Like a framework's operation, it returns a new result, which
/// reaches `out` only when the outputs are collected.
#[derive(Clone)]
struct RawProduct {
    takes_first_scale_for_all: bool,
    tensors: Vec<Binding>,
    result: Vec<f32>,
}

impl Kernel for RawProduct {
    fn name(&self) -> &str {
        "raw"
    }

    fn prepare<'a>(
        &'a self,
        _: &'a dyn Device,
        _: &Problem,
        copies: &[Vec<Binding>],
    ) -> Result<Box<dyn Launch + 'a>> {
        Ok(Box::new(Self { tensors: copies[0].clone(), ..self.clone() }))
    }
}

impl Launch for RawProduct {
    fn launch(&mut self, _: usize) -> Result<()> {
        let [x, w] = [0, 1].map(|index| {
            let Binding { buffer, offset, bytes } = &self.tensors[index];
            let mut contents = vec![0; *bytes];
            buffer.read(*offset, &mut contents).map(|()| contents).unwrap()
        });
        let float = |bytes: &[u8]| f32::from_le_bytes(*bytes.first_chunk().unwrap());
        let dot = |row: &[u8]| {
            let terms = x.chunks(4).enumerate().map(|(term, x)| {
                let block = &row[term / BLOCK * BLOCK_BYTES..];
                let scale = float(if self.takes_first_scale_for_all { row } else { block });
                float(x) * scale * f32::from(block[4 + term % BLOCK].cast_signed())
            });
            terms.sum()
        };
        self.result = w.chunks(w.len() / ROWS).map(dot).collect();
        Ok(())
    }

    fn collect_outputs(&mut self, _: usize) -> Result<()> {
        let result = Tensor::new([ROWS], self.result.clone())?.into_dtype(DType::F16);
        self.tensors[2].buffer.write(self.tensors[2].offset, &result.bytes())
    }
}

fn run(takes_first_scale_for_all: bool) -> BenchResult {
    let mut info = DeviceInfo::new("toy", "toy");
    (info.default_cache, info.ramp) = (Cache::Warm, std::time::Duration::ZERO);
    let (device, problem) = (Host(info), Layer { terms: 32 }.to_problem().unwrap());
    let options = BenchOptions::default().warmup_runs(1).runs(4);
    let kernel = RawProduct { takes_first_scale_for_all, tensors: Vec::new(), result: Vec::new() };
    let mut result = BenchResult::planned(&problem, "toy", &options);
    let rig = Rig::new(&device, problem, &options).unwrap();
    result.conclude(measure(&mut rig.arm(&kernel).unwrap(), &options, &real_time()));
    result
}

#[test]
fn a_case_in_a_block_format_is_checked_and_timed() {
    let right = run(false);
    assert_eq!((right.status, right.median_ns), (Status::Ok, Some(SAMPLE_NS)), "{right}");
    assert_eq!(right.bytes as usize, 32 * 4 + ROWS * 4 * BLOCK_BYTES + ROWS * 2);
    let wrong = run(true);
    assert_eq!((wrong.status, wrong.median_ns), (Status::Wrong, None), "{wrong}");
}

#[test]
fn a_tensor_keeps_the_very_bytes_that_it_was_given() {
    // Encoding these values afresh would choose another scale.
    let bytes = [&0.5f32.to_le_bytes()[..], &[1, 2, 3, 4, 5, 6, 7, 8]].concat();
    let tensor = Tensor::from_bytes([8], DType::Toy, &bytes).unwrap();
    assert_eq!(tensor.values(), [0.5, 1.0, 1.5, 2.0, 2.5, 3.0, 3.5, 4.0]);
    assert_eq!(*tensor.bytes(), *bytes);
    let signalling_nan = 0x7c01u16.to_le_bytes();
    let half = Tensor::from_bytes([1], DType::F16, &signalling_nan).unwrap();
    assert_eq!(*half.bytes(), signalling_nan);
}

#[test]
fn rows_must_be_whole_blocks() {
    let error = Layer { terms: 12 }.graph().unwrap_err();
    assert!(error.message().contains("blocks of 8"), "{error}");
}

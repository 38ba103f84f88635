//! A problem's tensors on a device, between guard regions, with their contents and right answer.

use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

use super::Probe;
use super::judge::{Judge, wrong};
use crate::device::{Binding, Buffer, Cache, Device};
use crate::random::Random;
use crate::record::{Check, CheckKind};
use crate::reference::{self, Expected};
use crate::units::{bytes, count};
use crate::{DType, Error, Precision, Problem, Result, Role, Tensor, TensorSpec};

/// Bytes of guard before, between and after the copies. It keeps bindings aligned to 256.
const GUARD: usize = 1024;
/// A NaN in every type, and unlike any that arithmetic makes.
const UNWRITTEN: [u8; 2] = 0x7fea_u16.to_le_bytes();
/// Large tensors are filled and compared a piece at a time, so that no second copy is needed.
const PIECE: usize = 1 << 20;

/// A signalling NaN, different for each tensor. A read outside the tensor poisons the result, and
/// a write changes the guard even when it copies another guard or adds to this one.
fn guard_pattern(spec: &TensorSpec, index: usize) -> [u8; 2] {
    let first: u16 = if spec.dtype == DType::F16 { 0x7c81 } else { 0x7f81 };
    (first + (index % 62) as u16).to_le_bytes()
}

/// The buffers that every kernel of a case is lent. With an allocation each, page placement
/// alone makes identical kernels differ by several percent.
pub(crate) struct Workspace {
    pub(crate) problem: Problem,
    seed: u64,
    copies: usize,
    buffers: Vec<Rc<dyn Buffer>>,
    probe: Probe,
    contents: Vec<Option<Arc<Tensor>>>,
    /// The answer for `contents`, kept so that a second kernel need not compute it again.
    expected: Option<(Option<Precision>, Option<Expected>)>,
}

impl Workspace {
    pub(crate) fn new(
        device: &dyn Device,
        problem: Problem,
        cache: Cache,
        seed: u64,
    ) -> Result<Self> {
        // A cold batch gives each call its own copy. Only short calls, on little data, need a batch.
        let copies = if cache == Cache::Cold {
            ((8 << 20) / problem.working_set().max(1)).clamp(1, 32) as usize
        } else {
            1
        };
        ensure_fits(device, &problem, copies)?;
        let allocate = |spec: &TensorSpec| device.allocate(GUARD + copies * stride(spec));
        let buffers = problem.tensors.iter().map(allocate).collect::<Result<_>>()?;
        let contents = (0..problem.tensors.len())
            .map(|index| Probe::First.contents(&problem, index, seed))
            .collect();
        let workspace =
            Self { problem, seed, copies, buffers, probe: Probe::First, contents, expected: None };
        workspace.reset()?;
        Ok(workspace)
    }

    pub(crate) fn bindings(&self) -> Vec<Vec<Binding>> {
        (0..self.copies)
            .map(|copy| (0..self.buffers.len()).map(|index| self.binding(index, copy)).collect())
            .collect()
    }

    pub(crate) fn binding(&self, index: usize, copy: usize) -> Binding {
        let spec = &self.problem.tensors[index];
        Binding {
            buffer: Rc::clone(&self.buffers[index]),
            offset: GUARD + copy * stride(spec),
            bytes: spec.bytes(),
        }
    }

    /// The present contents of the tensors that the kernel reads, with their indices.
    pub(crate) fn contents(&self) -> impl Iterator<Item = (usize, &Tensor)> {
        self.contents
            .iter()
            .enumerate()
            .filter_map(|(index, tensor)| Some((index, tensor.as_deref()?)))
    }

    fn guards(&self, index: usize) -> impl Iterator<Item = Range<usize>> {
        let spec = &self.problem.tensors[index];
        let after = (0..self.copies).map(|copy| {
            GUARD + copy * stride(spec) + spec.bytes()..GUARD + (copy + 1) * stride(spec)
        });
        std::iter::once(0..GUARD).chain(after)
    }

    /// Writes every byte, guards too, which also touches every page before any clock starts.
    pub(crate) fn reset(&self) -> Result<()> {
        for (index, spec) in self.problem.tensors.iter().enumerate() {
            self.guards(index).try_for_each(|guard| {
                fill(self.buffers[index].as_ref(), guard, guard_pattern(spec, index))
            })?;
        }
        self.upload(|_| true)
    }

    /// Writes the contents, or NaN for an output, to every copy of the tensors with these roles.
    pub(crate) fn upload(&self, includes: impl Fn(Role) -> bool) -> Result<()> {
        for index in
            (0..self.buffers.len()).filter(|index| includes(self.problem.tensors[*index].role))
        {
            let bytes = self.contents[index].as_ref().map(|tensor| tensor.bytes());
            for Binding { buffer, offset, bytes: len } in
                (0..self.copies).map(|copy| self.binding(index, copy))
            {
                match &bytes {
                    Some(bytes) => buffer.write(offset, bytes)?,
                    None => fill(buffer.as_ref(), offset..offset + len, UNWRITTEN)?,
                }
            }
        }
        Ok(())
    }

    /// Puts the probe's contents at the same addresses as ever, and NaN in the output. Returns
    /// false if the problem has no such contents.
    pub(crate) fn load(&mut self, probe: Probe) -> Result<bool> {
        if !probe.applies_to(&self.problem) {
            return Ok(false);
        }
        if probe != self.probe {
            (self.probe, self.expected) = (probe, None);
            for index in (0..self.contents.len())
                .filter(|index| self.problem.tensors[*index].role != Role::Parameter)
            {
                // Freed first, so that there are never two.
                self.contents[index] = None;
                self.contents[index] = probe.contents(&self.problem, index, self.seed);
            }
        }
        self.upload(|role| role != Role::Parameter)?;
        Ok(true)
    }

    /// Times are taken on plain contents, and on the user's if there are any: harsh ones run into
    /// slow subnormal arithmetic. Returns whether the contents changed.
    pub(crate) fn load_for_timing(&mut self) -> Result<bool> {
        let left_given = self.probe != Probe::First && !self.problem.given.is_empty();
        Ok((self.probe.is_harsh() || left_given) && self.load(Probe::First)?)
    }

    /// The bytes of `out`, or none for a bare closure.
    pub(crate) fn out_bytes(&self, copy: usize) -> Result<Vec<u8>> {
        let Some(out) = self.problem.out().map(|index| self.binding(index, copy)) else {
            return Ok(Vec::new());
        };
        let mut bytes = vec![0; out.bytes];
        out.buffer.read(out.offset, &mut bytes)?;
        Ok(bytes)
    }

    pub(crate) fn out_tensor(&self, bytes: &[u8]) -> Result<Option<Tensor>> {
        let spec = self.problem.out().map(|index| &self.problem.tensors[index]);
        spec.map(|spec| Tensor::from_bytes(spec.shape.clone(), spec.dtype, bytes)).transpose()
    }

    /// Judges what one call left in a copy. The figures come back even when the result is wrong.
    pub(crate) fn judge(
        &mut self,
        copy: usize,
        precision: Option<Precision>,
    ) -> Result<(Check, Result<()>)> {
        let bytes = self.out_bytes(copy)?;
        let Some(out) = self.out_tensor(&bytes)? else {
            return Ok((Check::new(CheckKind::Guards), Ok(())));
        };
        if self.expected.as_ref().is_none_or(|(cached, _)| *cached != precision) {
            // The first check is the thorough one. Later ones look for a change of behaviour.
            let budget_ns = match self.probe {
                Probe::First => 1e9,
                Probe::Large | Probe::Small => 1e8,
                Probe::Fresh(_) => 2e7,
            };
            let mut random = Random::new(self.seed, &[self.probe.number(), u64::MAX]);
            self.expected = Some((
                precision,
                Expected::compute(&self.problem, &self.contents, precision, budget_ns, &mut random),
            ));
        }
        let expected = self.expected.as_ref().and_then(|(_, expected)| expected.as_ref());
        let file = self.problem.expected.as_deref().filter(|_| self.probe == Probe::First);
        let mut judge =
            Judge::new(&out, expected.map_or(CheckKind::Guards, |expected| expected.kind));
        let size = out.dtype().size();
        let verdict = self
            .ensure_untouched()
            .and_then(|()| {
                judge.all_written(|index| {
                    bytes[index * size..][..size].chunks(2).all(|half| half == UNWRITTEN)
                })
            })
            .and_then(|()| expected.map_or(Ok(()), |expected| judge.against_reference(expected)))
            .and_then(|()| {
                expected
                    .zip(file)
                    .map_or(Ok(()), |(expected, file)| judge.against_file(expected, file))
            });
        Ok((
            judge.check,
            verdict.map_err(|error| error.at(format!("on {} (seed {})", self.probe, self.seed))),
        ))
    }

    /// Confirms that no guard, and no tensor that is only to be read, has changed.
    pub(crate) fn ensure_untouched(&self) -> Result<()> {
        for (index, spec) in self.problem.tensors.iter().enumerate() {
            let (buffer, name, size) =
                (self.buffers[index].as_ref(), &spec.name, spec.dtype.size());
            for guard in self.guards(index) {
                let pattern = guard_pattern(spec, index).repeat(guard.len() / 2);
                if let Some((changed, first)) = changes(buffer, guard.start, &pattern, size)? {
                    let side = if guard.start == 0 { "before the start" } else { "past the end" };
                    let nearest = if guard.start == 0 {
                        String::new()
                    } else {
                        format!(", from index {}", spec.elements() + first)
                    };
                    return Err(wrong(
                        format!(
                            "{} written {side} of `{name}`{nearest}",
                            count(changed, "element")
                        ),
                        "check the bounds of the first and last blocks",
                    ));
                }
            }
            let Some(contents) = self.contents[index].as_ref().filter(|_| !spec.role.is_written())
            else {
                continue;
            };
            let bytes = contents.bytes();
            for copy in 0..self.copies {
                if let Some((changed, first)) =
                    changes(buffer, self.binding(index, copy).offset, &bytes, size)?
                {
                    let message = format!(
                        "{} of the input `{name}` changed, from index {first}",
                        count(changed, "element")
                    );
                    return Err(wrong(
                        message,
                        "keep intermediate values in scratch memory of the kernel's own",
                    ));
                }
            }
        }
        Ok(())
    }
}

/// From one copy to the next: the tensor, padding and a guard.
fn stride(spec: &TensorSpec) -> usize {
    spec.bytes().next_multiple_of(256) + GUARD
}

fn fill(buffer: &dyn Buffer, range: Range<usize>, pattern: [u8; 2]) -> Result<()> {
    let piece = pattern.repeat(range.len().min(PIECE) / 2);
    range
        .clone()
        .step_by(PIECE)
        .try_for_each(|start| buffer.write(start, &piece[..piece.len().min(range.end - start)]))
}

/// How many elements of `size` bytes from `offset` differ from `original`, and the first.
fn changes(
    buffer: &dyn Buffer,
    offset: usize,
    original: &[u8],
    size: usize,
) -> Result<Option<(usize, usize)>> {
    let (mut found, mut present) = (None, vec![0; original.len().min(PIECE)]);
    for (number, original) in original.chunks(PIECE).enumerate() {
        let present = &mut present[..original.len()];
        buffer.read(offset + number * PIECE, present)?;
        if present != original {
            let pairs = present.chunks(size).zip(original.chunks(size)).enumerate();
            for (index, _) in pairs.filter(|(_, (now, before))| now != before) {
                found.get_or_insert((0, number * PIECE / size + index)).0 += 1;
            }
        }
    }
    Ok(found)
}

/// Skips a case that would run out of memory, before anything is allocated.
fn ensure_fits(device: &dyn Device, problem: &Problem, copies: usize) -> Result<()> {
    let temporaries = problem.graph().map_or(0.0, |graph| {
        crate::graph::Plan::unfused(graph).temporaries.iter().map(|len| 4.0 * *len as f64).sum()
    });
    let buffers = problem.working_set() as f64 * copies as f64 + temporaries;
    // Each input has a host copy, and the output is read back as bytes and as values.
    let host_copy = |spec: &TensorSpec| {
        spec.elements() as f64 * if spec.role.is_written() { 12.0 } else { 4.0 }
    };
    let mut host =
        problem.tensors.iter().map(host_copy).sum::<f64>() + reference::memory_needed(problem);
    if device.info().shares_host_memory {
        host += buffers;
    }
    let free = device.free_memory();
    for (needed, free, kind) in
        [(host, free.host, "memory"), (buffers, free.device, "device memory")]
    {
        if let Some(free) = free.map(|free| free as f64).filter(|free| needed > *free) {
            let message = format!("needs {} of {kind}, and {} is free", bytes(needed), bytes(free));
            return Err(Error::unsupported(message).with_help("use smaller sizes"));
        }
    }
    Ok(())
}

//! A problem's tensors as the slices that CPU kernels take.

use std::ptr::NonNull;
use std::rc::Rc;

use kernelmark_core::device::Binding;
use kernelmark_core::graph::Slot;
use kernelmark_core::{DType, Error, Problem, Result, Role, TensorSpec};

use super::buffer::{Floats, HostBuffer, Loan, in_use};

/// Every copy of a problem's tensors, and a plan's temporaries, ready to be borrowed at no cost.
pub(super) struct Views {
    /// For each copy, its tensors.
    copies: Vec<Vec<NonNull<[f32]>>>,
    /// For each copy, the tensors that are only read.
    inputs: Vec<Vec<NonNull<[f32]>>>,
    out: Option<usize>,
    temporaries: Vec<NonNull<[f32]>>,
    /// Each buffer that a tensor lies in, once, with what a launch needs of it.
    buffers: Vec<(Rc<HostBuffer>, Loan)>,
    narrow: Vec<Narrow>,
    _scratch: Vec<Floats>,
}

/// A tensor that is not f32.
#[derive(Clone)]
struct Narrow {
    tensor: usize,
    dtype: DType,
    role: Role,
    /// Those of the f32 stand-in that its slot holds and all the copies share, if it has one.
    stand_in_elements: Option<usize>,
    /// The tensor itself, in each copy.
    bytes: Vec<NonNull<[u8]>>,
}

#[inline]
fn with_stand_ins(all: &[Narrow]) -> impl Iterator<Item = &Narrow> {
    all.iter().filter(|narrow| narrow.stand_in_elements.is_some())
}

/// The views while their buffers are on loan, which is the only time that slices of them exist.
pub(super) struct Lent<'a>(&'a mut Views);

impl Drop for Lent<'_> {
    fn drop(&mut self) {
        self.0.buffers.iter().for_each(|(buffer, _)| buffer.loan.set(Loan::None));
    }
}

/// Slices, and what owns them.
type Temporaries = (Vec<NonNull<[f32]>>, Vec<Floats>);

fn allocate(lengths: impl Iterator<Item = usize>) -> Result<Temporaries> {
    let mut owners: Vec<Floats> = lengths.map(Floats::new).collect::<Result<_>>()?;
    Ok((owners.iter_mut().map(|floats| floats.as_mut_slice().into()).collect(), owners))
}

fn elsewhere() -> Error {
    Error::unsupported("this kernel runs on the CPU only")
}

/// Refuses a problem for a kernel that knows no other type.
pub(super) fn ensure_f32(problem: &Problem) -> Result<()> {
    match problem.tensors().iter().find(|spec| spec.dtype != DType::F32) {
        Some(it) => Err(Error::unsupported(format!("this kernel takes f32, not {}", it.dtype))),
        None => Ok(()),
    }
}

impl Views {
    /// The `undecoded` tensors get no stand-in.
    pub fn new(
        problem: &Problem,
        bindings: &[Vec<Binding>],
        temporaries: &[usize],
        undecoded: &[usize],
    ) -> Result<Self> {
        let specs = problem.tensors();
        Binding::validate(bindings, specs)?;
        let mut buffers: Vec<(Rc<HostBuffer>, Loan)> = Vec::new();
        for (binding, spec) in bindings.iter().flat_map(|copy| copy.iter().zip(specs)) {
            let buffer = HostBuffer::of(binding).ok_or_else(elsewhere)?;
            let place = buffers.iter().position(|known| Rc::ptr_eq(&known.0, &buffer));
            let place = place.unwrap_or_else(|| {
                buffers.push((buffer, Loan::Reading));
                buffers.len() - 1
            });
            if spec.role.is_written() {
                buffers[place].1 = Loan::Writing;
            }
        }
        let view = |(binding, spec): (&Binding, &TensorSpec)| {
            if spec.dtype != DType::F32 {
                return Ok(NonNull::slice_from_raw_parts(NonNull::dangling(), 0));
            }
            let address = HostBuffer::address(binding)
                .map(<*mut u8>::cast::<f32>)
                .filter(|address| address.is_aligned());
            let address = address.and_then(NonNull::new).ok_or_else(elsewhere)?;
            Ok(NonNull::slice_from_raw_parts(address, binding.bytes / size_of::<f32>()))
        };
        let copies: Vec<Vec<_>> = bindings
            .iter()
            .map(|copy| copy.iter().zip(specs).map(view).collect())
            .collect::<Result<_>>()?;
        let read_only = |copy: &Vec<_>| {
            copy.iter()
                .zip(specs)
                .filter(|(_, spec)| !spec.role.is_written())
                .map(|(view, _)| *view)
                .collect()
        };
        let (temporaries, _scratch) = allocate(temporaries.iter().copied())?;
        let narrow = specs.iter().enumerate().filter(|(_, spec)| spec.dtype != DType::F32);
        let narrow = narrow.map(|(tensor, spec)| {
            let bytes = bindings.iter().map(|copy| {
                let address = HostBuffer::address(&copy[tensor]).and_then(NonNull::new);
                Ok(NonNull::slice_from_raw_parts(address.ok_or_else(elsewhere)?, spec.bytes()))
            });
            let stand_in_elements = (!undecoded.contains(&tensor)).then(|| spec.elements());
            let bytes = bytes.collect::<Result<_>>()?;
            Ok(Narrow { tensor, dtype: spec.dtype, role: spec.role, stand_in_elements, bytes })
        });
        let views = Self {
            narrow: narrow.collect::<Result<_>>()?,
            inputs: copies.iter().map(read_only).collect(),
            copies,
            out: specs.iter().position(|spec| spec.role.is_written()),
            temporaries,
            buffers,
            _scratch,
        };
        views.with_stand_ins()
    }

    fn with_stand_ins(mut self) -> Result<Self> {
        let (stand_ins, owners) =
            allocate(self.narrow.iter().filter_map(|it| it.stand_in_elements))?;
        for (narrow, stand_in) in with_stand_ins(&self.narrow).zip(stand_ins) {
            self.copies.iter_mut().for_each(|copy| copy[narrow.tensor] = stand_in);
        }
        self._scratch.extend(owners);
        Ok(self)
    }

    /// Views of the same tensors, with everything else at new addresses.
    pub fn relocated(&self) -> Result<Self> {
        let (temporaries, _scratch) = allocate(self.temporaries.iter().map(|view| view.len()))?;
        let (copies, inputs, buffers) =
            (self.copies.clone(), self.inputs.clone(), self.buffers.clone());
        let (out, narrow) = (self.out, self.narrow.clone());
        Self { copies, inputs, out, temporaries, buffers, narrow, _scratch }.with_stand_ins()
    }

    /// Borrows the buffers for a launch. It is an error if another launch has them.
    #[inline]
    pub fn lend(&mut self) -> Result<Lent<'_>> {
        if self.buffers.iter().any(|(buffer, _)| buffer.loan.get() != Loan::None) {
            return Err(in_use());
        }
        self.buffers.iter().for_each(|(buffer, loan)| buffer.loan.set(*loan));
        Ok(Lent(self))
    }
}

impl Lent<'_> {
    /// The tensors that are only read, and `out`, which is empty if there is none.
    pub fn inputs_and_out(&mut self, copy: usize) -> (&[&[f32]], &mut [f32]) {
        let (inputs, out) = (&self.0.inputs[copy], self.0.out.map(|out| self.0.copies[copy][out]));
        // SAFETY: `Binding::validate` has seen that `out` overlaps no input. The loan keeps all other
        // access away, and a reference to a slice has the layout of a pointer to it.
        unsafe {
            (
                std::slice::from_raw_parts(inputs.as_ptr().cast(), inputs.len()),
                out.map_or(&mut [], |mut out| out.as_mut()),
            )
        }
    }

    /// Has `decode` fill the stand-in of each tensor that the kernel reads.
    #[inline]
    pub fn widen(&mut self, copy: usize, mut decode: impl FnMut(DType, &[u8], &mut [f32])) {
        for narrow in with_stand_ins(&self.0.narrow).filter(|narrow| narrow.role != Role::Output) {
            let mut stand_in = self.0.copies[copy][narrow.tensor];
            // SAFETY: the tensor is on loan, the stand-in is ours, and `self` is borrowed.
            unsafe { decode(narrow.dtype, narrow.bytes[copy].as_ref(), stand_in.as_mut()) };
        }
    }

    /// Has `encode` fill each tensor that the kernel writes from its stand-in.
    #[inline]
    pub fn narrow(&mut self, copy: usize, mut encode: impl FnMut(DType, &[f32], &mut [u8])) {
        for narrow in with_stand_ins(&self.0.narrow).filter(|narrow| narrow.role.is_written()) {
            let (stand_in, mut bytes) = (self.0.copies[copy][narrow.tensor], narrow.bytes[copy]);
            // SAFETY: as in `widen`, and a tensor that is written overlaps no other.
            unsafe { encode(narrow.dtype, stand_in.as_ref(), bytes.as_mut()) };
        }
    }

    pub fn frame(&mut self, copy: usize) -> Frame<'_> {
        let Views { copies, temporaries, narrow, .. } = &*self.0;
        Frame { copy, tensors: &copies[copy], temporaries, narrow }
    }
}

/// One copy's slots, borrowed for one step.
pub(super) struct Frame<'a> {
    pub copy: usize,
    tensors: &'a [NonNull<[f32]>],
    temporaries: &'a [NonNull<[f32]>],
    narrow: &'a [Narrow],
}

impl<'a> Frame<'a> {
    /// The type and the bytes of a tensor that is only read and has no stand-in.
    pub fn undecoded(&self, slot: Slot) -> Option<(DType, &'a [u8])> {
        let narrow = self.narrow.iter().find(|it| slot == Slot::Tensor(it.tensor))?;
        let is_undecoded = narrow.stand_in_elements.is_none() && !narrow.role.is_written();
        // SAFETY: the views are lent for 'a, and nothing that is written overlaps this tensor.
        is_undecoded.then(|| (narrow.dtype, unsafe { narrow.bytes[self.copy].as_ref() }))
    }

    /// The slots to write, and a way to read any of the others.
    #[inline]
    pub fn split<const N: usize>(
        self,
        written: [Slot; N],
    ) -> ([&'a mut [f32]; N], impl Fn(Slot) -> &'a [f32]) {
        let view = move |slot| match slot {
            Slot::Tensor(index) => self.tensors[index],
            Slot::Temporary(index) => self.temporaries[index],
        };
        assert!(
            (1..N).all(|index| !written[..index].contains(&written[index])),
            "a step writes one slot twice"
        );
        let read = move |slot| {
            assert!(!written.contains(&slot), "a step reads a slot that it writes");
            // SAFETY: a written slot overlaps no other, the views are lent for 'a, and this one is not written.
            unsafe { view(slot).as_ref() }
        };
        // SAFETY: likewise, and each is lent once.
        (written.map(|slot| unsafe { view(slot).as_mut() }), read)
    }
}

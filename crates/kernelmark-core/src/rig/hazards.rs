//! Probes for [`Hazard`]s. Any of them may crash the kernel, so they come after its result is safe.

use std::rc::Rc;
use std::sync::Arc;

use super::KernelArm;
use super::checking::hash_of;
use crate::check::{Probe, Standard, UNWRITTEN};
use crate::device::{Binding, Buffer};
use crate::problem::Definition;
use crate::random::Random;
use crate::record::Hazard;
use crate::reference::{Coverage, Evaluator, black_box};
use crate::{Problem, Result, Role, Tensor};

/// The widest aligned load of any CPU. Such a load cannot cross into another page.
const VECTOR: usize = 64;
/// The time to spend on the reference for one set of special values.
const REFERENCE_NS: f64 = 2e6;

/// Inputs with NaN or -inf in one tensor, and what the reference makes of them.
pub struct SpecialValues {
    hazard: Hazard,
    /// The tensor that holds them.
    name: String,
    contents: Vec<Option<Arc<Tensor>>>,
    /// For each output, the elements whose right value is known.
    right: Vec<Vec<(usize, f64)>>,
}

impl KernelArm<'_> {
    /// Runs the reference for [`probe_values`](Self::probe_values), on each input in turn.
    pub fn special_values(&mut self, hazard: Hazard) -> Vec<SpecialValues> {
        let workspace = self.workspace.borrow();
        let problem = &workspace.problem;
        let applies = |index: &usize| {
            let spec = &problem.tensors[*index];
            let may_be_masked = spec.range.0 < 0.0 && self.standard.input_limit.is_infinite();
            matches!(spec.role, Role::Input | Role::InOut)
                && !spec.dtype.is_integer()
                && !spec.dtype.has_blocks()
                && (hazard == Hazard::Nan || may_be_masked)
        };
        let prepare = |index: usize| {
            let mut contents = workspace.first.clone();
            let plain = contents[index].take()?;
            let spoilt = Arc::new(spoil(&plain, hazard, problem.graph().is_some())?);
            contents[index] = Some(Arc::clone(&spoilt));
            let right = reference(problem, &contents, self.standard)?;
            let mut elements = right.iter().flatten();
            let is_telling = match hazard {
                Hazard::Nan => elements.any(|(_, value)| value.is_nan()),
                // A mask vanishes, as in a softmax, or stays in its place. An infinity that spreads
                // is not one that the operation is defined for.
                _ => elements.all(|(place, value)| {
                    let input = spoilt.values().get(*place).copied().map(f64::from);
                    value.is_finite() || input == Some(*value)
                }),
            };
            let name = problem.tensors[index].name.clone();
            is_telling.then_some(SpecialValues { hazard, name, contents, right })
        };
        (0..problem.tensors.len()).filter(applies).filter_map(prepare).collect()
    }

    /// Each probe returns its evidence if the kernel has the hazard.
    pub fn probe_values(&mut self, values: &SpecialValues) -> Result<Option<String>> {
        self.load_plain_contents()?;
        let workspace = self.workspace.borrow();
        for (index, contents) in values.contents.iter().enumerate() {
            let is_spoilt = workspace.tensors[index].spec.name == values.name;
            if let Some(contents) = contents.as_ref().filter(|_| is_spoilt) {
                workspace.homes_of(index).try_for_each(|home| home.write(&contents.bytes()))?;
            }
        }
        drop(workspace);
        let outputs = self.call_once()?;
        let workspace = self.workspace.borrow();
        let all = workspace.outputs().zip(workspace.decode(&outputs)?).zip(&values.right);
        let mut real = all.filter(|((place, _), _)| !place.spec.dtype.is_integer());
        Ok(real.find_map(|((place, out), right)| {
            let (index, right) = values.first_failure(out.values(), right)?;
            let (input, output, got) = (&values.name, &place.spec.name, out.values()[index]);
            Some(format!(
                "given it in `{input}`, element {index} of `{output}` is {got:?} and should be {:?}",
                right as f32
            ))
        }))
    }

    pub fn probe_scratch(&mut self) -> Result<Option<String>> {
        if !self.has_scratch {
            return Ok(None);
        }
        self.load_plain_contents()?;
        self.workspace.borrow().fill_scratch(UNWRITTEN)?;
        let outputs = self.call_once()?;
        self.workspace.borrow().fill_scratch([0; 2])?;
        self.evidence_against(&outputs)
    }

    /// Moves each tensor one element past an aligned address.
    pub fn probe_alignment(&mut self) -> Result<Option<String>> {
        if !self.device.info().binds_any_offset {
            return Ok(None);
        }
        let specs = self.workspace.borrow().problem.tensors.clone();
        let shifted = specs.iter().map(|spec| {
            // There is room on both sides, so that a read outside the tensor is not what fails.
            let offset = 256 + if spec.dtype.has_blocks() { 0 } else { spec.dtype.size() };
            let buffer = self.device.allocate(offset + spec.bytes() + 1024)?;
            Ok(Binding { buffer, offset, bytes: spec.bytes() })
        });
        let outputs = self.call_elsewhere(shifted.collect::<Result<_>>()?)?;
        outputs.map_or(Ok(None), |outputs| self.evidence_against(&outputs))
    }

    /// Puts each tensor's end, and then its start, next to a page that cannot be read. A kernel with
    /// the hazard crashes. If it `needs_alignment`, the end is as near to the page as that allows.
    pub fn probe_overread(&mut self, needs_alignment: bool) -> Result<()> {
        let specs = self.workspace.borrow().problem.tensors.clone();
        let fenced = specs.iter().map(|spec| self.device.allocate_fenced(spec.bytes()).transpose());
        let Some(fenced) = fenced.collect::<Option<Result<Vec<_>>>>().transpose()? else {
            return Ok(());
        };
        let alignment = if needs_alignment { VECTOR } else { 1 };
        let at_end = |len: usize, bytes: usize| (len - bytes) / alignment * alignment;
        let sizes = || fenced.iter().zip(&specs).map(|((_, len), spec)| (*len, spec.bytes()));
        let ends: Vec<usize> = sizes().map(|(len, bytes)| at_end(len, bytes)).collect();
        let mut placements = vec![ends, vec![0; specs.len()]];
        // Tensors that fill their pages touch both fences at once.
        placements.dedup();
        for offsets in placements {
            let bind = |(((buffer, _), offset), (_, bytes)): ((&(Rc<dyn Buffer>, _), _), _)| {
                Binding { buffer: Rc::clone(buffer), offset, bytes }
            };
            self.call_elsewhere(fenced.iter().zip(offsets).zip(sizes()).map(bind).collect())?;
        }
        Ok(())
    }

    fn load_plain_contents(&mut self) -> Result<()> {
        self.take_over()?;
        self.workspace.borrow_mut().load(Probe::First, self.standard).map(drop)
    }

    fn call_once(&mut self) -> Result<Vec<Vec<u8>>> {
        self.resume();
        self.time(0, 1, false)?;
        self.launch.rest();
        self.workspace.borrow().read_outputs(0)
    }

    /// The outputs of one call on the plain contents, with the problem's tensors in `places`. It is
    /// `None` if the kernel declines those places, which fails nobody silently.
    fn call_elsewhere(&mut self, mut places: Vec<Binding>) -> Result<Option<Vec<Vec<u8>>>> {
        self.load_plain_contents()?;
        let workspace = self.workspace.borrow();
        for ((place, tensor), contents) in
            places.iter().zip(&workspace.tensors).zip(&workspace.contents)
        {
            match contents {
                Some(contents) => place.buffer.write(place.offset, &contents.bytes())?,
                None => place.buffer.write(place.offset, &tensor.read(0)?)?,
            }
        }
        places.extend_from_slice(&self.bindings[0][places.len()..]);
        let copies = [places];
        let Ok(mut launch) = self.kernel.prepare(self.device, &workspace.problem, &copies) else {
            return Ok(None);
        };
        launch.resume();
        launch.launch(0)?;
        self.device.synchronize()?;
        launch.collect_outputs(0)?;
        launch.rest();
        let read = |output: usize| {
            let Binding { buffer, offset, bytes } = &copies[0][output];
            let mut contents = vec![0; *bytes];
            buffer.read(*offset, &mut contents).map(|()| contents)
        };
        workspace.problem.outputs().map(read).collect::<Result<_>>().map(Some)
    }

    fn evidence_against(&mut self, outputs: &[Vec<u8>]) -> Result<Option<String>> {
        if self.right_outputs.contains(&hash_of(outputs)) {
            return Ok(None);
        }
        let (_, verdict) = self.workspace.borrow_mut().judge(outputs, self.standard)?;
        Ok(verdict.err().map(|_| "its outputs were wrong".to_owned()))
    }
}

impl SpecialValues {
    /// A kernel that stumbles on an infinity gives NaN or nonsense, so no fine tolerance is needed.
    fn first_failure(&self, got: &[f32], right: &[(usize, f64)]) -> Option<(usize, f64)> {
        let finite = right.iter().map(|(_, value)| value.abs()).filter(|value| value.is_finite());
        let far = finite.fold(0.0, f64::max) / 4.0;
        right.iter().copied().find(|(index, right)| {
            let got = f64::from(got[*index]);
            match self.hazard {
                Hazard::Nan => right.is_nan() && got.is_finite(),
                _ => right.is_finite() && (!got.is_finite() || (got - right).abs() > far),
            }
        })
    }
}

/// Puts one NaN in each row, or masks parts of the rows as attention's masks do.
fn spoil(plain: &Tensor, hazard: Hazard, is_graph: bool) -> Option<Tensor> {
    let cols = plain.shape().last().copied().unwrap_or(1);
    let (mut values, mut random) = (plain.values().to_vec(), Random::new(0, &[cols as u64]));
    for (number, row) in values.chunks_mut(cols).enumerate() {
        match (hazard, number % 3) {
            // A user's reference that takes a maximum keeps a NaN at either end by mere accident.
            (Hazard::Nan, _) if cols > 2 => row[1 + random.below(cols - 2)] = f32::NAN,
            (Hazard::Nan, _) => row[0] = f32::NAN,
            (_, 0) => row[..cols - 1].fill(f32::NEG_INFINITY),
            (_, 1) => row[cols.div_ceil(2)..].fill(f32::NEG_INFINITY),
            _ => row[..cols / 2].fill(f32::NEG_INFINITY),
        }
    }
    if hazard == Hazard::Nan && is_graph {
        // The loop for the last few elements is often written apart from the main one.
        *values.last_mut()? = f32::NAN;
    }
    Some(Tensor::new(plain.shape(), values).ok()?.into_dtype(plain.dtype()))
}

/// It is `None` if there is no reference to trust, or if it refuses the contents.
fn reference(
    problem: &Problem,
    contents: &[Option<Arc<Tensor>>],
    standard: Standard,
) -> Option<Vec<Vec<(usize, f64)>>> {
    match &problem.definition {
        Definition::Graph(graph) => {
            let expected = Evaluator::new(graph, contents, standard.precision, true)
                .expected(Coverage::Within(REFERENCE_NS), &mut Random::new(0, &[]));
            Some(vec![expected.elements().map(|(index, right)| (index, right.value)).collect()])
        }
        Definition::Function(_) | Definition::Kernel { peer: None, .. } => {
            let outputs = black_box::call(problem, contents).ok()?.into_iter();
            Some(outputs.map(|out| out.values.into_iter().enumerate().collect()).collect())
        }
        Definition::Kernel { .. } | Definition::Unknown => None,
    }
}

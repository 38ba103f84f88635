//! Computations outside the graph's operations, described by the user.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::problem::{Definition, least_traffic, shape_keys, spell_case};
use crate::tensor::validate;
use crate::{DType, Error, Problem, Result, Role, TensorSpec, Tier, ToProblem};

/// A computation of your own over f32 tensors, with its own cost and reference.
///
/// ```
/// # use kernelmark_core::Operation;
/// let n = 4096;
/// let hypot = Operation::new("hypot")
///     .size("n", n)
///     .input("x", [n])
///     .input("y", [n])
///     .output([n])
///     .flops(4 * n)
///     .reference(|inputs, out| {
///         for (i, out) in out.iter_mut().enumerate() {
///             *out = inputs[0][i].hypot(inputs[1][i]);
///         }
///     });
/// ```
#[derive(Clone)]
#[must_use]
pub struct Operation {
    name: String,
    sizes: Vec<(String, usize)>,
    tensors: Vec<TensorSpec>,
    flops: usize,
    bytes: Option<usize>,
    definition: Definition,
}

impl Operation {
    /// An operation with no tensors yet. Left so, it times a closure that owns its data.
    pub fn new(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            sizes: Vec::new(),
            tensors: Vec::new(),
            flops: 0,
            bytes: None,
            definition: Definition::Unknown,
        }
    }

    /// Names a size, which becomes part of the case's name: `hypot:n=4096`.
    pub fn size(mut self, key: &str, value: usize) -> Self {
        self.sizes.push((key.to_owned(), value));
        self
    }

    /// Adds a tensor that the kernel reads, and is timed on seeded values from -1 to 1.
    pub fn input(self, name: &str, shape: impl Into<Vec<usize>>) -> Self {
        self.tensor(name, shape.into(), Role::Input)
    }

    /// Adds a tensor that the kernel reads, and whose contents stay the same from call to call.
    pub fn parameter(self, name: &str, shape: impl Into<Vec<usize>>) -> Self {
        self.tensor(name, shape.into(), Role::Parameter)
    }

    /// Adds `out`, which the kernel writes in full.
    pub fn output(self, shape: impl Into<Vec<usize>>) -> Self {
        self.tensor("out", shape.into(), Role::Output)
    }

    /// Adds `out`, which the kernel updates in place.
    pub fn in_place(self, shape: impl Into<Vec<usize>>) -> Self {
        self.tensor("out", shape.into(), Role::InOut)
    }

    /// Keeps the tensor added last from `low` to `high`, as the domain of the operation. Without a
    /// range, the check also tries very large values.
    pub fn range(mut self, low: f32, high: f32) -> Self {
        if let Some(tensor) = self.tensors.last_mut() {
            (tensor.range, tensor.is_bounded) = ((low, high), true);
        }
        self
    }

    /// The floating-point operations in one call. They set the rate, and the tolerance grows
    /// with the root of their number per output.
    pub fn flops(self, flops: usize) -> Self {
        Self { flops, ..self }
    }

    /// The bytes that one call must move. By default, every tensor's.
    pub fn bytes(self, bytes: usize) -> Self {
        Self { bytes: Some(bytes), ..self }
    }

    /// The right answer, in f64: from the inputs and parameters in the order added, into `out`,
    /// which holds zeros or, in place, its contents beforehand. Without one, results are
    /// `unverified`.
    pub fn reference(
        self,
        reference: impl Fn(&[&[f64]], &mut [f64]) + Send + Sync + 'static,
    ) -> Self {
        Self { definition: Definition::Function(Arc::new(reference)), ..self }
    }

    fn tensor(mut self, name: &str, shape: Vec<usize>, role: Role) -> Self {
        self.tensors.push(TensorSpec::new(name, shape, DType::F32, role));
        self
    }
}

impl ToProblem for Operation {
    fn case(&self) -> String {
        let keys: Vec<_> = self.sizes.iter().map(|(key, size)| format!("{key}={size}")).collect();
        spell_case(&self.name, &if keys.is_empty() { shape_keys(&self.tensors) } else { keys })
    }

    fn to_problem(&self) -> Result<Problem> {
        validate(&self.tensors).map_err(|error| error.at(self.case()))?;
        let problem = Problem {
            case: self.case(),
            pattern: self.name.clone(),
            params: self.sizes.iter().map(|(key, size)| (key.clone(), (*size).into())).collect(),
            tier: Tier::L1,
            tensors: self.tensors.clone(),
            flops: self.flops as u64,
            bytes: self.bytes.map_or_else(|| least_traffic(&self.tensors), |bytes| bytes as u64),
            definition: self.definition.clone(),
            given: BTreeMap::new(),
            expected: BTreeMap::new(),
            input_limit: f32::INFINITY,
            replay: None,
        };
        if problem.outputs().next().is_none() && problem.has_reference() {
            return Err(Error::invalid(format!(
                "{} has a reference, but no result to check",
                problem.case
            ))
            .with_help("declare it with `output` or `in_place`"));
        }
        Ok(problem)
    }
}

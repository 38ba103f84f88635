//! A computation at one size: its tensors, its cost and how to tell a right answer.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::check::Replay;
use crate::graph::Graph;
use crate::random::fingerprint;
use crate::suggest::unknown;
use crate::tensor::validate;
use crate::words::word_enum;
use crate::{DType, Error, Result, Role, Tensor, TensorSpec};

word_enum! {
    /// How much of a model a pattern covers.
    Tier, "tier" {
        /// One operation.
        L1 = "L1",
        /// Several operations, which a kernel may fuse.
        L2 = "L2",
    }
}

/// A computation to benchmark. Implement it, and every device can check and time the pattern.
///
/// The FLOP count, the byte count and the f64 reference all come from the graph. For a
/// computation that a graph cannot express, use an [`Operation`](crate::Operation).
pub trait BenchmarkPattern {
    /// The name in results, such as `mlp_in`.
    fn name(&self) -> &str;

    /// One operation, or several.
    fn tier(&self) -> Tier;

    /// What to compute.
    fn graph(&self) -> Result<Graph>;

    /// The sizes that tell this case from others of the pattern, such as `[("rows", 32)]`.
    /// Without them, the case is named after the shapes of its tensors.
    fn sizes(&self) -> Vec<(&str, usize)> {
        Vec::new()
    }

    /// Contents to time the named inputs on. The others are seeded and random.
    fn inputs(&self) -> Vec<(&str, Tensor)> {
        Vec::new()
    }

    /// Contents for the named parameters, bound once. The others are seeded and random.
    fn parameters(&self) -> Vec<(&str, Tensor)> {
        Vec::new()
    }
}

/// Whatever can be benchmarked: a [`BenchmarkPattern`], a built-in [`Case`](crate::Case) or an
/// [`Operation`](crate::Operation).
pub trait ToProblem {
    /// The case's name in results. This builds no tensor.
    fn case(&self) -> String;

    /// The problem in full.
    fn to_problem(&self) -> Result<Problem>;
}

impl<P: BenchmarkPattern + ?Sized> ToProblem for P {
    fn case(&self) -> String {
        let mut keys: Vec<_> =
            self.sizes().iter().map(|(key, size)| format!("{key}={size}")).collect();
        if let Ok(graph) = self.graph() {
            if keys.is_empty() {
                keys = shape_keys(graph.tensors());
            }
            keys.extend((graph.dtype() != DType::F32).then(|| format!("dtype={}", graph.dtype())));
        }
        spell_case(self.name(), &keys)
    }

    fn to_problem(&self) -> Result<Problem> {
        let params = self.sizes().into_iter().map(|(key, size)| (key.to_owned(), size.into()));
        let graph = self.graph().map_err(|error| error.at(self.name()))?;
        let mut problem =
            Problem::of_graph(self.case(), self.name(), params.collect(), self.tier(), graph);
        for (name, tensor) in self.inputs().into_iter().chain(self.parameters()) {
            problem.bind(name, tensor).map_err(|error| error.at(self.name()))?;
        }
        Ok(problem)
    }
}

pub(crate) fn shape_keys(tensors: &[TensorSpec]) -> Vec<String> {
    let key = |tensor: &TensorSpec| {
        let sides: Vec<String> = tensor.shape.iter().map(ToString::to_string).collect();
        format!("{}={}", tensor.name, sides.join("x"))
    };
    tensors.iter().filter(|tensor| tensor.role != Role::Output).map(key).collect()
}

pub(crate) fn spell_case(pattern: &str, keys: &[String]) -> String {
    if keys.is_empty() { pattern.to_owned() } else { format!("{pattern}:{}", keys.join(",")) }
}

pub(crate) type ReferenceFn = dyn Fn(&[&[f64]], &mut [f64]) + Send + Sync;

/// The outputs that a kernel makes of these contents, which are by tensor.
#[doc(hidden)]
pub type ReferenceRun = dyn Fn(&[Option<Arc<Tensor>>]) -> Result<Vec<Tensor>> + Send + Sync;

/// Where the right answer comes from.
#[derive(Clone)]
pub(crate) enum Definition {
    Graph(Graph),
    Function(Arc<ReferenceFn>),
    /// Another kernel. A `peer` is the other arm of a comparison, and no more to be trusted.
    Kernel {
        run: Arc<ReferenceRun>,
        peer: Option<String>,
    },
    /// From the user's expected outputs, or else nowhere: results are then `unverified`.
    Unknown,
}

/// What a [`Kernel`](crate::device::Kernel) is asked to compute.
#[derive(Clone)]
pub struct Problem {
    pub(crate) case: String,
    pub(crate) pattern: String,
    pub(crate) params: BTreeMap<String, serde_json::Value>,
    pub(crate) tier: Tier,
    pub(crate) tensors: Vec<TensorSpec>,
    pub(crate) flops: u64,
    pub(crate) bytes: u64,
    pub(crate) definition: Definition,
    /// Contents that the user gave, by tensor.
    pub(crate) given: BTreeMap<usize, Arc<Tensor>>,
    /// What the user says the outputs are for the given contents, by tensor.
    pub(crate) expected: BTreeMap<usize, Arc<Tensor>>,
    /// The largest magnitude of input that the reference is meant for.
    pub(crate) input_limit: f32,
    /// Present if the given contents are those of a failure that was dumped.
    pub(crate) replay: Option<Replay>,
}

/// The least that a kernel can move: each tensor once, and twice if it is read and written.
pub(crate) fn least_traffic(tensors: &[TensorSpec]) -> u64 {
    let passes = |tensor: &TensorSpec| if tensor.role == Role::InOut { 2 } else { 1 };
    tensors.iter().map(|tensor| tensor.bytes() as u64 * passes(tensor)).sum()
}

impl Problem {
    pub(crate) fn of_graph(
        case: String,
        pattern: &str,
        params: BTreeMap<String, serde_json::Value>,
        tier: Tier,
        graph: Graph,
    ) -> Self {
        Self {
            case,
            pattern: pattern.to_owned(),
            params,
            tier,
            tensors: graph.tensors().to_vec(),
            flops: graph.flops(),
            bytes: least_traffic(graph.tensors()),
            definition: Definition::Graph(graph),
            given: BTreeMap::new(),
            expected: BTreeMap::new(),
            input_limit: f32::INFINITY,
            replay: None,
        }
    }

    /// An operation that a kernel file declares. It has no reference yet.
    #[doc(hidden)]
    pub fn declared(
        pattern: &str,
        keys: Vec<(String, serde_json::Value)>,
        tensors: Vec<TensorSpec>,
        flops: u64,
        bytes: Option<u64>,
    ) -> Result<Self> {
        let spell = |(key, value): &(String, serde_json::Value)| match value.as_str() {
            Some(word) => format!("{key}={word}"),
            None => format!("{key}={value}"),
        };
        let case = spell_case(pattern, &keys.iter().map(spell).collect::<Vec<_>>());
        validate(&tensors).map_err(|error| error.at(&case))?;
        Ok(Self {
            case,
            pattern: pattern.to_owned(),
            params: keys.into_iter().collect(),
            tier: Tier::L1,
            bytes: bytes.unwrap_or_else(|| least_traffic(&tensors)),
            tensors,
            flops,
            definition: Definition::Unknown,
            given: BTreeMap::new(),
            expected: BTreeMap::new(),
            input_limit: f32::INFINITY,
            replay: None,
        })
    }

    /// Takes the right answer from a kernel: a reference, or else the `peer` of this name.
    #[doc(hidden)]
    pub fn check_against(&mut self, run: Arc<ReferenceRun>, peer: Option<String>) {
        self.definition = Definition::Kernel { run, peer };
    }

    /// Keeps every real input within the limit of the kernel that is the reference.
    #[doc(hidden)]
    pub fn limit_inputs(&mut self, limit: f32) {
        self.input_limit = self.input_limit.min(limit);
    }

    /// Has the bound contents judged as they were when they failed, given that
    /// [`Failure`](crate::rig::Failure)'s note.
    #[doc(hidden)]
    pub fn replay(&mut self, note: &str) -> Result<()> {
        let replay = serde_json::from_str(note).map_err(|error| {
            Error::invalid(format!("its note of the failure is damaged: {error}"))
                .with_help("dump it again")
        })?;
        self.replay = Some(replay);
        Ok(())
    }

    /// Whether anything says what the right answer is.
    #[doc(hidden)]
    pub fn has_reference(&self) -> bool {
        !matches!(self.definition, Definition::Unknown) || !self.expected.is_empty()
    }

    /// Every key of the case, with its value.
    #[doc(hidden)]
    pub fn params(&self) -> &BTreeMap<String, serde_json::Value> {
        &self.params
    }

    /// The case's name, such as `matmul:m=8,n=64,k=64`.
    pub fn name(&self) -> &str {
        &self.case
    }

    /// The pattern's name, such as `matmul`.
    pub fn pattern(&self) -> &str {
        &self.pattern
    }

    /// The value of a whole-number key of the case, such as `m`.
    pub fn size(&self, key: &str) -> Option<usize> {
        self.params.get(key)?.as_u64()?.try_into().ok()
    }

    /// The value of any numeric key of the case, such as `eps`.
    pub fn number(&self, key: &str) -> Option<f64> {
        self.params.get(key)?.as_f64()
    }

    /// The tensors, in the order that a kernel's bindings come in.
    pub fn tensors(&self) -> &[TensorSpec] {
        &self.tensors
    }

    /// The graph, unless this is an [`Operation`](crate::Operation).
    pub fn graph(&self) -> Option<&Graph> {
        match &self.definition {
            Definition::Graph(graph) => Some(graph),
            _ => None,
        }
    }

    /// The type of the first result that is not an integer.
    pub fn dtype(&self) -> DType {
        let mut types = self.outputs().map(|out| self.tensors[out].dtype);
        types.find(|dtype| !dtype.is_integer()).unwrap_or_default()
    }

    /// The type that the arithmetic works on, which decides the ceiling.
    pub(crate) fn arithmetic_dtype(&self) -> DType {
        self.graph().map_or_else(|| self.dtype(), Graph::dtype)
    }

    /// Gives the input or parameter called `name` these contents, in place of random ones.
    pub fn bind(&mut self, name: &str, tensor: Tensor) -> Result<()> {
        let is_read = |spec: &TensorSpec| spec.role != Role::Output;
        let index = self.tensors.iter().position(|spec| spec.name == name && is_read(spec));
        let inputs = self.tensors.iter().filter(|spec| is_read(spec)).map(|spec| &spec.name);
        let index = index.ok_or_else(|| unknown("input", name, inputs))?;
        self.given.insert(index, self.fitted(index, tensor)?);
        Ok(())
    }

    /// Holds the output called `name` to this tensor, as well as to the reference, on the bound
    /// contents.
    pub fn expect(&mut self, name: &str, tensor: Tensor) -> Result<()> {
        let name_of = |index: usize| &self.tensors[index].name;
        let index = self.outputs().find(|index| name_of(*index) == name);
        let index = index.ok_or_else(|| unknown("output", name, self.outputs().map(name_of)))?;
        self.expected.insert(index, self.fitted(index, tensor)?);
        Ok(())
    }

    fn fitted(&self, index: usize, tensor: Tensor) -> Result<Arc<Tensor>> {
        let TensorSpec { name, shape, dtype, .. } = &self.tensors[index];
        // Sides of 1 move no element, and exporters add and drop them freely.
        let sides =
            |shape: &[usize]| shape.iter().copied().filter(|side| *side != 1).collect::<Vec<_>>();
        if sides(tensor.shape()) != sides(shape) {
            let (found, case) = (tensor.shape(), &self.case);
            return Err(Error::invalid(format!(
                "tensor `{name}` has the shape {found:?}, but {case} needs {shape:?}"
            ))
            .with_help("give the case the sizes of the tensors"));
        }
        Ok(Arc::new(tensor.into_dtype(*dtype)))
    }

    /// The tensors that the kernel writes. Only a bare closure has none.
    pub(crate) fn outputs(&self) -> impl Iterator<Item = usize> {
        (0..self.tensors.len()).filter(|index| self.tensors[*index].role.is_written())
    }

    pub(crate) fn is_in_place(&self) -> bool {
        self.tensors.iter().any(|tensor| tensor.role == Role::InOut)
    }

    /// The bytes that one call touches.
    pub(crate) fn working_set(&self) -> u64 {
        self.tensors.iter().map(|tensor| tensor.bytes() as u64).sum()
    }

    /// Differs when two problems of one name are not the same work.
    pub(crate) fn fingerprint(&self) -> String {
        let mut text = format!("{} {}", self.flops, self.bytes);
        for TensorSpec { name, shape, dtype, role, range: (low, high), .. } in &self.tensors {
            text += &format!(" {name} {shape:?} {dtype} {} {low} {high}", *role as u8);
        }
        for (index, tensor) in &self.given {
            text += &format!(" {index}={}", fingerprint(&tensor.bytes()));
        }
        format!("{:016x}", fingerprint(text.as_bytes()))
    }
}

impl ToProblem for Problem {
    fn case(&self) -> String {
        self.case.clone()
    }

    fn to_problem(&self) -> Result<Problem> {
        Ok(self.clone())
    }
}

//! The probes, and their names in a record.

use kernelmark_core::record::{BenchResult, DriverProbe, Style};
use kernelmark_core::{Case, Operation, Problem, Result, ToProblem};
use serde::{Deserialize, Serialize};

use super::kernels::Inference;
use super::launches::Submission;
use crate::measure::Task;

const BUFFER_SIZES: [usize; 3] = [4 << 10, 1 << 20, 16 << 20];
const BATCHES: [u64; 4] = [1, 10, 100, 1000];
/// The arm of `inference_sim` that makes as many launches, all of them empty.
pub(super) const EMPTY: &str = "empty";

/// The sizes of the two probes that compute.
#[derive(Clone, Copy, Debug)]
pub struct Sizes {
    pub elements: usize,
    pub layers: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Probe {
    OpenCold,
    OpenWarm,
    Create(usize),
    Touch(usize),
    Release(usize),
    CompileUnique,
    CompileCached,
    FirstLaunch,
    Launch(Submission),
    Upload(usize),
    Readback(usize),
    Saxpy(usize),
    Inference(usize),
}

impl Probe {
    pub fn all(Sizes { elements, layers }: Sizes) -> Vec<Self> {
        use Submission::{Alone, Batch, Encode, Graph, Many, Pipelined};
        let by_size = |parts: &[fn(usize) -> Self]| -> Vec<Self> {
            parts.iter().flat_map(|part| BUFFER_SIZES.map(part)).collect()
        };
        let launches =
            [&[Encode, Many, Alone][..], &BATCHES.map(Batch), &[Pipelined], &BATCHES.map(Graph)];
        [
            vec![Self::OpenCold, Self::OpenWarm],
            by_size(&[Self::Create, Self::Touch, Self::Release]),
            vec![Self::CompileUnique, Self::CompileCached, Self::FirstLaunch],
            launches.concat().into_iter().map(Self::Launch).collect(),
            by_size(&[Self::Upload, Self::Readback]),
            vec![Self::Saxpy(elements), Self::Inference(layers)],
        ]
        .concat()
    }

    /// Its name, its part, and its size with the key for that.
    fn words(self) -> (&'static str, Option<&'static str>, Option<(&'static str, usize)>) {
        let sized = |name, part, bytes| (name, Some(part), Some(("bytes", bytes)));
        let batched = |name, launches: u64| (name, None, Some(("batch", launches as usize)));
        match self {
            Self::OpenCold => ("device_open", Some("cold"), None),
            Self::OpenWarm => ("device_open", Some("warm"), None),
            Self::Create(bytes) => sized("buffer_create", "create", bytes),
            Self::Touch(bytes) => sized("buffer_create", "touch", bytes),
            Self::Release(bytes) => sized("buffer_create", "release", bytes),
            Self::CompileUnique => ("shader_compile", Some("unique"), None),
            Self::CompileCached => ("shader_compile", Some("cached"), None),
            Self::FirstLaunch => ("shader_compile", Some("first_launch"), None),
            Self::Launch(Submission::Encode) => ("encode", None, None),
            Self::Launch(Submission::Many) => ("submit", None, None),
            Self::Launch(Submission::Alone) => ("dispatch_sync", None, None),
            Self::Launch(Submission::Batch(launches)) => batched("dispatch_batch", launches),
            Self::Launch(Submission::Pipelined) => ("dispatch_pipelined", None, None),
            Self::Launch(Submission::Graph(launches)) => batched("graph_replay", launches),
            Self::Upload(bytes) => sized("transfer", "upload", bytes),
            Self::Readback(bytes) => sized("transfer", "readback", bytes),
            Self::Saxpy(elements) => ("saxpy", None, Some(("n", elements))),
            Self::Inference(layers) => ("inference_sim", None, Some(("layers", layers))),
        }
    }

    pub fn name(self) -> &'static str {
        self.words().0
    }

    /// Such as `transfer:part=upload,bytes=4096`.
    pub fn case(self) -> String {
        let (name, part, size) = self.words();
        let keys: Vec<String> = (part.map(|part| format!("part={part}")).into_iter())
            .chain(size.map(|(key, size)| format!("{key}={size}")))
            .collect();
        if keys.is_empty() { name.to_owned() } else { format!("{name}:{}", keys.join(",")) }
    }

    /// Its arms, unless they are the backend's binding styles.
    pub(super) fn kernels(self) -> Option<Vec<&'static str>> {
        match self {
            Self::Launch(Submission::Graph(_)) => Some(vec![Style::Checked.name()]),
            Self::Launch(_) | Self::Saxpy(_) => None,
            Self::Inference(_) => Some(vec![EMPTY, "unfused"]),
            _ => Some(vec![Style::Checked.name()]),
        }
    }

    /// What it computes, if anything.
    pub(super) fn problem(self) -> Result<Option<Problem>> {
        match self {
            Self::Saxpy(_) => self.case().parse::<Case>()?.to_problem().map(Some),
            Self::Inference(layers) => Inference { layers }.to_problem().map(Some),
            _ => Ok(None),
        }
    }

    /// The results that stand for `task` until it has run.
    pub(super) fn planned(self, task: &Task) -> Result<Vec<BenchResult>> {
        let (name, part, size) = self.words();
        let operation =
            size.iter().fold(Operation::new(name), |named, (key, size)| named.size(key, *size));
        let problem = self.problem()?.map_or_else(|| operation.to_problem(), Ok)?;
        let size_of = |wanted| size.filter(|size| size.0 == wanted).map(|size| size.1 as u64);
        let result = |side| {
            let (mut result, mut probe) = (task.planned(&problem, side), DriverProbe::default());
            (probe.part, probe.bytes, probe.batch) =
                (part.map(str::to_owned), size_of("bytes"), size_of("batch"));
            probe.style = result.kernel.parse().ok().filter(|_| self.kernels().is_none());
            // Only what is moved has a rate.
            (result.flops, result.bytes) = match self {
                Self::Upload(bytes) | Self::Readback(bytes) => (0, bytes as u64),
                Self::Saxpy(_) => (0, result.bytes),
                _ => (0, 0),
            };
            if let Self::Inference(layers) = self {
                probe.batch = Some(Inference { layers }.launches());
                probe.part = Some(if result.kernel == EMPTY { EMPTY } else { "layers" }.to_owned());
            }
            (result.case, result.probe) = (self.case(), Some(probe));
            result
        };
        Ok((0..task.contenders.len()).map(result).collect())
    }
}

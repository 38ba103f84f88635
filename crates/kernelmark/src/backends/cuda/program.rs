//! A case's launches, made one by one or replayed as a graph.

use std::collections::HashMap;
use std::ptr::null_mut;
use std::rc::Rc;

use kernelmark_core::device::{Binding, Launch};
use kernelmark_core::graph::Slot;
use kernelmark_core::{Error, Problem, Result};

use super::Gpu;
use super::context::{Context, Owned};
use super::ffi::driver::{Address, CAPTURE_THREAD_LOCAL};
use super::memory::DeviceBuffer;

/// Smaller batches are of kernels so long that the gaps between launches do not count.
const FEWEST_REPLAYED_CALLS: u64 = 4;
/// A graph must fit in a held stream's queue. Longer batches replay one several times.
const MOST_NODES: u64 = 512;

/// Queues one step on the stream.
pub type Enqueue = Box<dyn Fn() -> Result<()>>;

/// Where every slot of every copy is. It keeps them all allocated.
pub struct Places {
    copies: Vec<Vec<Address>>,
    temporaries: Vec<DeviceBuffer>,
    _tensors: Vec<Vec<Binding>>,
}

impl Places {
    /// `temporaries` are in bytes.
    pub fn new(
        gpu: &Gpu,
        problem: &Problem,
        copies: &[Vec<Binding>],
        temporaries: &[usize],
    ) -> Result<Self> {
        let sizes = || problem.tensors().iter().map(|spec| spec.bytes());
        if !copies.iter().all(|copy| copy.iter().map(|binding| binding.bytes).eq(sizes())) {
            return Err(Error::invalid(format!("the bindings are not {}'s", problem.name())));
        }
        Self::of_bindings(gpu, copies, temporaries)
    }

    /// For a caller that has seen to the bindings' sizes itself.
    pub fn of_bindings(gpu: &Gpu, copies: &[Vec<Binding>], temporaries: &[usize]) -> Result<Self> {
        let context = &gpu.context;
        let addresses = |copy: &Vec<Binding>| {
            copy.iter().map(|binding| DeviceBuffer::address_of(binding, context)).collect()
        };
        let allocate = |len: &usize| DeviceBuffer::new(context, *len);
        Ok(Self {
            copies: copies.iter().map(addresses).collect::<Result<_>>()?,
            temporaries: temporaries.iter().map(allocate).collect::<Result<_>>()?,
            _tensors: copies.to_vec(),
        })
    }

    pub fn address(&self, copy: usize, slot: Slot) -> Address {
        match slot {
            Slot::Tensor(index) => self.copies[copy][index],
            Slot::Temporary(index) => self.temporaries[index].address,
        }
    }
}

pub struct PreparedSteps<'a> {
    gpu: &'a Gpu,
    /// By copy and number of calls. `None` once the driver has refused to make one.
    graphs: Option<HashMap<(usize, u64), Owned>>,
    /// By copy.
    steps: Vec<Vec<Enqueue>>,
    /// Untimed copies of the inputs to where the kernels read them.
    staging: Vec<Enqueue>,
    detail: String,
    _places: Places,
}

impl<'a> PreparedSteps<'a> {
    /// `steps` gives the steps of one copy.
    pub fn prepare(
        gpu: &'a Gpu,
        places: Places,
        detail: String,
        steps: impl Fn(&Places, usize) -> Result<Vec<Enqueue>>,
    ) -> Result<Box<dyn Launch + 'a>> {
        Ok(Box::new(Self::new(gpu, places, detail, steps)?))
    }

    pub fn new(
        gpu: &'a Gpu,
        places: Places,
        detail: String,
        steps: impl Fn(&Places, usize) -> Result<Vec<Enqueue>>,
    ) -> Result<Self> {
        let steps =
            (0..places.copies.len()).map(|copy| steps(&places, copy)).collect::<Result<_>>()?;
        Ok(Self {
            gpu,
            graphs: Some(HashMap::new()),
            steps,
            staging: Vec::new(),
            detail,
            _places: places,
        })
    }

    #[cfg(feature = "files")]
    pub fn staged_by(mut self, staging: Vec<Enqueue>) -> Result<Self> {
        self.staging = staging;
        self.stage_inputs().map(|()| self)
    }

    fn enqueue(&self, copy: usize, calls: u64) -> Result<()> {
        (0..calls).try_for_each(|_| self.steps[copy].iter().try_for_each(|step| step()))
    }

    /// Makes the graphs that are missing, outside the clock. Returns whether all are there.
    fn ensure_graphs(&mut self, copy: usize, sizes: &[u64]) -> Result<bool> {
        let (Some(stopwatch), Some(graphs)) = (self.gpu.running_stopwatch(), &self.graphs) else {
            return Ok(false);
        };
        let mut missing =
            sizes.iter().filter(|calls| !graphs.contains_key(&(copy, **calls))).peekable();
        if missing.peek().is_none() {
            return Ok(true);
        }
        let capture = |calls: &u64| {
            Ok(((copy, *calls), capture(&self.gpu.context, || self.enqueue(copy, *calls))?))
        };
        match stopwatch.restart_after(|| missing.map(capture).collect::<Result<Vec<_>>>())? {
            Some(Ok(made)) => self.graphs.get_or_insert_default().extend(made),
            Some(Err(_)) => {
                // If the launches themselves are at fault, making them directly will say so.
                self.graphs = None;
                return Ok(false);
            }
            None => return Ok(false),
        }
        Ok(true)
    }
}

impl Launch for PreparedSteps<'_> {
    fn launch(&mut self, copy: usize) -> Result<()> {
        self.enqueue(copy, 1)
    }

    /// Only the device's clock sees graphs: by the host's, the cost of launching is the point.
    fn repeat(&mut self, copy: usize, calls: u64) -> Result<()> {
        // Once samples are replayed, so are the single calls that check them.
        let is_replaying = self.graphs.as_ref().is_some_and(|graphs| !graphs.is_empty());
        let Some(most) = MOST_NODES.checked_div(self.steps[copy].len() as u64) else {
            return Ok(());
        };
        let whole = calls.min(most).max(1);
        let runs =
            [(whole, calls / whole), (calls % whole, u64::from(!calls.is_multiple_of(whole)))];
        let runs = runs.into_iter().filter(|(_, times)| *times > 0);
        if calls < FEWEST_REPLAYED_CALLS && !is_replaying
            || !self.ensure_graphs(copy, &runs.clone().map(|run| run.0).collect::<Vec<_>>())?
        {
            return self.enqueue(copy, calls);
        }
        let context = &self.gpu.context;
        for ((calls, times), graphs) in runs.zip(self.graphs.iter().cycle()) {
            for _ in 0..times {
                // SAFETY: the graph and all that its launches use belong to this program.
                context.call("launching a graph", |driver| unsafe {
                    (driver.replay)(graphs[&(copy, calls)].handle, context.stream)
                })?;
                context.count_launches(calls * self.steps[copy].len() as u64);
            }
        }
        Ok(())
    }

    fn stage_inputs(&mut self) -> Result<()> {
        self.staging.iter().try_for_each(|copy| copy())
    }

    fn detail(&self) -> Option<String> {
        Some(self.detail.clone())
    }
}

/// What `enqueue` launches, as a graph that is ready to replay. None of it runs.
pub fn capture(context: &Rc<Context>, enqueue: impl FnOnce() -> Result<()>) -> Result<Owned> {
    const DOING: &str = "capturing a graph";
    let (driver, stream) = (context.driver, context.stream);
    // SAFETY: the capture is ended whatever happens in it, and each handle gets its own destructor.
    unsafe {
        context.call(DOING, |calls| (calls.begin_capture)(stream, CAPTURE_THREAD_LOCAL))?;
        let enqueued = enqueue();
        let graph = context.get(DOING, null_mut(), |calls, to| (calls.end_capture)(stream, to))?;
        let instance = Owned::new(context, DOING, driver.calls.destroy_instance, |calls, to| {
            (calls.instantiate)(to, graph, 0)
        });
        (driver.calls.destroy_graph)(graph);
        let instance = enqueued.and(instance)?;
        if let Some(graphs) = &driver.graph_upload {
            context.call(DOING, |_| (graphs.upload)(instance.handle, stream))?;
        }
        Ok(instance)
    }
}

//! A C or C++ kernel file or a ready library, called through a generated function.

mod statics;
mod team;

use std::cell::RefCell;
use std::rc::Rc;

use kernelmark_core::device::{Binding, Device, Launch, ThreadPool};
use kernelmark_core::leftovers::Leftovers;
use kernelmark_core::{Error, Result};

use self::team::Team;
use super::Cpu;
use super::buffer::{HostBuffer, Loan, in_use};
use crate::files::host::{self, Built, Library};
use crate::files::{Argument, Cache, Inspection, Recipe, Runner, ensure_no_architecture};
use crate::platform::{Bystanders, FloatModes};

pub(crate) static RUNNER: Runner =
    Runner { build: |_, recipe| host::build(&Cache::open()?, recipe).map(drop), prepare, inspect };

fn inspect(recipe: &Recipe, architecture: Option<&str>) -> Result<Inspection> {
    ensure_no_architecture(architecture)?;
    let cache = Cache::open()?;
    let built = host::build(&cache, recipe)?;
    // Only loading shows a function that is missing.
    Library::load(&built)?;
    let kernels = recipe.steps.iter().map(|step| (step.entry.clone(), String::new())).collect();
    Ok(Inspection { compiler: built.description, kernels, warnings: String::new() })
}

fn prepare<'a>(
    _: &'a dyn Device,
    recipe: &Recipe,
    copies: &[Vec<Binding>],
) -> Result<Box<dyn Launch + 'a>> {
    let cache = Cache::open()?;
    let built = host::build(&cache, recipe)?;
    let library = Library::load(&built)?;
    let words = |copy: &Vec<Binding>| {
        let word = |field: &Argument| match field {
            Argument::Tensor(index) => {
                Cpu::address(&copy[*index]).map(|address| address.expose_provenance() as u64)
            }
            Argument::Scalar(scalar) => Some(scalar.bits),
            Argument::Group(_) | Argument::Stream => None,
        };
        let words: Option<Vec<u64>> = recipe.fields().map(word).collect();
        words.ok_or_else(|| Error::unsupported("this kernel needs its tensors on the CPU"))
    };
    let buffers = copies.iter().map(|copy| copy.iter().filter_map(HostBuffer::of).collect());
    Ok(Box::new(Calls {
        library: Rc::new(library),
        words: copies.iter().map(words).collect::<Result<_>>()?,
        modes: FloatModes::default(),
        team: Team::new(recipe.threads),
        bystanders: Bystanders::default(),
        shared: Rc::new(Shared {
            is_stateless: statics::is_stateless(built.kernel_image()),
            built,
            vacated: RefCell::default(),
            buffers: buffers.collect(),
        }),
    }))
}

struct Calls {
    library: Rc<Library>,
    /// For each copy of the tensors, the arguments of every step.
    words: Vec<Vec<u64>>,
    modes: FloatModes,
    team: Team,
    bystanders: Bystanders,
    shared: Rc<Shared>,
}

/// What stays the same when a kernel is relocated.
struct Shared {
    built: Built,
    is_stateless: bool,
    /// Copies that it has left, which keep the next from landing where they were.
    vacated: RefCell<Leftovers<Rc<Library>>>,
    /// For each copy of the tensors, the memory that its words point into.
    buffers: Vec<Vec<Rc<HostBuffer>>>,
}

impl Launch for Calls {
    fn launch(&mut self, copy: usize) -> Result<()> {
        self.repeat(copy, 1)
    }

    fn repeat(&mut self, copy: usize, calls: u64) -> Result<()> {
        // A closure that holds slices of the same buffers may be the caller.
        if self.shared.buffers[copy].iter().any(|buffer| buffer.loan.get() != Loan::None) {
            return Err(in_use());
        }
        let (call, words) = (self.library.call, self.words[copy].as_ptr());
        // SAFETY: there is a word for each argument, and the tensors are kept and not on loan. The
        // kernel itself is trusted, as `KernelFile` says.
        self.modes.around(|| (0..calls).for_each(|_| unsafe { call(words) }));
        Ok(())
    }

    fn resume(&mut self) {
        self.team.resume(&self.library);
    }

    fn rest(&mut self) {
        self.team.rest(&self.library);
        self.bystanders.wait(self.team.threads() > 1);
    }

    fn thread_pool(&self) -> Option<ThreadPool> {
        let threads = self.team.threads();
        self.library.openmp.filter(|_| threads > 1).map(|runtime| ThreadPool { runtime, threads })
    }

    fn hand_over(&mut self) {
        self.team.rest(&self.library);
        self.bystanders.wait_beside(self.team.threads());
    }

    fn can_relocate(&self) -> bool {
        // Each move would mean another wait for its threads, whose own luck outweighs an address's.
        self.team.threads() == 1
    }

    fn relocated<'a>(&self, moves_code: bool) -> Option<Box<dyn Launch + 'a>>
    where
        Self: 'a,
    {
        self.can_relocate().then_some(())?;
        let Shared { built, is_stateless, vacated, .. } = &*self.shared;
        let copy = (moves_code || *is_stateless).then(|| self.library.load_copy(built)).flatten();
        if copy.is_some() {
            vacated.borrow_mut().keep(Rc::clone(&self.library));
        }
        Some(Box::new(Self {
            library: copy.map_or_else(|| Rc::clone(&self.library), Rc::new),
            words: self.words.clone(),
            modes: self.modes,
            team: Team::new(1),
            bystanders: self.bystanders.clone(),
            shared: Rc::clone(&self.shared),
        }))
    }

    fn caveats(&self) -> Vec<String> {
        self.modes.caveat().into_iter().chain(self.bystanders.caveat()).collect()
    }

    fn detail(&self) -> Option<String> {
        Some(self.shared.built.description.clone())
    }
}

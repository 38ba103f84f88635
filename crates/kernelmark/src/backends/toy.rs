//! A toy backend, and the proof that one module and one row are enough for a checked, timed case.

use std::cell::RefCell;
use std::ops::ControlFlow;
use std::rc::Rc;
use std::time::Duration;

use kernelmark_core::device::{
    Binding, Buffer, Cache, Clock, Device, DeviceInfo, Kernel, KernelChoice, Launch, Timer,
};
use kernelmark_core::{DType, Error, Problem, Result, Tensor};

use super::{Adapter, Backend, BuiltInKernels, Driver, validate_kernel};

pub static TOY: Backend = Backend {
    driver: Some(Driver::new(discover, open)),
    default_cache: Cache::Warm,
    kernels: &[BuiltInKernels::without_settings(&["abacus", "broken-abacus"])],
    ..Backend::named("toy")
};

const SAMPLE_NS: f64 = 7000.0;

fn discover() -> Result<Vec<Adapter>> {
    Ok(vec![Adapter {
        name: "beads".into(),
        driver: "none".into(),
        is_software: true,
        bus_id: None,
    }])
}

fn open(_index: usize) -> Result<Box<dyn Device>> {
    let mut info = DeviceInfo::new("toy", "beads");
    (info.default_cache, info.ramp) = (Cache::Warm, Duration::ZERO);
    Ok(Box::new(Toy(info)))
}

struct Toy(DeviceInfo);

impl Device for Toy {
    fn info(&self) -> &DeviceInfo {
        &self.0
    }

    fn allocate(&self, bytes: usize) -> Result<Rc<dyn Buffer>> {
        Ok(Rc::new(Beads(RefCell::new(vec![0; bytes]))))
    }

    fn synchronize(&self) -> Result<()> {
        Ok(())
    }

    fn evict_caches(&self) -> Result<Option<String>> {
        Ok(None)
    }

    fn kernel(&self, choice: &KernelChoice) -> Result<Box<dyn Kernel>> {
        validate_kernel(choice)?;
        Ok(Box::new(Abacus(choice.name.clone())))
    }

    fn timer(&self) -> Box<dyn Timer + '_> {
        Box::new(FixedTimer)
    }
}

struct Beads(RefCell<Vec<u8>>);

impl Buffer for Beads {
    fn write(&self, offset: usize, bytes: &[u8]) -> Result<()> {
        self.0.borrow_mut()[offset..][..bytes.len()].copy_from_slice(bytes);
        Ok(())
    }

    fn read(&self, offset: usize, bytes: &mut [u8]) -> Result<()> {
        bytes.copy_from_slice(&self.0.borrow()[offset..][..bytes.len()]);
        Ok(())
    }
}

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

/// It computes saxpy. The broken one forgets alpha.
struct Abacus(String);

impl Kernel for Abacus {
    fn name(&self) -> &str {
        &self.0
    }

    fn prepare<'a>(
        &'a self,
        _: &'a dyn Device,
        problem: &Problem,
        copies: &[Vec<Binding>],
    ) -> Result<Box<dyn Launch + 'a>> {
        let alpha = problem.number("alpha").ok_or_else(|| Error::unsupported("only saxpy"))?;
        let alpha = if self.0 == "abacus" { alpha as f32 } else { 1.0 };
        Ok(Box::new(Saxpy { alpha, copies: copies.to_vec() }))
    }
}

struct Saxpy {
    alpha: f32,
    copies: Vec<Vec<Binding>>,
}

impl Launch for Saxpy {
    fn launch(&mut self, copy: usize) -> Result<()> {
        let read = |binding: &Binding| {
            let mut bytes = vec![0; binding.bytes];
            binding.buffer.read(binding.offset, &mut bytes)?;
            Tensor::from_bytes([bytes.len() / 4], DType::F32, &bytes)
        };
        let place = &self.copies[copy][1];
        let (x, out) = (read(&self.copies[copy][0])?, read(place)?);
        let sums = x.values().iter().zip(out.values()).map(|(x, out)| out + self.alpha * x);
        place.buffer.write(place.offset, &Tensor::new(x.shape(), sums.collect())?.bytes())
    }
}

#[test]
fn a_session_checks_and_times_a_case_on_a_new_backend() {
    use kernelmark_core::{Case, ToProblem};

    use crate::Status;
    use crate::measure::{Catalog, Contender, Mode, Task};
    use crate::session::{self, Ending, Event, Job, Settings, Sweep};

    struct BuiltIn;
    impl Catalog for BuiltIn {
        fn problem(&self, task: &Task) -> Result<Problem> {
            task.case.parse::<Case>()?.to_problem()
        }
    }

    let mut settings = Settings::default();
    settings.options = settings.options.warmup_runs(1).runs(4);
    let jobs = ["abacus", "broken-abacus"].map(|name| {
        let contender = Contender::new(KernelChoice::named(name, 1), "toy".parse().unwrap());
        let task = settings.task(Mode::Time, "saxpy:n=100".to_owned(), vec![contender]);
        let problem = BuiltIn.problem(&task).unwrap();
        Job::new(task, &problem)
    });
    let mut heard = Vec::new();
    let mut listen = |event: Event| {
        heard.push(match event {
            Event::Started { .. } => "started".to_owned(),
            Event::JobStarting { number, total, .. } => format!("{number}/{total}"),
            Event::JobEnded(entry) => entry.results[0].status.to_string(),
            _ => "ended".to_owned(),
        });
        ControlFlow::Continue(())
    };
    let sweep = Sweep::new(jobs.into(), &[], |job| job.here(&BuiltIn));
    let Ending::Ran { record, .. } = session::run(&settings, sweep, &mut listen).unwrap() else {
        panic!("no quiet machine was required")
    };
    assert_eq!(heard, ["started", "1/2", "ok", "2/2", "wrong", "ended"]);
    let found: Vec<_> =
        record.results.iter().map(|it| (&*it.device, it.status, it.median_ns)).collect();
    assert_eq!(found, [("toy", Status::Ok, Some(SAMPLE_NS)), ("toy", Status::Wrong, None)]);
    assert!(super::kernel_names().contains(&"abacus"));
}

//! Measuring a device's ceilings for their own sake.

use std::time::{Duration, Instant};

use kernelmark_core::Result;
use kernelmark_core::device::{Cache, Device, PeakRate, Workload};
use kernelmark_core::record::Peak;
use serde::{Deserialize, Serialize};

use crate::backends::DeviceChoice;
use crate::worker::{Server, Worker, WorkerCommand};

/// It is answered by a [`Peak`].
#[derive(Serialize, Deserialize)]
pub(super) enum Request {
    Peak { device: DeviceChoice, threads: usize },
}

impl Request {
    pub fn serve(self, server: &mut Server) -> Result<()> {
        let Self::Peak { device, threads } = self;
        server.reply(measure(&device, threads));
        Ok(())
    }
}

/// Measures the ceilings of `device` in a new worker.
pub fn peak(
    program: &WorkerCommand,
    timeout: Duration,
    device: &DeviceChoice,
    threads: usize,
) -> Result<Peak> {
    Worker::start(program, timeout)?.ask(&Request::Peak { device: device.clone(), threads })
}

/// The ceilings for data that half fills each cache, and for data that fits none.
fn measure(choice: &DeviceChoice, threads: usize) -> Result<Peak> {
    let device = choice.open()?;
    let caches = &device.info().caches;
    let is_private = |level: usize| level + 1 < caches.len();
    let sizes = caches
        .iter()
        .enumerate()
        .map(|(level, size)| size / 2 * if is_private(level) { threads as u64 } else { 1 });
    let workloads = sizes
        .map(|size| Workload::new(threads, size, Cache::Warm))
        .chain([Workload::new(threads, u64::MAX, Cache::Cold)]);
    let mut peak = Peak::default();
    (peak.device, peak.adapter, peak.threads) =
        (choice.backend.clone(), device.info().adapter.clone(), threads);
    // The best of several, since a neighbour can only ever slow a probe down.
    let best = |work| {
        let tries = (0..3).map(|_| device.ceiling(&work)).collect::<Result<Vec<_>>>()?;
        Ok(tries.into_iter().flatten().reduce(|mut best, next| {
            (best.flops_per_s, best.bytes_per_s) =
                (best.flops_per_s.max(next.flops_per_s), best.bytes_per_s.max(next.bytes_per_s));
            best
        }))
    };
    peak.ceilings = workloads.filter_map(|work| best(work).transpose()).collect::<Result<_>>()?;
    peak.rates = device.peak_rates()?;
    if !device.info().shares_host_memory {
        peak.rates.extend(transfer_rates(device.as_ref())?);
    }
    Ok(peak)
}

/// Through the same calls as end-to-end timing, from and to ordinary memory of the host.
fn transfer_rates(device: &dyn Device) -> Result<[PeakRate; 2]> {
    const SIZE: usize = 64 << 20;
    let (buffer, mut bytes) = (device.allocate(SIZE)?, vec![1; SIZE]);
    let best = |transfer: &mut dyn FnMut() -> Result<()>| {
        (0..5).try_fold(0.0, |best: f64, _| {
            let start = Instant::now();
            transfer().and_then(|()| device.synchronize())?;
            Ok(best.max(SIZE as f64 / start.elapsed().as_secs_f64()))
        })
    };
    Ok([
        PeakRate::traffic("upload", best(&mut || buffer.write(0, &bytes))?),
        PeakRate::traffic("readback", best(&mut || buffer.read(0, &mut bytes))?),
    ])
}

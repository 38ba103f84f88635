//! A card's sensors, read on a thread of their own so that no sample waits for them.

mod nvml;
mod rocm_smi;

use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use kernelmark_core::device::GpuPeak;

use super::vendor::Vendor;

/// The sensors themselves change no faster.
const INTERVAL: Duration = Duration::from_millis(10);

/// Reads every sensor of one card once.
type Sensors = Box<dyn Fn() -> GpuPeak>;

struct Readings {
    latest: GpuPeak,
    since_taken: GpuPeak,
}

pub struct Monitor {
    readings: Arc<Mutex<Readings>>,
    /// The thread ends when the sender is dropped.
    thread: Option<(Sender<()>, JoinHandle<()>)>,
}

impl Monitor {
    /// As [`start`](Self::start), for a card that another backend knows by its maker's PCI number.
    pub fn of_card(vendor: Vendor, maker: u32, bus_id: &str) -> Option<crate::backends::Sensors> {
        let own = match vendor {
            Vendor::Nvidia => 0x10de,
            Vendor::Amd => 0x1002,
        };
        let monitor = (maker == own).then(|| Self::start(vendor, bus_id))??;
        Some(Box::new(move || monitor.take()))
    }

    /// `None` if the vendor's library is missing, or does not know the card at `bus_id`.
    pub fn start(vendor: Vendor, bus_id: &str) -> Option<Self> {
        let (bus_id, (started, start), (stop, stopped)) =
            (bus_id.to_owned(), mpsc::channel(), mpsc::channel());
        let watch = move || {
            let sensors = match vendor {
                Vendor::Nvidia => nvml::open(&bus_id),
                Vendor::Amd => rocm_smi::open(&bus_id),
            };
            let Some(read) = sensors else { return };
            let latest = read();
            let shared = Arc::new(Mutex::new(Readings { since_taken: latest.clone(), latest }));
            _ = started.send(Arc::clone(&shared));
            while stopped.recv_timeout(INTERVAL) == Err(RecvTimeoutError::Timeout) {
                let latest = read();
                let mut readings = shared.lock().unwrap_or_else(PoisonError::into_inner);
                readings.since_taken.merge(&latest);
                readings.latest = latest;
            }
        };
        let thread = thread::Builder::new().name("gpu sensors".to_owned()).spawn(watch).ok()?;
        Some(Self { readings: start.recv().ok()?, thread: Some((stop, thread)) })
    }

    /// The extremes since the last call. A sample may be shorter than the interval, so they start
    /// from the reading that was then in force.
    pub fn take(&self) -> GpuPeak {
        let mut readings = self.readings.lock().unwrap_or_else(PoisonError::into_inner);
        let latest = readings.latest.clone();
        std::mem::replace(&mut readings.since_taken, latest)
    }
}

impl Drop for Monitor {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.thread.take() {
            drop(stop);
            _ = thread.join();
        }
    }
}

/// Shuts a library down, since both count how often they were started.
struct Started(unsafe extern "C" fn() -> super::ffi::Status);

impl Drop for Started {
    fn drop(&mut self) {
        // SAFETY: it is made only after a successful start, and dropped with the last reader.
        unsafe { (self.0)() };
    }
}

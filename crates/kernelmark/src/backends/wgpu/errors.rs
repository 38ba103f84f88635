//! wgpu's errors as values. Left alone it panics on most, and says nothing of a lost device.

use std::pin::pin;
use std::sync::{Arc, Mutex, PoisonError};
use std::task::{Context, Poll, Waker};

use kernelmark_core::{Error, Result};
use wgpu::ErrorFilter;

/// The errors of a device that nobody else uses. Looking here costs a submission far less than
/// three error scopes do.
#[derive(Clone, Default)]
pub(super) struct Inbox(Arc<Mutex<Option<wgpu::Error>>>);

impl Inbox {
    /// Takes over the device's handler.
    pub fn of(device: &wgpu::Device) -> Self {
        let (inbox, is_memory) = (Self::default(), |error: &wgpu::Error| {
            matches!(error, wgpu::Error::OutOfMemory { .. })
        });
        let kept = inbox.clone();
        device.on_uncaptured_error(Arc::new(move |error| {
            let mut first = kept.0.lock().unwrap_or_else(PoisonError::into_inner);
            if first.is_none() || is_memory(&error) {
                *first = Some(error);
            }
        }));
        inbox
    }

    fn take(&self) -> Option<wgpu::Error> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).take()
    }
}

/// Error scopes leave the device's own handlers alone, which matters when it is the user's.
fn scoped<T>(device: &wgpu::Device, work: impl FnOnce() -> T) -> (T, Option<wgpu::Error>) {
    // Bound one by one, since scopes must be dropped in reverse if `work` panics.
    let invalid = device.push_error_scope(ErrorFilter::Validation);
    let internal = device.push_error_scope(ErrorFilter::Internal);
    let memory = device.push_error_scope(ErrorFilter::OutOfMemory);
    let value = work();
    // Memory first: what could not be allocated is invalid wherever it is used next.
    let errors = [memory, internal, invalid].map(|scope| finish(scope.pop()));
    (value, errors.into_iter().flatten().next())
}

/// Runs `work`, and fails if wgpu objected to any of it.
pub(super) fn guarded<T>(
    device: &wgpu::Device,
    queue: &wgpu::Queue,
    inbox: Option<&Inbox>,
    doing: &str,
    work: impl FnOnce() -> Result<T>,
) -> Result<T> {
    let (value, error) = match inbox {
        Some(inbox) => (work(), inbox.take()),
        None => scoped(device, work),
    };
    match error {
        None => value,
        Some(wgpu::Error::OutOfMemory { .. }) => {
            Err(Error::unsupported(format!("the device ran out of memory while {doing}"))
                .with_help("use smaller sizes, or close other programs that use it"))
        }
        Some(_) if is_lost(device, queue) => Err(lost(doing)),
        Some(error) => {
            let cause = error.to_string();
            let lines = cause.lines().filter(|line| !["", "Caused by:"].contains(&line.trim()));
            let cause = lines.collect::<Vec<_>>().join("\n");
            Err(Error::failed(format!("wgpu reported an error while {doing}: {cause}")).with_help(
                "WGPU_VALIDATION=1 adds the driver's own checks, where they are installed",
            ))
        }
    }
}

/// Only a lost device gives a submission no number.
fn is_lost(device: &wgpu::Device, queue: &wgpu::Queue) -> bool {
    let _ignored = device.push_error_scope(ErrorFilter::Validation);
    queue.submit([]).is_none()
}

pub(super) fn lost(doing: &str) -> Error {
    Error::failed(format!("the device was lost while {doing}")).with_help(
        "a driver resets a card that faults or is busy for seconds; use smaller sizes, and open the device again",
    )
}

/// The result of one of wgpu's futures, which outside a browser are ready at once.
pub(super) fn finish<T>(future: impl Future<Output = T>) -> T {
    let mut future = pin!(future);
    loop {
        match future.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
            Poll::Ready(value) => return value,
            Poll::Pending => std::thread::yield_now(),
        }
    }
}

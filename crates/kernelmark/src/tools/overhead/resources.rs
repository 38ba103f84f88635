//! Opening a device, making its buffers and pipelines, and copying to and from it.

use std::rc::Rc;
use std::time::Duration;

use kernelmark_core::device::{Binding, Buffer, Device};
use kernelmark_core::launcher::{Submitter, Work};
use kernelmark_core::random::{Random, fresh_seed};
use kernelmark_core::record::Style;
use kernelmark_core::sampler::{Wall, real_time};
use kernelmark_core::{Error, ErrorKind, Result};

use super::Probe;
use super::launches::launcher_of;
use super::rounds::{Rounds, timed};
use crate::backends::DeviceChoice;

/// Irregular, since some buses and memories compress what is constant.
fn noise(seed: u64, len: usize) -> Vec<u8> {
    let (mut random, mut bytes) = (Random::new(seed, &[]), vec![0; len]);
    for word in bytes.chunks_mut(8) {
        word.copy_from_slice(&random.next_u64().to_le_bytes()[..word.len()]);
    }
    bytes
}

/// Fails unless `buffer` gives back what is written to it.
fn round_trip(buffer: &dyn Buffer, len: usize, seed: u64) -> Result<()> {
    let (sent, mut received) = (noise(seed, len), vec![0; len]);
    buffer.write(0, &sent)?;
    buffer.read(0, &mut received)?;
    if sent == received {
        return Ok(());
    }
    let changed = sent.iter().zip(&received).filter(|(sent, received)| sent != received).count();
    let message = format!("{changed} of {len} bytes changed on the way to the device and back");
    Err(Error::new(ErrorKind::Wrong, message))
}

fn allocate_and_use(device: &dyn Device, len: usize, seed: u64) -> Result<()> {
    round_trip(device.allocate(len)?.as_ref(), len, seed)
}

/// How long this process's first opening of the device takes, and the adapter's name.
pub(super) fn open_once(choice: &DeviceChoice) -> Result<(Duration, String)> {
    let (device, taken) = timed(&real_time(), || choice.open())?;
    allocate_and_use(device.as_ref(), 256, 0)?;
    Ok((taken, device.info().adapter.clone()))
}

pub(super) fn opening<'a>(choice: &'a DeviceChoice, clock: Wall<'a>) -> Rounds<'a> {
    Rounds::new(
        move || Ok(timed(clock, || choice.open())?.1),
        |seed| allocate_and_use(choice.open()?.as_ref(), 256, seed),
    )
}

/// A driver may put off a copy or a release, so both are timed until the device is idle.
fn upload(device: &dyn Device, buffer: &dyn Buffer, bytes: &[u8]) -> Result<()> {
    buffer.write(0, bytes)?;
    device.synchronize()
}

pub(super) fn buffer_life<'a>(
    probe: Probe,
    device: &'a dyn Device,
    len: usize,
    clock: Wall<'a>,
) -> Rounds<'a> {
    let contents = noise(0, len);
    let round = move || {
        // Only the part that is wanted reads the clock.
        let clock_for = |part| if probe == part { clock } else { &Duration::default };
        let (buffer, creating) = timed(clock_for(Probe::Create(len)), || device.allocate(len))?;
        let touch = || upload(device, buffer.as_ref(), &contents);
        let ((), touching) = timed(clock_for(Probe::Touch(len)), touch)?;
        let ((), releasing) = timed(clock_for(Probe::Release(len)), || {
            drop(buffer);
            device.synchronize()
        })?;
        Ok(creating + touching + releasing)
    };
    Rounds::new(round, move |seed| allocate_and_use(device, len, seed))
}

pub(super) fn transfer<'a>(
    probe: Probe,
    device: &'a dyn Device,
    len: usize,
    clock: Wall<'a>,
) -> Result<Rounds<'a>> {
    let (buffer, mut bytes) = (device.allocate(len)?, noise(0, len));
    let checked = Rc::clone(&buffer);
    let round = move || {
        let copy = || match probe {
            Probe::Upload(_) => upload(device, buffer.as_ref(), &bytes),
            _ => buffer.read(0, &mut bytes),
        };
        Ok(timed(clock, copy)?.1)
    };
    Ok(Rounds::new(round, move |seed| round_trip(checked.as_ref(), len, seed)))
}

pub(super) fn compiling<'a>(
    probe: Probe,
    device: &'a dyn Device,
    out: &'a Binding,
    clock: Wall<'a>,
) -> Result<Rounds<'a>> {
    let launcher = launcher_of(device)?;
    let compile = move |tag| launcher.submitter(Work::Tag { tag, out }, Style::Checked);
    let launch = |kernel: &mut dyn Submitter| kernel.dispatch(1).and_then(|()| kernel.wait());
    // Drivers keep caches on disk, so a tag has to be new to the machine, whatever the seed.
    let known = fresh_seed();
    let next_tag = move || if probe == Probe::CompileCached { known } else { fresh_seed() };
    // Some caches hold only what is still in use.
    let mut in_use = None;
    let round = move || {
        let (tag, is_launch) = (next_tag(), probe == Probe::FirstLaunch);
        let clock_if = |is_wanted| if is_wanted { clock } else { &Duration::default };
        let (mut kernel, compiling) = timed(clock_if(!is_launch), || compile(tag))?;
        Ok(compiling + timed(clock_if(is_launch), || launch(kernel.as_mut()))?.1)
    };
    let verify = move |_| {
        let (tag, mut written) = (next_tag(), [0; 8]);
        out.buffer.write(0, &written)?;
        device.synchronize()?;
        launch(in_use.insert(compile(tag)?).as_mut())?;
        out.buffer.read(0, &mut written)?;
        let stale =
            || Error::new(ErrorKind::Wrong, "the kernel that ran is not the one just compiled");
        (written == tag.to_le_bytes()).then_some(()).ok_or_else(stale)
    };
    Ok(Rounds::new(round, verify))
}

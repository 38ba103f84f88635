//! Describing this machine and build for a record.

use std::time::Duration;

use kernelmark_core::random::fingerprint;
use kernelmark_core::record::Machine;
use kernelmark_kernels::Isa;

use super::devices::{adapters, distinct_adapters, gpu_inventory};
use crate::platform;
use crate::worker::WorkerCommand;

/// A driver that takes longer to answer is left out of the record.
const DISCOVERY: Duration = Duration::from_secs(20);

/// `programs` are those that will measure.
pub fn this_machine(programs: &[WorkerCommand]) -> Machine {
    let mut machine = Machine::default();
    (machine.cpu, machine.cores) = (platform::cpu_name(), platform::cores());
    machine.isa = Isa::detect().name().to_owned();
    machine.os = format!("{} {}", std::env::consts::OS, std::env::consts::ARCH);
    machine.compiler = env!("KERNELMARK_COMPILER").to_owned();
    machine.version = env!("CARGO_PKG_VERSION").to_owned();
    if let Some(newest) = programs.last() {
        let inventory = gpu_inventory(newest, DISCOVERY);
        machine.gpus =
            distinct_adapters(&inventory).iter().map(|(_, adapter)| adapter.name.clone()).collect();
        machine.drivers = adapters(&inventory)
            .iter()
            .map(|(choice, adapter)| format!("{choice}: {}", adapter.driver))
            .collect();
        machine.git_commit = platform::stdout_of("git", &["rev-parse", "HEAD"]);
        let hashes = programs.iter().flat_map(|program| {
            fingerprint(&std::fs::read(&program.path).unwrap_or_default()).to_le_bytes()
        });
        machine.build = format!("{:016x}", fingerprint(&hashes.collect::<Vec<u8>>()));
    }
    machine
}

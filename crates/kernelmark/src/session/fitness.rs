//! Whether this machine is quiet enough to measure on.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use kernelmark_core::Measurement;
use kernelmark_core::record::Conditions;
use kernelmark_kernels::{Engine, burn_nops};

use crate::platform::{self, own_cgroup, read_number, stdout_of};

/// The system's running totals of interference, at one moment.
struct Counters {
    at: Instant,
    stalled_us: Option<u64>,
    /// Stolen ticks, and all ticks.
    ticks: Option<(u64, u64)>,
    quota_throttles: Option<u64>,
    thermal_throttles: Option<u64>,
}

/// The number in `file` of each folder inside `parent` that has it.
fn numbers(parent: PathBuf, file: &str) -> impl Iterator<Item = u64> {
    fs::read_dir(parent)
        .into_iter()
        .flatten()
        .filter_map(move |folder| read_number(folder.ok()?.path().join(file), ""))
}

impl Counters {
    fn read(root: &Path) -> Self {
        let ticks = fs::read_to_string(root.join("proc/stat")).ok().and_then(|stat| {
            let columns: Vec<u64> = stat
                .split_whitespace()
                .skip(1)
                .take(8)
                .map_while(|column| column.parse().ok())
                .collect();
            Some((*columns.get(7)?, columns.iter().sum()))
        });
        let groups = own_cgroup(root, "cpu");
        Self {
            at: Instant::now(),
            stalled_us: read_number(root.join("proc/pressure/cpu"), "total="),
            ticks,
            quota_throttles: groups
                .iter()
                .filter_map(|group| read_number(group.join("cpu.stat"), "nr_throttled "))
                .reduce(|a, b| a + b),
            thermal_throttles: numbers(
                root.join("sys/devices/system/cpu"),
                "thermal_throttle/core_throttle_count",
            )
            .reduce(|a, b| a + b),
        }
    }
}

/// Looks at the machine before a run, and again after it.
pub struct Watch {
    root: PathBuf,
    start: Counters,
    probes: Conditions,
}

impl Watch {
    pub fn start() -> Self {
        let mut watch = Self::over(PathBuf::from("/"));
        watch.probes.nop_rate = nop_rate();
        watch.probes.two_thread_scaling = two_thread_scaling();
        watch
    }

    fn over(root: PathBuf) -> Self {
        Self { start: Counters::read(&root), root, probes: Conditions::default() }
    }

    /// The conditions from the start until now.
    pub fn conditions(&self) -> Conditions {
        let (start, now, mut conditions) =
            (&self.start, Counters::read(&self.root), self.probes.clone());
        let growth = |start: Option<u64>, now: Option<u64>| Some(now?.saturating_sub(start?));
        let elapsed_us = (now.at - start.at).as_micros().max(1) as f64;
        conditions.cpu_pressure = growth(start.stalled_us, now.stalled_us)
            .map(|stalled| (stalled as f64 / elapsed_us).min(1.0));
        // A tick is 10 ms, so a share of a few of them means nothing.
        let ticks = growth(start.ticks.map(|ticks| ticks.1), now.ticks.map(|ticks| ticks.1))
            .filter(|ticks| *ticks >= 50);
        let stolen = growth(start.ticks.map(|ticks| ticks.0), now.ticks.map(|ticks| ticks.0));
        conditions.steal = stolen.zip(ticks).map(|(stolen, ticks)| stolen as f64 / ticks as f64);
        conditions.quota_throttles = growth(start.quota_throttles, now.quota_throttles);
        conditions.thermal_throttles = growth(start.thermal_throttles, now.thermal_throttles);
        conditions.temperature_c = numbers(self.root.join("sys/class/thermal"), "temp")
            .max()
            .map(|millidegrees| millidegrees as f64 / 1e3);
        let frequency = self.root.join("sys/devices/system/cpu/cpu0/cpufreq");
        let limits = read_number(frequency.join("scaling_max_freq"), "")
            .zip(read_number(frequency.join("cpuinfo_max_freq"), "").filter(|own| *own > 0));
        let from_macos = || {
            cfg!(target_os = "macos")
                .then(|| pmset_speed_limit(&stdout_of("pmset", &["-g", "therm"])?))?
        };
        conditions.speed_limit =
            limits.map(|(allowed, own)| allowed as f64 / own as f64).or_else(from_macos);
        conditions.governor = fs::read_to_string(frequency.join("scaling_governor"))
            .ok()
            .map(|name| name.trim().to_owned());
        conditions.warnings = warnings(&conditions);
        conditions
    }
}

fn pmset_speed_limit(report: &str) -> Option<f64> {
    let line = report.lines().find(|line| line.trim_start().starts_with("CPU_Speed_Limit"))?;
    Some(line.split_once('=')?.1.trim().parse::<f64>().ok()? / 100.0)
}

fn warnings(conditions: &Conditions) -> Vec<String> {
    let percent = |share: f64| format!("{:.0}%", 100.0 * share);
    let Conditions {
        cpu_pressure,
        steal,
        quota_throttles,
        thermal_throttles,
        temperature_c,
        speed_limit,
        nop_rate,
        two_thread_scaling,
        ..
    } = *conditions;
    [
        cpu_pressure.filter(|share| *share > 0.25).map(|share| format!("tasks waited for a core {} of the time; stop other work", percent(share))),
        steal.filter(|share| *share > 0.05).map(|share| format!("the hypervisor took {} of the time; use a dedicated machine", percent(share))),
        quota_throttles.filter(|count| *count > 0).map(|count| format!("the CPU quota paused this process {count} times; raise the container's limit, or use fewer threads")),
        thermal_throttles.filter(|count| *count > 0).map(|count| format!("the CPU slowed for heat {count} times; let it cool")),
        temperature_c.filter(|degrees| *degrees >= 95.0).map(|degrees| format!("a sensor reads {degrees:.0} °C; let the machine cool")),
        speed_limit.filter(|share| *share < 0.9).map(|share| format!("the CPU is held to {} of its speed; plug in, cool it, or choose a performance profile", percent(share))),
        nop_rate.filter(|share| *share < 0.8).map(|share| format!("this core ran at {} of its best, as it does beside a busy hyperthread; trust `compare` over single times", percent(share))),
        two_thread_scaling.filter(|ratio| *ratio < 1.5).map(|ratio| format!("two threads did only {ratio:.1} times the work of one; free a second core before timing threads")),
    ]
    .into_iter()
    .flatten()
    .collect()
}

/// How long `work` takes, again and again for about `span`.
fn repeat_for(span: Duration, mut work: impl FnMut()) -> Option<Measurement> {
    let (began, mut times) = (Instant::now(), Vec::new());
    while began.elapsed() < span {
        let start = Instant::now();
        work();
        times.push(start.elapsed().as_nanos() as f64);
    }
    Measurement::new(times).filter(|times| times.min_ns() > 0.0)
}

fn nop_rate() -> Option<f64> {
    repeat_for(Duration::from_millis(20), || _ = burn_nops(5_000))
        .map(|times| times.min_ns() / times.mean_ns())
}

fn two_thread_scaling() -> Option<f64> {
    let burst_ns = |threads| {
        let mut engine = Engine::new(threads).ok()?;
        engine.wake();
        repeat_for(Duration::from_millis(10), || _ = engine.burn_fma(50_000))
            .map(|times| times.median_ns())
    };
    (platform::cores() > 1).then_some(())?;
    Some(2.0 * burst_ns(1)? / burst_ns(2)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_interference_during_the_watch_counts() {
        let root = tempfile::tempdir().unwrap();
        let write = |path: &str, text: &str| {
            fs::create_dir_all(root.path().join(path).parent().unwrap()).unwrap();
            fs::write(root.path().join(path), text).unwrap();
        };
        let totals = |stalled: u64, ticks: &str, throttles: u64| {
            write(
                "proc/pressure/cpu",
                &format!("some avg10=90.00 total={stalled}\nfull total=0\n"),
            );
            write("proc/stat", &format!("cpu  {ticks} 0 0\ncpu0 1\n"));
            write(
                "sys/fs/cgroup/job/cpu.stat",
                &format!("nr_periods 9\nnr_throttled {throttles}\n"),
            );
            write(
                "sys/devices/system/cpu/cpu1/thermal_throttle/core_throttle_count",
                &format!("{throttles}\n"),
            );
        };
        write("proc/self/cgroup", "0::/job\n");
        totals(5_000_000, "100 0 0 0 0 0 0 100", 40);
        let watch = Watch::over(root.path().to_owned());
        assert_eq!(watch.conditions().warnings, [""; 0]);

        totals(u64::MAX, "180 0 0 0 0 0 0 120", 43);
        write("sys/class/thermal/thermal_zone0/temp", "97000\n");
        write("sys/devices/system/cpu/cpu0/cpufreq/scaling_max_freq", "2000000\n");
        write("sys/devices/system/cpu/cpu0/cpufreq/cpuinfo_max_freq", "4000000\n");
        let busy = watch.conditions();
        assert_eq!(
            (busy.cpu_pressure, busy.steal, busy.speed_limit),
            (Some(1.0), Some(0.2), Some(0.5))
        );
        assert_eq!(
            (busy.quota_throttles, busy.thermal_throttles, busy.temperature_c),
            (Some(3), Some(3), Some(97.0))
        );
        assert_eq!(busy.warnings.len(), 6);
    }

    #[test]
    fn reads_the_speed_limit_from_pmset() {
        assert_eq!(
            pmset_speed_limit(
                "CPU Power notify\n\tCPU_Scheduler_Limit \t= 100\n\tCPU_Speed_Limit \t= 62\n"
            ),
            Some(0.62)
        );
        assert_eq!(pmset_speed_limit("Note: No thermal warning level has been recorded"), None);
    }
}

//! `kernelmark::device`.

use std::fmt::{Debug, Display};
use std::hash::Hash;
use std::rc::Rc;
use std::str::FromStr;
use std::time::Duration;

use kernelmark::device::{
    Binding, Buffer, Ceiling, Clock, DeviceInfo, FreeMemory, KernelChoice, Launch, OutInit,
    PeakRate, Timer, Workload,
};
use kernelmark::{
    Cache, DType, Device, Error, GpuPeak, Kernel, Precision, Problem, Result, TensorSpec, Timing,
    device,
};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::AutoTraits;

fields! { KernelChoice; name: String, threads: usize, settings: Vec<(String, String)> }
implements! { KernelChoice;
    AutoTraits, Clone, Debug, DeserializeOwned, Display, Eq, PartialEq, Serialize
}
methods! { KernelChoice;
    fn named(name: &str, threads: usize) -> KernelChoice;
    fn parse(text: &str, threads: usize) -> Result<KernelChoice>;
    fn setting['s](this: &'s KernelChoice, key: &str) -> Option<&'s str>;
    fn allow_only(this: &KernelChoice, keys: &[&str]) -> Result<()>;
}

same!(GpuPeak, device::GpuPeak);
fields! { GpuPeak;
    name: Option<String>, temperature_c: Option<f64>, power_w: Option<f64>,
    core_clock_mhz: Option<[f64; 2]>, memory_clock_mhz: Option<[f64; 2]>,
    throttle_reasons: Vec<String>, throttled_samples: Vec<usize>
}
implements! { GpuPeak; AutoTraits, Clone, Debug, Default, DeserializeOwned, PartialEq, Serialize }
methods! { GpuPeak;
    fn merge(this: &mut GpuPeak, later: &GpuPeak);
}

same!(Cache, device::Cache);
variants! { Cache; Warm, Cold }
implements! { Cache;
    AutoTraits, Clone, Copy, Debug, DeserializeOwned, Display, Eq, FromStr<Err = Error>, Hash,
    PartialEq, Serialize
}
methods! { Cache;
    fn name(this: Cache) -> &'static str;
}

same!(Timing, device::Timing);
variants! { Timing; Kernel, Dispatch, EndToEnd }
implements! { Timing;
    AutoTraits, Clone, Copy, Debug, DeserializeOwned, Display, Eq, FromStr<Err = Error>, Hash,
    PartialEq, Serialize
}
methods! { Timing;
    fn name(this: Timing) -> &'static str;
}

variants! { Clock; Host, Device }
implements! { Clock;
    AutoTraits, Clone, Copy, Debug, DeserializeOwned, Display, Eq, FromStr<Err = Error>, Hash,
    PartialEq, Serialize
}
methods! { Clock;
    fn name(this: Clock) -> &'static str;
}

variants! { OutInit; Nan, Zero, Random }
implements! { OutInit;
    AutoTraits, Clone, Copy, Debug, DeserializeOwned, Display, Eq, FromStr<Err = Error>, Hash,
    PartialEq, Serialize
}
methods! { OutInit;
    fn name(this: OutInit) -> &'static str;
}

fields! { DeviceInfo;
    backend: String, adapter: String, default_cache: Cache, ramp: Duration,
    shares_host_memory: bool, caches: Vec<u64>
}
implements! { DeviceInfo; AutoTraits, Clone, Debug }
methods! { DeviceInfo;
    fn new(backend: impl Into<String>, adapter: impl Into<String>) -> DeviceInfo;
}

fields! { FreeMemory; host: Option<u64>, device: Option<u64> }
implements! { FreeMemory; AutoTraits, Clone, Copy, Debug, Default }

same!(dyn Device, dyn device::Device);
methods! { dyn Device;
    fn info(this: &dyn Device) -> &DeviceInfo;
    fn allocate(this: &dyn Device, bytes: usize) -> Result<Rc<dyn Buffer>>;
    fn synchronize(this: &dyn Device) -> Result<()>;
    fn evict_caches(this: &dyn Device) -> Result<Option<String>>;
    fn kernel(this: &dyn Device, choice: &KernelChoice) -> Result<Box<dyn Kernel>>;
    fn timer(this: &dyn Device) -> Box<dyn Timer + '_>;
    fn free_memory(this: &dyn Device) -> FreeMemory;
    fn ceiling(this: &dyn Device, work: &Workload) -> Result<Option<Ceiling>>;
    fn peak_rates(this: &dyn Device) -> Result<Vec<PeakRate>>;
    fn take_peak_readings(this: &dyn Device) -> Option<GpuPeak>;
}

methods! { dyn Buffer;
    fn write(this: &dyn Buffer, offset: usize, bytes: &[u8]) -> Result<()>;
    fn read(this: &dyn Buffer, offset: usize, bytes: &mut [u8]) -> Result<()>;
}

fields! { Binding; buffer: Rc<dyn Buffer>, offset: usize, bytes: usize }
implements! { Binding; Unpin, Clone }

same!(dyn Kernel, dyn device::Kernel);
methods! { dyn Kernel;
    fn name(this: &dyn Kernel) -> &str;
    fn threads(this: &dyn Kernel) -> usize;
    fn precision(this: &dyn Kernel) -> Option<Precision>;
    fn out_init(this: &dyn Kernel) -> OutInit;
    fn scratch(this: &dyn Kernel, problem: &Problem) -> Result<Vec<TensorSpec>>;
    fn prepare['a](
        this: &'a dyn Kernel, device: &'a dyn Device, problem: &Problem,
        copies: &[Vec<Binding>]
    ) -> Result<Box<dyn Launch + 'a>>;
}

methods! { dyn Launch;
    fn launch(this: &mut dyn Launch, copy: usize) -> Result<()>;
    fn repeat(this: &mut dyn Launch, copy: usize, calls: u64) -> Result<()>;
    fn resume(this: &mut dyn Launch);
    fn rest(this: &mut dyn Launch);
    fn detail(this: &dyn Launch) -> Option<String>;
}

methods! { dyn Timer;
    fn clock(this: &dyn Timer) -> Clock;
    fn step_ns(this: &dyn Timer) -> f64;
    fn time(this: &mut dyn Timer, work: &mut dyn FnMut() -> Result<()>) -> Result<Option<f64>>;
    fn take_warnings(this: &mut dyn Timer) -> Vec<String>;
}

fields! { Workload;
    threads: usize, working_set: u64, written: u64, is_in_place: bool, cache: Cache, dtype: DType
}
implements! { Workload; AutoTraits, Clone, Copy, Debug }
methods! { Workload;
    fn new(threads: usize, working_set: u64, cache: Cache) -> Workload;
}

fields! { Ceiling;
    flops_per_s: f64, bytes_per_s: f64, level: String, covers_matrix_units: bool, headroom: f64
}
implements! { Ceiling; AutoTraits, Clone, Debug, DeserializeOwned, PartialEq, Serialize }
methods! { Ceiling;
    fn new(flops_per_s: f64, bytes_per_s: f64, level: impl Into<String>) -> Ceiling;
}

fields! { PeakRate; name: String, unit: String, per_s: f64 }
implements! { PeakRate; AutoTraits, Clone, Debug, DeserializeOwned, PartialEq, Serialize }
methods! { PeakRate;
    fn arithmetic(name: impl Into<String>, flops_per_s: f64) -> PeakRate;
    fn traffic(name: impl Into<String>, bytes_per_s: f64) -> PeakRate;
}

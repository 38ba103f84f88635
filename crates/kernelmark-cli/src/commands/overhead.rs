//! `overhead`: what a driver costs.

use clap::{Arg, ArgMatches, Command, value_parser};
use kernelmark::backends::DeviceChoice;
use kernelmark::present::Exit;
use kernelmark::session::{Settings, choose_devices};
use kernelmark::tools::overhead::{self, Sizes};
use kernelmark::{Error, Result};

use crate::args;

const PROBES: &str = "\
Probes:
  device_open         finding and opening the device, in a new process and again in the same
  buffer_create       creating, first touching and releasing a buffer
  shader_compile      new source to a pipeline, a cache hit, and the first launch
  encode              recording one launch, with no wait
  submit              one of many submissions, with one wait at the end
  dispatch_sync       submitting one empty kernel, and waiting
  dispatch_batch      one launch of 1, 10, 100 or 1,000 in a submission
  dispatch_pipelined  one submission, made before the wait for the last
  graph_replay        one launch of a graph
  transfer            upload and readback
  saxpy               out += 2·x, with the 2 passed inline
  inference_sim       layers of multiply, ReLU and add, against as many empty launches";

pub fn command() -> Command {
    let count = |name: &'static str, most: i64, default: &'static str, help: &'static str| {
        Arg::new(name)
            .long(name)
            .value_name("N")
            .value_parser(value_parser!(u32).range(1..=most))
            .default_value(default)
            .help(help)
    };
    let flags = [
        &["device", "filter", "seed", "timeout", "warmup", "time", "runs", "require-quiet"][..],
        &["margin", "width", "json", "markdown", "resume"],
    ];
    args::command_with("overhead", "Measure what a GPU's driver costs", &flags)
        .mut_arg("time", |time| {
            time.help("Measure for this long [default: 100ms], or compare for at most this long [default: 1s]")
        })
        .args([
            Arg::new("probes").value_name("PROBE").num_args(0..).help("None means all"),
            count("elements", 1 << 24, "16777216", "The elements of saxpy"),
            count("layers", 256, "32", "The layers of inference_sim"),
        ])
        .after_help(PROBES)
}

pub fn overhead(matches: &ArgMatches, settings: &Settings) -> Result<Exit> {
    let size = |name| matches.get_one::<u32>(name).map_or(1, |size| *size as usize);
    let sizes = Sizes { elements: size("elements"), layers: size("layers") };
    let probes = overhead::select(settings, &args::words(matches, "probes"), sizes)?;
    let program = crate::workers::plain()?;
    let mut devices = choose_devices(settings, &program);
    // The CPU has no driver, so it runs only when named.
    devices.retain(|device| !device.is_host() || settings.devices.contains(&DeviceChoice::host()));
    if devices.is_empty() {
        return Err(Error::unsupported("there is no GPU to measure").with_help(
            "`kernelmark devices` says why; a software adapter runs when named, as in --device wgpu",
        ));
    }
    kernelmark::front::run(settings, overhead::sweep(settings, &program, &devices, &probes)?)
}

//! Checks that several backends make before they trust a problem or an address.

use kernelmark_core::device::Binding;
use kernelmark_core::graph::Graph;
use kernelmark_core::{Error, Problem, Result};

/// The graph that a built-in kernel is to run on `copies`, once those are known to suit it.
pub fn bound_graph<'a>(problem: &'a Problem, copies: &[Vec<Binding>]) -> Result<&'a Graph> {
    let graph = graph_of(problem)?;
    Binding::validate(copies, problem.tensors()).map(|()| graph)
}

pub fn graph_of(problem: &Problem) -> Result<&Graph> {
    let pattern = problem.pattern();
    match problem.graph() {
        Some(graph) if graph.is_uniform() => Ok(graph),
        Some(graph) => {
            let dtype = graph.dtype();
            let odd = graph.tensors().iter().find(|spec| spec.dtype != dtype);
            let odd =
                odd.map(|spec| format!(": `{}` is {}, beside {dtype}", spec.name, spec.dtype));
            Err(Error::unsupported(format!(
                "this kernel works in one type, and {pattern} mixes several{}",
                odd.unwrap_or_default()
            )))
        }
        None => Err(no_graph(problem)),
    }
}

/// As [`bound_graph`], for a kernel that takes any mixture of types.
pub fn bound_mixed_graph<'a>(problem: &'a Problem, copies: &[Vec<Binding>]) -> Result<&'a Graph> {
    let graph = problem.graph().ok_or_else(|| no_graph(problem))?;
    Binding::validate(copies, problem.tensors()).map(|()| graph)
}

fn no_graph(problem: &Problem) -> Error {
    Error::unsupported(format!("built-in kernels run graphs, and {} has none", problem.pattern()))
}

/// Refuses `len` bytes from `offset` that pass the end of a buffer of `size`.
#[cfg(any(feature = "wgpu-31", feature = "mlx", all(feature = "metal", target_os = "macos")))]
pub fn ensure_holds(size: usize, offset: usize, len: usize) -> Result<()> {
    let error =
        || Error::invalid(format!("{len} bytes from {offset} pass the end of a buffer of {size}"));
    offset.checked_add(len).filter(|end| *end <= size).map(drop).ok_or_else(error)
}

/// Refuses tensors that a probe's kernel would overrun.
#[cfg(any(feature = "cuda", all(feature = "metal", target_os = "macos")))]
pub fn validate_work(work: kernelmark_core::launcher::Work) -> Result<()> {
    use kernelmark_core::launcher::Work;
    let fits = match work {
        Work::Empty { out } | Work::Count { out } | Work::Tag { out, .. } => out.bytes >= 8,
        Work::Saxpy { x, out, .. } => x.bytes == out.bytes && (4..=1 << 31).contains(&out.bytes),
    };
    fits.then_some(()).ok_or_else(|| Error::invalid("the tensors do not suit the probe's kernel"))
}

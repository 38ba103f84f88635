//! `kernelmark._native`: the sampler, the judge, the record and the worker, for the Python package.
//!
//! The package evaluates references and makes tensors. `python/kernelmark/_native.pyi` describes
//! what it sees of this crate.

mod errors;
mod kernel_files;
mod options;
mod peer;
mod record;
mod subject;
mod tally;
mod trial;
mod worker;

use pyo3::prelude::*;

#[pymodule]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("VERSION", env!("CARGO_PKG_VERSION"))?;
    module.add("NOT_A_SPEED", kernelmark::backends::python::NOT_A_SPEED)?;
    module.add_class::<options::Options>()?;
    module.add_class::<record::Record>()?;
    module.add_class::<tally::Tally>()?;
    module.add_function(wrap_pyfunction!(tally::roundoff, module)?)?;
    module.add_function(wrap_pyfunction!(trial::measure, module)?)?;
    module.add_function(wrap_pyfunction!(worker::serve_files, module)?)?;
    module.add_function(wrap_pyfunction!(worker::serve_problem, module)?)
}

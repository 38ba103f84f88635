//! The judge, over Python's buffers.

use kernelmark::Precision;
use kernelmark_core::check::{self, Allowance};
use pyo3::buffer::{Element, PyBuffer};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::errors::value_error;

/// A declared precision's name in records, and the relative error of one rounding in it.
#[pyfunction]
pub fn roundoff(precision: &str) -> PyResult<(String, f64)> {
    let precision: Precision = precision.parse().map_err(value_error)?;
    Ok((precision.to_string(), precision.roundoff()))
}

#[pyclass(module = "kernelmark._native")]
pub struct Tally {
    pub tally: check::Tally,
    elements_left: usize,
}

type Piece<T> = (Vec<T>, Vec<T>, Option<Vec<f64>>);

impl Tally {
    fn read<T: Element>(
        &mut self,
        py: Python,
        [actual, expected]: [PyBuffer<T>; 2],
        units: Option<PyBuffer<f64>>,
    ) -> PyResult<Piece<T>> {
        let (actual, expected) = (actual.to_vec(py)?, expected.to_vec(py)?);
        let units = units.map(|units| units.to_vec(py)).transpose()?;
        let is_even =
            actual.len() == expected.len() && units.iter().all(|it| it.len() == actual.len());
        let left = self.elements_left.checked_sub(actual.len()).filter(|_| is_even);
        self.elements_left =
            left.ok_or_else(|| PyValueError::new_err("the pieces do not fit the shape"))?;
        Ok((actual, expected, units))
    }
}

#[pymethods]
impl Tally {
    #[new]
    fn new(
        shape: Vec<usize>,
        roundoff: f64,
        smallest: f64,
        is_harsh: bool,
        by_typical_size: bool,
    ) -> Self {
        let allowance = Allowance { roundoff, smallest, is_harsh, by_typical_size };
        Self { elements_left: shape.iter().product(), tally: check::Tally::new(shape, allowance) }
    }

    fn add(
        &mut self,
        py: Python,
        actual: PyBuffer<f64>,
        expected: PyBuffer<f64>,
        units: Option<PyBuffer<f64>>,
    ) -> PyResult<()> {
        let (actual, expected, units) = self.read(py, [actual, expected], units)?;
        self.tally.add(&actual, &expected, units.as_deref());
        Ok(())
    }

    fn add_exact(
        &mut self,
        py: Python,
        actual: PyBuffer<i64>,
        expected: PyBuffer<i64>,
        units: Option<PyBuffer<f64>>,
    ) -> PyResult<()> {
        let (actual, expected, units) = self.read(py, [actual, expected], units)?;
        self.tally.add_exact(&actual, &expected, units.as_deref());
        Ok(())
    }

    #[getter]
    fn over_tolerance(&self) -> f64 {
        self.tally.over_tolerance()
    }

    #[getter]
    fn max_abs_error(&self) -> f64 {
        self.tally.max_abs_error
    }

    #[getter]
    fn lost_nans(&self) -> u64 {
        self.tally.lost_nans
    }

    #[getter]
    fn judged(&self) -> u64 {
        self.tally.judged()
    }

    fn failure(&self, name: &str) -> Option<String> {
        self.tally.failure(name)
    }

    fn explaining_precision(&self) -> Option<&'static str> {
        self.tally.explaining_precision()
    }
}

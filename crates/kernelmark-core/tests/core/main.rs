//! Tests that need no device.

mod budgets;
mod cases;
mod fake;
mod graphs;
mod measuring;
mod records;
mod verdicts;

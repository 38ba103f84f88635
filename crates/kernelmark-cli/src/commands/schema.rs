//! `schema`: what a record holds.

use clap::Command;
use kernelmark::Result;
use kernelmark::present::{Exit, Terminal};

pub fn command() -> Command {
    Command::new("schema").about("Print the JSON Schema of a record")
}

pub fn schema() -> Result<Exit> {
    Terminal::stdout().raw(kernelmark::record::SCHEMA).map(|()| Exit::FINE)
}

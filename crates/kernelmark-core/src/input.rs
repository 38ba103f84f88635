//! Reading a user's file, within the size limit of its kind.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use crate::units::bytes;
use crate::{Error, Result};

/// A kind of input file. Each limit is far above real use, and stops a wrong path from filling memory.
pub struct Kind {
    /// As in "the limit for a record".
    name: &'static str,
    pub most_bytes: u64,
    remedy: &'static str,
}

const CHECK_THE_PATH: &str = "check that the path names the right file";

pub const SOURCE: Kind =
    Kind { name: "a kernel's source or library", most_bytes: 256 << 20, remedy: CHECK_THE_PATH };
pub const SHAPES: Kind = Kind {
    name: "a table of shapes",
    most_bytes: 64 << 20,
    remedy: "keep only the columns that are keys, or split the table",
};
/// The largest real ones, with tens of thousands of labels, are a few megabytes.
pub const MODEL_CONFIG: Kind = Kind {
    name: "a model's config",
    most_bytes: 64 << 20,
    remedy: "give a model's config.json, the folder that holds it, or a .gguf file",
};
pub const TENSORS: Kind = Kind {
    name: "a file of tensors",
    most_bytes: 16 << 30,
    remedy: "save only the tensors of one case",
};
/// A run of the most cases, each with its most samples, stays under this.
pub const RECORD: Kind = Kind { name: "a record", most_bytes: 4 << 30, remedy: CHECK_THE_PATH };
pub const WINNERS: Kind =
    Kind { name: "a file of tuning winners", most_bytes: 256 << 20, remedy: CHECK_THE_PATH };

impl Kind {
    pub fn read(&self, path: &Path) -> Result<Vec<u8>> {
        let cannot = |error: std::io::Error| {
            let help = match error.kind() {
                std::io::ErrorKind::OutOfMemory => {
                    "check the path, or use a machine with more memory"
                }
                _ => "check the path",
            };
            Error::invalid(format!("cannot read {}", path.display())).because(error).with_help(help)
        };
        let file = File::open(path).map_err(cannot)?;
        let size = file.metadata().map_err(cannot)?.len();
        self.admit(path, size)?;
        // A pipe has no size until it ends.
        let mut contents = Vec::new();
        contents.try_reserve_exact(size as usize).map_err(|error| cannot(error.into()))?;
        file.take(self.most_bytes + 1).read_to_end(&mut contents).map_err(cannot)?;
        self.admit(path, contents.len() as u64).map(|()| contents)
    }

    pub fn admit(&self, path: &Path, size: u64) -> Result<()> {
        (size <= self.most_bytes).then_some(()).ok_or_else(|| {
            let most = bytes(self.most_bytes as f64);
            Error::invalid(format!(
                "it is larger than the limit for {}, which is {most}",
                self.name
            ))
            .at(path.display())
            .with_help(self.remedy)
        })
    }
}

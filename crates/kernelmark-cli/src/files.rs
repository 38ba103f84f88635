//! Keeping a command's files apart.

use std::path::{Path, PathBuf};

use kernelmark::{Error, Result};

/// The same for every name of one file, whether or not it exists yet.
fn identity(path: &Path) -> Option<PathBuf> {
    let in_folder = || {
        let path = std::path::absolute(path).ok()?;
        Some(identity(path.parent()?)?.join(path.components().next_back()?))
    };
    path.canonicalize().ok().or_else(in_folder)
}

/// No command writes over its own input, or writes two things to one file.
pub fn ensure_distinct<'a>(
    inputs: impl IntoIterator<Item = &'a PathBuf>,
    outputs: impl IntoIterator<Item = &'a PathBuf>,
) -> Result<()> {
    let mut taken: Vec<_> = inputs.into_iter().map(|path| identity(path)).collect();
    for output in outputs {
        // A record is written by way of its journal.
        let journal = output.with_added_extension("journal");
        if [output, &journal].iter().any(|path| taken.contains(&identity(path))) {
            return Err(Error::invalid(format!(
                "{} is given twice, and would be overwritten",
                output.display()
            ))
            .with_help("write to another file"));
        }
        taken.push(identity(output));
    }
    Ok(())
}

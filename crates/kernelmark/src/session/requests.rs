//! What a session asks of a worker.

use kernelmark_core::Result;
use serde::{Deserialize, Serialize};

use crate::backends::{self, BACKENDS};
use crate::measure::{Catalog, HazardPolicy, Task};
use crate::worker::Server;

/// Each is answered by a `Result` of the type that its comment names.
#[derive(Debug, Serialize, Deserialize)]
#[expect(clippy::large_enum_variant, reason = "one is made for each worker")]
pub enum Request {
    /// `Entry`. Each `HazardProbe` that follows is answered by an `Option<String>`.
    Run(Task),
    /// `Vec<(String, KernelChoice)>`: each case of a bench binary with each of its kernels.
    List,
    /// `Vec<Adapter>`.
    Discover { backend: String },
    /// `Vec<(String, Result<String>)>`: each library that can serve as a kernel, and its version.
    Peers,
}

impl Request {
    pub fn serve(self, server: &mut Server, catalog: &dyn Catalog) -> Result<()> {
        match self {
            Self::Run(task) => task.run(catalog, server.observer, |entry, prober| {
                server.reply(Ok(entry));
                while task.hazards != HazardPolicy::Ignore
                    && let Some(probe) = server.next_request()
                {
                    server.reply(probe.and_then(&mut *prober));
                }
            })?,
            Self::List => server.reply(catalog.list()),
            Self::Discover { backend } => server.reply((backends::driver(&backend)?.discover)()),
            Self::Peers => {
                let libraries = BACKENDS.iter().flat_map(|backend| (backend.libraries)());
                server.reply(Ok(libraries.collect::<Vec<_>>()));
            }
        }
        Ok(())
    }
}

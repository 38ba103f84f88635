//! A worker's entry point, which hands each request to the layer that made it.

use serde::Deserialize;

use super::{builds, overhead, peak, selftest};
use crate::measure::Catalog;
use crate::{session, worker};

/// The variants of the inner enums are what crosses the pipe, so their names must all differ.
#[derive(Deserialize)]
#[serde(untagged)]
enum AnyRequest {
    Session(session::Request),
    Builds(builds::Request),
    Overhead(overhead::Request),
    Peak(peak::Request),
    SelfTest(selftest::Request),
    #[cfg(feature = "files")]
    Tune(super::tune::Request),
}

/// If this process was started as a worker, serves its coordinator and never returns.
pub fn serve_if_worker(catalog: &dyn Catalog) {
    worker::serve_if_asked(|server, request| match request {
        AnyRequest::Session(request) => request.serve(server, catalog),
        AnyRequest::Builds(request) => request.serve(server, catalog),
        AnyRequest::Overhead(request) => request.serve(server),
        AnyRequest::Peak(request) => request.serve(server),
        AnyRequest::SelfTest(request) => request.serve(server),
        #[cfg(feature = "files")]
        AnyRequest::Tune(request) => request.serve(server, catalog),
    });
}

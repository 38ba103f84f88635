//! Launching with a cluster size that the source does not fix.

use std::ptr::null_mut;

use kernelmark_core::{Error, Result};

use super::driver_table;
use crate::backends::cuda::context::Context;
use crate::backends::cuda::ffi::function::{
    self as c, Clusters, LaunchAttribute, LaunchConfig, SetAttribute,
};
use crate::backends::cuda::module::{Call, Function};
use crate::backends::cuda::vendor::Vendor;
use crate::files::Step;

/// Every card with clusters has this many blocks in one. More must be asked for.
const PORTABLE_SIZE: u64 = 8;

pub struct Cluster {
    calls: Clusters,
    config: LaunchConfig,
    attribute: LaunchAttribute,
}

impl Cluster {
    /// `None` if the step has no `cluster`.
    pub fn of(context: &Context, function: &Function, step: &Step) -> Result<Option<Self>> {
        let Some(size) = step.cluster else { return Ok(None) };
        let (vendor, architecture) = (context.driver.vendor, context.card.architecture);
        if vendor != Vendor::Nvidia || architecture[0] < 9 {
            let card = vendor.architecture(architecture);
            return Err(Error::unsupported(format!(
                "clusters need sm_90 or later, and this card is {card}"
            )));
        }
        if step.grid.iter().zip(size).any(|(blocks, side)| !blocks.is_multiple_of(side)) {
            let cause =
                format!("a grid of {:?} does not split into clusters of {size:?}", step.grid);
            return Err(Error::failed(cause)
                .with_help("round each side of `grid` up to a multiple of the cluster's"));
        }
        if size.iter().fold(1u64, |blocks, side| blocks.saturating_mul((*side).into()))
            > PORTABLE_SIZE
        {
            let setter = driver_table(context, SetAttribute::load)?;
            // SAFETY: the function is live.
            context.call("asking for large clusters", |_| unsafe {
                (setter.set)(function.handle(), c::ALLOWS_LARGE_CLUSTERS, 1)
            })?;
        }
        let mut attribute = LaunchAttribute { id: c::CLUSTER_SIZE, padding: 0, value: [0; 16] };
        attribute.value[..3].copy_from_slice(&size);
        let Step { grid, block, shared_bytes, .. } = *step;
        let (stream, attributes) = (context.stream, std::ptr::null());
        let config =
            LaunchConfig { grid, block, shared_bytes, stream, attributes, attribute_count: 1 };
        Ok(Some(Self { calls: driver_table(context, Clusters::load)?, config, attribute }))
    }

    pub fn launch(&self, call: &Call) -> Result<()> {
        let config = LaunchConfig { attributes: &self.attribute, ..self.config };
        // SAFETY: the call's maker vouched for its arguments, and the driver only reads the rest.
        call.launch_by(|_, kernel, arguments| unsafe {
            (self.calls.launch)((&raw const config).cast(), kernel, arguments, null_mut())
        })
    }
}

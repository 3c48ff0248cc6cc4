//! Locating points in polygons on a GPU, when `craton.device` asks for it.
//!
//! A join decides as each partition runs, so its plan is the same for every device. A filter's
//! predicate sees one batch at a time, and so could not work ahead of the card: it is moved into a
//! [`GpuPredicateExec`] beneath the filter.

#[cfg(feature = "gpu")]
mod cost_probe;
mod located;
#[cfg_attr(not(feature = "gpu"), expect(dead_code, reason = "no GPU has rows to count"))]
mod metrics;
#[cfg_attr(not(feature = "gpu"), path = "without_gpu.rs")]
mod offload;
mod predicate_exec;
mod rule;

pub(crate) use located::{Batches, Located};
pub(crate) use metrics::DeviceMetrics;
pub(crate) use offload::{GpuResults, Offload, Upload};
pub(crate) use predicate_exec::GpuPredicateExec;
pub(crate) use rule::PlanGpuFilters;

//! Locating points in polygons on a GPU, when `craton.device` asks for it.
//!
//! A join decides as each partition runs, so its plan is the same for every device. A filter's
//! predicate sees one batch at a time, and so could not work ahead of the card: it is moved into a
//! [`GpuPredicateExec`] beneath the filter.

mod cost_probe;
mod metrics;
mod offload;
mod predicate_exec;
mod rule;

pub(crate) use metrics::DeviceMetrics;
pub(crate) use offload::{Batches, Located, Offload, Upload};
pub(crate) use predicate_exec::GpuPredicateExec;
pub(crate) use rule::PlanGpuFilters;

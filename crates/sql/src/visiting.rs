//! Carrying errors out of sqlparser's walks over a syntax tree.

use std::ops::ControlFlow;

use datafusion::common::Result;
use datafusion::error::DataFusionError;

/// One step of a walk. An error ends the walk.
pub(crate) type Step = ControlFlow<DataFusionError>;

pub(crate) fn to_step(result: Result<()>) -> Step {
    result.map_or_else(ControlFlow::Break, ControlFlow::Continue)
}

pub(crate) fn to_result(step: Step) -> Result<()> {
    step.break_value().map_or(Ok(()), Err)
}

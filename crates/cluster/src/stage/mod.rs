//! A stage: the part of a plan between shuffles, of which each task runs one partition.

mod codec;
mod exec;
mod fault;
mod host;
mod input;
mod outlet;
mod packing;
mod report;
mod tasks;

pub(crate) use codec::{BodyCodec, StageCodec};
pub(crate) use exec::{Outlet, Stage, StageExec};
pub(crate) use fault::decode_fault;
pub(crate) use host::Host;
pub(crate) use input::InputExec;
pub(crate) use packing::{pack, packed_bytes, packed_schema, unpack};
pub(crate) use report::{Reports, TaskReport};
pub(crate) use tasks::Tasks;

use std::sync::Arc;

use datafusion::arrow::datatypes::SchemaRef;
use datafusion::physical_expr::{EquivalenceProperties, Partitioning};
use datafusion::physical_plan::PlanProperties;
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};

/// The properties of a node about whose rows nothing is known.
pub(crate) fn plain_properties(schema: SchemaRef, partitions: usize) -> Arc<PlanProperties> {
    let partitioning = Partitioning::UnknownPartitioning(partitions);
    Arc::new(PlanProperties::new(
        EquivalenceProperties::new(schema),
        partitioning,
        EmissionType::Incremental,
        Boundedness::Bounded,
    ))
}

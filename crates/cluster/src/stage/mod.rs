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

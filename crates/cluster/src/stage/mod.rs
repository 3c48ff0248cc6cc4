//! A stage: the part of a plan between shuffles, of which each task runs one partition.

mod codec;
mod exec;
mod executor_state;
mod input;
mod report;
mod shuffle_encoding;
mod shuffle_partitioner;
mod tasks;

pub(crate) use codec::{BodyCodec, StageCodec};
pub(crate) use exec::{ShuffleOutput, Stage, StageExec};
pub(crate) use executor_state::ExecutorState;
pub(crate) use input::InputExec;
pub(crate) use report::{StageReport, TaskReport};
pub(crate) use shuffle_encoding::{
    decode_from_shuffle, encode_for_shuffle, encoded_bytes, shuffle_schema,
};
pub(crate) use tasks::Tasks;

//! Points in polygons on a GPU.
//!
//! The CPU's own cell index is uploaded once, as a [`ResidentIndex`]. Each thread streams its
//! points through a [`SubmissionQueue`], and gets [`GpuResults`] back. The kernel has no doubles:
//! it works on positions that are rounded to 30 bits, and settles a point only where that rounding
//! cannot matter. The results pass the other points to a [`craton_index::Matcher`], so the answers
//! are the CPU's.

mod device;
mod queue;
mod resident;
mod results;
mod submission;

pub use device::{Gpu, GpuError};
pub use queue::SubmissionQueue;
pub use resident::ResidentIndex;
pub use results::GpuResults;
pub use submission::Stages;

//! Points in polygons on a GPU.
//!
//! The CPU's own cell index is uploaded once, as a [`ResidentIndex`]. Each thread streams its points
//! through a [`Lane`], and gets [`Verdicts`] back. The kernel has no doubles: it works on positions
//! that are rounded to 30 bits, and settles a point only where that rounding cannot matter. The
//! verdicts pass the other points to a [`craton_index::Matcher`], so the answers are the CPU's.

mod device;
mod flight;
mod lane;
mod resident;
mod verdicts;

pub use device::{Fault, Gpu};
pub use flight::Stages;
pub use lane::Lane;
pub use resident::ResidentIndex;
pub use verdicts::Verdicts;

//! Spatial indexes in flat buffers, the matching of geometries through them, and the thread pool
//! that builds them.
//!
//! A [`GeometryIndex`] is built once over a column and shared by all threads. Each thread probes
//! it through a [`Matcher`] of its own, which holds the scratch space and whatever it has refined.
//! An index only skips work whose answer is certain: a matcher finds exactly the pairs for which
//! [`craton_geometry::Predicate::holds`]. [`DistanceIndex`] and [`DistanceMatcher`] do the same for
//! distances and nearest neighbours.

mod capsules;
mod cells;
mod degree_mask;
mod distance_index;
mod distance_matcher;
mod early_exit;
mod geometry_index;
mod hilbert;
mod matcher;
mod metric;
mod nearest;
mod pair_distance;
mod pairs;
mod partitioner;
mod prefetch;
mod probes;
mod row_indexes;
pub mod rtree;
mod sample;
mod spherical;
mod thread_pool;

pub use cells::{FlatCells, PointEncoder};
pub use distance_index::DistanceIndex;
pub use distance_matcher::DistanceMatcher;
pub use early_exit::EarlyExit;
pub use geometry_index::{GeometryIndex, IndexBuilder, Strategy};
pub use hilbert::hilbert_index;
pub use matcher::{Matcher, Tuning};
pub use metric::{EMPTY_ENVELOPE, Metric};
pub use nearest::Neighbour;
pub use pairs::{MatchCounts, Pairs};
pub use partitioner::{PartitionScheme, Partitioner, Position};
pub use probes::{DistanceProbes, Probes};
pub use sample::SystematicSample;
pub use thread_pool::ThreadPool;

//! Spatial indexes in flat buffers, and the matching of geometries through them.
//!
//! A [`GeometryIndex`] is built once over a column and shared by all threads. Each thread probes
//! it through a [`Matcher`] of its own, which holds the scratch space and whatever it has refined.
//! An index only skips work whose answer is certain: a matcher finds exactly the pairs for which
//! [`craton_geometry::Predicate::holds`].

mod cells;
mod geometry_index;
mod matcher;
mod probes;
mod rtree;

pub use geometry_index::{GeometryIndex, IndexBuilder};
pub use matcher::{Matcher, Pairs, Tuning};
pub use probes::Probes;
pub use rtree::hilbert_index;

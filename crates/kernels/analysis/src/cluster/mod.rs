//! Sorting geometries into clusters.

mod density;
mod kmeans;

pub use density::{Adjacency, by_density};
pub use kmeans::by_means;

//! Sorting geometries into clusters.

mod density;
mod kmeans;

pub use density::{Nearness, by_density};
pub use kmeans::by_means;

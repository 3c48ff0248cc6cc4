//! Clustering of geometries: DBSCAN and k-means.

mod density;
mod kmeans;

pub use density::{Adjacency, by_density};
pub use kmeans::by_means;

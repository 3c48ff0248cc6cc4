//! Operations on many geometries at once: dissolve, overlay, clustering, statistics and vector tiles.
//!
//! No result depends on how many threads made it.

mod box_index;
pub mod cluster;
mod disjoint_sets;
pub mod dissolve;
mod edges;
pub mod overlay;
mod resources;
pub mod statistics;
pub mod vector_tile;

use craton_geometry::{Bounds, Xy};
pub use resources::{Resources, chunks};

type HashMap<K, V> = std::collections::HashMap<K, V, foldhash::fast::FixedState>;

/// A key that is equal for equal positions, which must not be NaN.
#[inline]
fn key_of(position: Xy) -> [u64; 2] {
    // Adding zero makes -0 into 0.
    position.map(|ordinate| (ordinate + 0.0).to_bits())
}

/// A box that holds every position within `distance` of `bounds`, however a distance is rounded.
fn within_distance(bounds: Bounds, distance: f64) -> Bounds {
    let distance = distance * (1.0 + 1e-9);
    Bounds {
        min: bounds.min.map(|end| (end - distance).next_down()),
        max: bounds.max.map(|end| (end + distance).next_up()),
    }
}

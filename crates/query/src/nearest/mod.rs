//! The analyzer's rules for nearest-neighbour joins, which are written with `ST_KNN`.
//!
//! They run in this order. [`fencing`] stops the optimizer from changing which rows are candidates.
//! [`distance`] lets `ST_Distance` reuse the distances that the search finds. [`ties`] wraps the
//! join's condition with the columns that the physical join needs besides the two geometries.

pub(crate) mod distance;
pub(crate) mod fencing;
pub(crate) mod placeholders;
pub(crate) mod ties;

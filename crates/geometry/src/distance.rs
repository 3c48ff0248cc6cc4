//! Planar distance.

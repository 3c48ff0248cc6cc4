//! Distances between two geometries.

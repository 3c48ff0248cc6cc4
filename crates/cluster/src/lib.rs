//! Queries on a Ballista cluster.

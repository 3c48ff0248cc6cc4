//! Query results drawn as maps.

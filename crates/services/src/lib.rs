//! Remote feature collections as tables.

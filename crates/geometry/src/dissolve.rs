//! The union of many geometries.

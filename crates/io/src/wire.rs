//! Scans and writes, as they are sent to another process.

//! Aggregate and window functions.

use datafusion::execution::SessionStateBuilder;

/// Adds the aggregate and window functions to a session.
pub fn register(_builder: &mut SessionStateBuilder) {}

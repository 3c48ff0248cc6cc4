//! What is known of a web service's feature collection once it is open.

use datafusion::logical_expr::LogicalPlan;

/// A collection that has been opened.
#[derive(Debug, Clone)]
pub struct Collection {
    /// The plan that scans it.
    pub plan: LogicalPlan,
    /// Its address, without secrets.
    pub name: String,
    /// Its own short name, made fit to be a file's.
    pub label: String,
    /// The kinds of geometry that the service declares, such as `Polygon`.
    pub kinds: Vec<String>,
    /// The least x and y, then the greatest, if the service declares them in the table's CRS.
    pub extent: Option<[f64; 4]>,
}

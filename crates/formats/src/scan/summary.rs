//! What a table's files say of themselves, which costs no scan.

use std::collections::HashMap;

use craton_types::GeometryType;
use datafusion::logical_expr::LogicalPlan;

use crate::scan;

/// What the headers of a table's files tell. They may be out of date, so no result may rest on it.
#[derive(Debug, Clone, Default)]
pub struct TableSummary {
    /// About how many rows it has.
    pub rows: Option<usize>,
    /// Its geometry columns, by name.
    pub geometries: HashMap<String, GeometrySummary>,
}

/// What files declare about one geometry column.
#[derive(Debug, Clone, Default)]
pub struct GeometrySummary {
    /// The one type that all its values have, such as `PointZ`.
    pub kind: Option<String>,
    /// The least x and y, then the greatest.
    pub extent: Option<[f64; 4]>,
}

impl TableSummary {
    /// The summary of the files that `plan` scans, which must be a plan of one whole table.
    pub fn of(plan: &LogicalPlan) -> Self {
        let mut summary = Self::default();
        let _ = scan::for_each_node(plan, &mut |node| {
            let Some(table) = scan::table_of(node) else { return };
            summary.rows = table.statistics().num_rows.get_value().copied();
            let fields = plan.schema().fields().iter();
            let geometries = fields.filter(|field| GeometryType::of(field.data_type()).is_some());
            summary.geometries = geometries
                .map(|field| (field.name().clone(), table.geometry_summary(field.name())))
                .collect();
        });
        summary
    }
}

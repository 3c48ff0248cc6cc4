//! Rewriting struct members in filters, such as `bbox.xmin`, as columns that statistics can prune
//! by.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::arrow::datatypes::{Field, Schema, SchemaRef};
use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::expressions::Column;

use crate::scan::as_member;

/// The floating-point members that some filters test.
pub(super) struct StructMembers {
    /// The table's columns, and then one for each member.
    pub schema: SchemaRef,
    /// The struct and the member that each of those stands for.
    pub paths: HashMap<String, [String; 2]>,
}

impl StructMembers {
    /// Finds the members in `filters`, and gives the filters with each replaced by a column.
    pub fn extract(
        table: &Schema,
        filters: Vec<PhysicalExprRef>,
    ) -> Result<(Self, Vec<PhysicalExprRef>)> {
        let mut fields = table.fields().to_vec();
        let mut paths = HashMap::new();
        let mut replace = |expr: PhysicalExprRef| {
            let Some(path) = path_of(&expr) else { return Ok(Transformed::no(expr)) };
            let name = path.join(".");
            let data_type = expr.data_type(table)?;
            if !data_type.is_floating() || table.index_of(&name).is_ok() {
                return Ok(Transformed::no(expr));
            }
            let known = fields.iter().position(|field| *field.name() == name);
            let column = Column::new(&name, known.unwrap_or(fields.len()));
            if known.is_none() {
                fields.push(Arc::new(Field::new(&name, data_type, true)));
                paths.insert(name, path);
            }
            Ok(Transformed::yes(Arc::new(column) as PhysicalExprRef))
        };
        let filters = filters.into_iter().map(|filter| filter.transform_down(&mut replace).data());
        let filters = filters.collect::<Result<_>>()?;
        Ok((Self { schema: Arc::new(Schema::new(fields)), paths }, filters))
    }
}

fn path_of(expr: &PhysicalExprRef) -> Option<[String; 2]> {
    let (column, names) = as_member(expr)?;
    let [member] = names.try_into().ok()?;
    Some([column.downcast_ref::<Column>()?.name().to_owned(), member])
}

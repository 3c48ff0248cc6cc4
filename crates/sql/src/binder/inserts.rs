//! Binding `INSERT`.

use craton_dialect::syntax::{call, cast, take, text};
use craton_types::{Edges, GeometryType, JsonType};
use datafusion::arrow::datatypes;
use datafusion::common::Result;
use datafusion::sql::planner::object_name_to_table_reference;
use datafusion::sql::sqlparser::ast::{
    DataType, Expr, Insert, ObjectNamePart, Query, SetExpr, TableObject, Value,
};

use super::scope::respell;
use super::{Binder, Role};
use crate::syntax::{self, derived, named, qualified, select_from, table_alias};

impl Binder<'_> {
    pub(super) fn insert(&mut self, insert: &mut Insert) -> Result<()> {
        let mut types = Vec::new();
        if let TableObject::TableName(name) = &insert.table {
            let (_, columns) = self.table(&mut name.clone())?;
            let mut indices = Vec::new();
            for name in &mut insert.columns {
                if let Some(ObjectNamePart::Identifier(name)) = name.0.last_mut() {
                    indices.push(respell(name, columns.iter())?);
                }
            }
            if indices.is_empty() {
                indices.extend((0..columns.len()).map(Some));
            }
            let schema =
                self.catalog.tables.get(&object_name_to_table_reference(name.clone(), true)?);
            let type_at =
                |index: Option<usize>| Some(schema?.fields().get(index?)?.data_type().clone());
            types.extend(indices.into_iter().map(|index| type_at(index).filter(needs_conversion)));
        }
        match insert.source.as_deref_mut() {
            // These values take the types of the table's columns, and not each other's.
            Some(Query { with: None, body, .. }) if matches!(**body, SetExpr::Values(_)) => {
                self.visit(body)?;
                let SetExpr::Values(values) = &mut **body else { return Ok(()) };
                for (value, to) in
                    values.rows.iter_mut().flat_map(|row| row.content.iter_mut().zip(&types))
                {
                    convert(value, to.as_ref());
                }
            }
            Some(source) => {
                let columns = self.query(source, Role::Subquery)?;
                let is_known =
                    columns.len() <= types.len() && !columns.iter().any(|it| it.is_unknown());
                if is_known && types.iter().any(Option::is_some) {
                    let alias = self.new_alias("");
                    let converted = columns.iter().zip(&types).map(|(column, to)| {
                        let mut value = qualified(&alias, &column.name);
                        convert(&mut value, to.as_ref());
                        named(value, &column.name)
                    });
                    let rows = derived(syntax::take_query(source), Some(table_alias(&alias, &[])));
                    *source = syntax::query(select_from(converted.collect(), rows));
                }
            }
            None => {}
        }
        Ok(())
    }
}

/// Whether DataFusion would refuse text for a column of this type, before the dialect could convert it.
fn needs_conversion(data_type: &datatypes::DataType) -> bool {
    GeometryType::of(data_type).is_some() || JsonType::of(data_type).is_some()
}

fn convert(value: &mut Expr, to: Option<&datatypes::DataType>) {
    let is_parameter =
        matches!(value, Expr::Value(it) if matches!(it.value, Value::Placeholder(_)));
    let Some(to) = to else { return };
    if is_parameter {
        return;
    }
    if let Some(GeometryType { crs, edges }) = GeometryType::of(to) {
        let name = if edges == Edges::Planar { "ST_ToGeometry" } else { "ST_ToGeography" };
        let model = call(
            name,
            [Expr::value(Value::Null)].into_iter().chain(crs.map(|crs| text(crs.as_str()))),
        );
        *value = call("as_assigned", [take(value), model]);
    } else if let Some(json) = JsonType::of(to) {
        *value = cast(
            take(value),
            if json == JsonType::Json { DataType::JSON } else { DataType::JSONB },
        );
    }
}

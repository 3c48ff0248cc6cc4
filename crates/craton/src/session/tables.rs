//! A session's tables, for a program that lists them or loads rows into them.

use std::sync::Arc;

use craton_catalog::{
    Column, Contents, Definition, Entry, Found, Key, Lifetime, Name, RowSet, Table,
};
use craton_functions::expr;
use datafusion::arrow::array::{AsArray, RecordBatch};
use datafusion::arrow::datatypes::{Field, Float64Type, Schema};
use datafusion::catalog::TableProvider;
use datafusion::common::{TableReference, plan_datafusion_err};
use datafusion::execution::SendableRecordBatchStream;
use datafusion::functions_aggregate::expr_fn::{max, min};
use datafusion::logical_expr::ident;
use datafusion::sql::sqlparser::ast::Ident;
use futures::StreamExt;

use super::Session;
use crate::error::Result;
use crate::query::Query;
use crate::statement::Statement;

/// The name by which the `INSERT` of [`Session::insert_batches`] reads its rows.
const LOADED: &str = "__loaded";

/// A table or a view.
#[derive(Debug, Clone)]
pub struct TableSummary {
    /// The schema that it is in.
    pub schema: String,
    /// Its name.
    pub name: String,
    /// Whether it is a view, or something that a program has registered.
    pub is_view: bool,
    /// The SQL of a view's query, unless it may hold a password or a token.
    pub view_sql: Option<String>,
    /// Whether it ends with the session although there is a database.
    pub is_temporary: bool,
    /// Whether the session and its transaction may change it.
    pub is_writable: bool,
    /// The text of `COMMENT ON`.
    pub comment: Option<String>,
    /// Its columns. A stored view that cannot be planned has none.
    pub columns: Vec<ColumnSummary>,
    /// Its primary and unique keys.
    pub keys: Vec<Key>,
}

/// A column of a table or a view.
#[derive(Debug, Clone)]
pub struct ColumnSummary {
    /// Its name and type, and whether it may be NULL. Geometry has its internal type.
    pub field: Field,
    /// The SQL of its default.
    pub default: Option<String>,
    /// Whether it takes numbers from a sequence.
    pub is_serial: bool,
    /// The `n` of `varchar(n)`.
    pub max_length: Option<u32>,
    /// The text of `COMMENT ON COLUMN`.
    pub comment: Option<String>,
}

fn plain_definition(schema: &Schema) -> Definition {
    let columns =
        schema.fields().iter().map(|field| Column::new(Field::clone(field).with_nullable(true)));
    Definition { columns: columns.collect(), ..Definition::default() }
}

impl Session {
    /// The names of the schemas, as the latest statement found them.
    pub fn schemas(&self) -> Vec<String> {
        self.catalog.current().schemas()
    }

    /// The tables and views, as the next statement would find them.
    pub async fn tables(&self) -> Result<Vec<TableSummary>> {
        let contents = self.catalog.contents().await?;
        let planner =
            self.planner(&self.begin_statement(), Statement::parse("SELECT 1")?, Vec::new());
        planner.plan_stored_views(&contents).await;
        Ok(contents.entries().into_iter().map(|found| self.summary(found, &contents)).collect())
    }

    /// One table or view. A stored view has no columns until it has been listed.
    pub async fn table_summary(&self, name: &TableReference) -> Result<Option<TableSummary>> {
        let contents = self.catalog.contents().await?;
        let found = contents.find(&self.begin_statement().full_name(name)?);
        Ok(found.map(|found| self.summary(found, &contents)))
    }

    fn summary(&self, Found { name, entry, lifetime }: Found, contents: &Contents) -> TableSummary {
        let (definition, view_sql) = match &entry {
            Entry::Table(table) => (table.definition.clone(), None),
            Entry::Registered(provider) => (plain_definition(&provider.schema()), None),
            Entry::View(view) => {
                let columns = view.first_plan.get().map(|plan| plain_definition(&plan.schema()));
                (
                    Definition { comment: view.comment.clone(), ..columns.unwrap_or_default() },
                    Some(view.sql.clone()).filter(|sql| !craton_sql::may_hold_secret(sql)),
                )
            }
        };
        let column = |column: Column| ColumnSummary {
            field: column.field,
            default: column.default,
            is_serial: column.sequence.is_some(),
            max_length: column.max_length,
            comment: column.comment,
        };
        TableSummary {
            schema: name.schema,
            name: name.name,
            is_view: !matches!(entry, Entry::Table(_)),
            view_sql,
            is_writable: self.catalog.check_writable(lifetime).is_ok(),
            is_temporary: lifetime != contents.default_lifetime(),
            comment: definition.comment,
            columns: definition.columns.into_iter().map(column).collect(),
            keys: definition.keys,
        }
    }

    async fn table_named(&self, schema: &str, name: &str) -> Result<Option<Arc<Table>>> {
        Ok(match self.catalog.contents().await?.find(&Name::new(schema, name)).map(|it| it.entry) {
            Some(Entry::Table(table)) => Some(table),
            _ => None,
        })
    }

    /// The number of a table's rows, which needs no scan. It is `None` if that is no table.
    pub async fn row_count(&self, schema: &str, name: &str) -> Result<Option<u64>> {
        let Some(table) = self.table_named(schema, name).await? else { return Ok(None) };
        Ok(Some(table.rows.count().await?))
    }

    /// A box round the geometries of a table's column, as west, south, east and north. It may take in
    /// rows that have been deleted. It is `None` if that is no table, or has no geometry.
    pub async fn extent(&self, schema: &str, name: &str, column: &str) -> Result<Option<[f64; 4]>> {
        let Some(table) = self.table_named(schema, name).await? else { return Ok(None) };
        let position = table.definition.columns.iter().position(|it| it.name() == column);
        let position = position
            .ok_or_else(|| plan_datafusion_err!("there is no column {column} in {name}"))?;
        if let Some(known) = table.rows.extent(position).await? {
            return Ok((!known.is_empty()).then_some([
                known.min[0],
                known.min[1],
                known.max[0],
                known.max[1],
            ]));
        }
        let geometry = expr::call("st_togeometry", vec![ident(column)]);
        let side = |function| expr::call(function, vec![geometry.clone()]);
        let sides = vec![
            min(side("st_xmin")),
            min(side("st_ymin")),
            max(side("st_xmax")),
            max(side("st_ymax")),
        ];
        let rows = self.begin_statement().frame(table.scan(name, false).await?);
        let found = rows.aggregate(Vec::new(), sides)?.collect().await?;
        let sides = found.iter().flat_map(RecordBatch::columns);
        let sides: Vec<f64> =
            sides.flat_map(|side| side.as_primitive::<Float64Type>().iter().flatten()).collect();
        Ok(sides.try_into().ok())
    }

    /// Adds `batches` to a table as one `INSERT` would, and returns the number of rows. They give
    /// values to `columns` by position, or to all columns if that is empty.
    pub async fn insert_batches(
        &self,
        table: TableReference,
        columns: &[String],
        batches: SendableRecordBatchStream,
    ) -> Result<u64> {
        // The rows are first held as a table of the session, so that the statement can read them again
        // after a conflict, and a slow sender keeps no other statement waiting.
        let import = |batch: &RecordBatch| {
            craton_formats::with_distinct_names(&craton_formats::import_geometry(batch)?)
        };
        let definition =
            plain_definition(&import(&RecordBatch::new_empty(batches.schema()))?.schema());
        let empty = self.catalog.current().new_table(
            &Name::new("", LOADED),
            Lifetime::Session,
            definition,
        )?;
        let schema = empty.definition.schema();
        let batches = batches.map(move |batch| {
            Ok(RecordBatch::try_new(Arc::clone(&schema), import(&batch?)?.columns().to_vec())?)
        });
        let task = self.datafusion().task_ctx();
        let rows = empty.rows.change(batches.boxed(), &RowSet::default, &task).await;
        let loaded = Table { rows: rows.inspect_err(|_| self.fail_transaction())?, ..empty };
        let input: Query = self.query_of(loaded.scan(LOADED, false).await?);

        let quoted = |name: &str| Ident::with_quote('"', name).to_string();
        let names: Vec<String> = columns.iter().map(|name| quoted(name)).collect();
        let list = if names.is_empty() { String::new() } else { format!("({})", names.join(", ")) };
        let parts: Vec<String> = table.to_vec().iter().map(|part| quoted(part)).collect();
        let insert = Statement::parse(&format!(
            "INSERT INTO {} {list} SELECT * FROM {LOADED}",
            parts.join(".")
        ))?;
        let inserted = self.execute_over(insert, vec![(LOADED.to_owned(), input)]).await?;
        Ok(inserted.changed_rows().unwrap_or(0))
    }
}

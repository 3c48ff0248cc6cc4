//! Where frames start: files, table functions, SQL and Arrow.

use std::collections::HashMap;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::logical_expr::LogicalPlan;
use datafusion::scalar::ScalarValue;

use super::{Frame, columns_of, quoted};
use crate::{Query, Result, Session, Statement, memory};

impl Frame {
    /// The rows of a file, folder, glob or URL. [`Self::call`] takes options too.
    pub async fn read(session: &Session, path: &str) -> Result<Self> {
        Self::call(session, "read", path.into(), Vec::new()).await
    }

    /// The rows of a table function, such as `read` or `polygonize`, with its options by name.
    pub async fn call(
        session: &Session,
        function: &str,
        source: ScalarValue,
        options: Vec<(String, ScalarValue)>,
    ) -> Result<Self> {
        let mut sql = format!("SELECT * FROM {}($1", quoted(function));
        let mut values = vec![source];
        for (name, value) in options {
            values.push(value);
            sql += &format!(", {} => ${}", quoted(&name), values.len());
        }
        Self::sql(session, Statement::parse(&(sql + ")"))?.bind(values)?, Vec::new()).await
    }

    /// The rows of a statement, which may read each of `tables` by its name. Whatever is not a query
    /// runs at once, as does `EXPLAIN`. A repeated column name is numbered, as in `id`, `id_2`.
    pub async fn sql(
        session: &Session,
        statement: Statement,
        tables: Vec<(String, Self)>,
    ) -> Result<Self> {
        let inputs = tables.into_iter().map(|(name, frame)| (name, frame.query)).collect();
        let frame = Self::over(session, session.execute_over(statement, inputs).await?);
        if matches!(frame.plan(), LogicalPlan::Explain(_) | LogicalPlan::Analyze(_)) {
            // These can only be the root of a plan, so later steps must read their rows from memory.
            let batches = frame.collect().await?;
            return Self::from_batches(session, frame.schema()?, &batches);
        }
        let schema = frame.query.own_schema();
        if distinct_names(schema.clone())? == schema {
            return Ok(frame);
        }
        frame
            .build([&frame], |[plan]| {
                let distinct = distinct_names(plan.schema().inner().clone())?;
                let columns = columns_of(plan.schema()).zip(distinct.fields());
                let columns: Vec<_> =
                    columns.map(|((_, old), new)| old.alias(new.name())).collect();
                plan.project(columns)
            })
            .await
    }

    /// The rows of Arrow batches that have `schema`. A column in any of GeoArrow's encodings is
    /// geometry. Nothing is copied but geometry that is not canonical WKB.
    pub fn from_batches(
        session: &Session,
        schema: SchemaRef,
        batches: &[RecordBatch],
    ) -> Result<Self> {
        let context = session.datafusion();
        let table = memory::table(context, schema, batches)?;
        Ok(Self::over(session, Query::fixed(table, context, session.base_context().next_query())))
    }

    pub(super) fn over(session: &Session, query: Query) -> Self {
        Self { session: session.clone(), query, chosen_geometry: None, parameters: HashMap::new() }
    }
}

fn distinct_names(schema: SchemaRef) -> datafusion::common::Result<SchemaRef> {
    Ok(craton_formats::with_distinct_names(&RecordBatch::new_empty(schema))?.schema())
}

//! `VACUUM` and `CLUSTER`: writing a table's rows again, in few files and in the spatial layout.

use std::sync::Arc;

use craton_catalog::{Contents, Lifetime, RowSet, Table};
use craton_sql::Compaction;
use craton_types::GeometryType;
use datafusion::arrow::array::RecordBatch;
use datafusion::common::Result;
use futures::{StreamExt, TryStreamExt, future};

use super::Target;
use crate::context::StatementContext;

/// Compacts the tables that the statement names, or else all of the database.
pub(crate) async fn compact(
    context: &StatementContext,
    contents: &mut Contents,
    compaction: &Compaction,
) -> Result<()> {
    let named = compaction.tables.iter().map(|name| Target::find(context, contents, name));
    let mut targets = named.collect::<Result<Vec<_>>>()?;
    if compaction.tables.is_empty() {
        let stored =
            contents.entries().into_iter().filter(|found| found.lifetime == Lifetime::Stored);
        targets.extend(stored.filter_map(|found| Target::of(found).ok()));
    }
    for target in targets {
        if compaction.is_forced || target.table.rows.is_fragmented().await? {
            target.check_writable(context)?;
            target.replace(contents, rewritten(context, &target).await?);
        }
    }
    Ok(())
}

async fn rewritten(context: &StatementContext, target: &Target) -> Result<Table> {
    let Table { definition, rows } = &*target.table;
    let frame = context.frame(target.table.scan(&target.name.name, false).await?);
    let task = Arc::new(frame.task_ctx());
    let schema = definition.schema();
    let batches =
        if schema.fields().iter().any(|field| GeometryType::of(field.data_type()).is_some()) {
            craton_formats::in_spatial_layout(frame).await?
        } else {
            let batches = craton_formats::execute_in_order(
                frame.create_physical_plan().await?,
                Arc::clone(&task),
            )?;
            batches.try_filter(|batch| future::ready(batch.num_rows() > 0)).boxed()
        };
    let batches = batches.map(move |batch| {
        Ok(RecordBatch::try_new(Arc::clone(&schema), batch?.columns().to_vec())?)
    });
    let rows = rows.clear().change(batches.boxed(), &RowSet::default, &task).await?;
    Ok(Table { definition: definition.clone(), rows })
}

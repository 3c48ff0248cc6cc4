//! What must be done for the tables of a plan when it runs, apart from scanning them.

use std::sync::Arc;

use craton_storage::Location;
use datafusion::common::Result;
use datafusion::datasource::source_as_provider;
use datafusion::functions_aggregate::count::{count, count_all};
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, TableScan};

use super::Provider;

/// The scans of files in `plan` and in its subqueries.
fn scans(plan: &LogicalPlan) -> Result<Vec<(TableScan, Provider)>> {
    let mut found = Vec::new();
    super::for_each_node(plan, &mut |node| {
        if let LogicalPlan::TableScan(scan) = node
            && let Ok(source) = source_as_provider(&scan.source)
            && let Some(provider) = source.downcast_ref::<Provider>()
        {
            found.push((scan.clone(), provider.clone()));
        }
    })?;
    Ok(found)
}

/// Writes the files that the option `rejects` names in `plan`, which is about to run.
pub async fn write_rejects(plan: &LogicalPlan) -> Result<()> {
    if matches!(plan, LogicalPlan::Explain(_)) {
        return Ok(());
    }
    let tables: Vec<_> = scans(plan)?.into_iter().map(|(_, provider)| provider).collect();
    let lists: Vec<_> = tables.iter().filter_map(|provider| provider.table.rejects()).collect();
    for list in lists {
        let sources = tables.iter().flat_map(|provider| provider.sources.iter().cloned());
        let sources: Vec<_> = sources.collect();
        list.write(&sources).await?;
    }
    Ok(())
}

/// Fails if the option `rejects` in `plan` names the `target` of its rows.
pub(crate) async fn check_rejects(plan: &LogicalPlan, target: &Location) -> Result<()> {
    let lists: Vec<_> =
        scans(plan)?.into_iter().filter_map(|(_, provider)| provider.table.rejects()).collect();
    for list in lists {
        list.check_apart_from(target).await?;
    }
    Ok(())
}

/// Whether `plan` reads a table whose columns come from a sample.
pub fn relies_on_sample(plan: &LogicalPlan) -> Result<bool> {
    Ok(scans(plan)?.iter().any(|(_, provider)| has_sampled_column(provider)))
}

/// Plans that meet every [`SchemaMismatch`](crate::error::SchemaMismatch) which the optimized `plan` could meet after its
/// first row. Each reads the sampled columns of one table, and gives one row.
pub fn sample_checks(plan: &LogicalPlan) -> Result<Vec<LogicalPlan>> {
    match (plan, &plan.inputs()[..]) {
        // These have read all their input before they give a row.
        (LogicalPlan::Sort(_) | LogicalPlan::Aggregate(_), _) => return Ok(Vec::new()),
        (LogicalPlan::Projection(_) | LogicalPlan::SubqueryAlias(_), [input])
            if scans(plan)?.len() == scans(input)?.len() =>
        {
            return sample_checks(input);
        }
        _ => {}
    }
    let mut checks = Vec::new();
    for (scan, provider) in scans(plan)? {
        let read = Arc::clone(&scan.projected_schema);
        let sampled = read.iter().filter(|(_, field)| provider.table.is_sampled(field));
        let mut counts: Vec<_> = sampled.map(|column| count(Expr::from(column))).collect();
        // Merely to count the rows of a text file can show its sample wrong.
        if counts.is_empty() && !(read.fields().is_empty() && has_sampled_column(&provider)) {
            continue;
        }
        counts.push(count_all());
        let whole = LogicalPlan::TableScan(TableScan { fetch: None, ..scan });
        checks
            .push(LogicalPlanBuilder::from(whole).aggregate(Vec::<Expr>::new(), counts)?.build()?);
    }
    Ok(checks)
}

fn has_sampled_column(provider: &Provider) -> bool {
    provider.table.schema().fields().iter().any(|field| provider.table.is_sampled(field))
}

//! Checking a schema that was inferred from a sample, before a plan gives any rows.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::functions_aggregate::count::{count, count_all};
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, TableScan};

use super::Provider;
use super::nested::scans;

/// Whether `plan` reads a table whose schema was inferred from a sample.
pub fn relies_on_sample(plan: &LogicalPlan) -> Result<bool> {
    Ok(scans(plan)?.iter().any(|(_, provider)| has_sampled_column(provider)))
}

/// Plans that raise every [`SchemaMismatch`](crate::SchemaMismatch) which the optimized `plan`
/// could raise after its first row. Running them first keeps a result from failing halfway. Each
/// reads the sampled columns of one table, and gives one row.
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
        // Even counting the rows of a text file can raise a schema mismatch.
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

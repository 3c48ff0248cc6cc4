//! Writing the rejects files of the tables that a plan reads.

use craton_storage::Location;
use datafusion::common::Result;
use datafusion::logical_expr::LogicalPlan;

use super::nested::scans;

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

/// Whether running `plan` would write a file by the option `rejects`.
pub fn has_rejects(plan: &LogicalPlan) -> Result<bool> {
    Ok(scans(plan)?.iter().any(|(_, provider)| provider.table.rejects().is_some()))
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

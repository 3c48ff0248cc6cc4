//! `read(path, name => value)`, for which a quoted path stands too.

use async_trait::async_trait;
use craton_formats::ReadOptions;
use craton_storage::Listing;
use craton_types::{AccessPolicy, PlanContext, READ_FUNCTION, TableCall, TableFunction};
use datafusion::common::Result;
use datafusion::logical_expr::LogicalPlan;
use futures::future;

use super::DuckDbReader;
use crate::connectors::resolve_download;

/// Reads files as one table, or hands an address to the table function that claims it.
pub(crate) struct ReadFunction;

#[async_trait]
impl TableFunction for ReadFunction {
    fn names(&self) -> &[&str] {
        &[READ_FUNCTION]
    }

    async fn plan(&self, call: TableCall, context: &PlanContext<'_>) -> Result<LogicalPlan> {
        let paths = call.paths()?;
        if let ([address], None) = (&paths[..], call.option("format"))
            && let Some(claimant) = context.functions.claimant_of(address)
        {
            let context = PlanContext { condition: None, ..*context };
            return context.plan(TableCall { function: claimant.to_owned(), ..call }).await;
        }
        let mut options = ReadOptions::default();
        call.given_options().try_for_each(|option| options.set_value(option.name, option.value))?;
        options.inference = options.inference.max(context.inference);
        options.every_column_used = context.every_column_used;
        let access = context.access();
        let listing = context.cache.get_or_find(&paths, list_files(&paths, &access)).await?;
        craton_formats::open_table_where(&listing, &options, context.condition, context.state).await
    }
}

/// Whether `call` is of `read` or of one of its other names, whose rows are those of its files unchanged.
pub(crate) fn reads_files(call: &TableCall) -> bool {
    call.function == READ_FUNCTION || DuckDbReader.names().contains(&call.function.as_str())
}

/// The files at `paths`, any of which may be a link to a download that has yet to be made.
pub(crate) async fn list_files(paths: &[String], access: &AccessPolicy) -> Result<Listing> {
    let resolved =
        future::try_join_all(paths.iter().map(|path| resolve_download(path, access))).await?;
    Listing::new(&resolved, access).await
}

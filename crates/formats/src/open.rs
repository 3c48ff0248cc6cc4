//! Opening files as a table, with the reader that is registered for their format.

use craton_storage::{Format, Listing};
use craton_types::{QueryContext, RowCondition};
use datafusion::arrow::array::RecordBatch;
use datafusion::common::{Result, plan_err};
use datafusion::execution::SessionState;
use datafusion::logical_expr::LogicalPlan;

use crate::hive::{self, PartitionKey};
use crate::input::{FormatReader, Input};
use crate::options::ReadOptions;
use crate::scan::TableOpener;
use crate::{flatten, rejects, scan};

/// The opener of `read` tables on a worker. The client has already written the rejects file, so the
/// worker must not.
const READ: TableOpener = TableOpener {
    name: "read",
    open: |table, state| {
        Box::pin(async move {
            let options = ReadOptions { rejects: None, ..table.options()? };
            open_table(&table.listing().await?, &options, state).await
        })
    },
};

inventory::submit!(READ);

/// A plan that reads the files of `listing` as one table, with the listing's name as its qualifier.
///
/// The files' columns are found now. Running the plan can fail with a
/// [`SchemaMismatch`](crate::SchemaMismatch).
pub async fn open_table(
    listing: &Listing,
    options: &ReadOptions,
    state: &SessionState,
) -> Result<LogicalPlan> {
    open_table_where(listing, options, None, state).await
}

/// Like [`open_table`], for a statement that wants only the rows for which `condition` holds. The
/// files of partitions that it rules out are not opened, and so add no columns.
pub async fn open_table_where(
    listing: &Listing,
    options: &ReadOptions,
    condition: Option<&dyn RowCondition>,
    state: &SessionState,
) -> Result<LogicalPlan> {
    let mut options = options.clone();
    if options.partition_keys.is_empty() {
        let declared = hive::declared_above(&listing.sources).await?;
        options.partition_keys = hive::keys_in(&listing.sources, &declared);
    }
    let keys = &options.partition_keys;
    // A list of rejects is to have the bad rows of every file.
    if let Some(condition) = condition.filter(|_| !keys.is_empty() && options.rejects.is_none())
        && let Some(wanted) = wanted_files(listing, keys, condition).await?
    {
        let plan = open_files(&wanted, &options, state).await?;
        // A condition on a column that the files hold says nothing certain about their folders.
        if !scan::stores_any(&plan, keys)? {
            return Ok(plan);
        }
    }
    open_files(listing, &options, state).await
}

/// The listing without the files that `condition` rules out, if there are any. If it rules out all,
/// the first is kept to give the columns.
async fn wanted_files(
    listing: &Listing,
    keys: &[PartitionKey],
    condition: &dyn RowCondition,
) -> Result<Option<Listing>> {
    let column = |key: &PartitionKey| Ok((key.name.clone(), key.values(&listing.sources)?));
    let values = RecordBatch::try_from_iter(keys.iter().map(column).collect::<Result<Vec<_>>>()?)?;
    let Some(mut files) = condition.rows_that_may_pass(values).await else { return Ok(None) };
    if files.is_empty() {
        files.push(0);
    }
    let sources: Vec<_> = files.into_iter().map(|file| listing.sources[file].clone()).collect();
    Ok((sources.len() < listing.sources.len()).then(|| Listing { sources, ..listing.clone() }))
}

async fn open_files(
    listing: &Listing,
    options: &ReadOptions,
    state: &SessionState,
) -> Result<LogicalPlan> {
    let without_rejects;
    let mut listing = listing;
    if let Some(path) = &options.rejects {
        without_rejects =
            rejects::without_list(listing, path, &QueryContext::of(state.config()).access())
                .await?;
        listing = &without_rejects;
    }
    let mut left_out = listing.warnings.clone();
    let (sources, format) =
        listing.resolve(options.format, options.layer.as_deref(), &mut left_out).await?;
    let warnings = QueryContext::of(state.config()).warnings();
    let input = &Input { name: &listing.name, sources, format, options, warnings };
    if listing.is_unfinished {
        let help = "see what is missing with craton jobs, and run the job again";
        input.warnings.push(format!(
            "{}: its job has not finished, so it lacks rows\nhelp: {help}",
            input.name
        ));
    }
    let reader = FormatReader::of(format)?;
    if options.rejects.is_some() && !options.skips_bad_rows {
        return plan_err!("the option rejects needs on_error => 'skip'");
    }
    if options.skips_bad_rows && !reader.can_skip_rows {
        return plan_err!("{}: only the bad rows of text files can be skipped", input.name);
    }
    if options.dos_code_page.is_some() && format != Format::Shapefile {
        return plan_err!("{}: only a Shapefile can be read in a code page of DOS", input.name);
    }
    left_out.into_iter().for_each(|warning| input.warnings.push(warning));
    let plan = (reader.open)(input).await?;
    scan::describe(&plan, listing, &READ, options)?;
    if options.flatten { flatten::structs(plan) } else { Ok(plan) }
}

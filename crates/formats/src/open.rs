//! Opening files as a table, with the reader that is registered for their format.

use craton_storage::{Format, Listing};
use craton_types::QueryContext;
use datafusion::common::{Result, plan_err};
use datafusion::execution::SessionState;
use datafusion::logical_expr::LogicalPlan;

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

//! Files as tables, and results as files or text.

mod arrow_ipc;
mod bigquery;
pub mod confinement;
mod flatten;
mod format;
mod job;
mod layers;
mod location;
mod ogr;
mod options;
mod orc;
mod parquet;
pub mod plans;
mod print;
mod raster;
mod rejects;
pub mod remote;
mod scan;
mod shapefile;
mod text;
mod typed;
pub mod wire;
mod write;

use std::sync::Arc;

pub use bigquery::{BigQueryLoad, LoadEvent};
use craton_types::Warnings;
use datafusion::common::{Result, plan_err};
use datafusion::execution::SessionState;
use datafusion::logical_expr::LogicalPlan;
pub use format::Format;
pub use job::{Job, JobSummary, ledger_table};
pub use layers::LayerChoice;
pub use location::{Listing, Source};
pub use options::{Inference, ReadOptions};
pub use print::{TextFormat, TextWriter, nested_as_text, with_distinct_names};
pub use raster::{PolygonizeOptions, RasterInfo, polygonize, raster_functions, write_polygons};
pub use scan::{
    NestedPlan, check_rejects, execute_in_order, relies_on_sample, run_ahead, sample_checks,
    write_rejects,
};
pub use text::Misfit;
pub use typed::{Declared, import_geometry, with_coverings};
pub use write::{Target, WriteOptions, Written, cell_numbers, write_bytes};

/// The files of a table, and how to read them.
#[derive(Clone)]
struct Input<'a> {
    /// The table's qualifier.
    name: &'a str,
    sources: Vec<Source>,
    format: Format,
    options: &'a ReadOptions,
    warnings: Arc<Warnings>,
}

/// A plan that reads the files of `listing` as one table, with the listing's name as its qualifier.
///
/// The files' columns are found now. Running the plan can fail with a [`Misfit`].
pub async fn open_table(
    listing: &Listing,
    options: &ReadOptions,
    state: &SessionState,
) -> Result<LogicalPlan> {
    let without_rejects;
    let mut listing = listing;
    if let Some(path) = &options.rejects {
        without_rejects = rejects::without_list(listing, path).await?;
        listing = &without_rejects;
    }
    let mut left_out = listing.warnings.clone();
    let (sources, format) = listing.resolve(options, &mut left_out).await?;
    let warnings = state.config().get_extension().unwrap_or_default();
    let input = &Input { name: &listing.name, sources, format, options, warnings };
    if listing.is_unfinished {
        let help = "see what is missing with craton jobs, and run the job again";
        input.warnings.push(format!(
            "{}: its job has not finished, so it lacks rows\nhelp: {help}",
            input.name
        ));
    }
    let is_text = matches!(
        format.family(),
        Format::Csv | Format::GeometryLines | Format::GeoJson | Format::Spreadsheet
    );
    if options.rejects.is_some() && !options.skips_bad_rows {
        return plan_err!("the option rejects needs on_error => 'skip'");
    }
    if options.skips_bad_rows && !is_text {
        return plan_err!("{}: only the bad rows of text files can be skipped", input.name);
    }
    if options.dos_code_page.is_some() && format != Format::Shapefile {
        return plan_err!("{}: only a Shapefile can be read in a code page of DOS", input.name);
    }
    left_out.into_iter().for_each(|warning| input.warnings.push(warning));
    let plan = match format.family() {
        _ if is_text => match text::table(input).await? {
            Some(plan) => plan,
            None => {
                let options = &ReadOptions { format: Some(Format::Other), ..options.clone() };
                ogr::table(&Input { options, ..input.clone() }).await?
            }
        },
        Format::Parquet => parquet::table(input).await?,
        Format::Orc => orc::table(input).await?,
        Format::Arrow => arrow_ipc::table(input).await?,
        Format::Raster | Format::Cube => raster::cells(input).await?,
        Format::Shapefile => shapefile::table(input).await?,
        _ => ogr::table(input).await?,
    };
    scan::note_origin(&plan, listing, wire::Reading::Rows(options.clone()), state)?;
    if options.flatten { flatten::structs(plan) } else { Ok(plan) }
}

//! CSV, JSON and spreadsheets as tables.
//!
//! Planning reads the start of each file to detect its [`Layout`], and infers the schema from a
//! sample of records. The scan divides each file into chunks of whole records, which are parsed in
//! parallel straight into Arrow arrays. Every value is checked against its column's type, and one
//! that the sample did not foresee is a [`SchemaMismatch`](crate::SchemaMismatch).

mod batch;
mod chunks;
pub(crate) mod columns;
mod crs_member;
mod csv;
mod dates;
mod degrees;
mod file;
pub(crate) mod geojson;
mod geometry;
mod inference;
mod layout;
mod nested_type;
pub(crate) mod print;
mod profile;
mod rejects;
mod sheet;
mod table;
#[cfg(test)]
mod tests;
mod warnings;
mod workbook;
mod writer;

use craton_storage::{Format, SourceFile};
use csv::{DELIMITERS, form_of, is_plain_heading};
use datafusion::common::Result;
use datafusion::logical_expr::LogicalPlan;
use layout::Layout;
use table::Sizes;

use crate::input::{FormatReader, Input};
use crate::options::ReadOptions;
use crate::write::FormatWriter;

inventory::submit!(FormatReader {
    families: &[Format::Csv, Format::GeometryLines, Format::GeoJson, Format::Spreadsheet],
    can_skip_rows: true,
    open: |input| Box::pin(table(input)),
});

inventory::submit!(FormatWriter {
    formats: &[
        Format::Csv,
        Format::Tsv,
        Format::GeoJson,
        Format::GeoJsonLines,
        Format::Json,
        Format::JsonLines
    ],
    start: |context| Box::pin(async {
        writer::Text::new(context).map(FormatWriter::encoding_with)
    }),
});

/// A plan that reads the files of `input` as one table. GDAL reads those that turn out to be
/// TopoJSON.
///
/// The files are matched by column name. Unless the options say to infer from all rows, running the
/// plan can fail with a [`SchemaMismatch`](crate::SchemaMismatch).
async fn table(input: &Input<'_>) -> Result<LogicalPlan> {
    // Excel keeps a lock file such as `~$shops.xlsx` beside a workbook that is open.
    let is_sheet = input.format == Format::Spreadsheet;
    let is_lock = |source: &SourceFile| is_sheet && source.file.file_name.starts_with("~$");
    let mut input = input.clone();
    if !input.sources.iter().all(is_lock) {
        input.sources.retain(|source| !is_lock(source));
    }
    if let Some(plan) = plan(&input, Sizes::DEFAULT).await? {
        return Ok(plan);
    }
    let options = &ReadOptions { format: Some(Format::Other), ..input.options.clone() };
    (FormatReader::of(Format::Other)?.open)(&Input { options, ..input }).await
}

async fn plan(input: &Input<'_>, sizes: Sizes) -> Result<Option<LogicalPlan>> {
    if input.format.family() != Format::GeoJson {
        return table::plan(table::open_all::<csv::Csv>(input).await?, input, sizes)
            .await
            .map(Some);
    }
    let files = table::open_all::<geojson::GeoJson>(input).await?;
    if files.iter().all(|framed| framed.layout.is_topology()) {
        return Ok(None);
    }
    table::plan(files, input, sizes).await.map(Some)
}

//! Rows as delimited text.

use std::sync::Arc;

use craton_geometry::{Dimensions, Geometry, wkb, wkt};
use craton_types::{GeometryType, Warnings, geoarrow, query_error};
use datafusion::arrow::array::{ArrayRef, AsArray, Float64Array, RecordBatch};
use datafusion::arrow::datatypes::Field;
use datafusion::common::{Result, exec_err};

use super::delimited::{Delimited, texts};
use crate::export::{geometry_as_text, nested_as_text, readable, text_column};
use crate::write::CsvGeometry;

#[derive(Debug, Clone)]
pub(crate) struct CsvStyle {
    pub delimiter: u8,
    pub has_header: bool,
    pub geometry: CsvGeometry,
    /// The option `escape_formulas`: whether all text that starts like a formula gets an apostrophe
    /// before it, or none does. By default only text that is certainly a formula does, with a
    /// warning.
    pub escapes_formulas: Option<bool>,
    /// Whether the output is a file, which must read back the same, and not a terminal or a pipe.
    pub is_file: bool,
    pub warnings: Arc<Warnings>,
}

impl CsvStyle {
    pub fn usual(warnings: Arc<Warnings>) -> Self {
        Self {
            delimiter: b',',
            has_header: true,
            geometry: CsvGeometry::Wkt,
            escapes_formulas: None,
            is_file: true,
            warnings,
        }
    }

    /// Whether a reader will find the CRS of `geometry` again.
    pub fn keeps_crs(&self, geometry: &GeometryType) -> bool {
        geometry.crs.as_ref().is_none_or(|crs| match self.geometry {
            CsvGeometry::Wkt => false,
            CsvGeometry::Ewkt | CsvGeometry::Wkb => crs.srid().is_some(),
            CsvGeometry::Xy => crs.is_lon_lat(),
        })
    }

    /// Appends the header, if there is to be one. How it is quoted depends on the `first` rows.
    pub(super) fn header(&self, first: &RecordBatch, out: &mut Vec<u8>) -> Result<()> {
        let flat = self.flat(first)?;
        if self.has_header { self.delimited().header(&flat, out) } else { Ok(()) }
    }

    pub(super) fn rows(&self, batch: &RecordBatch, out: &mut Vec<u8>) -> Result<()> {
        self.delimited().rows(&self.flat(batch)?, out)
    }

    fn delimited(&self) -> Delimited {
        Delimited::new(self.delimiter, self.is_file)
    }

    /// The batch with no nested column, and with its geometry and formulas as they are to be
    /// written.
    fn flat(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        let batch = match self.geometry {
            CsvGeometry::Wkt => batch.clone(),
            CsvGeometry::Xy => with_coordinates(batch)?,
            _ => geoarrow::replace_columns(batch, &|field, array| self.with_srid(field, array))?,
        };
        let mut flat = geoarrow::replace_columns(&readable(&batch)?, &nested_as_text)?;
        if self.escapes_formulas != Some(false) {
            flat = geoarrow::replace_columns(&flat, &|field, array| self.escaped(field, array))?;
        }
        Ok(flat)
    }

    /// The column with an apostrophe before its formulas, which makes them text to a spreadsheet.
    fn escaped(&self, field: &Field, array: &ArrayRef) -> Result<Option<(Field, ArrayRef)>> {
        let is_escaped =
            if self.escapes_formulas.is_some() { starts_as_formula } else { is_formula };
        let escaped = |text: &str| format!("{}{text}", if is_escaped(text) { "'" } else { "" });
        let texts = texts(array)?;
        let texts = texts.as_ref().map(|texts| texts.as_string_view());
        let texts = texts.filter(|texts| texts.iter().flatten().any(is_escaped));
        if texts.is_none() && !is_escaped(field.name()) {
            return Ok(Some((field.clone(), Arc::clone(array))));
        }
        if self.escapes_formulas.is_none() {
            self.warnings.push(format!(
                "column {}: text that a spreadsheet would run is written after an apostrophe\n\
                 help: to keep it as it is, write a file with the option escape_formulas false",
                field.name()
            ));
        }
        let field = field.clone().with_name(escaped(field.name()));
        Ok(match texts {
            Some(texts) => {
                text_column(&field, texts.iter().map(|text| text.map(escaped)).collect())
            }
            None => Some((field, Arc::clone(array))),
        })
    }

    fn with_srid(&self, field: &Field, array: &ArrayRef) -> Result<Option<(Field, ArrayRef)>> {
        let srid = geoarrow::type_of(field)?.and_then(|geometry| geometry.srid());
        geometry_as_text(field, array, |geometry, text| {
            if self.geometry == CsvGeometry::Ewkt {
                return wkt::write_extended(geometry, srid, None, text);
            }
            let mut bytes = Vec::new();
            wkb::write_extended(geometry, srid, &mut bytes);
            text.push_str(&hex::encode_upper(bytes));
        })
    }
}

/// The batch with each geometry column as two columns of numbers.
fn with_coordinates(batch: &RecordBatch) -> Result<RecordBatch> {
    let mut columns: Vec<(&str, ArrayRef, bool)> = Vec::new();
    for (field, array) in batch.schema_ref().fields().iter().zip(batch.columns()) {
        let Some(geometry) = geoarrow::type_of(field)? else {
            columns.push((field.name(), Arc::clone(array), true));
            continue;
        };
        let position = |bytes| match Geometry::parse(bytes).map_err(query_error)? {
            point if point.dimensions() == Dimensions::Xy => {
                point.expect_point().map_err(query_error)
            }
            _ => {
                exec_err!("two columns cannot hold a Z or an M\nhelp: write WKT, or use ST_Force2D")
            }
        };
        let points = array.as_binary_view().iter().map(|bytes| bytes.map_or(Ok(None), position));
        let points = points.collect::<Result<Vec<_>>>()?;
        let names = if geometry.crs.is_some_and(|crs| crs.is_lon_lat()) {
            ["longitude", "latitude"]
        } else {
            ["x", "y"]
        };
        for (axis, name) in names.into_iter().enumerate() {
            let values: Float64Array =
                points.iter().map(|point| point.map(|point| point.position()[axis])).collect();
            columns.push((name, Arc::new(values), true));
        }
    }
    Ok(RecordBatch::try_from_iter_with_nullable(columns)?)
}

/// Whether a spreadsheet takes it for a formula.
fn starts_as_formula(text: &str) -> bool {
    text.starts_with(['=', '+', '-', '@', '\t', '\r'])
}

/// Whether `text` is meant as a formula, or calls a function or a program. Signed numbers,
/// telephone numbers and user handles are not, and a spreadsheet that evaluates them does no harm.
fn is_formula(text: &str) -> bool {
    let calls = || {
        let mut before_brackets =
            text.match_indices('(').map(|(offset, _)| text[..offset].trim_end());
        before_brackets
            .any(|before| before.trim_end_matches(char::is_numeric).ends_with(char::is_alphabetic))
    };
    let reaches_out = || text.contains('!') && text.contains(['|', '[']);
    starts_as_formula(text)
        && ((text.trim_start().starts_with('=') && text.len() > 1) || calls() || reaches_out())
}

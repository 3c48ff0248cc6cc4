//! Rows as delimited text.

use std::ops::Range;
use std::sync::Arc;

use craton_functions::{GeometryType, geoarrow, query_error};
use craton_geometry::{Dimensions, Geometry, wkb, wkt};
use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, Float64Array, RecordBatch, StringViewArray,
};
use datafusion::arrow::compute::cast;
use datafusion::arrow::csv::WriterBuilder;
use datafusion::arrow::datatypes::{DataType, Field};
use datafusion::common::{Result, exec_err};

use super::{geometry_as_text, nested_as_text, readable, text_column};

/// How a geometry column is written.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub(crate) enum CsvGeometry {
    Wkt,
    /// WKT after its SRID.
    Ewkt,
    /// Hexadecimal WKB with its SRID.
    Wkb,
    /// Two columns of numbers.
    Xy,
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct CsvStyle {
    pub delimiter: u8,
    pub has_header: bool,
    pub geometry: CsvGeometry,
    /// Whether text that a spreadsheet would run gets an apostrophe before it.
    pub escapes_formulas: bool,
}

impl Default for CsvStyle {
    fn default() -> Self {
        Self {
            delimiter: b',',
            has_header: true,
            geometry: CsvGeometry::Wkt,
            escapes_formulas: false,
        }
    }
}

impl CsvStyle {
    /// Whether a reader will find the CRS of `geometry` again.
    pub fn keeps_crs(&self, geometry: &GeometryType) -> bool {
        geometry.crs.as_ref().is_none_or(|crs| match self.geometry {
            CsvGeometry::Wkt => false,
            CsvGeometry::Ewkt | CsvGeometry::Wkb => crs.srid().is_some(),
            CsvGeometry::Xy => crs.is_lon_lat(),
        })
    }

    pub(super) fn print(
        &self,
        batch: &RecordBatch,
        with_header: bool,
        out: &mut Vec<u8>,
    ) -> Result<()> {
        let batch = match self.geometry {
            CsvGeometry::Wkt => batch.clone(),
            CsvGeometry::Xy => with_coordinates(batch)?,
            _ => geoarrow::replace_columns(batch, &|field, array| self.with_srid(field, array))?,
        };
        let mut flat = geoarrow::replace_columns(&readable(&batch)?, &nested_as_text)?;
        if self.escapes_formulas {
            flat = geoarrow::replace_columns(&flat, &escape_formulas)?;
        }
        let write = |rows: Range<usize>, out: &mut Vec<u8>| {
            let writer = WriterBuilder::new().with_delimiter(self.delimiter);
            let writer = writer.with_header(with_header && rows.start == 0);
            writer.build(out).write(&flat.slice(rows.start, rows.len()))
        };
        let mut start = 0;
        // Readers pass over a row of bare delimiters.
        for row in
            (0..flat.num_rows()).filter(|row| flat.num_columns() > 1 && is_blank(&flat, *row))
        {
            write(start..row, out)?;
            out.extend(b"\"\"");
            out.extend(std::iter::repeat_n(self.delimiter, flat.num_columns() - 1).chain([b'\n']));
            start = row + 1;
        }
        Ok(write(start..flat.num_rows(), out)?)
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

/// Whether a row has only NULLs and empty text.
fn is_blank(batch: &RecordBatch, row: usize) -> bool {
    batch.columns().iter().all(|column| match column.data_type() {
        DataType::Null => true,
        _ if column.is_null(row) => true,
        DataType::Utf8View => column.as_string_view().value(row).is_empty(),
        DataType::Utf8 => column.as_string::<i32>().value(row).is_empty(),
        _ => false,
    })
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

fn escape_formulas(field: &Field, array: &ArrayRef) -> Result<Option<(Field, ArrayRef)>> {
    let escaped = |text: &str| {
        let mark = if text.starts_with(['=', '+', '-', '@', '\t', '\r']) { "'" } else { "" };
        format!("{mark}{text}")
    };
    let field = field.clone().with_name(escaped(field.name()));
    if !field.data_type().is_string() {
        return Ok(Some((field, Arc::clone(array))));
    }
    let texts: StringViewArray = cast(array, &DataType::Utf8View)?
        .as_string_view()
        .iter()
        .map(|text| text.map(escaped))
        .collect();
    Ok(text_column(&field, texts))
}

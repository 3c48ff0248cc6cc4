//! Writing the `.dbf`. Each field is as wide as its longest value, so the rows are first spooled to
//! a temporary file.

use std::fs::File;
use std::io::{BufReader, BufWriter, Read, Seek, Write};
use std::path::Path;

use datafusion::arrow::array::{Array, AsArray, RecordBatch};
use datafusion::arrow::datatypes::{DataType, Schema};
use datafusion::arrow::util::display::{ArrayFormatter, FormatOptions};
use datafusion::common::{Result, exec_err, plan_err};

use super::check_size;
use crate::shapefile::codes::{DBF_BLOCK_BYTES, DBF_END_OF_FIELDS, DBF_END_OF_FILE};
use crate::write::coercion::Coercion;

const MAX_FIELDS: usize = 255;
const MAX_NAME_BYTES: usize = 10;
const MAX_VALUE_BYTES: usize = 254;
/// GDAL takes a wider column of integers for one of doubles.
const MAX_INTEGER_BYTES: u8 = 18;

/// The type in which the format stores a column of `data_type`, if it has one.
pub fn stored_type(data_type: &DataType) -> Option<DataType> {
    Some(match data_type {
        DataType::Boolean | DataType::Date32 => data_type.clone(),
        number if number.is_integer() => DataType::Int64,
        number if number.is_floating() => DataType::Float64,
        text if text.is_string() => DataType::Utf8View,
        _ => return None,
    })
}

/// The index of each column but the geometry, and a distinct name for it that fits in a `.dbf`.
pub fn names(coercion: &Coercion, geometry: usize) -> Result<Vec<(usize, String)>> {
    let columns =
        coercion.schema.fields().iter().enumerate().filter(|(index, _)| *index != geometry);
    if columns.clone().count() > MAX_FIELDS {
        return plan_err!(
            "a Shapefile cannot have over {MAX_FIELDS} columns\nhelp: select fewer, or write a GeoPackage"
        );
    }
    // Names that fit come first, so that no shortened one takes theirs.
    let mut columns: Vec<_> = columns.map(|(index, field)| (index, field.name())).collect();
    columns.sort_by_key(|(_, name)| name.len() > MAX_NAME_BYTES);
    let mut names: Vec<(usize, String)> = Vec::new();
    for (index, own) in columns {
        let numbered = |number: usize| {
            let ending = if number > 1 { format!("_{number}") } else { String::new() };
            format!("{}{ending}", &own[..own.floor_char_boundary(MAX_NAME_BYTES - ending.len())])
        };
        let is_free =
            |name: &String| !names.iter().any(|(_, taken)| taken.eq_ignore_ascii_case(name));
        let name = (1..).map(numbered).find(is_free).unwrap_or_default();
        if name != *own {
            coercion.report(index, &format!("its name becomes {name}"));
        }
        names.push((index, name));
    }
    names.sort();
    Ok(names)
}

/// The values of some rows, each after its length.
pub struct Cells {
    bytes: Vec<u8>,
    widths: Vec<u8>,
    rows: u64,
}

impl Cells {
    pub fn new(fields: usize) -> Self {
        Self { bytes: Vec::new(), widths: vec![0; fields], rows: 0 }
    }

    pub fn add(
        &mut self,
        batch: &RecordBatch,
        fields: &[(usize, String)],
        rows_before: u64,
        coercion: &Coercion,
    ) -> Result<()> {
        let options = FormatOptions::new().with_date_format(Some("%Y%m%d"));
        let mut text = String::new();
        let formatters =
            fields.iter().map(|(index, _)| ArrayFormatter::try_new(batch.column(*index), &options));
        let formatters = formatters.collect::<Result<Vec<_>, _>>()?;
        for row in 0..batch.num_rows() {
            for (((index, _), formatter), width) in
                fields.iter().zip(&formatters).zip(&mut self.widths)
            {
                let column = batch.column(*index);
                text.clear();
                formatter.value(row).write(&mut text)?;
                let unsupported = match column.data_type() {
                    _ if column.is_null(row) => None,
                    DataType::Boolean => {
                        text.replace_range(
                            ..,
                            if column.as_boolean().value(row) { "T" } else { "F" },
                        );
                        None
                    }
                    DataType::Float64 if text.ends_with(['N', 'f']) => Some("NaN or infinity"),
                    DataType::Int64 if text.len() > MAX_INTEGER_BYTES.max(*width).into() => {
                        coercion.report(
                            *index,
                            "GDAL and QGIS will round its integers, for some have over 18 characters\n\
                             help: cast it to text, or write a GeoPackage",
                        );
                        None
                    }
                    DataType::Date32 if text.len() != 8 => {
                        Some("a year that is not from 0 to 9999")
                    }
                    _ if text.len() > MAX_VALUE_BYTES => Some("text of over 254 bytes"),
                    _ if text.contains('\0') => Some("a NUL character"),
                    _ if text.is_empty() || text.ends_with(' ') => {
                        coercion.report(
                            *index,
                            "spaces at the end of text are lost, and empty text becomes NULL",
                        );
                        None
                    }
                    _ => None,
                };
                if let Some(unsupported) = unsupported {
                    let row = rows_before + row as u64 + 1;
                    let name = coercion.schema.field(*index).name();
                    return exec_err!(
                        "row {row}, column {name}: a Shapefile cannot hold {unsupported}\nhelp: write a GeoPackage"
                    );
                }
                *width = (*width).max(text.len() as u8);
                self.bytes.push(text.len() as u8);
                self.bytes.extend_from_slice(text.as_bytes());
            }
        }
        self.rows += batch.num_rows() as u64;
        Ok(())
    }
}

pub struct DbfWriter {
    spool: File,
    widths: Vec<u8>,
    rows: u64,
}

impl DbfWriter {
    pub fn new(spool: File, fields: usize) -> Self {
        Self { spool, widths: vec![0; fields], rows: 0 }
    }

    pub fn append(&mut self, cells: Cells) -> Result<()> {
        self.widths
            .iter_mut()
            .zip(cells.widths)
            .for_each(|(width, more)| *width = more.max(*width));
        self.rows += cells.rows;
        check_size(self.rows * self.widths.iter().map(|width| u64::from(*width)).sum::<u64>())?;
        Ok(self.spool.write_all(&cells.bytes)?)
    }

    pub fn finish(
        mut self,
        fields: &[(usize, String)],
        schema: &Schema,
        path: &Path,
    ) -> Result<()> {
        // Each field has a name, a type letter, a width and a number of decimals. Readers choose a
        // type by the last two, but parse the digits as they are written.
        let mut layout: Vec<(&str, u8, u8, u8)> = Vec::new();
        for ((index, name), width) in fields.iter().zip(&self.widths) {
            let (letter, least_width, decimals) = match schema.field(*index).data_type() {
                DataType::Int64 => (b'N', MAX_INTEGER_BYTES, 0),
                DataType::Float64 => (b'N', 24, 15),
                DataType::Date32 => (b'D', 8, 0),
                DataType::Boolean => (b'L', 1, 0),
                _ => (b'C', 1, 0),
            };
            layout.push((name, letter, least_width.max(*width), decimals));
        }
        // A table must have a field.
        layout.extend(fields.is_empty().then_some(("FID", b'N', 10, 0)));
        let row_bytes = 1 + layout.iter().map(|(_, _, width, _)| u16::from(*width)).sum::<u16>();
        check_size(self.rows * u64::from(row_bytes))?;

        let mut out = BufWriter::new(File::create(path)?);
        let mut header = [0; DBF_BLOCK_BYTES];
        // The version, and a fixed date so that the same rows give the same bytes.
        header[..4].copy_from_slice(&[3, 100, 1, 1]);
        header[4..8].copy_from_slice(&(self.rows as u32).to_le_bytes());
        header[8..12].copy_from_slice(
            [(DBF_BLOCK_BYTES * (layout.len() + 1) + 1) as u16, row_bytes]
                .map(u16::to_le_bytes)
                .as_flattened(),
        );
        out.write_all(&header)?;
        for &(name, letter, width, decimals) in &layout {
            let mut about = [0; DBF_BLOCK_BYTES];
            about[..name.len()].copy_from_slice(name.as_bytes());
            about[11] = letter;
            about[16] = width;
            about[17] = decimals;
            out.write_all(&about)?;
        }
        out.write_all(&[DBF_END_OF_FIELDS])?;

        self.spool.rewind()?;
        let mut spool = BufReader::new(self.spool);
        let mut bytes = vec![0; row_bytes.into()];
        for row in 0..self.rows {
            bytes.fill(b' ');
            let mut start = 1;
            for &(_, letter, width, _) in &layout[..fields.len()] {
                let mut length = [0];
                spool.read_exact(&mut length)?;
                let padding = if letter == b'N' { width - length[0] } else { 0 };
                spool.read_exact(&mut bytes[start + usize::from(padding)..][..length[0].into()])?;
                if length == [0] && letter == b'L' {
                    bytes[start] = b'?';
                }
                start += usize::from(width);
            }
            if fields.is_empty() {
                write!(&mut bytes[1..], "{row:10}")?;
            }
            out.write_all(&bytes)?;
        }
        out.write_all(&[DBF_END_OF_FILE])?;
        Ok(out.flush()?)
    }
}

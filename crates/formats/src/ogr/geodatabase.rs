//! What a File Geodatabase can hold, as every supported GDAL and ArcGIS write and read it.

use std::path::Path;
use std::{fs, io};

use craton_geometry::Kind;
use craton_types::GeometryType;
use datafusion::arrow::array::{ArrayRef, AsArray};
use datafusion::arrow::datatypes::{DataType, Int64Type, TimestampMillisecondType};
use datafusion::common::{Result, exec_err};

use crate::write::geo::Summary;

/// The largest magnitude among a column's 64-bit integers, or 0 if it has none.
pub(super) fn magnitude(column: &ArrayRef) -> u64 {
    let integers = column.as_primitive_opt::<Int64Type>().into_iter().flatten().flatten();
    integers.map(i64::unsigned_abs).max().unwrap_or(0)
}

/// Whether a column has a time between two seconds, which a geodatabase rounds.
pub(super) fn has_fractions_of_seconds(column: &ArrayRef) -> bool {
    let times = column.as_primitive_opt::<TimestampMillisecondType>();
    times.into_iter().flatten().flatten().any(|milliseconds| milliseconds % 1000 != 0)
}

/// A name that a layer can have, made from that of the geodatabase.
pub(super) fn layer_name(stem: &str) -> String {
    let name =
        stem.replace(|letter: char| letter.is_ascii() && !letter.is_ascii_alphanumeric(), "_");
    if name.starts_with(|first: char| first.is_ascii_digit()) { format!("_{name}") } else { name }
}

/// The type of the field for a column that has this [`magnitude`], and what that changes.
pub(super) fn field_type(data_type: &DataType, magnitude: u64) -> (DataType, Option<&'static str>) {
    match data_type {
        DataType::Int64 if magnitude <= i32::MAX as u64 => (DataType::Int32, None),
        DataType::Int64 if magnitude <= 1 << f64::MANTISSA_DIGITS => {
            (DataType::Float64, Some("integers of over 32 bits make the column one of doubles"))
        }
        DataType::Int64 => {
            (DataType::Utf8View, Some("integers of over 53 bits make the column text"))
        }
        DataType::Boolean => (DataType::Int16, Some("booleans are written as 0 and 1")),
        DataType::Timestamp(_, Some(_)) => {
            (data_type.clone(), Some("times are written in UTC, without their zone"))
        }
        DataType::Date32 => (data_type.clone(), Some("dates are written as times at midnight")),
        other => (other.clone(), None),
    }
}

/// The one kind of shape that a feature class of these geometries has. A line or a polygon is always
/// stored as one of several parts.
pub(super) fn shape_kind(summary: Summary) -> Result<Kind> {
    let class = |kind| match kind {
        Kind::LineString => Kind::MultiLineString,
        Kind::Polygon => Kind::MultiPolygon,
        other => other,
    };
    let mut kinds = summary.types().map(|(kind, _)| kind);
    let first = kinds.next().unwrap_or(Kind::Point);
    if let Some(other) = kinds.find(|kind| class(*kind) != class(first)) {
        return exec_err!(
            "a layer holds one kind of shape, and the rows have a {} and a {}\nhelp: write each kind to a layer of its own",
            first.name(),
            other.name()
        );
    }
    if first == Kind::GeometryCollection {
        return exec_err!(
            "it cannot hold a GeometryCollection\nhelp: take its parts with ST_CollectionExtract or ST_Dump"
        );
    }
    Ok(class(first))
}

/// The layer's options for the grid that coordinates are stored on, and the warning that says so.
/// The steps are those of ArcGIS, for degrees and for metres.
pub(super) fn grid(geometry: &GeometryType, summary: Summary) -> (Vec<String>, String) {
    let corners = [summary.bounds().min, summary.bounds().max].concat();
    let is_in_degrees = match &geometry.crs {
        Some(crs) => crs.is_geographic(),
        None => corners.iter().all(|ordinate| ordinate.abs() <= 360.0),
    };
    let (origin, scale) = if is_in_degrees { (-400.0, 1e9) } else { (-2_147_483_647.0, 1e4) };
    let options = [
        ("XORIGIN", origin),
        ("YORIGIN", origin),
        ("XYSCALE", scale),
        ("XYTOLERANCE", 10.0 / scale),
    ];
    let options = options.map(|(name, value)| format!("{name}={value}"));
    let has_more = summary.types().any(|(_, dimensions)| dimensions.has_z() || dimensions.has_m());
    let more = if has_more { ", and Z and M to 0.0001" } else { "" };
    (options.into(), format!("x and y are rounded to {}{more}", 1.0 / scale))
}

/// Copies an old geodatabase, whose other layers are to be kept.
pub(super) fn copy(old: &Path, new: &Path) -> io::Result<()> {
    fs::create_dir(new)?;
    for entry in fs::read_dir(old)? {
        let entry = entry?;
        let name = entry.file_name();
        if name.as_encoded_bytes().ends_with(b".lock") {
            let cause = format!(
                "it is open in another program, for {} exists\nhelp: close it there",
                name.display()
            );
            return Err(io::Error::other(cause));
        }
        if !entry.file_type()?.is_file() {
            return Err(io::Error::other(format!(
                "it would be replaced, but holds {}",
                name.display()
            )));
        }
        fs::copy(entry.path(), new.join(name))?;
    }
    Ok(())
}

//! The columns of a file that declares them, and the Arrow types in which they are scanned.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use craton_geometry::Kind;
use craton_types::{GeometryType, geoarrow};
use datafusion::arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::Result;

use crate::geo_metadata::GeoMetadata;

/// A batch of large values has fewer rows, so that it stays about this small.
pub const BATCH_BYTES: usize = 2 << 20;

/// A column as one file stores it.
#[derive(Debug, Clone)]
pub struct FileColumn {
    /// The name, and the Arrow type in which the column is scanned.
    pub field: Field,
    /// The geometry type, if the column holds geometries.
    pub geometry: Option<GeometryType>,
    /// The kind of geometry, if the column has GeoArrow's native encoding (nested lists of
    /// coordinates) instead of WKB.
    pub native: Option<Kind>,
    /// Whether the file declares that the inside of a geography is on the left of its rings.
    pub is_oriented: bool,
    /// Whether `SELECT *` leaves it out, as it does a GeoParquet covering: the bounding boxes of a
    /// geometry column.
    pub is_covering: bool,
    /// Whether the file names this column as its primary geometry.
    pub is_primary: bool,
    /// The coordinate epoch as a decimal year, for a dynamic CRS.
    pub epoch: Option<f64>,
}

impl FileColumn {
    /// A nullable column that is not geometry.
    pub fn plain(name: &str, data_type: DataType) -> Self {
        Self {
            field: Field::new(name, data_type, true),
            geometry: None,
            native: None,
            is_oriented: false,
            is_covering: false,
            is_primary: false,
            epoch: None,
        }
    }

    /// A geometry column that is stored as WKB.
    pub(crate) fn of_wkb(name: &str, geometry: GeometryType) -> Self {
        Self { geometry: Some(geometry), ..Self::plain(name, DataType::BinaryView) }
    }

    /// The column for an Arrow field. Its geometry type comes from GeoParquet's metadata, or else
    /// from `declared`, or else from GeoArrow's extension type. GeoParquet is first because only it
    /// distinguishes an unknown CRS from the default.
    pub(crate) fn of_field(
        field: &Field,
        geo: &GeoMetadata,
        declared: Option<GeometryType>,
    ) -> Result<Self> {
        let found = match (geo.type_of(field.name())?, declared) {
            (Some(found), _) => Some(found),
            (None, Some(declared)) => Some((declared, "wkb".to_owned())),
            (None, None) => geoarrow::encoded_type_of(field)?,
        };
        let is_named = |kind: &Kind| {
            found.as_ref().is_some_and(|(_, encoding)| kind.name().eq_ignore_ascii_case(encoding))
        };
        let native =
            Kind::ALL.into_iter().filter(|kind| *kind != Kind::GeometryCollection).find(is_named);
        let is_encoded = field.data_type().is_binary() || field.data_type().is_string();
        let is_readable = is_encoded || native.is_some();
        Ok(Self {
            geometry: if is_readable { found.map(|(geometry, _)| geometry) } else { None },
            native,
            is_oriented: geo.is_oriented(field.name()),
            is_covering: geo.is_covering(field.name()),
            is_primary: geo.is_primary(field.name()),
            epoch: geo.epoch(field.name()),
            ..Self::plain(field.name(), as_scanned(field.data_type()))
        })
    }
}

/// Replaces each leaf (non-nested) type within `data_type` by `leaf` of it, in depth-first order.
pub(crate) fn map_leaves(
    data_type: &DataType,
    leaf: &mut dyn FnMut(&DataType) -> DataType,
) -> DataType {
    use DataType::{FixedSizeList, LargeList, LargeListView, List, ListView, Map, Struct};
    let mut inner = |field: &FieldRef| {
        Arc::new(Field::clone(field).with_data_type(map_leaves(field.data_type(), leaf)))
    };
    match data_type {
        Struct(fields) => Struct(fields.iter().map(inner).collect()),
        List(item) => List(inner(item)),
        LargeList(item) => LargeList(inner(item)),
        ListView(item) => ListView(inner(item)),
        LargeListView(item) => LargeListView(inner(item)),
        FixedSizeList(item, size) => FixedSizeList(inner(item), *size),
        Map(entries, is_sorted) => Map(inner(entries), *is_sorted),
        other => leaf(other),
    }
}

/// Runs a library's decoder, and turns a panic into an error. The ORC, Parquet and Arrow decoders
/// panic on some damaged files. A decoder that has failed must not be used again.
pub(crate) fn catch_panic<T, E: std::fmt::Display>(
    decode: impl FnOnce() -> Result<T, E>,
) -> Result<T, String> {
    match catch_unwind(AssertUnwindSafe(decode)) {
        Ok(outcome) => outcome.map_err(|cause| cause.to_string()),
        Err(_) => Err("its data cannot be decoded".to_owned()),
    }
}

/// The type in which a stored column is scanned. Text and bytes become views, which point into the
/// pages that they were read from.
pub(crate) fn as_scanned(data_type: &DataType) -> DataType {
    match data_type {
        DataType::Utf8 | DataType::LargeUtf8 => DataType::Utf8View,
        DataType::Binary | DataType::LargeBinary => DataType::BinaryView,
        DataType::Dictionary(_, values) => as_scanned(values),
        other => other.clone(),
    }
}

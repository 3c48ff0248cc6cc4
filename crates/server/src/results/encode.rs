//! Writing the values of exported columns in PostgreSQL's text and binary formats.
//!
//! A writer is made for each column of each batch, and then appends to the connection's buffer, so
//! nothing is allocated for a row. Integers, bytes and geometries are spelled here. The other types
//! are cast to text by the dialect, so they read as they do in a query.

use std::io::Write;
use std::sync::Arc;

use craton_geometry::{Bounded, Geometry, wkb};
use craton_pgtypes::{ColumnEncoder, Spatial, WireType};
use craton_types::{geoarrow, query_error};
use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, BinaryViewArray, BooleanArray, Int64Array, RecordBatch,
    StringViewArray,
};
use datafusion::arrow::buffer::NullBuffer;
use datafusion::arrow::compute::{CastOptions, cast_with_options};
use datafusion::arrow::datatypes::{DataType, Field, Int64Type, Schema, TimeUnit};
use datafusion::common::{Result, exec_datafusion_err, exec_err};

use crate::types::{Base, PgType, geometry_of, is_sent_as_json, split_tid};

/// Writes one column as text.
pub struct TextWriter {
    values: Texts,
    nulls: Option<NullBuffer>,
    /// The extended WKB of the latest geometry.
    extended: Vec<u8>,
}

enum Texts {
    Spelled(StringViewArray),
    Bool(BooleanArray),
    Integer(Int64Array),
    Tid(Int64Array),
    Bytes(BinaryViewArray),
    Geometry { wkb: BinaryViewArray, srid: Option<i32> },
    Box { wkb: BinaryViewArray, has_z: bool },
}

impl TextWriter {
    pub fn new(field: &Field, array: &ArrayRef, pg_type: PgType) -> Result<Self> {
        let bytes =
            || Result::<_>::Ok(cast(array, &DataType::BinaryView)?.as_binary_view().clone());
        let values = match pg_type.base {
            _ if pg_type.is_array => Texts::Spelled(spelled(&plain(field, array)?)?),
            Base::Bool => Texts::Bool(cast(array, &DataType::Boolean)?.as_boolean().clone()),
            Base::Int2 | Base::Int4 | Base::Int8 | Base::Oid => Texts::Integer(integers(array)?),
            Base::Tid => Texts::Tid(row_keys(array)?),
            Base::Bytea => Texts::Bytes(bytes()?),
            Base::Geometry | Base::Geography => {
                Texts::Geometry { wkb: bytes()?, srid: geometry_of(field).and_then(|it| it.srid()) }
            }
            Base::Box2d | Base::Box3d => {
                Texts::Box { wkb: bytes()?, has_z: pg_type.is(Base::Box3d) }
            }
            Base::Int2Vector => {
                let spaced = |braced: &str| braced.trim_matches(['{', '}']).replace(',', " ");
                Texts::Spelled(spelled(array)?.iter().map(|text| text.map(spaced)).collect())
            }
            _ => Texts::Spelled(spelled(&plain(field, array)?)?),
        };
        Ok(Self { values, nulls: array.logical_nulls(), extended: Vec::new() })
    }

    #[inline]
    pub fn is_null(&self, row: usize) -> bool {
        self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row))
    }

    /// Appends the text of a value that is not NULL.
    #[inline]
    pub fn write(&mut self, row: usize, out: &mut Vec<u8>) -> Result<()> {
        match &self.values {
            Texts::Spelled(texts) => out.extend_from_slice(texts.value(row).as_bytes()),
            Texts::Bool(values) => out.push(if values.value(row) { b't' } else { b'f' }),
            Texts::Integer(values) => {
                out.extend_from_slice(itoa::Buffer::new().format(values.value(row)).as_bytes());
            }
            Texts::Tid(keys) => {
                let (block, offset) = split_tid(keys.value(row));
                write!(out, "({block},{offset})")?;
            }
            Texts::Bytes(values) => {
                out.extend_from_slice(b"\\x");
                append_hex(values.value(row), hex::encode_to_slice, out)?;
            }
            Texts::Geometry { wkb, srid } => {
                self.extended.clear();
                wkb::write_extended(parse(wkb, row)?, *srid, &mut self.extended);
                append_hex(&self.extended[..], hex::encode_to_slice_upper, out)?;
            }
            Texts::Box { wkb, has_z } => write_box(parse(wkb, row)?, *has_z, out)?,
        }
        Ok(())
    }

    /// Appends the length of a value and then its text, as a `DataRow` message has them.
    #[inline]
    pub fn append(&mut self, row: usize, out: &mut Vec<u8>) -> Result<()> {
        out.extend((-1_i32).to_be_bytes());
        if self.is_null(row) {
            return Ok(());
        }
        let start = out.len();
        self.write(row, out)?;
        let length = i32::try_from(out.len() - start);
        let length = length.map_err(|_| exec_datafusion_err!("a value is larger than 2 GB"))?;
        out[start - 4..start].copy_from_slice(&length.to_be_bytes());
        Ok(())
    }

    /// All its texts.
    fn into_array(mut self, rows: usize) -> Result<ArrayRef> {
        let text = |row| {
            let mut text = Vec::new();
            if self.is_null(row) {
                return Ok(None);
            }
            self.write(row, &mut text)?;
            Ok(Some(String::from_utf8_lossy(&text).into_owned()))
        };
        Ok(Arc::new((0..rows).map(text).collect::<Result<StringViewArray>>()?))
    }
}

/// The encoder of a column in the binary format. A type that `craton_pgtypes` lacks is first made into its bytes.
pub fn binary_encoder(field: &Field, array: &ArrayRef, pg_type: PgType) -> Result<ColumnEncoder> {
    let as_bytes = |bytes: BinaryViewArray| (Arc::new(bytes) as ArrayRef, WireType::Bytea);
    let (array, wire_type) = match (pg_type.base, geometry_of(field)) {
        // PostGIS has no binary form of a box.
        (Base::Box2d | Base::Box3d, _) => {
            (TextWriter::new(field, array, pg_type)?.into_array(array.len())?, WireType::Text)
        }
        (_, Some(geometry)) => {
            let column = geometry.wrap(array.as_binary_view().clone());
            let srid = geometry.srid();
            (column, WireType::Spatial(Spatial { geometry, srid, adopts_unknown: true }))
        }
        (Base::Oid, _) => {
            let oids = integers(&cast(array, &DataType::UInt32)?)?;
            let oids = oids.iter().map(|oid| Some((oid? as u32).to_be_bytes()));
            as_bytes(oids.collect())
        }
        (Base::Tid, _) => {
            let keys = row_keys(array)?;
            as_bytes(keys.iter().map(|key| Some(key?.to_be_bytes()[2..].to_vec())).collect())
        }
        (Base::Char, _) => {
            let texts = spelled(array)?;
            as_bytes(texts.iter().map(|text| Some([text?.bytes().next().unwrap_or(0)])).collect())
        }
        (Base::Uuid, _) => {
            let digits = |text: &str| hex::decode(text.replace('-', "")).ok();
            as_bytes(spelled(array)?.iter().map(|text| digits(text?)).collect())
        }
        (Base::Numeric, _) => (Arc::clone(array), WireType::of(field)),
        _ => (plain(field, array)?, pg_type.held_as()),
    };
    ColumnEncoder::new(&array, &wire_type)
}

/// Unlike Arrow's plain cast, this fails where a value does not fit.
fn cast(array: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    Ok(cast_with_options(array, to, &CastOptions { safe: false, ..CastOptions::default() })?)
}

fn integers(array: &ArrayRef) -> Result<Int64Array> {
    Ok(cast(array, &DataType::Int64)?.as_primitive::<Int64Type>().clone())
}

/// Refuses a key that a `tid` cannot hold, which would pass for another row's.
fn row_keys(array: &ArrayRef) -> Result<Int64Array> {
    let keys = integers(array)?;
    if keys.iter().flatten().any(|key| key >> 48 != 0) {
        return exec_err!(
            "the table has too many files for its rows to have a ctid\nhelp: VACUUM it"
        );
    }
    Ok(keys)
}

fn parse(wkb: &BinaryViewArray, row: usize) -> Result<Geometry<'_>> {
    Geometry::parse(wkb.value(row)).map_err(query_error)
}

fn append_hex<'a, E: std::fmt::Display>(
    bytes: &'a [u8],
    encode: impl Fn(&'a [u8], &mut [u8]) -> Result<(), E>,
    out: &mut Vec<u8>,
) -> Result<()> {
    let start = out.len();
    out.resize(start + 2 * bytes.len(), 0);
    encode(bytes, &mut out[start..]).map_err(|cause| exec_datafusion_err!("{cause}"))
}

/// Writes the bounds of a geometry as PostGIS prints a `box2d` or a `box3d`.
fn write_box(geometry: Geometry<'_>, has_z: bool, out: &mut Vec<u8>) -> Result<()> {
    let bounds = Bounded::new(geometry).bounds;
    let [[west, south], [east, north]] = [bounds.min, bounds.max];
    if !has_z {
        return Ok(write!(out, "BOX({west} {south},{east} {north})")?);
    }
    let coords = if geometry.dimensions().has_z() { geometry.coords() } else { Vec::new() };
    let [low, high] = [f64::min, f64::max]
        .map(|extreme| coords.iter().map(|coord| coord.z).reduce(extreme).unwrap_or_default());
    Ok(write!(out, "BOX3D({west} {south} {low},{east} {north} {high})")?)
}

/// A column with only such types as PostgreSQL has. Geometries within others become hex EWKB, and
/// structs, maps and deeper lists become JSON.
fn plain(field: &Field, array: &ArrayRef) -> Result<ArrayRef> {
    if !field.data_type().is_nested() {
        return with_plain_type(array);
    }
    let column = RecordBatch::try_new(
        Arc::new(Schema::new(vec![field.clone().with_nullable(true)])),
        vec![Arc::clone(array)],
    )?;
    let column = geoarrow::replace_columns(&column, &|field, array| {
        if geometry_of(field).is_none() {
            return Ok(None);
        }
        let texts =
            TextWriter::new(field, array, Base::Geometry.into())?.into_array(array.len())?;
        Ok(Some((Field::new(field.name(), DataType::Utf8View, true), texts)))
    })?;
    if is_sent_as_json(field)
        && let Some((_, json)) =
            craton_formats::nested_as_text(column.schema().field(0), column.column(0))?
    {
        return Ok(json);
    }
    with_plain_type(column.column(0))
}

/// Takes values out of dictionaries, and cuts times to microseconds, beyond which clients read none.
fn with_plain_type(array: &ArrayRef) -> Result<ArrayRef> {
    fn plain_type(data_type: &DataType) -> DataType {
        match data_type {
            DataType::Dictionary(_, values) => plain_type(values),
            DataType::List(item) | DataType::LargeList(item) | DataType::FixedSizeList(item, _) => {
                DataType::new_list(plain_type(item.data_type()), true)
            }
            DataType::Timestamp(TimeUnit::Nanosecond, zone) => {
                DataType::Timestamp(TimeUnit::Microsecond, zone.clone())
            }
            DataType::Time32(_) | DataType::Time64(_) => DataType::Time64(TimeUnit::Microsecond),
            DataType::Date64 => DataType::Date32,
            DataType::Null | DataType::Utf8 | DataType::LargeUtf8 => DataType::Utf8View,
            other => other.clone(),
        }
    }
    cast(array, &plain_type(array.data_type()))
}

/// The values as a cast to text spells them. Instants are in the zone of their label.
fn spelled(array: &ArrayRef) -> Result<StringViewArray> {
    let member = match array.data_type() {
        DataType::List(item) => item.data_type(),
        other => other,
    };
    let zone = if let DataType::Timestamp(_, zone) = member { zone.as_deref() } else { None };
    let texts = if array.data_type().is_string() {
        cast(array, &DataType::Utf8View)?
    } else {
        craton_dialect::cast_values(array, &DataType::Utf8View, zone)?
    };
    Ok(texts.as_string_view().clone())
}

//! Parsing features into a batch.

use craton_geometry::geojson::{Json, read_next};

use super::esri::EsriVisitor;
use super::feature::{FeatureVisitor, Property};
use super::inferrer::not_finite;
use super::nested;
use crate::error::ParseError;
use crate::options::Dates;
use crate::text::batch::{Batch, Builder, FieldTarget, Projection, value_not_in_schema};
use crate::text::columns::{ColumnBinding, ColumnType};
use crate::text::crs_member::CrsMembers;
use crate::text::dates::ParsedDate;
use crate::value::{Time, TimePart, Value};

/// Appends features to a batch. A column gets the NULLs of the features that lack its key only when
/// its next value comes, so a feature costs nothing for the keys that it does not have.
pub struct Decoder<'a> {
    pub projection: &'a Projection,
    pub batch: &'a mut Batch,
    id: FieldTarget,
    geometry: Option<usize>,
    next_key: usize,
    crs: CrsMembers,
    scratch: String,
    wkb: Vec<u8>,
    /// Whether `5.0` fits a column of integers. Some services write every number as a double.
    pub takes_whole_doubles: bool,
    /// Whether an integer in a column of timestamps is milliseconds since 1970, as Esri writes
    /// them.
    pub takes_milliseconds: bool,
    /// Which strings are dates.
    pub dates: Dates,
}

impl<'a> Decoder<'a> {
    pub fn new(projection: &'a Projection, batch: &'a mut Batch) -> Self {
        let columns = &projection.columns;
        let has_ids = columns.list.iter().any(|column| column.binding == ColumnBinding::FeatureId);
        let unread_id = if has_ids { FieldTarget::Skip } else { projection.unknown };
        Self {
            projection,
            batch,
            id: projection.slot(ColumnBinding::FeatureId).map_or(unread_id, FieldTarget::Slot),
            geometry: projection.slot(ColumnBinding::Geometry),
            next_key: 0,
            crs: CrsMembers::new(columns.crs_is_given),
            scratch: String::new(),
            wkb: Vec::new(),
            takes_whole_doubles: false,
            takes_milliseconds: false,
            dates: Dates::AsWritten,
        }
    }

    #[inline]
    fn value(
        &mut self,
        key: &str,
        target: FieldTarget,
        json: &mut Json<'_>,
    ) -> Result<(), ParseError> {
        match target {
            FieldTarget::Skip => _ = json.value()?,
            // A null object has no column of its own once flattening has given its members columns.
            FieldTarget::NotInSchema
                if self.projection.columns.names.find(key, 0).is_some() && json.take_null() => {}
            FieldTarget::NotInSchema => {
                return Err(value_not_in_schema(
                    key,
                    Property::read(json, &mut self.scratch)?.text,
                ));
            }
            FieldTarget::Slot(slot) if matches!(self.batch.builders[slot], Builder::Nested(_)) => {
                if !json.take_null()
                    && let Builder::Nested(values) = builder(self.batch, slot)?
                {
                    nested::append(json, values, self.dates, &mut self.scratch)?;
                }
            }
            FieldTarget::Slot(slot) => {
                let property = Property::read(json, &mut self.scratch)?;
                if !property.is_null() {
                    let column_type = || self.projection.column(slot).column_type;
                    let parse = || match property.value() {
                        Value::Text => string_value(property.text, column_type(), self.dates),
                        Value::Integer(count)
                            if self.takes_milliseconds
                                && matches!(column_type(), ColumnType::Timestamp { .. }) =>
                        {
                            count.checked_mul(1000).map_or(Value::Text, |microseconds| {
                                Value::Time(Time {
                                    microseconds,
                                    nanoseconds: 0,
                                    time_part: TimePart::Utc,
                                })
                            })
                        }
                        value if self.takes_whole_doubles => value.narrowed(),
                        value => value,
                    };
                    builder(self.batch, slot)?.append(property.text, parse)?;
                }
            }
        }
        Ok(())
    }
}

/// Parses a JSON string for a column whose type is not text.
pub fn string_value(text: &str, column_type: ColumnType, dates: Dates) -> Value {
    let dates = match column_type {
        ColumnType::Double => return not_finite(text).map_or(Value::Text, Value::Double),
        // The file declares this column to hold dates.
        ColumnType::Date | ColumnType::Timestamp { .. } if dates == Dates::AsWritten => Dates::Iso,
        _ => dates,
    };
    ParsedDate::parse(text).and_then(|it| it.read(Some(dates))).map_or(Value::Text, Value::Time)
}

/// The slot's builder, ready for the current feature's value.
#[inline]
pub fn builder(batch: &mut Batch, slot: usize) -> Result<&mut Builder, ParseError> {
    let builder = &mut batch.builders[slot];
    if !builder.pad_to(batch.rows) {
        return Err(ParseError::new("the feature has this key twice"));
    }
    Ok(builder)
}

impl FeatureVisitor for Decoder<'_> {
    fn id(&mut self, json: &mut Json<'_>) -> Result<(), ParseError> {
        if json.take_null() { Ok(()) } else { self.value("id", self.id, json) }
    }

    #[inline]
    fn property(&mut self, key: &str, json: &mut Json<'_>) -> Result<(), ParseError> {
        let Some(index) = self.projection.columns.names.find(key, self.next_key) else {
            return self.value(key, self.projection.unknown, json);
        };
        self.next_key = index + 1;
        self.value(key, self.projection.by_name[index], json)
    }

    fn geometry(&mut self, json: &mut Json<'_>) -> Result<(), ParseError> {
        self.geometry_by(json, read_next)?.map_or(Ok(()), |member| self.crs(member))
    }

    fn crs(&mut self, member: &str) -> Result<(), ParseError> {
        match (self.crs.read_if_new(member)?, &self.projection.columns.crs) {
            (Some(found), Some(sampled)) if found != *sampled => Err(ParseError::mismatch(
                format!("found the CRS {found} where the sampled features have {sampled}"),
            )),
            _ => Ok(()),
        }
    }

    fn end_feature(&mut self) {
        self.batch.rows += 1;
        self.next_key = 0;
    }

    fn is_full(&self) -> bool {
        self.batch.rows == self.batch.capacity
    }
}

impl EsriVisitor for Decoder<'_> {
    /// The WKB is written only if the column is wanted.
    fn geometry_by<'j, T: Default>(
        &mut self,
        json: &mut Json<'j>,
        read: impl FnOnce(&mut Json<'j>, &mut Vec<u8>) -> craton_geometry::Result<T>,
    ) -> Result<T, ParseError> {
        let Some(slot) = self.geometry else { return Ok(json.value().map(|_| T::default())?) };
        self.wkb.clear();
        let found = read(json, &mut self.wkb)?;
        builder(self.batch, slot)?.append_wkb(&self.wkb);
        Ok(found)
    }
}

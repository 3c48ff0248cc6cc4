//! Plain objects, whose members are columns and may make a geometry as CSV's headings do.

use craton_geometry::geojson::{Json, read_next};

use super::decode::{Decoder, builder};
use super::feature::{FeatureVisitor, Property, flat_members};
use crate::error::ParseError;
use crate::text::batch::{Builder, Target};
use crate::text::columns::Origin;
use crate::text::geometry::{GeometryFields, GeometryReader, angle, is_geometry_heading};

/// Consumes an object.
pub fn read(
    json: &mut Json<'_>,
    visitor: &mut impl FeatureVisitor,
    flattens: bool,
) -> Result<(), ParseError> {
    if json.peek() != Some(b'{') {
        return Err(json.expected("an object, whose members are a row").into());
    }
    let mut scratch = String::new();
    json.object(|json, key| {
        let key = key.decode(&mut scratch);
        let is_geometry =
            |mut json| is_geometry_heading(key) && read_next(&mut json, &mut Vec::new()).is_ok();
        if flattens && json.peek() == Some(b'{') && !is_geometry(*json) {
            return flat_members(json, &mut format!("{key}."), 1, visitor);
        }
        visitor.property(key, json).map_err(|fault| fault.column(key))
    })?;
    visitor.end_feature();
    Ok(())
}

/// The members of one file's objects that may hold their geometry.
#[derive(Debug, Clone, Default)]
pub struct GeometryKeys {
    /// Their indices among the file's keys.
    pub fields: GeometryFields,
    /// Each key, and what it gives the table.
    origins: Vec<(String, Origin)>,
}

impl GeometryKeys {
    pub fn find<'a>(keys: impl Iterator<Item = &'a str>, crs_is_given: bool) -> Self {
        let keys: Vec<&str> = keys.collect();
        let fields = GeometryFields::find(keys.iter().copied(), crs_is_given);
        let ordinates = fields.point.into_iter().flatten().enumerate();
        let origins = (fields.text.map(|index| (index, Origin::Geometry)).into_iter())
            .chain(ordinates.map(|(axis, index)| (index, Origin::Ordinate(axis))))
            .map(|(index, origin)| (keys[index].to_owned(), origin));
        Self { fields, origins: origins.collect() }
    }

    #[inline]
    fn origin_of(&self, key: &str) -> Option<Origin> {
        self.origins.iter().find(|(own, _)| own == key).map(|(_, origin)| *origin)
    }

    /// Fails if the member `key` is one that the geometry is made from, and cannot be read as such.
    pub fn check(
        &self,
        key: &str,
        value: &Property<'_>,
        geometries: &mut GeometryReader,
    ) -> Result<(), ParseError> {
        match self.origin_of(key).filter(|_| !is_blank(value)) {
            Some(Origin::Geometry) => geometries.read(value.text).map(drop),
            Some(Origin::Ordinate(axis)) if self.fields.text.is_none() => {
                ordinate(value.text, axis).map(drop)
            }
            _ => Ok(()),
        }
    }
}

fn is_blank(value: &Property<'_>) -> bool {
    value.is_null() || value.text.is_empty()
}

/// A coordinate, which many services write as a string.
fn ordinate(text: &str, axis: usize) -> Result<f64, ParseError> {
    fast_float2::parse(text.trim()).or_else(|_| angle(text, axis))
}

/// Passes an object's members on to a decoder, and makes its geometry from them.
pub struct ObjectDecoder<'a> {
    pub decoder: Decoder<'a>,
    pub keys: &'a GeometryKeys,
    pub geometries: GeometryReader,
    pub scratch: String,
}

impl FeatureVisitor for ObjectDecoder<'_> {
    #[inline]
    fn property(&mut self, key: &str, json: &mut Json<'_>) -> Result<(), ParseError> {
        let Some(origin) = self.keys.origin_of(key) else {
            return self.decoder.property(key, json);
        };
        let projection = self.decoder.projection;
        if let Some(slot) = projection.slot(origin) {
            let value = Property::read(&mut json.clone(), &mut self.scratch)?;
            match (builder(self.decoder.batch, slot)?, origin) {
                _ if is_blank(&value) => {}
                (Builder::Double(values), Origin::Ordinate(axis)) => {
                    values.append_value(ordinate(value.text, axis)?)
                }
                (builder, _) => self.geometries.append(value.text, &projection.columns, builder)?,
            }
        }
        // The key that has no column is the one whose place the geometry took.
        let index = projection.columns.names.find(key, 0);
        if index.is_some_and(|index| projection.by_name[index] == Target::Late) {
            return Ok(json.value().map(drop)?);
        }
        self.decoder.property(key, json)
    }

    fn id(&mut self, json: &mut Json<'_>) -> Result<(), ParseError> {
        self.decoder.id(json)
    }

    fn geometry(&mut self, json: &mut Json<'_>) -> Result<(), ParseError> {
        self.decoder.geometry(json)
    }

    /// A member named `crs` beside a list of plain objects says nothing certain about them.
    fn crs(&mut self, _: &str) -> Result<(), ParseError> {
        Ok(())
    }

    fn end_feature(&mut self) {
        self.decoder.end_feature();
    }

    fn is_full(&self) -> bool {
        self.decoder.is_full()
    }
}

//! Plain objects, whose members are columns and may make a geometry as CSV's headings do.

use craton_geometry::geojson::{Json, read_next};

use super::decode::{Decoder, builder};
use super::feature::{FeatureVisitor, Property, flat_members};
use crate::error::ParseError;
use crate::text::batch::{Builder, FieldTarget};
use crate::text::columns::ColumnBinding;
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
        visitor.property(key, json).map_err(|error| error.column(key))
    })?;
    visitor.end_feature();
    Ok(())
}

/// The members of one file's objects that may hold their geometry.
#[derive(Debug, Clone, Default)]
pub struct GeometryKeys {
    /// Their indices among the file's keys.
    pub fields: GeometryFields,
    /// Each such key, and the column that it supplies.
    bindings: Vec<(String, ColumnBinding)>,
}

impl GeometryKeys {
    pub fn find<'a>(keys: impl Iterator<Item = &'a str>, crs_is_given: bool) -> Self {
        let keys: Vec<&str> = keys.collect();
        let fields = GeometryFields::find(keys.iter().copied(), crs_is_given);
        let ordinates = fields.point.into_iter().flatten().enumerate();
        let bindings = (fields.text.map(|index| (index, ColumnBinding::Geometry)).into_iter())
            .chain(ordinates.map(|(axis, index)| (index, ColumnBinding::Ordinate(axis))))
            .map(|(index, binding)| (keys[index].to_owned(), binding));
        Self { fields, bindings: bindings.collect() }
    }

    #[inline]
    fn binding_of(&self, key: &str) -> Option<ColumnBinding> {
        self.bindings.iter().find(|(own, _)| own == key).map(|(_, binding)| *binding)
    }

    /// Fails if the member `key` is one that the geometry is made from, and cannot be read as such.
    pub fn check(
        &self,
        key: &str,
        value: &Property<'_>,
        geometries: &mut GeometryReader,
    ) -> Result<(), ParseError> {
        if is_blank(value) {
            return Ok(());
        }
        match self.binding_of(key) {
            Some(ColumnBinding::Geometry) => geometries.read(value.text).map(drop),
            Some(ColumnBinding::Ordinate(axis)) if self.fields.text.is_none() => {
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
        let Some(binding) = self.keys.binding_of(key) else {
            return self.decoder.property(key, json);
        };
        let projection = self.decoder.projection;
        if let Some(slot) = projection.slot(binding) {
            let value = Property::read(&mut json.clone(), &mut self.scratch)?;
            match (builder(self.decoder.batch, slot)?, binding) {
                _ if is_blank(&value) => {}
                (Builder::Double(values), ColumnBinding::Ordinate(axis)) => {
                    values.append_value(ordinate(value.text, axis)?)
                }
                (builder, _) => self.geometries.append(value.text, &projection.columns, builder)?,
            }
        }
        // The only key without a column is the one that the geometry column replaced.
        let index = projection.columns.names.find(key, 0);
        if index.is_some_and(|index| projection.by_name[index] == FieldTarget::NotInSchema) {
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

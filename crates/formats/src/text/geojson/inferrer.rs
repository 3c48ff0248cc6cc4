//! Schema inference for features and plain objects.

use craton_geometry::geojson::{Json, read_next};

use super::esri::EsriVisitor;
use super::feature::{FeatureVisitor, Property};
use super::nested;
use super::objects::GeometryKeys;
use crate::error::ParseError;
use crate::options::Dates;
use crate::text::columns::MAX_COLUMNS;
use crate::text::crs_member::CrsMembers;
use crate::text::geometry::{GeometryReader, is_geometry_heading};
use crate::text::inference::InferredSchema;
use crate::text::profile::LexicalForm;
use crate::value::Value;

/// A visitor that infers a schema from the records that it is shown.
pub struct SchemaInferrer<'a> {
    pub inferred: InferredSchema,
    /// Whether strings that spell dates or numbers are distinguished from other strings.
    pub reads_strings: bool,
    /// Whether such dates stay text.
    pub keeps_dates: bool,
    /// Which strings inside arrays and objects are dates, if those are read as lists and structs.
    pub nested_dates: Option<Dates>,
    /// For plain objects, whether each of the inferred names is a usual heading for geometries.
    pub geometry_headings: Option<Vec<bool>>,
    /// When bad records are looked for, the geometry members that must parse.
    pub checked: Option<&'a GeometryKeys>,
    next_key: usize,
    crs: CrsMembers,
    geometries: GeometryReader,
    scratch: String,
}

impl SchemaInferrer<'_> {
    pub fn new(crs_is_given: bool) -> Self {
        Self {
            inferred: InferredSchema::default(),
            reads_strings: false,
            keeps_dates: false,
            nested_dates: None,
            geometry_headings: None,
            checked: None,
            next_key: 0,
            crs: CrsMembers::new(crs_is_given),
            geometries: GeometryReader::new(crs_is_given),
            scratch: String::new(),
        }
    }
}

/// The double that PostgreSQL and Craton write as this string, since JSON has no such number.
pub fn not_finite(text: &str) -> Option<f64> {
    match text {
        "NaN" => Some(f64::NAN),
        "Infinity" => Some(f64::INFINITY),
        "-Infinity" => Some(f64::NEG_INFINITY),
        _ => None,
    }
}

#[inline]
fn string_form(text: &str) -> LexicalForm {
    let is_numeral = text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'.' | b'-'));
    if let Some(date) = LexicalForm::of_date(text) {
        date
    } else if !is_numeral || !text.ends_with(|c: char| c.is_ascii_digit()) {
        LexicalForm::Word
    } else if Value::number(text.as_bytes()) == Value::Text {
        LexicalForm::Code
    } else {
        LexicalForm::Numeral(text.find('.').unwrap_or(text.len()) as u8)
    }
}

impl FeatureVisitor for SchemaInferrer<'_> {
    fn id(&mut self, json: &mut Json<'_>) -> Result<(), ParseError> {
        let id = Property::read(json, &mut self.scratch)?;
        LexicalForm::of(id.value())
            .into_iter()
            .for_each(|form| self.inferred.feature_ids.add(form, id.text));
        Ok(())
    }

    fn property(&mut self, key: &str, json: &mut Json<'_>) -> Result<(), ParseError> {
        let index = self.inferred.index_of(key, self.next_key);
        if index == MAX_COLUMNS {
            let cause = format!("the features have more than the limit of {MAX_COLUMNS} keys");
            return Err(ParseError::new(cause));
        }
        self.next_key = index + 1;
        let mut start = *json;
        let property = Property::read(json, &mut self.scratch)?;
        if let Some(dates) = self.nested_dates
            && property.value() == Value::Nested
        {
            let contents = self.inferred.profiles[index].contents.get_or_insert_default();
            nested::infer(key, &mut start, contents, dates, 0)?;
        }
        let form = match property.value() {
            Value::Text if not_finite(property.text).is_some() => Some(LexicalForm::NotFinite),
            Value::Text if self.reads_strings => match self.inferred.profiles[index].usual_form() {
                usual @ Some(LexicalForm::Word | LexicalForm::Code | LexicalForm::Numeral(_)) => {
                    usual
                }
                usual @ Some(LexicalForm::Time(_)) if self.keeps_dates => usual,
                _ => Some(string_form(property.text)),
            },
            value => LexicalForm::of(value),
        };
        form.into_iter().for_each(|form| self.inferred.profiles[index].add(form, property.text));
        if let Some(headings) = &mut self.geometry_headings {
            if index == headings.len() {
                headings.push(is_geometry_heading(key));
            }
            if headings[index] && form.is_some() {
                self.geometries.infer(property.text, &mut self.inferred);
            }
        }
        self.checked.map_or(Ok(()), |keys| keys.check(key, &property, &mut self.geometries))
    }

    fn geometry(&mut self, json: &mut Json<'_>) -> Result<(), ParseError> {
        self.geometry_by(json, read_next)?.map_or(Ok(()), |member| self.crs(member))
    }

    fn crs(&mut self, member: &str) -> Result<(), ParseError> {
        if self.geometry_headings.is_none() {
            self.crs.read_if_new(member)?.iter().for_each(|crs| self.inferred.declare(crs));
        }
        Ok(())
    }

    fn pass_over(&mut self, key: &str) {
        // The last is GeoServer's name for the geometry's column.
        if !["bbox", "coordinates", "geometries", "geometry_name"].contains(&key) {
            self.inferred.leave_out(key);
        }
    }

    fn end_feature(&mut self) {
        self.inferred.rows += 1;
        self.next_key = 0;
    }

    fn is_full(&self) -> bool {
        false
    }
}

impl EsriVisitor for SchemaInferrer<'_> {
    fn geometry_by<'j, T: Default>(
        &mut self,
        json: &mut Json<'j>,
        read: impl FnOnce(&mut Json<'j>, &mut Vec<u8>) -> craton_geometry::Result<T>,
    ) -> Result<T, ParseError> {
        let wkb = &mut self.geometries.wkb;
        wkb.clear();
        let found = read(json, wkb)?;
        self.inferred.geometry_bytes += wkb.len() as u64;
        Ok(found)
    }
}

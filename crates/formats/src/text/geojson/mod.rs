//! JSON: GeoJSON's features, Esri's features or plain objects, in a collection, in an array or one
//! after another.

mod decode;
mod document;
mod esri;
mod feature;
mod framing;
pub mod fuzzing;
mod inferrer;
mod nested;
mod objects;
pub mod page;
mod records;

use std::mem::discriminant;

use craton_types::Crs;
use datafusion::common::{Result, plan_err};

use self::decode::Decoder;
use self::inferrer::SchemaInferrer;
use self::objects::{GeometryKeys, ObjectDecoder};
use self::records::Records;
use super::batch::{Batch, Projection};
use super::chunks::TextChunk;
use super::columns::{Columns, common_crs};
use super::dates::DateFormat;
use super::file::Head;
use super::geometry::{self, GeometryFields, GeometryReader, is_coordinate};
use super::inference::InferredSchema;
use super::layout::{InferredFile, Layout};
use super::profile::{ColumnProfile, LexicalForm, TimeForm};
use crate::error::ParseError;
use crate::options::{Dates, ReadOptions};
use crate::value::TimePart;

/// The layout of one JSON file.
#[derive(Debug, Clone)]
pub struct GeoJson {
    container: Container,
    records: Records,
    data_start: usize,
    /// The CRS that is declared before the features.
    crs: Option<Crs>,
    /// Whether the user named the CRS, so that `crs` members are passed over.
    crs_is_given: bool,
    /// Whether the members of nested objects are properties themselves.
    flattens: bool,
    /// Whether arrays and objects are lists and structs, and not JSON text.
    nests: bool,
    /// The option `dates`.
    dates: Option<Dates>,
}

/// What holds the features.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Container {
    Collection,
    Array,
    Sequence,
}

impl Layout for GeoJson {
    const FORMAT: &str = "geojson";
    const READS_ALL_FROM: craton_types::Inference = craton_types::Inference::UntilComplete;

    fn detect(head: &Head<'_>, options: &ReadOptions) -> Result<Option<Self>, ParseError> {
        let Some(layout) = document::detect(head, options)? else { return Ok(None) };
        records::identify(head, layout, options)
    }

    fn infer(&self, chunk: &TextChunk) -> Result<InferredSchema, ParseError> {
        let mut inferrer = self.inferrer();
        self.visit(chunk, 0, &mut inferrer)?;
        Ok(inferrer.inferred)
    }

    fn check(&self, chunk: &TextChunk) -> Result<(), ParseError> {
        let mut inferrer = self.inferrer();
        if let Records::Objects(keys) = &self.records {
            inferrer.checked = Some(keys);
        }
        self.visit(chunk, 0, &mut inferrer).map(drop)
    }

    fn resolve(&self, inferred: &mut InferredSchema, options: &ReadOptions) -> Self {
        let mut resolved = self.clone();
        if let Records::Objects(keys) = &mut resolved.records {
            *keys = GeometryKeys::find(inferred.names.iter(), options.crs.is_some());
            for index in keys.fields.point.into_iter().flatten() {
                let tallies = inferred.profiles[index].tallies.iter_mut();
                for tally in
                    tallies.filter(|it| it.form.as_number().is_none() && is_coordinate(&it.example))
                {
                    tally.form = LexicalForm::Degrees;
                }
            }
        }
        for (name, profile) in inferred.names.iter().zip(&mut inferred.profiles) {
            match &self.records {
                Records::Esri(header) if header.resolve(name, profile) => {}
                _ => self.resolve_dates(profile),
            }
        }
        resolved
    }

    fn warnings(&self, inferred: &InferredSchema, options: &ReadOptions) -> Vec<String> {
        let mut warnings = Vec::new();
        if options.every_column_used && !inferred.left_out.is_empty() {
            warnings.push(format!(
                "its features have members that are no properties, and are left out: {}\n\
                 help: to have every member as a column, use read(..., features => false)",
                inferred.left_out.join(", ")
            ));
        }
        if matches!(&self.records, Records::Esri(header) if header.is_one_page) {
            warnings.push(
                "it says exceededTransferLimit, so it holds only some of its layer's features\n\
                 help: to get them all, read the layer's address with arcgis(...)"
                    .to_owned(),
            );
        }
        warnings
    }

    fn columns(files: &[InferredFile<'_, Self>], options: &ReadOptions) -> Result<Columns> {
        let inferred = InferredSchema::of_all(files.iter().map(|file| file.inferred));
        let mut columns = Columns::named(&inferred)?;
        if options.flatten {
            columns.drop_empty_parents(&inferred);
        }
        let has_objects =
            |file: &&InferredFile<'_, Self>| matches!(file.layout.records, Records::Objects(_));
        if let Some(plain) = files.iter().find(has_objects) {
            let kind = discriminant(&plain.layout.records);
            let is_other = |it: &&InferredFile<'_, Self>| {
                it.inferred.rows > 0 && discriminant(&it.layout.records) != kind
            };
            if let Some(other) = files.iter().find(is_other) {
                return plan_err!(
                    "{} holds plain objects, and {} holds features\n\
                     help: choose the files of one kind, or read all with features => false",
                    plain.name,
                    other.name
                );
            }
            geometry::add(&mut columns, files, Self::geometry_fields, &inferred, options)?;
            return Ok(columns);
        }

        let default = [Crs::lon_lat()];
        let is_esri =
            |file: &InferredFile<'_, Self>| matches!(file.layout.records, Records::Esri(_));
        let found = files.iter().flat_map(|file| {
            let has_default = file.inferred.crs.is_empty() && !is_esri(file);
            let declared = if has_default { &default[..] } else { &file.inferred.crs };
            declared.iter().map(|crs| (file.name, crs))
        });
        columns.crs_is_given = options.crs.is_some();
        columns.crs = if columns.crs_is_given { options.crs.clone() } else { common_crs(found)? };
        if !inferred.feature_ids.is_empty() {
            let column_type = inferred.feature_ids.column_type(inferred.is_partial);
            columns.add_feature_id(column_type, inferred.feature_ids.bytes);
        }
        let is_table = |file: &InferredFile<'_, Self>| matches!(&file.layout.records, Records::Esri(header) if header.is_table);
        if inferred.geometry_bytes > 0 || !files.iter().all(is_table) {
            columns.add_feature_geometry(inferred.geometry_bytes);
        }
        Ok(columns)
    }

    fn decode(
        &self,
        chunk: &TextChunk,
        position: usize,
        projection: &Projection,
        batch: &mut Batch,
    ) -> Result<Option<usize>, ParseError> {
        let mut decoder = Decoder::new(projection, batch);
        decoder.dates = self.dates_read();
        decoder.takes_milliseconds = matches!(self.records, Records::Esri(_));
        let Records::Objects(keys) = &self.records else {
            return self.visit(chunk, position, &mut decoder);
        };
        let geometries = GeometryReader::new(self.crs_is_given);
        let mut decoder = ObjectDecoder { decoder, keys, geometries, scratch: String::new() };
        self.features(chunk, position, &mut decoder, |json, decoder| {
            objects::read(json, decoder, self.flattens)
        })
    }
}

impl GeoJson {
    /// Whether the file is TopoJSON, which GDAL must read.
    pub fn is_topology(&self) -> bool {
        matches!(self.records, Records::Topology)
    }

    fn geometry_fields(&self) -> GeometryFields {
        match &self.records {
            Records::Objects(keys) => keys.fields,
            _ => GeometryFields::default(),
        }
    }

    /// Which strings are dates. In GeoJSON none are, unless the option `dates` says otherwise.
    fn dates_read(&self) -> Dates {
        let has_objects = matches!(self.records, Records::Objects(_));
        self.dates.unwrap_or(if has_objects { Dates::Iso } else { Dates::AsWritten })
    }

    /// Turns the dates that will not be parsed into text. They get a warning if their text does not
    /// sort in date order.
    fn resolve_dates(&self, profile: &mut ColumnProfile) {
        let sorts = |time_form: TimeForm| {
            use DateFormat::{Iso, YearFirst, YearFirstWithPoints};
            matches!(time_form.date_format, Iso | YearFirst | YearFirstWithPoints)
                && time_form.time_part != TimePart::Offset
        };
        let needs_warning =
            self.dates != Some(Dates::AsWritten) && !profile.time_forms().all(sorts);
        profile.resolve(|form| match form {
            LexicalForm::Time(time_form)
                if !time_form.date_format.is_read_by(Some(self.dates_read())) =>
            {
                if needs_warning {
                    LexicalForm::UnreadTime
                } else {
                    LexicalForm::Code
                }
            }
            other => other,
        });
    }

    fn inferrer(&self) -> SchemaInferrer<'_> {
        let mut inferrer = SchemaInferrer::new(self.crs_is_given);
        inferrer.reads_strings = true;
        inferrer.nested_dates = self.nests.then_some(self.dates_read());
        inferrer.keeps_dates =
            matches!(self.records, Records::Features) && self.dates_read() == Dates::AsWritten;
        match &self.records {
            Records::Objects(_) => inferrer.geometry_headings = Some(Vec::new()),
            Records::Esri(header) => header.declare(&mut inferrer.inferred),
            _ => {}
        }
        if inferrer.geometry_headings.is_none()
            && let Some(crs) = &self.crs
        {
            inferrer.inferred.declare(crs);
        }
        inferrer
    }

    /// Visits the records from `position` in `chunk`, by the grammar of their kind.
    fn visit(
        &self,
        chunk: &TextChunk,
        position: usize,
        visitor: &mut impl esri::EsriVisitor,
    ) -> Result<Option<usize>, ParseError> {
        self.features(chunk, position, visitor, |json, visitor| match &self.records {
            Records::Features => feature::read(json, visitor, self.flattens),
            Records::Objects(_) => objects::read(json, visitor, self.flattens),
            Records::Esri(header) => esri::read(json, visitor, |json| header.dimensions(json)),
            Records::Topology => {
                Err(ParseError::new("it is TopoJSON, and the other files are not")
                    .help("choose the files of one kind with a glob"))
            }
        })
    }
}

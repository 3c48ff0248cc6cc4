//! JSON: GeoJSON's features, Esri's features or plain objects, in a collection, in an array or one
//! after another.

mod decode;
mod document;
mod esri;
mod feature;
mod framing;
mod nested;
mod objects;
pub mod page;
mod records;
mod surveyor;

use std::mem::discriminant;

use craton_types::Crs;
use datafusion::common::{Result, plan_err};

use self::decode::Decoder;
use self::objects::{GeometryKeys, ObjectDecoder};
use self::records::Records;
use self::surveyor::Surveyor;
use super::batch::{Batch, Projection};
use super::columns::{Columns, common_crs};
use super::dates::Spelling;
use super::file::Head;
use super::geometry::{self, GeometryFields, GeometryReader, is_coordinate};
use super::layout::{Layout, Surveyed};
use super::pieces::Piece;
use super::seen::{Form, Seen, Stamp};
use super::survey::Survey;
use crate::error::ParseError;
use crate::options::{Dates, ReadOptions};
use crate::value::Clock;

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
    const WHOLE_FROM: crate::options::Inference = crate::options::Inference::UntilComplete;

    fn detect(head: &Head<'_>, options: &ReadOptions) -> Result<Option<Self>, ParseError> {
        let Some(layout) = document::detect(head, options)? else { return Ok(None) };
        records::identify(head, layout, options)
    }

    fn survey(&self, piece: &Piece) -> Result<Survey, ParseError> {
        let mut surveyor = self.surveyor();
        self.visit(piece, 0, &mut surveyor)?;
        Ok(surveyor.survey)
    }

    fn check(&self, piece: &Piece) -> Result<(), ParseError> {
        let mut surveyor = self.surveyor();
        if let Records::Objects(keys) = &self.records {
            surveyor.checked = Some(keys);
        }
        self.visit(piece, 0, &mut surveyor).map(drop)
    }

    fn settle(&self, survey: &mut Survey, options: &ReadOptions) -> Self {
        let mut settled = self.clone();
        if let Records::Objects(keys) = &mut settled.records {
            *keys = GeometryKeys::find(survey.names.iter(), options.crs.is_some());
            for index in keys.fields.point.into_iter().flatten() {
                let tallies = survey.seen[index].tallies.iter_mut();
                for tally in
                    tallies.filter(|it| it.form.as_number().is_none() && is_coordinate(&it.example))
                {
                    tally.form = Form::Degrees;
                }
            }
        }
        for (name, seen) in survey.names.iter().zip(&mut survey.seen) {
            match &self.records {
                Records::Esri(header) if header.settle(name, seen) => {}
                _ => self.settle_dates(seen),
            }
        }
        settled
    }

    fn notes(&self, survey: &Survey, options: &ReadOptions) -> Vec<String> {
        let mut notes = Vec::new();
        if options.every_column_used && !survey.left_out.is_empty() {
            notes.push(format!(
                "its features have members that are no properties, and are left out: {}\n\
                 help: to have every member as a column, use read(..., features => false)",
                survey.left_out.join(", ")
            ));
        }
        if matches!(&self.records, Records::Esri(header) if header.is_one_page) {
            notes.push(
                "it says exceededTransferLimit, so it holds only some of its layer's features\n\
                 help: to get them all, read the layer's address with arcgis(...)"
                    .to_owned(),
            );
        }
        notes
    }

    fn columns(files: &[Surveyed<'_, Self>], options: &ReadOptions) -> Result<Columns> {
        let survey = Survey::of_all(files.iter().map(|file| file.survey));
        let mut columns = Columns::named(&survey)?;
        if options.flatten {
            columns.drop_empty_parents(&survey);
        }
        let has_objects =
            |file: &&Surveyed<'_, Self>| matches!(file.layout.records, Records::Objects(_));
        if let Some(plain) = files.iter().find(has_objects) {
            let kind = discriminant(&plain.layout.records);
            let is_other = |it: &&Surveyed<'_, Self>| {
                it.survey.rows > 0 && discriminant(&it.layout.records) != kind
            };
            if let Some(other) = files.iter().find(is_other) {
                return plan_err!(
                    "{} holds plain objects, and {} holds features\n\
                     help: choose the files of one kind, or read all with features => false",
                    plain.name,
                    other.name
                );
            }
            geometry::add(&mut columns, files, Self::geometry_fields, &survey, options)?;
            return Ok(columns);
        }

        let default = [Crs::lon_lat()];
        let is_esri = |file: &Surveyed<'_, Self>| matches!(file.layout.records, Records::Esri(_));
        let found = files.iter().flat_map(|file| {
            let has_default = file.survey.crs.is_empty() && !is_esri(file);
            let declared = if has_default { &default[..] } else { &file.survey.crs };
            declared.iter().map(|crs| (file.name, crs))
        });
        columns.crs_is_given = options.crs.is_some();
        columns.crs = if columns.crs_is_given { options.crs.clone() } else { common_crs(found)? };
        if !survey.feature_ids.is_empty() {
            let column_type = survey.feature_ids.column_type(survey.is_partial);
            columns.add_feature_id(column_type, survey.feature_ids.bytes);
        }
        let is_table = |file: &Surveyed<'_, Self>| matches!(&file.layout.records, Records::Esri(header) if header.is_table);
        if survey.geometry_bytes > 0 || !files.iter().all(is_table) {
            columns.add_feature_geometry(survey.geometry_bytes);
        }
        Ok(columns)
    }

    fn decode(
        &self,
        piece: &Piece,
        position: usize,
        projection: &Projection,
        batch: &mut Batch,
    ) -> Result<Option<usize>, ParseError> {
        let mut decoder = Decoder::new(projection, batch);
        decoder.dates = self.dates_read();
        decoder.takes_milliseconds = matches!(self.records, Records::Esri(_));
        let Records::Objects(keys) = &self.records else {
            return self.visit(piece, position, &mut decoder);
        };
        let geometries = GeometryReader::new(self.crs_is_given);
        let mut decoder = ObjectDecoder { decoder, keys, geometries, scratch: String::new() };
        self.features(piece, position, &mut decoder, |json, decoder| {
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

    /// Which strings are dates. GeoJSON's are text unless the user says otherwise.
    fn dates_read(&self) -> Dates {
        let has_objects = matches!(self.records, Records::Objects(_));
        self.dates.unwrap_or(if has_objects { Dates::Iso } else { Dates::AsWritten })
    }

    /// Makes text of the dates that are not read, with a note if they would not even sort as dates.
    fn settle_dates(&self, seen: &mut Seen) {
        let sorts = |stamp: Stamp| {
            use Spelling::{Iso, YearFirst, YearFirstWithPoints};
            matches!(stamp.spelling, Iso | YearFirst | YearFirstWithPoints)
                && stamp.clock != Clock::Offset
        };
        let is_noted = self.dates != Some(Dates::AsWritten) && !seen.stamps().all(sorts);
        seen.settle(|form| match form {
            Form::Time(stamp) if !stamp.spelling.is_read_by(Some(self.dates_read())) => {
                if is_noted { Form::UnreadTime } else { Form::Code }
            }
            other => other,
        });
    }

    fn surveyor(&self) -> Surveyor<'_> {
        let mut surveyor = Surveyor::new(self.crs_is_given);
        surveyor.reads_strings = true;
        surveyor.nested_dates = self.nests.then_some(self.dates_read());
        surveyor.keeps_dates =
            matches!(self.records, Records::Features) && self.dates_read() == Dates::AsWritten;
        match &self.records {
            Records::Objects(_) => surveyor.geometry_headings = Some(Vec::new()),
            Records::Esri(header) => header.declare(&mut surveyor.survey),
            _ => {}
        }
        let declared = self.crs.as_ref().filter(|_| surveyor.geometry_headings.is_none());
        declared.into_iter().for_each(|crs| surveyor.survey.declare(crs));
        surveyor
    }

    /// Visits the records from `position` in `piece`, by the grammar of their kind.
    fn visit(
        &self,
        piece: &Piece,
        position: usize,
        visitor: &mut impl esri::EsriVisitor,
    ) -> Result<Option<usize>, ParseError> {
        self.features(piece, position, visitor, |json, visitor| match &self.records {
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

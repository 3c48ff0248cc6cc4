//! GeoJSON: a FeatureCollection, an array of features, or features and geometries one after another.

mod crs;
mod decode;
mod document;
mod esri;
mod feature;
mod framing;
pub mod page;

use craton_functions::Crs;
use craton_geometry::geojson::{Json, read_next};
use datafusion::common::Result;

use self::crs::CrsMembers;
use self::feature::{FeatureVisitor, Property};
use super::batch::{Batch, Projection};
use super::columns::{Columns, MAX_COLUMNS, common_crs};
use super::fault::Fault;
use super::file::Head;
use super::layout::{Layout, Surveyed};
use super::pieces::Piece;
use super::survey::Survey;
use crate::options::ReadOptions;

/// The layout of one GeoJSON file.
#[derive(Debug, Clone)]
pub struct GeoJson {
    container: Container,
    data_start: usize,
    /// The CRS that is declared before the features.
    crs: Option<Crs>,
    /// Whether the user named the CRS, so that `crs` members are passed over.
    crs_is_given: bool,
    /// Whether the members of nested objects are properties themselves.
    flattens: bool,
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
    const WHOLE_FROM: crate::Inference = crate::Inference::UntilComplete;

    fn detect(head: &Head<'_>, options: &ReadOptions) -> Result<Option<Self>, Fault> {
        document::detect(head, options)
    }

    fn survey(&self, piece: &Piece) -> Result<Survey, Fault> {
        let mut surveyor = Surveyor::new(self.crs_is_given);
        self.crs.iter().for_each(|crs| surveyor.survey.declare(crs));
        self.features(piece, 0, &mut surveyor)?;
        Ok(surveyor.survey)
    }

    fn columns(files: &[Surveyed<'_, Self>], options: &ReadOptions) -> Result<Columns> {
        let survey = Survey::of_all(files.iter().map(|file| &file.survey));
        let mut columns = Columns::named(&survey)?;
        let default = [Crs::lon_lat()];
        let found = files.iter().flat_map(|file| {
            let declared = if file.survey.crs.is_empty() { &default[..] } else { &file.survey.crs };
            declared.iter().map(|crs| (file.name, crs))
        });
        columns.crs_is_given = options.crs.is_some();
        columns.crs = if columns.crs_is_given { options.crs.clone() } else { common_crs(found)? };

        if !survey.feature_ids.is_empty() {
            let column_type = survey.feature_ids.column_type(survey.is_partial);
            columns.add_feature_id(column_type, survey.feature_ids.bytes);
        }
        if options.flatten {
            columns.drop_empty_parents(&survey);
        }
        columns.add_feature_geometry(survey.geometry_bytes);
        Ok(columns)
    }

    fn decode(
        &self,
        piece: &Piece,
        position: usize,
        projection: &Projection,
        batch: &mut Batch,
    ) -> Result<Option<usize>, Fault> {
        self.features(piece, position, &mut decode::Decoder::new(projection, batch))
    }
}

struct Surveyor {
    survey: Survey,
    next_key: usize,
    crs: CrsMembers,
    scratch: String,
    wkb: Vec<u8>,
}

impl Surveyor {
    fn new(crs_is_given: bool) -> Self {
        let (survey, crs) = (Survey::default(), CrsMembers::new(crs_is_given));
        Self { survey, next_key: 0, crs, scratch: String::new(), wkb: Vec::new() }
    }
}

impl FeatureVisitor for Surveyor {
    fn id(&mut self, json: &mut Json<'_>) -> Result<(), Fault> {
        let id = Property::read(json, &mut self.scratch)?;
        self.survey.feature_ids.add(id.value(), id.text);
        Ok(())
    }

    fn property(&mut self, key: &str, json: &mut Json<'_>) -> Result<(), Fault> {
        let index = self.survey.index_of(key, self.next_key);
        if index == MAX_COLUMNS {
            let cause = format!("the features have more than the limit of {MAX_COLUMNS} keys");
            return Err(Fault::new(cause));
        }
        self.next_key = index + 1;
        let property = Property::read(json, &mut self.scratch)?;
        self.survey.seen[index].add(property.value(), property.text);
        Ok(())
    }

    fn geometry(&mut self, json: &mut Json<'_>) -> Result<(), Fault> {
        self.wkb.clear();
        let crs = read_next(json, &mut self.wkb)?;
        self.survey.geometry_bytes += self.wkb.len() as u64;
        crs.map_or(Ok(()), |member| self.crs(member))
    }

    fn crs(&mut self, member: &str) -> Result<(), Fault> {
        self.crs.read_if_new(member)?.iter().for_each(|crs| self.survey.declare(crs));
        Ok(())
    }

    fn end_feature(&mut self) {
        self.survey.rows += 1;
        self.next_key = 0;
    }

    fn is_full(&self) -> bool {
        false
    }
}

//! The geometry that the headings of a table make plain, in CSV and in plain JSON.

use craton_geometry::geojson::{Json, read_next};
use craton_types::Crs;
use datafusion::common::Result;

use super::batch::Builder;
use super::columns::{Column, ColumnType, Columns, GEOMETRY, Origin, common_crs};
use super::crs_member::CrsMembers;
use super::degrees;
use super::layout::Surveyed;
use super::seen::{Form, Seen};
use super::survey::Survey;
use crate::error::{ParseError, excerpt};
use crate::options::ReadOptions;

pub const SKIP_HELP: &str =
    "to set bad rows aside, use read(..., on_error => 'skip', rejects => 'bad.csv')";

// Headings in order of preference, in lower case and with only their letters and digits.
const GEOMETRY_TEXT: &[&str] = &[GEOMETRY, "wkt", "geom", "thegeom"];
/// These give way to longitude and latitude, since Earth Engine's `.geo` is often a blank beside them.
const GEOJSON_TEXT: &[&str] = &["geojson", "stasgeojson", "geoshape", "geo"];
const LONGITUDE: &[&str] = &["longitude", "lon", "lng", "long", "decimallongitude"];
const LATITUDE: &[&str] = &["latitude", "lat", "decimallatitude"];
const EASTING: &[&str] = &["x", "easting"];
const NORTHING: &[&str] = &["y", "northing"];

fn plain(heading: &str) -> String {
    heading.to_lowercase().replace(|c: char| !c.is_alphanumeric(), "")
}

/// Whether a column with this heading may hold whole geometries.
pub fn is_geometry_heading(heading: &str) -> bool {
    let heading = plain(heading);
    GEOMETRY_TEXT.iter().chain(GEOJSON_TEXT).any(|known| *known == heading)
}

/// The indices of the fields that may hold a row's geometry.
#[derive(Debug, Clone, Copy, Default)]
pub struct GeometryFields {
    /// WKT, hexadecimal WKB or GeoJSON.
    pub text: Option<usize>,
    pub point: Option<[usize; 2]>,
}

impl GeometryFields {
    /// Headings such as `x` and `y` say nothing of a CRS, and count only if the user has named one.
    pub fn find<'a>(headings: impl Iterator<Item = &'a str>, crs_is_given: bool) -> Self {
        let headings: Vec<String> = headings.map(plain).collect();
        let find = |spellings: &[&str]| {
            spellings.iter().find_map(|spelling| headings.iter().position(|h| h == spelling))
        };
        let pair = |x, y| Some([find(x)?, find(y)?]);
        let projected = pair(EASTING, NORTHING).filter(|_| crs_is_given);
        let point = pair(LONGITUDE, LATITUDE).or(projected);
        let geojson = find(GEOJSON_TEXT).filter(|_| point.is_none());
        Self { text: find(GEOMETRY_TEXT).or(geojson), point }
    }

    /// The axis of the coordinates in the field with this index, if it has any.
    #[inline]
    pub fn axis_of(self, index: usize) -> Option<usize> {
        self.point?.iter().position(|field| *field == index)
    }
}

/// Whether text that is no number to a column, such as `048.5` or `48°30'N`, is a coordinate.
pub fn is_coordinate(text: &str) -> bool {
    text.trim().parse::<f64>().is_ok() || degrees::parse(text).is_some()
}

/// A coordinate that is no plain number.
pub fn angle(text: &str, axis: usize) -> Result<f64, ParseError> {
    let cause = match degrees::parse(text) {
        Some((angle, named)) if named.is_none_or(|named| named == axis) => return Ok(angle),
        Some(_) => ["expected a longitude", "expected a latitude"][axis],
        None => "expected a coordinate",
    };
    Err(ParseError::new(format!("{cause}, found {}", excerpt(text))).help(SKIP_HELP))
}

/// Reads values that are whole geometries.
pub struct GeometryReader {
    pub wkb: Vec<u8>,
    members: CrsMembers,
    crs_is_given: bool,
    last_srid: Option<i32>,
}

impl GeometryReader {
    pub fn new(crs_is_given: bool) -> Self {
        Self {
            wkb: Vec::new(),
            members: CrsMembers::new(crs_is_given),
            crs_is_given,
            last_srid: None,
        }
    }

    /// Puts the geometry in [`Self::wkb`], and gives its CRS unless that is known to be an earlier one's.
    pub fn read(&mut self, text: &str) -> Result<Option<Crs>, ParseError> {
        self.wkb.clear();
        let srid = if text.trim_ascii_start().starts_with('{') {
            let mut json = Json::new(text, 0);
            let member = read_next(&mut json, &mut self.wkb)?;
            json.expect_end()?;
            if let Some(member) = member.filter(|member| *member != "null") {
                return self.members.read_if_new(member);
            }
            (!self.crs_is_given).then_some(4326)
        } else {
            craton_geometry::text::read(text, &mut self.wkb)?
        };
        if std::mem::replace(&mut self.last_srid, srid) == srid {
            return Ok(None);
        }
        Ok(srid.and_then(|srid| Crs::from_srid(srid.into())))
    }

    /// Notes the size and the CRS of `text`. If it is faulty, only a query that reads it fails.
    pub fn survey(&mut self, text: &str, survey: &mut Survey) {
        if let Ok(crs) = self.read(text) {
            survey.geometry_bytes += self.wkb.len() as u64;
            crs.iter().for_each(|crs| survey.declare(crs));
        }
    }

    /// Appends `text` to the geometry column of a table that has `columns`.
    pub fn append(
        &mut self,
        text: &str,
        columns: &Columns,
        builder: &mut Builder,
    ) -> Result<(), ParseError> {
        let found = self.read(text).map_err(|fault| fault.help(SKIP_HELP))?;
        if let Some(found) = found.filter(|found| Some(found) != columns.crs.as_ref()) {
            let found = found.srid().map_or(found.to_string(), |srid| format!("SRID {srid}"));
            let Some(crs) = &columns.crs else {
                return Err(ParseError::misfit(format!(
                    "found {found} where the sampled rows have none"
                )));
            };
            return Err(ParseError::new(format!("found {found} in a column of {crs}"))
                .help("a column has one CRS: keep the rows of each SRID in a file of their own"));
        }
        builder.append_wkb(&self.wkb);
        Ok(())
    }
}

/// Adds the geometry, if every file has one of the same form in the fields that `fields` gives.
pub fn add<L>(
    columns: &mut Columns,
    files: &[Surveyed<'_, L>],
    fields: impl Fn(&L) -> GeometryFields,
    survey: &Survey,
    options: &ReadOptions,
) -> Result<()> {
    columns.crs_is_given = options.crs.is_some();
    let text = SourceFile::of(files, |layout| fields(layout).text);
    let x = SourceFile::of(files, |layout| fields(layout).point.map(|[x, _]| x));
    let y = SourceFile::of(files, |layout| fields(layout).point.map(|[_, y]| y));
    let point = x.zip(y).filter(|(x, y)| x.may_be_ordinate() && y.may_be_ordinate());
    let is_geometry = |text: &SourceFile| {
        let has_usual_heading = text.name.is_none_or(|name| !GEOJSON_TEXT.contains(&&*plain(name)));
        survey.geometry_bytes > 0 || (text.is_blank() && point.is_none() && has_usual_heading)
    };
    if text.is_some_and(|text| is_geometry(&text)) {
        let declared = files.iter().flat_map(|f| f.survey.crs.iter().map(|crs| (f.name, crs)));
        // An SRID that differs from the given CRS is refused when it is read, with its line.
        columns.crs =
            if columns.crs_is_given { options.crs.clone() } else { common_crs(declared)? };
        add_parsed(columns, survey);
    } else if let Some((x, y)) = point {
        columns.crs = Some(options.crs.clone().unwrap_or_else(Crs::lon_lat));
        let found = [x.hemispheres(columns, survey, 0), y.hemispheres(columns, survey, 1)];
        // One column that merely follows a coordinate may be a region, or the side of a street.
        let is_pair = found.iter().all(Option::is_some);
        columns.hemispheres = found.map(|it| it.filter(|it| is_pair || it.is_named));
        columns.point = Some([x.ordinate_column(columns, 0), y.ordinate_column(columns, 1)]);
        columns.make_room_for_geometry();
    }
    Ok(())
}

/// The geometry takes the place of a column of its own name, and stands beside one of any other.
fn add_parsed(columns: &mut Columns, survey: &Survey) {
    let is_replaced = |column: &Column| column.name.eq_ignore_ascii_case(GEOMETRY);
    let geometry = Column {
        name: GEOMETRY.to_owned(),
        origin: Origin::Geometry,
        column_type: ColumnType::Geometry,
        shape: None,
        heap_bytes: survey.geometry_bytes,
    };
    let replaced = columns.list.iter().position(is_replaced);
    if let Some(index) = replaced {
        columns.list.remove(index);
    }
    columns.make_room_for_geometry();
    columns.list.insert(replaced.unwrap_or(columns.list.len()), geometry);
}

/// A column of letters or words, such as `W` or `West`, that give an ordinate its sign.
#[derive(Debug, Clone)]
pub struct Hemispheres {
    pub index: usize,
    /// Whether its heading says what it is.
    is_named: bool,
    /// What to say of its other values.
    pub warning: Option<String>,
}

/// The fields that play one part in all the files.
struct SourceFile<'a> {
    /// Their heading, if it is the same in every file.
    name: Option<&'a str>,
    seen: Seen,
}

impl<'a> SourceFile<'a> {
    fn of<L>(files: &'a [Surveyed<'_, L>], part: impl Fn(&L) -> Option<usize>) -> Option<Self> {
        let mut names = Vec::new();
        let mut seen = Seen::default();
        // A file with no rows, such as `[]`, has no headings either.
        for file in files.iter().filter(|file| !file.survey.seen.is_empty()) {
            let index = part(file.layout)?;
            names.push(file.survey.names.get(index));
            seen.merge(&file.survey.seen[index]);
        }
        names.dedup();
        Some(Self { name: Some(*names.first()?).filter(|_| names.len() == 1), seen })
    }

    fn is_blank(&self) -> bool {
        self.seen.forms().next().is_none()
    }

    fn may_be_ordinate(&self) -> bool {
        self.seen.is_empty()
            || self.seen.forms().any(|form| matches!(form, Form::Number(_) | Form::Degrees))
    }

    /// The column of letters such as `N` and `S` that gives this ordinate its sign. Its heading says
    /// so, or else it follows the ordinate's own column.
    fn hemispheres(&self, columns: &Columns, survey: &Survey, axis: u8) -> Option<Hemispheres> {
        let name = self.name?;
        let stem: String = plain(name).chars().take(3).collect();
        let own = Form::Hemisphere(axis);
        let other = Form::Hemisphere(1 - axis);
        let candidates = columns.list.iter().enumerate().filter_map(|(index, column)| {
            let Origin::Named(place) = column.origin else { return None };
            let seen = &survey.seen[place];
            let has = |wanted: Form| seen.forms().any(|form| form == wanted);
            let heading = plain(&column.name);
            let is_named = heading.starts_with(stem.as_str())
                || heading.starts_with("hemi")
                || ["ns", "ew"].contains(&heading.as_str());
            let is_next = index > 0 && columns.list[index - 1].name == name;
            if !(has(own) && (is_named || (is_next && !has(other)))) {
                return None;
            }
            let stray = seen.tallies.iter().find(|tally| tally.form != own && !tally.form.is_gap());
            let warning = stray.map(|tally| {
                format!(
                    "column {}: values such as {} name no hemisphere, so in their rows {name} keeps its sign\n\
                     help: if that is wrong, build the point with ST_Point and CASE",
                    column.name,
                    excerpt(&tally.example)
                )
            });
            Some(Hemispheres { index, is_named, warning })
        });
        candidates.min_by_key(|candidate| !candidate.is_named)
    }

    /// The index of a column of numbers for this ordinate. Where the table's own column will not
    /// do, a hidden one is added, which reports the value that is no coordinate.
    fn ordinate_column(&self, columns: &mut Columns, axis: usize) -> usize {
        let shown = columns.list.iter().position(|column| {
            Some(column.name.as_str()) == self.name
                && matches!(column.column_type, ColumnType::Integer | ColumnType::Double)
        });
        shown.unwrap_or_else(|| {
            columns.list.push(Column {
                name: columns.free_name(["geometry_x", "geometry_y"][axis]),
                origin: Origin::Ordinate(axis),
                column_type: ColumnType::Double,
                shape: None,
                heap_bytes: 0,
            });
            columns.list.len() - 1
        })
    }
}

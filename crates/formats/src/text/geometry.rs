//! Finding the geometry of a CSV or plain JSON table by its column headings.

use craton_geometry::geojson::{Json, read_next};
use craton_types::Crs;
use datafusion::common::Result;

use super::batch::Builder;
use super::columns::{Column, ColumnBinding, ColumnType, Columns, GEOMETRY, common_crs};
use super::crs_member::CrsMembers;
use super::degrees;
use super::inference::InferredSchema;
use super::layout::InferredFile;
use super::profile::{ColumnProfile, LexicalForm};
use crate::error::{ParseError, excerpt};
use crate::options::ReadOptions;

pub const SKIP_HELP: &str =
    "to set bad rows aside, use read(..., on_error => 'skip', rejects => 'bad.csv')";

// Headings in order of preference, in lower case and with only their letters and digits.
const GEOMETRY_TEXT: &[&str] = &[GEOMETRY, "wkt", "geom", "thegeom"];
/// Longitude and latitude columns take precedence over these, since Earth Engine's `.geo` is often
/// blank beside them.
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
        let projected = if crs_is_given { pair(EASTING, NORTHING) } else { None };
        let point = pair(LONGITUDE, LATITUDE).or(projected);
        let geojson = if point.is_none() { find(GEOJSON_TEXT) } else { None };
        Self { text: find(GEOMETRY_TEXT).or(geojson), point }
    }

    /// The axis of the coordinates in the field with this index, if it has any.
    #[inline]
    pub fn axis_of(self, index: usize) -> Option<usize> {
        self.point?.iter().position(|field| *field == index)
    }
}

/// Whether `text` is a coordinate, even one that would not be inferred as a number, such as `048.5`
/// or `48°30'N`.
pub fn is_coordinate(text: &str) -> bool {
    text.trim().parse::<f64>().is_ok() || degrees::parse(text).is_some()
}

/// Parses a coordinate that is not a plain number, such as `48°30'N`.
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

    /// Parses a geometry into [`Self::wkb`]. Gives its CRS, unless that is known to repeat the
    /// previous geometry's.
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

    /// Adds the size and the CRS of the geometry `text` to `inferred`. An invalid one is ignored
    /// here, so that only a query that reads it fails.
    pub fn infer(&mut self, text: &str, inferred: &mut InferredSchema) {
        if let Ok(crs) = self.read(text) {
            inferred.geometry_bytes += self.wkb.len() as u64;
            crs.iter().for_each(|crs| inferred.declare(crs));
        }
    }

    /// Appends `text` to the geometry column of a table that has `columns`.
    pub fn append(
        &mut self,
        text: &str,
        columns: &Columns,
        builder: &mut Builder,
    ) -> Result<(), ParseError> {
        let found = self.read(text).map_err(|error| error.help(SKIP_HELP))?;
        if let Some(found) = found.filter(|found| Some(found) != columns.crs.as_ref()) {
            let found = found.srid().map_or(found.to_string(), |srid| format!("SRID {srid}"));
            let Some(crs) = &columns.crs else {
                return Err(ParseError::mismatch(format!(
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

/// Adds the geometry column, if every file has the same kind of geometry fields. `fields` gives
/// those of a file.
pub fn add<L>(
    columns: &mut Columns,
    files: &[InferredFile<'_, L>],
    fields: impl Fn(&L) -> GeometryFields,
    inferred: &InferredSchema,
    options: &ReadOptions,
) -> Result<()> {
    columns.crs_is_given = options.crs.is_some();
    let text = CandidateColumn::of(files, |layout| fields(layout).text);
    let x = CandidateColumn::of(files, |layout| fields(layout).point.map(|[x, _]| x));
    let y = CandidateColumn::of(files, |layout| fields(layout).point.map(|[_, y]| y));
    let point = x.zip(y).filter(|(x, y)| x.may_be_ordinate() && y.may_be_ordinate());
    let is_geometry = |text: &CandidateColumn| {
        let has_usual_heading = text.name.is_none_or(|name| !GEOJSON_TEXT.contains(&&*plain(name)));
        inferred.geometry_bytes > 0 || (text.is_blank() && point.is_none() && has_usual_heading)
    };
    if text.is_some_and(|text| is_geometry(&text)) {
        let declared = files.iter().flat_map(|f| f.inferred.crs.iter().map(|crs| (f.name, crs)));
        // An SRID that differs from the given CRS is refused when it is read, with its line.
        columns.crs =
            if columns.crs_is_given { options.crs.clone() } else { common_crs(declared)? };
        add_parsed(columns, inferred);
    } else if let Some((x, y)) = point {
        columns.crs = Some(options.crs.clone().unwrap_or_else(Crs::lon_lat));
        let found = [x.hemispheres(columns, inferred, 0), y.hemispheres(columns, inferred, 1)];
        // A lone column that merely follows a coordinate may be a region or the side of a street,
        // so it needs a partner or a telling heading.
        let is_pair = found.iter().all(Option::is_some);
        columns.hemispheres = found.map(|it| it.filter(|it| is_pair || it.is_named));
        columns.point = Some([x.ordinate_column(columns, 0), y.ordinate_column(columns, 1)]);
        columns.make_room_for_geometry();
    }
    Ok(())
}

/// Adds a column of parsed geometries. It replaces a text column named `geometry`; one with any
/// other name stays beside it.
fn add_parsed(columns: &mut Columns, inferred: &InferredSchema) {
    let is_replaced = |column: &Column| column.name.eq_ignore_ascii_case(GEOMETRY);
    let geometry = Column {
        name: GEOMETRY.to_owned(),
        binding: ColumnBinding::Geometry,
        column_type: ColumnType::Geometry,
        nested_type: None,
        heap_bytes: inferred.geometry_bytes,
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
    /// Whether the heading shows that the column holds hemispheres.
    is_named: bool,
    /// A warning about its values that name no hemisphere.
    pub warning: Option<String>,
}

/// The fields that have one role, such as longitude, in all the files of a table.
struct CandidateColumn<'a> {
    /// Their heading, if it is the same in every file.
    name: Option<&'a str>,
    profile: ColumnProfile,
}

impl<'a> CandidateColumn<'a> {
    fn of<L>(files: &'a [InferredFile<'_, L>], part: impl Fn(&L) -> Option<usize>) -> Option<Self> {
        let mut names = Vec::new();
        let mut profile = ColumnProfile::default();
        // A file with no rows, such as `[]`, has no headings either.
        for file in files.iter().filter(|file| !file.inferred.profiles.is_empty()) {
            let index = part(file.layout)?;
            names.push(file.inferred.names.get(index));
            profile.merge(&file.inferred.profiles[index]);
        }
        names.dedup();
        let first = *names.first()?;
        Some(Self { name: (names.len() == 1).then_some(first), profile })
    }

    fn is_blank(&self) -> bool {
        self.profile.forms().next().is_none()
    }

    fn may_be_ordinate(&self) -> bool {
        self.profile.is_empty()
            || self
                .profile
                .forms()
                .any(|form| matches!(form, LexicalForm::Number(_) | LexicalForm::Degrees))
    }

    /// Finds the column of letters such as `N` and `S` that gives this ordinate its sign. Either
    /// its heading says so, or it comes right after the ordinate's column.
    fn hemispheres(
        &self,
        columns: &Columns,
        inferred: &InferredSchema,
        axis: u8,
    ) -> Option<Hemispheres> {
        let name = self.name?;
        let stem: String = plain(name).chars().take(3).collect();
        let own = LexicalForm::Hemisphere(axis);
        let other = LexicalForm::Hemisphere(1 - axis);
        let candidates = columns.list.iter().enumerate().filter_map(|(index, column)| {
            let ColumnBinding::Named(name_index) = column.binding else { return None };
            let profile = &inferred.profiles[name_index];
            let has = |wanted: LexicalForm| profile.forms().any(|form| form == wanted);
            let heading = plain(&column.name);
            let is_named = heading.starts_with(stem.as_str())
                || heading.starts_with("hemi")
                || ["ns", "ew"].contains(&heading.as_str());
            let is_next = index > 0 && columns.list[index - 1].name == name;
            if !(has(own) && (is_named || (is_next && !has(other)))) {
                return None;
            }
            let stray = profile.tallies.iter().find(|tally| tally.form != own && !tally.form.is_null_marker());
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

    /// The index of a numeric column for this ordinate. If the visible column is not numeric, a
    /// hidden one is added, whose parser reports any value that is not a coordinate.
    fn ordinate_column(&self, columns: &mut Columns, axis: usize) -> usize {
        let shown = columns.list.iter().position(|column| {
            Some(column.name.as_str()) == self.name
                && matches!(column.column_type, ColumnType::Integer | ColumnType::Double)
        });
        shown.unwrap_or_else(|| {
            columns.list.push(Column {
                name: columns.free_name(["geometry_x", "geometry_y"][axis]),
                binding: ColumnBinding::Ordinate(axis),
                column_type: ColumnType::Double,
                nested_type: None,
                heap_bytes: 0,
            });
            columns.list.len() - 1
        })
    }
}

//! The geometry that a file's headers make plain.

use craton_functions::Crs;
use datafusion::common::Result;

use super::notation::Notation;
use super::{Csv, Header};
use crate::options::ReadOptions;
use crate::text::columns::{Column, ColumnType, Columns, GEOMETRY, Origin, common_crs};
use crate::text::fault::Fault;
use crate::text::layout::Surveyed;
use crate::text::survey::{Seen, Survey};

// Headings in order of preference, in lower case and with only their letters and digits.
const GEOMETRY_TEXT: &[&str] = &[GEOMETRY, "wkt", "geom", "thegeom"];
const LONGITUDE: &[&str] = &["longitude", "lon", "lng", "long", "decimallongitude"];
const LATITUDE: &[&str] = &["latitude", "lat", "decimallatitude"];
const EASTING: &[&str] = &["x", "easting"];
const NORTHING: &[&str] = &["y", "northing"];

/// The indices of the fields that may hold a row's geometry.
#[derive(Debug, Clone, Copy)]
pub struct GeometryFields {
    /// WKT or hexadecimal WKB.
    pub text: Option<usize>,
    pub point: Option<[usize; 2]>,
}

impl GeometryFields {
    /// Headings such as `x` and `y` say nothing of a CRS, and count only if the user has named one.
    pub fn find(headers: &[Header], crs_is_given: bool) -> Self {
        let plain = |header: &Header| {
            header.name.to_lowercase().replace(|c: char| !c.is_alphanumeric(), "")
        };
        let headings: Vec<String> = headers.iter().map(plain).collect();
        let find = |spellings: &[&str]| {
            spellings.iter().find_map(|spelling| headings.iter().position(|h| h == spelling))
        };
        let pair = |x, y| Some([find(x)?, find(y)?]);
        let projected = pair(EASTING, NORTHING).filter(|_| crs_is_given);
        Self { text: find(GEOMETRY_TEXT), point: pair(LONGITUDE, LATITUDE).or(projected) }
    }
}

/// Fails if most of `values` cannot be latitudes. A few may be marks for gaps, such as -999.
pub fn check_latitudes(values: &[&str], notation: Notation) -> Result<(), Fault> {
    let is_beyond = |text: &&&str| notation.value(text).as_double().is_some_and(|y| y.abs() > 90.0);
    let beyond: Vec<_> = values.iter().filter(is_beyond).collect();
    if 2 * beyond.len() <= values.len() {
        return Ok(());
    }
    let help = "name the CRS, as in read(..., crs => 'EPSG:27700'); if the two columns are swapped, \
                give 'EPSG:4326' and use ST_FlipCoordinates(geometry)";
    Err(Fault::new(format!("most values, such as {}, are no latitudes", beyond[0])).help(help))
}

/// Adds the geometry, if every file has one of the same form.
pub fn add(
    columns: &mut Columns,
    files: &[Surveyed<'_, Csv>],
    survey: &Survey,
    options: &ReadOptions,
) -> Result<()> {
    columns.crs_is_given = options.crs.is_some();
    let text = Source::of(files, |fields| fields.text);
    let x = Source::of(files, |fields| fields.point.map(|[x, _]| x));
    let y = Source::of(files, |fields| fields.point.map(|[_, y]| y));
    let point = x.zip(y).filter(|(x, y)| x.may_be_ordinate() && y.may_be_ordinate());
    let is_geometry =
        |text: &Source| survey.geometry_bytes > 0 || (text.seen.is_empty() && point.is_none());
    if text.is_some_and(|text| is_geometry(&text)) {
        let declared = files.iter().flat_map(|f| f.survey.crs.iter().map(|crs| (f.name, crs)));
        // An SRID that differs from the given CRS is refused when it is read, with its line.
        columns.crs =
            if columns.crs_is_given { options.crs.clone() } else { common_crs(declared)? };
        add_parsed(columns, survey);
    } else if let Some((x, y)) = point {
        columns.crs = Some(options.crs.clone().unwrap_or_else(Crs::lon_lat));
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
        heap_bytes: survey.geometry_bytes,
    };
    let replaced = columns.list.iter().position(is_replaced);
    if let Some(index) = replaced {
        columns.list.remove(index);
    }
    columns.make_room_for_geometry();
    columns.list.insert(replaced.unwrap_or(columns.list.len()), geometry);
}

/// The fields that play one part in all the files.
struct Source<'a> {
    /// Their heading, if it is the same in every file.
    name: Option<&'a str>,
    seen: Seen,
}

impl<'a> Source<'a> {
    fn of(
        files: &[Surveyed<'a, Csv>],
        part: impl Fn(GeometryFields) -> Option<usize>,
    ) -> Option<Self> {
        let (mut names, mut seen) = (Vec::new(), Seen::default());
        for file in files {
            let index = part(file.layout.geometry)?;
            names.push(file.layout.headers[index].name.as_str());
            seen.merge(*file.survey.seen.get(index)?);
        }
        names.dedup();
        Some(Self { name: names.first().copied().filter(|_| names.len() == 1), seen })
    }

    fn may_be_ordinate(&self) -> bool {
        self.seen.has_numbers() || self.seen.is_empty()
    }

    /// The index of a column of numbers for this ordinate. Where the table's own column will not
    /// do, a hidden one is added, which reports the value that is no number.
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
                heap_bytes: 0,
            });
            columns.list.len() - 1
        })
    }
}

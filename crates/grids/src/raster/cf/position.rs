//! Where the cells of a variable lie: their CRS, and the x and y of each centre in its units.

use std::ops::Range;
use std::sync::Arc;

use craton_gdal::Dataset;
use craton_storage::StoredFile;
use craton_types::Crs;
use datafusion::arrow::array::Float64Array;
use datafusion::common::Result;

use super::attributes::Attributes;
use super::axis::Unit;
use super::{Contents, MAX_KEPT_VALUES, Values, Variable};
use crate::raster::open::{crs_of, start_log};

/// A false easting or northing of more kilometres than this was meant in metres.
const MAX_FALSE_ORIGIN: f64 = 50_000.0;

#[derive(Debug)]
pub(crate) struct Position {
    pub crs: Option<Crs>,
    /// x and y.
    pub ordinates: [Ordinate; 2],
}

/// The x or the y of every cell.
#[derive(Debug)]
pub(crate) struct Ordinate {
    /// The indices of the dimensions along which it changes.
    pub(super) along: Vec<usize>,
    source: OrdinateSource,
}

#[derive(Debug)]
enum OrdinateSource {
    Stored {
        variable: Box<Variable>,
        /// What a value is multiplied by, and what is then added, to be in the units of the CRS.
        conversion: [f64; 2],
        /// All the converted values.
        kept: Option<Float64Array>,
    },
    /// Its value at the first cell, and its step in each of the last two dimensions.
    Linear(f64, [f64; 2]),
}

/// What the grid mapping of a variable says, beyond the CRS that GDAL makes of it.
#[derive(Default)]
struct Mapping {
    /// The CRS of a grid with a rotated pole.
    rotated: Option<String>,
    satellite_height: Option<f64>,
    /// In the units of the coordinates, as CF has it. GDAL takes it to be in those of the CRS.
    false_origin: [f64; 2],
    geotransform: Option<[f64; 6]>,
}

impl Mapping {
    fn read(attributes: Attributes<'_>) -> Self {
        let rotated = || {
            let latitude = attributes.number("grid_north_pole_latitude")?;
            let longitude = attributes.number("grid_north_pole_longitude")? + 180.0;
            let turn = attributes.number("north_pole_grid_longitude").unwrap_or(0.0);
            Some(format!(
                "+proj=ob_tran +o_proj=longlat +o_lon_p={turn} +o_lat_p={latitude} \
                 +lon_0={longitude} +datum=WGS84"
            ))
        };
        let has_wkt =
            ["crs_wkt", "spatial_ref"].iter().any(|name| !attributes.text(name).is_empty());
        let false_origin = ["false_easting", "false_northing"].map(|name| {
            attributes
                .number(name)
                .filter(|it| !has_wkt && it.abs() < MAX_FALSE_ORIGIN)
                .unwrap_or(0.0)
        });
        Self {
            rotated: rotated(),
            satellite_height: attributes.number("perspective_point_height"),
            false_origin,
            geotransform: attributes.numbers("GeoTransform").try_into().ok(),
        }
    }

    /// What brings a coordinate in `unit` to the units of `crs`.
    fn conversion(&self, unit: Unit, axis: usize, crs: Option<&Crs>) -> [f64; 2] {
        let projection = crs.filter(|crs| !crs.is_geographic() && self.rotated.is_none());
        let metres = || projection.and_then(|crs| Some(crs.to_gdal().ok()?.linear_unit()));
        match (unit, self.satellite_height) {
            (Unit::Length(own), _) => {
                let scale = metres().map_or(1.0, |theirs| own / theirs);
                // The two feet differ by less than this, and files say "feet" for either.
                if (scale - 1.0).abs() < 1e-5 {
                    return [1.0, 0.0];
                }
                [scale, self.false_origin[axis] * (1.0 - scale)]
            }
            (Unit::Angle(degrees), Some(height)) if projection.is_some() => {
                [degrees.to_radians() * height / metres().unwrap_or(1.0), 0.0]
            }
            (Unit::Angle(degrees), _) => [degrees, 0.0],
            (Unit::Unknown, _) => [1.0, 0.0],
        }
    }
}

impl Position {
    /// The position of `variable`, on the axes of its own grid where the CRS of those is known.
    /// `given` replaces the file's CRS.
    pub(super) fn on_own_grid(
        file: &Contents<'_>,
        variable: &Variable,
        given: Option<&Crs>,
    ) -> Result<Option<Self>> {
        Self::find(file, variable, given, false)
    }

    /// As [`Self::on_own_grid`], but a grid with a rotated pole gives its true longitudes and
    /// latitudes if the file has them.
    pub fn for_table(
        file: &Contents<'_>,
        variable: &Variable,
        given: Option<&Crs>,
    ) -> Result<Option<Self>> {
        Self::find(file, variable, given, given.is_none())
    }

    fn find(
        file: &Contents<'_>,
        variable: &Variable,
        given: Option<&Crs>,
        unrotates: bool,
    ) -> Result<Option<Self>> {
        let _log = start_log(file.dataset.gdal());
        let mapping = file.referred(variable, &variable.grid_mapping).map(|mapping| {
            mapping.with_array(file.stored, &file.dataset, |it| Ok(Mapping::read(Attributes(it))))
        });
        let mapping = mapping.transpose()?.unwrap_or_default();
        let [geographic, projected] = [true, false].map(|is_geographic| {
            let along = |axis| coordinate(file, variable, axis, is_geographic);
            Some([along(0)?, along(1)?])
        });
        let crs = match (given, &mapping.rotated) {
            (Some(given), _) => Some(given.clone()),
            (None, Some(rotated)) => Crs::parse(rotated)?,
            (None, None) => declared_crs(file, variable, geographic.is_none())?,
        };
        let is_rotated = mapping.rotated.is_some();
        let has_longitudes = !is_rotated && crs.as_ref().is_some_and(Crs::is_geographic);
        let (coordinates, crs) = match (geographic, projected) {
            (Some(pair), _) if has_longitudes => (pair, crs),
            (Some(pair), _) if is_rotated && unrotates => (pair, Some(Crs::lon_lat())),
            (None, Some(pair)) => (pair, crs),
            (Some(_), Some(pair)) if crs.is_some() => (pair, crs),
            (Some(pair), _) => (pair, given.cloned().or(Some(Crs::lon_lat()))),
            (None, None) => {
                let linear = mapping.geotransform.and_then(|terms| linear(file, variable, terms));
                return Ok(linear.map(|ordinates| Self { crs, ordinates }));
            }
        };
        let ordinate = |axis: usize| {
            let own = coordinates[axis];
            let unit = own.axis.map_or(Unit::Unknown, |axis| axis.unit);
            Ordinate::stored(file, own, variable, mapping.conversion(unit, axis, crs.as_ref()))
        };
        let ordinates = [ordinate(0)?, ordinate(1)?];
        Ok(Some(Self { crs, ordinates }))
    }
}

/// The best of the variables that could be one axis of `variable`.
fn coordinate<'a>(
    file: &'a Contents<'_>,
    variable: &Variable,
    index: usize,
    is_geographic: bool,
) -> Option<&'a Variable> {
    let fits = |other: &&Variable| {
        other.axis.is_some_and(|axis| axis.index == index && axis.is_geographic == is_geographic)
            && other.dimensions_in(variable).is_some()
    };
    let rank = |other: &&Variable| {
        let is_listed = variable.coordinates.iter().any(|name| other.is_named(name));
        (!other.is_coordinate(), !is_listed)
    };
    file.around(variable).into_iter().filter(fits).min_by_key(rank)
}

/// With `looks_further`, the conventions of single producers that only GDAL's rasters know count too.
fn declared_crs(
    file: &Contents<'_>,
    variable: &Variable,
    looks_further: bool,
) -> Result<Option<Crs>> {
    let mut reference = file.array(variable).and_then(|array| array.spatial_ref());
    if reference.is_none() && looks_further && variable.shape.len() > 1 {
        reference = file.as_gdal_raster(&variable.path).and_then(|it| it.spatial_ref());
    }
    Ok(reference.as_ref().map(crs_of).transpose()?.flatten())
}

/// Whether GDAL wrote the file, and so stored its rows from the bottom up.
pub(super) fn is_bottom_up(file: &Contents<'_>) -> bool {
    file.driver == "netCDF" && file.global("GDAL").is_some()
}

/// The ordinates that GDAL's six terms give to the last two dimensions of `variable`.
fn linear(file: &Contents<'_>, variable: &Variable, terms: [f64; 6]) -> Option<[Ordinate; 2]> {
    let rows = variable.shape.len().checked_sub(2)?;
    let (first_row, direction) =
        if is_bottom_up(file) { (variable.shape[rows].1 as f64 - 0.5, -1.0) } else { (0.5, 1.0) };
    Some([0, 3].map(|at| {
        let [corner, across, down] = [terms[at], terms[at + 1], terms[at + 2]];
        let first = corner + 0.5 * across + first_row * down;
        Ordinate {
            along: vec![rows, rows + 1],
            source: OrdinateSource::Linear(first, [direction * down, across]),
        }
    }))
}

impl Ordinate {
    fn stored(
        file: &Contents<'_>,
        own: &Variable,
        placed: &Variable,
        conversion: [f64; 2],
    ) -> Result<Self> {
        let mut kept = None;
        if own.shape.len() == 1 && own.cells() <= MAX_KEPT_VALUES {
            let numbers = own.read_numbers(file.stored, &file.dataset, &own.whole())?;
            kept = Some(converted(numbers, conversion));
        }
        Ok(Self {
            along: own.dimensions_in(placed).unwrap_or_default(),
            source: OrdinateSource::Stored { variable: Box::new(own.clone()), conversion, kept },
        })
    }

    /// Its values in a block of the placed variable. `None` if that needs `dataset`, and there is none.
    pub fn values(
        &self,
        stored: &StoredFile,
        dataset: Option<&Dataset>,
        ranges: &[Range<usize>],
    ) -> Result<Option<Values>> {
        let own: Vec<_> = self.along.iter().map(|dimension| ranges[*dimension].clone()).collect();
        let numbers = match (&self.source, dataset) {
            (OrdinateSource::Stored { kept: Some(all), .. }, _) => {
                all.slice(own[0].start, own[0].len())
            }
            (_, None) => return Ok(None),
            (OrdinateSource::Stored { variable, conversion, .. }, Some(dataset)) => {
                converted(variable.read_numbers(stored, dataset, &own)?, *conversion)
            }
            (OrdinateSource::Linear(first, [down, across]), _) => {
                let row = |row: usize| {
                    own[1]
                        .clone()
                        .map(move |column| first + row as f64 * down + column as f64 * across)
                };
                Float64Array::from_iter_values(own[0].clone().flat_map(row))
            }
        };
        Ok(Some(Values { array: Arc::new(numbers), along: self.along.clone() }))
    }

    /// The two ends of each cell, if it has one dimension and the file gives those.
    pub(super) fn bounds(&self, file: &Contents<'_>) -> Result<Option<Vec<[f64; 2]>>> {
        let OrdinateSource::Stored { variable, conversion, .. } = &self.source else {
            return Ok(None);
        };
        let fits = |bounds: &&Variable| {
            bounds.band.is_some()
                && matches!((&variable.shape[..], &bounds.shape[..]), ([own], [same, (_, 2)]) if own == same)
        };
        let Some(bounds) = file.referred(variable, &variable.bounds).filter(fits) else {
            return Ok(None);
        };
        let ends = bounds.read_numbers(file.stored, &file.dataset, &bounds.whole())?;
        let ends: Vec<f64> =
            converted(ends, *conversion).iter().map(|end| end.unwrap_or(f64::NAN)).collect();
        Ok(Some(ends.as_chunks().0.to_vec()))
    }

    /// Its step in each of the last two dimensions, if the file states that.
    pub(super) fn steps(&self) -> Option<[f64; 2]> {
        match self.source {
            OrdinateSource::Linear(_, steps) => Some(steps),
            OrdinateSource::Stored { .. } => None,
        }
    }
}

fn converted(numbers: Float64Array, [scale, offset]: [f64; 2]) -> Float64Array {
    if [scale, offset] == [1.0, 0.0] { numbers } else { numbers.unary(|it| it * scale + offset) }
}

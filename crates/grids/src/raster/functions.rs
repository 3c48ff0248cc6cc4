//! `RS_Value`, `RS_ZonalStats` and `RS_ZonalStatsAll`.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};

use craton_functions::declare::{
    Call, ColumnOutput, Geometries, Integers, ResultType, Section, Texts, sql_function,
};
use craton_geometry::Geometry;
use craton_storage::{Format, Listing};
use craton_types::{AccessPolicy, QueryContext, Settings, query_error};
use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, BinaryViewArray, Float64Array, StructArray, UInt32Array,
};
use datafusion::arrow::compute::take;
use datafusion::arrow::datatypes::{DataType, Field, Fields};
use datafusion::common::{Result, exec_datafusion_err, exec_err};

use super::Raster;
use super::remote::wait_for;
use super::zonal::{Sampler, Totals};
use super::zones::ZoneTransform;

inventory::submit!(Section { module: module_path!(), title: "Rasters" });

const STATISTICS: [&str; 6] = ["count", "sum", "mean", "min", "max", "majority"];
/// One call keeps no more rasters open than this.
const MAX_OPEN: usize = 16;
/// Threads take zones this many at a time.
const ZONES_AT_ONCE: usize = 16;

/// The value of the pixel under a point, in band 1 by default. It is NULL outside the raster and on
/// no data. See [Values and zonal statistics](rasters.md#values-and-zonal-statistics).
#[sql_function(
    names("RS_Value"),
    columns,
    reads_files,
    example("RS_Value('examples/data/slope.asc', ST_Point(2.5, 0.5))", "6.0")
)]
fn rs_value(
    path: Texts,
    point: Geometries,
    band: Option<Integers>,
    call: &Call,
) -> Result<Float64Array> {
    let rows = Rows { paths: path, geometries: point, bands: band, statistics: None, call };
    Ok(rows.by_raster(|group| group.values())?.into())
}

/// One statistic of the pixels in a zone, each weighted by the share of it that the zone covers:
/// `'count'`, `'sum'`, `'mean'`, `'min'`, `'max'` or `'majority'`.
#[sql_function(
    names("RS_ZonalStats"),
    columns,
    reads_files,
    example(
        "RS_ZonalStats('examples/data/slope.asc', ST_MakeEnvelope(0, 0, 2, 2), 'mean')",
        "3.0"
    )
)]
fn rs_zonalstats(
    path: Texts,
    zone: Geometries,
    statistic: Texts,
    band: Option<Integers>,
    call: &Call,
) -> Result<Float64Array> {
    let rows =
        Rows { paths: path, geometries: zone, bands: band, statistics: Some(statistic), call };
    let values = rows.by_raster(|group| {
        let all = group.statistics(STATISTICS[group.statistic] == "majority")?;
        Ok(all.into_iter().map(|all| all[group.statistic]).collect())
    });
    Ok(values?.into())
}

/// All six statistics of `RS_ZonalStats`, from one reading of the pixels.
#[sql_function(
    names("RS_ZonalStatsAll"),
    columns,
    reads_files,
    example(
        "RS_ZonalStatsAll('examples/data/slope.asc', ST_MakeEnvelope(0, 0, 1.5, 1))['sum']",
        "6.5"
    )
)]
fn rs_zonalstatsall(
    path: Texts,
    zone: Geometries,
    band: Option<Integers>,
    call: &Call,
) -> Result<StatisticsColumn> {
    let rows = Rows { paths: path, geometries: zone, bands: band, statistics: None, call };
    rows.by_raster(|group| group.statistics(true)).map(StatisticsColumn)
}

/// The statistics of one zone, in the order of [`STATISTICS`].
type Statistics = [Option<f64>; 6];

fn statistics(Totals { count, sum, range, majority }: Totals) -> Statistics {
    let [min, max] = [0, 1].map(|end| range.map(|range| range[end]));
    [Some(count), Some(sum), range.map(|_| sum / count), min, max, majority]
}

/// A row without a count is NULL.
struct StatisticsColumn(Vec<Statistics>);

fn statistic_fields() -> Fields {
    STATISTICS.into_iter().map(|name| Field::new(name, DataType::Float64, true)).collect()
}

impl ColumnOutput for StatisticsColumn {
    const TYPE: ResultType = ResultType {
        name: "{count double, sum double, mean double, min double, max double, majority double}",
        data_type: |_| DataType::Struct(statistic_fields()),
    };

    fn into_array(self) -> Result<ArrayRef> {
        let column = |index: usize| {
            Arc::new(self.0.iter().map(|all| all[index]).collect::<Float64Array>()) as ArrayRef
        };
        let columns: Vec<_> = (0..STATISTICS.len()).map(column).collect();
        let nulls = columns[0].nulls().cloned();
        Ok(Arc::new(StructArray::new(statistic_fields(), columns, nulls)))
    }
}

/// The arguments of one batch. A column of one row is a constant.
struct Rows<'a> {
    paths: Texts,
    geometries: Geometries,
    bands: Option<Integers>,
    statistics: Option<Texts>,
    call: &'a Call,
}

/// The index in `column` of the value for `row`.
fn index_in(column: &dyn Array, row: usize) -> usize {
    if column.len() == 1 { 0 } else { row }
}

impl Rows<'_> {
    /// Applies `sample` to each group of rows that ask the same of one raster. A row with a NULL
    /// argument gives the default.
    fn by_raster<T: Clone + Default>(
        &self,
        sample: impl Fn(&Group<'_>) -> Result<Vec<T>>,
    ) -> Result<Vec<T>> {
        let call = self.call;
        let mut groups: BTreeMap<_, Vec<usize>> = BTreeMap::new();
        for row in 0..call.rows() {
            let mut arguments = (0..call.argument_count()).map(|position| call.array(position));
            if arguments.all(|column| column.is_valid(index_in(column, row))) {
                groups.entry(self.request(row)?).or_default().push(row);
            }
        }
        let open: &OpenRasters = call.state().get()?;
        let geometries = &self.geometries.0;
        let mut results = vec![T::default(); call.rows()];
        for ((path, band, statistic), rows) in groups {
            let sampler = open.sampler(path, QueryContext::of_options(call.options()).access())?;
            let indices = rows.iter().map(|row| index_in(geometries, *row) as u32);
            let wkb = take(geometries, &UInt32Array::from_iter_values(indices), None)?;
            let group = Group {
                transform: ZoneTransform::new(call.input_type().crs.as_ref(), &sampler.raster)?,
                sampler: &sampler,
                band: band.max(0) as usize,
                statistic,
                wkb: wkb.as_binary_view().clone(),
                settings: call.settings(),
            };
            for (row, result) in rows.into_iter().zip(sample(&group)?) {
                results[row] = result;
            }
        }
        Ok(results)
    }

    /// The path, the band and the index in [`STATISTICS`] that one row names.
    fn request(&self, row: usize) -> Result<(&str, i64, usize)> {
        fn text(Texts(column): &Texts, row: usize) -> &str {
            column.as_string_view().value(index_in(column, row))
        }
        let band = self.bands.as_ref().map_or(1, |bands| bands.0.value(index_in(&bands.0, row)));
        let name = self.statistics.as_ref().map_or("count", |names| text(names, row));
        let statistic = STATISTICS.iter().position(|known| known.eq_ignore_ascii_case(name));
        let statistic = statistic.ok_or_else(|| {
            let known = STATISTICS.join(", ");
            exec_datafusion_err!("there is no statistic {name}\nhelp: they are {known}")
        })?;
        Ok((text(&self.paths, row), band, statistic))
    }
}

/// The rows of a batch that name the same raster, band and statistic.
struct Group<'a> {
    sampler: &'a Sampler,
    transform: Option<ZoneTransform<'a>>,
    band: usize,
    statistic: usize,
    /// Their geometries, none of which is NULL.
    wkb: BinaryViewArray,
    settings: &'a Settings,
}

impl Group<'_> {
    fn values(&self) -> Result<Vec<Option<f64>>> {
        let moved = self.transform.as_ref().map(|it| it.way.geometries(&self.wkb)).transpose()?;
        let point =
            |bytes| Ok(Geometry::parse(bytes)?.expect_point()?.map(|point| point.position()));
        let points = moved.as_ref().unwrap_or(&self.wkb).iter().flatten().map(point);
        let points = points.collect::<craton_geometry::Result<Vec<_>>>().map_err(query_error)?;
        self.sampler.values(self.band, &points)
    }

    fn statistics(&self, with_majority: bool) -> Result<Vec<Statistics>> {
        let Self { sampler, transform, band, settings, .. } = self;
        let zones: Vec<&[u8]> = self.wkb.iter().flatten().collect();
        let chunks: Vec<_> = zones.chunks(ZONES_AT_ONCE).collect();
        // A remote read needs the runtime, which a thread that only waits for others would hold up.
        let pool = settings.pool.only_if(!sampler.raster.needs_runtime());
        let totals = pool.map(&chunks, |zones| {
            sampler.totals(
                *band,
                zones,
                transform.as_ref(),
                settings.invalid_geometry,
                with_majority,
            )
        });
        let totals = totals.into_iter().collect::<Result<Vec<_>>>()?;
        Ok(totals.into_iter().flatten().map(statistics).collect())
    }
}

/// The rasters that one call in one query has opened, by their paths.
#[derive(Default)]
struct OpenRasters(Mutex<BTreeMap<String, Arc<Sampler>>>);

impl OpenRasters {
    /// `path` may end in `#name` for one variable of a NetCDF or HDF file.
    fn sampler(&self, path: &str, access: AccessPolicy) -> Result<Arc<Sampler>> {
        let open = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(sampler) = open().get(path) {
            return Ok(Arc::clone(sampler));
        }
        let named =
            path.rsplit_once('#').filter(|(file, _)| Format::of_path(file) == Some(Format::Cube));
        let file = named.map_or(path, |(file, _)| file).to_owned();
        let variable = named.map(|(_, variable)| variable.to_owned());
        let raster = wait_for(async move {
            let listing = Listing::new(&[file], &access).await?;
            let [source] = &listing.sources[..] else {
                return exec_err!(
                    "{} is several files\nhelp: join them with gdalbuildvrt",
                    listing.name
                );
            };
            Raster::open(Arc::clone(&source.file), variable, None).await
        });
        let sampler = Arc::new(Sampler::new(raster?));
        let mut open = open();
        if open.len() == MAX_OPEN {
            open.clear();
        }
        Ok(Arc::clone(open.entry(path.to_owned()).or_insert(sampler)))
    }
}

//! `RS_Value`, `RS_ZonalStats` and `RS_ZonalStatsAll`.
//!
//! They open files, which the functions of the library never do, and so are declared apart from it.

use std::collections::BTreeMap;
use std::hash::{Hash, Hasher};
use std::sync::{Arc, Mutex, PoisonError};

use craton_geometry::Geometry;
use craton_storage::Listing;
use craton_types::{Crs, Edges, GeometryType, Settings, query_error, unwrap_wkb};
use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, BinaryViewArray, Float64Array, StructArray, UInt32Array,
};
use datafusion::arrow::compute::take;
use datafusion::arrow::datatypes::{DataType, Field, Fields, Int64Type};
use datafusion::common::{Result, exec_datafusion_err, exec_err, plan_err};
use datafusion::logical_expr::expr::ScalarFunction;
use datafusion::logical_expr::simplify::{ExprSimplifyResult, SimplifyContext};
use datafusion::logical_expr::{
    ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};

use super::Raster;
use super::remote::wait_for;
use super::zonal::{Sampler, Totals};
use super::zones::Placement;

const STATISTICS: [&str; 6] = ["count", "sum", "mean", "min", "max", "majority"];
/// One call keeps no more rasters open than this.
const MAX_OPEN: usize = 16;
/// Threads take zones this many at a time.
const ZONES_AT_ONCE: usize = 16;

/// The functions that read rasters.
pub fn raster_functions() -> Vec<ScalarUDF> {
    let function = |kind| {
        RasterFunction {
            kind,
            signature: Signature::user_defined(Volatility::Volatile),
            open: None,
        }
        .into()
    };
    [Kind::Value, Kind::Statistic, Kind::AllStatistics].map(function).into()
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
enum Kind {
    Value,
    Statistic,
    AllStatistics,
}

type Open = Mutex<BTreeMap<String, Arc<Sampler>>>;

struct RasterFunction {
    kind: Kind,
    signature: Signature,
    /// The rasters that one call in one query has opened.
    open: Option<Open>,
}

impl std::fmt::Debug for RasterFunction {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.name())
    }
}

impl PartialEq for RasterFunction {
    fn eq(&self, other: &Self) -> bool {
        (self.kind, self.open.is_some()) == (other.kind, other.open.is_some())
    }
}

impl Eq for RasterFunction {}

impl Hash for RasterFunction {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.kind.hash(state);
    }
}

fn statistic_fields() -> Fields {
    STATISTICS.into_iter().map(|name| Field::new(name, DataType::Float64, true)).collect()
}

fn statistics(Totals { count, sum, range, majority }: Totals) -> [Option<f64>; 6] {
    let [min, max] = [0, 1].map(|end| range.map(|range| range[end]));
    [Some(count), Some(sum), range.map(|_| sum / count), min, max, majority]
}

impl RasterFunction {
    /// `path` may end in `#name` for one variable of a NetCDF or HDF file.
    fn sampler(&self, path: &str) -> Result<Arc<Sampler>> {
        let own = Open::default();
        let open =
            || self.open.as_ref().unwrap_or(&own).lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(sampler) = open().get(path) {
            return Ok(Arc::clone(sampler));
        }
        let named = path.rsplit_once('#').filter(|(file, _)| {
            craton_storage::Format::of_path(file) == Some(craton_storage::Format::Cube)
        });
        let file = named.map_or(path, |(file, _)| file).to_owned();
        let variable = named.map(|(_, variable)| variable.to_owned());
        let raster = wait_for(async move {
            let listing = Listing::new(&[file]).await?;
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

    /// For each of `wkb`, none of which is NULL, its statistics. A value stands in the place of the first.
    fn sample(
        &self,
        sampler: &Sampler,
        band: usize,
        (wkb, crs): (&BinaryViewArray, Option<&Crs>),
        with_majority: bool,
        settings: Settings,
    ) -> Result<Vec<[Option<f64>; 6]>> {
        let placement = Placement::new(crs, &sampler.raster)?;
        if self.kind == Kind::Value {
            let moved = placement.map(|it| it.way.geometries(wkb)).transpose()?;
            let point =
                |bytes| Ok(Geometry::parse(bytes)?.expect_point()?.map(|point| point.position()));
            let points = moved
                .as_ref()
                .unwrap_or(wkb)
                .iter()
                .flatten()
                .map(point)
                .collect::<craton_geometry::Result<Vec<_>>>()
                .map_err(query_error)?;
            return Ok(sampler
                .values(band, &points)?
                .into_iter()
                .map(|value| [value; 6])
                .collect());
        }
        let shapes: Vec<&[u8]> = wkb.iter().flatten().collect();
        let chunks: Vec<_> = shapes.chunks(ZONES_AT_ONCE).collect();
        // A remote read needs the runtime, which a thread that only waits for others would hold up.
        let pool = settings.pool.only_if(!sampler.raster.needs_runtime());
        let totals = pool.map(&chunks, |zones| {
            sampler.totals(
                band,
                zones,
                placement.as_ref(),
                settings.invalid_geometry,
                with_majority,
            )
        });
        Ok(totals
            .into_iter()
            .collect::<Result<Vec<_>>>()?
            .into_iter()
            .flatten()
            .map(statistics)
            .collect())
    }
}

impl ScalarUDFImpl for RasterFunction {
    fn name(&self) -> &str {
        match self.kind {
            Kind::Value => "rs_value",
            Kind::Statistic => "rs_zonalstats",
            Kind::AllStatistics => "rs_zonalstatsall",
        }
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn coerce_types(&self, types: &[DataType]) -> Result<Vec<DataType>> {
        let geometry = types
            .get(1)
            .filter(|own| GeometryType::of(own).is_some_and(|it| it.edges == Edges::Planar));
        let named = (self.kind == Kind::Statistic).then_some(DataType::Utf8View);
        let mut wanted: Vec<_> = [DataType::Utf8View]
            .into_iter()
            .chain(geometry.cloned())
            .chain(named.clone())
            .chain([DataType::Int64])
            .collect();
        if geometry.is_none() || !(wanted.len() - 1..=wanted.len()).contains(&types.len()) {
            return plan_err!(
                "it takes a path, a geometry{} and perhaps a band",
                named.map_or("", |_| ", the name of a statistic")
            );
        }
        wanted.truncate(types.len());
        Ok(wanted)
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(if self.kind == Kind::AllStatistics {
            DataType::Struct(statistic_fields())
        } else {
            DataType::Float64
        })
    }

    /// Gives the call its own open rasters, which so last as long as its query.
    fn simplify(&self, args: Vec<Expr>, _: &SimplifyContext) -> Result<ExprSimplifyResult> {
        if self.open.is_some() {
            return Ok(ExprSimplifyResult::Original(args));
        }
        let own = Self {
            kind: self.kind,
            signature: Signature::user_defined(Volatility::Stable),
            open: Some(Open::default()),
        };
        Ok(ExprSimplifyResult::Simplified(Expr::ScalarFunction(ScalarFunction::new_udf(
            Arc::new(own.into()),
            args,
        ))))
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let arrays = call
            .args
            .iter()
            .map(|value| value.to_array(call.number_rows))
            .collect::<Result<Vec<_>>>()?;
        let paths = arrays[0].as_string_view();
        let wkb = unwrap_wkb(&arrays[1])?;
        let crs = GeometryType::of(arrays[1].data_type()).and_then(|geometry| geometry.crs);
        let names = arrays.get(2).and_then(|names| names.as_string_view_opt());
        let bands = arrays[2..].last().and_then(|bands| bands.as_primitive_opt::<Int64Type>());
        let chosen = |row: usize| {
            let name = names.map_or("count", |names| names.value(row));
            let place = STATISTICS.iter().position(|known| known.eq_ignore_ascii_case(name));
            place.ok_or_else(|| {
                exec_datafusion_err!(
                    "there is no statistic {name}\nhelp: they are {}",
                    STATISTICS.join(", ")
                )
            })
        };
        let mut groups: BTreeMap<_, Vec<u32>> = BTreeMap::new();
        for row in
            (0..call.number_rows).filter(|row| arrays.iter().all(|array| array.is_valid(*row)))
        {
            groups
                .entry((paths.value(row), bands.map_or(1, |bands| bands.value(row)), chosen(row)?))
                .or_default()
                .push(row as u32);
        }

        let mut results = vec![[None; 6]; call.number_rows];
        for ((path, band, statistic), rows) in groups {
            let sampler = self.sampler(path)?;
            let own = take(&wkb, &UInt32Array::from(rows.clone()), None)?.as_binary_view().clone();
            let with_majority =
                self.kind == Kind::AllStatistics || STATISTICS[statistic] == "majority";
            let found = self.sample(
                &sampler,
                band.max(0) as usize,
                (&own, crs.as_ref()),
                with_majority,
                Settings::of(&call.config_options),
            )?;
            for (row, mut all) in rows.into_iter().zip(found) {
                all.swap(0, statistic);
                results[row as usize] = all;
            }
        }
        let column = |place: usize| {
            Arc::new(results.iter().map(|all| all[place]).collect::<Float64Array>()) as ArrayRef
        };
        Ok(ColumnarValue::Array(match self.kind {
            Kind::AllStatistics => Arc::new(StructArray::new(
                statistic_fields(),
                (0..6).map(column).collect(),
                column(0).nulls().cloned(),
            )),
            _ => column(0),
        }))
    }
}

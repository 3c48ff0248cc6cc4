//! Rasters as rows of polygons.

mod function;
mod options;
mod table;

use std::sync::Arc;

use craton_formats::BATCH_BYTES;
use craton_raster::{PolygonBatch, Polygons, Regions, Runs, Stitched, Tiling, Window};
use craton_storage::CONCURRENT_OPENS;
use craton_types::{Crs, GeometryType};
use datafusion::arrow::array::{
    ArrayRef, BinaryViewBuilder, Int32Array, Int64Array, RecordBatch, StringViewArray,
};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::{Result, plan_err};
use futures::{StreamExt, stream};

use crate::raster::Raster;
use crate::raster::band::{Band, common_type};
use crate::raster::file::{Pixels, Reader, with_pixel};
use crate::raster::geographic::GeographicShaper;
use crate::raster::lon_lat::LonLatShaper;
use crate::raster::shaper::{Encoding, NativeShaper, RowLimit};

pub use function::PolygonizeFunction;
pub use options::BIGQUERY_PARQUET_ROW_BYTES;
pub use options::PolygonizeOptions;
pub use table::{polygonize, write_polygons};

/// A tile is read about this many pixels at a time, so that they are still in the cache when used.
const PIXELS_AT_ONCE: usize = 1 << 18;

/// One raster, and what to make of it.
pub(crate) struct RasterSource {
    pub raster: Arc<Raster>,
    /// The value of the column `file`.
    pub label: String,
    pub bands: Vec<usize>,
    pub tiling: Tiling,
    limit: RowLimit,
    /// At most one of these is present. With neither, the corners of pixels are written as they are.
    in_lon_lat: Option<LonLatShaper>,
    geographic_shaper: Option<GeographicShaper>,
}

/// Opens each of `sources`. Unless the options say otherwise, a tile has about `side` squared pixels.
pub(crate) async fn open_all(
    sources: &[craton_storage::SourceFile],
    options: &PolygonizeOptions,
    side: u32,
) -> Vec<Result<RasterSource>> {
    let open = |source: &craton_storage::SourceFile| {
        let file = Arc::clone(&source.file);
        let label = source.label.clone();
        async move {
            let raster =
                Arc::new(Raster::open(file, options.variable.clone(), options.crs.clone()).await?);
            raster.check_grid()?;
            let bands = options.bands.clone().unwrap_or_else(|| (1..=raster.bands.len()).collect());
            bands.iter().try_for_each(|band| raster.band(*band).map(drop))?;
            let tile =
                options.tile_size.map_or_else(|| usual_tile(&raster, side), |size| [size; 2]);
            let limit = RowLimit::new(options.row_bytes(), options.encoding, &label);
            let in_lon_lat =
                options.is_for_bigquery.then(|| LonLatShaper::new(&raster, limit)).transpose()?;
            let geographic_shaper =
                if options.is_for_bigquery { None } else { GeographicShaper::new(&raster, limit) };
            Ok(RasterSource {
                tiling: Tiling { raster: raster.size, tile },
                raster,
                label,
                bands,
                limit,
                in_lon_lat,
                geographic_shaper,
            })
        }
    };
    stream::iter(sources.iter().map(open).collect::<Vec<_>>())
        .buffered(CONCURRENT_OPENS)
        .collect()
        .await
}

/// Tiles follow the raster's blocks, so that none is unpacked twice.
fn usual_tile(raster: &Raster, side: u32) -> [u32; 2] {
    const LEAST_HEIGHT: u32 = 128;
    let side = if raster.opens_quickly() { side } else { side.max(4096) };
    let width = side.next_multiple_of(raster.block[0].max(1)).min(raster.size[0]).max(1);
    let height = (side * side / width).max(LEAST_HEIGHT);
    // A block that is the whole raster would leave one tile, with no bound on its memory.
    [
        width,
        if raster.block[1] <= 4 * height {
            height.next_multiple_of(raster.block[1])
        } else {
            height
        },
    ]
}

/// Makes the rows of some rasters, which all have the same columns.
pub(crate) struct Polygonizer {
    pub options: PolygonizeOptions,
    pub schema: SchemaRef,
    pub value_type: DataType,
}

impl Polygonizer {
    /// The geometry is in the CRS of `first`. The values of all `sources` have one type.
    pub fn new<'a>(
        first: &RasterSource,
        sources: impl Iterator<Item = &'a RasterSource> + Clone,
        options: PolygonizeOptions,
    ) -> Result<Self> {
        let types = sources.flat_map(|source| {
            source.bands.iter().map(|band| &source.raster.bands[band - 1].data_type)
        });
        let value_type = match common_type(types) {
            None => {
                return plan_err!(
                    "no one type holds the values of all the bands\nhelp: polygonize those of 64-bit integers apart"
                );
            }
            Some(own) if !options.is_for_bigquery => own,
            // BigQuery reads a JSON number as a double.
            Some(DataType::Int64 | DataType::UInt64) if options.encoding == Encoding::GeoJson => {
                DataType::Utf8View
            }
            Some(DataType::UInt64) => DataType::Decimal128(20, 0),
            Some(own) if own.is_integer() => DataType::Int64,
            Some(_) => DataType::Float64,
        };
        Ok(Self::of_type(first, value_type, options))
    }

    /// Gives values as `value_type`, and geometry in the CRS of `first`.
    pub fn of_type(first: &RasterSource, value_type: DataType, options: PolygonizeOptions) -> Self {
        let fields = [
            ("file", DataType::Utf8View),
            ("band", DataType::Int32),
            ("value", value_type.clone()),
            ("region", DataType::Int64),
            ("geometry", GeometryType::planar(first.crs()).data_type()),
        ];
        let schema = Arc::new(Schema::new(
            fields.map(|(name, data_type)| Field::new(name, data_type, true)).to_vec(),
        ));
        Self { options, schema, value_type }
    }

    /// The regions of one tile of a band: those that are whole, and those that go on in other tiles.
    pub fn regions(
        &self,
        source: &RasterSource,
        reader: &Reader,
        band: usize,
        tile: u64,
    ) -> Result<[Regions; 2]> {
        let window = source.tiling.window(tile);
        let about = source.raster.band(band)?;
        let mut runs = Runs::default();
        let step = (PIXELS_AT_ONCE / window.size()[0]).max(1);
        with_pixel!(about, Bits => {
            let mut pixels = Pixels::<Bits>::default();
            for top in (window.start[1]..window.end[1]).step_by(step) {
                let rows = Window { start: [window.start[0], top], end: [window.end[0], window.end[1].min(top + step as u32)] };
                reader.read(band, rows, &mut pixels)?;
                runs.add(rows, &pixels.bits, pixels.mask(), about.value_of());
            }
        });
        let mut regions = Regions::new(&runs, self.options.connectivity);
        let open = if self.options.keeps_seams {
            Regions::default()
        } else {
            regions.take_open(&source.tiling, tile)
        };
        Ok([regions, open])
    }

    /// The rows of regions of a band, made as they are asked for.
    pub fn batches(
        self: &Arc<Self>,
        source: &Arc<RasterSource>,
        band: usize,
        (regions, stitched): (Regions, Vec<Stitched>),
        batch_rows: usize,
    ) -> impl Iterator<Item = Result<RecordBatch>> + Send + use<> {
        let this = Arc::clone(self);
        let source = Arc::clone(source);
        let roll = source.geographic_shaper.as_ref().and_then(|shaper| shaper.roll.clone());
        let mut polygons = Polygons::new(regions, stitched, self.options.connectivity).rolled(roll);
        std::iter::from_fn(move || {
            let rows = if let Some(mut shaper) = source.in_lon_lat.clone() {
                polygons.next_rows(&mut shaper, batch_rows, BATCH_BYTES)
            } else if let Some(mut shaper) = source.geographic_shaper.clone() {
                polygons.next_rows(&mut shaper, batch_rows, BATCH_BYTES)
            } else {
                let mut shaper = NativeShaper { grid: &source.raster.grid, limit: source.limit };
                polygons.next_rows(&mut shaper, batch_rows, BATCH_BYTES)
            };
            match rows {
                Ok(rows) => (!rows.ends.is_empty()).then(|| this.batch(&source, band, rows)),
                Err(cause) => {
                    Some(Err(source.raster.stored.error(format!("band {band}: {cause}"))))
                }
            }
        })
    }

    fn batch(
        &self,
        source: &RasterSource,
        band: usize,
        PolygonBatch { wkb, ends, values, first_pixels }: PolygonBatch,
    ) -> Result<RecordBatch> {
        let count = ends.len();
        let width = i64::from(source.raster.size[0]);
        let mut geometries = BinaryViewBuilder::with_capacity(count);
        let block = geometries.append_block(wkb.into());
        let mut start = 0;
        for end in ends {
            geometries.try_append_view(block, start as u32, (end - start) as u32)?;
            start = end;
        }
        let label = StringViewArray::from(vec![source.label.as_str()]);
        let columns: Vec<ArrayRef> = vec![
            datafusion::arrow::compute::take(&label, &Int32Array::from_value(0, count), None)?,
            Arc::new(Int32Array::from_value(band as i32, count)),
            cast(&source.raster.band(band)?.array(values.into_iter().map(Some)), &self.value_type)?,
            Arc::new(Int64Array::from_iter_values(
                first_pixels.into_iter().map(|[x, y]| i64::from(y) * width + i64::from(x)),
            )),
            GeometryType::planar(source.crs()).wrap(geometries.finish()),
        ];
        Ok(RecordBatch::try_new(Arc::clone(&self.schema), columns)?)
    }
}

impl RasterSource {
    /// The latest revision of the rules that could have changed the rows of `band`. A job does not
    /// mix rows of two revisions.
    ///
    /// Revision 1 reads NetCDF and HDF by CF, masks floats that are near the nodata, and brings
    /// longitudes within -180 to 180 with a vertex every degree.
    pub fn revision(&self, band: usize) -> u32 {
        let is_inexact = self.raster.band(band).is_ok_and(Band::has_inexact_nodata);
        u32::from(self.raster.is_variable() || is_inexact || self.geographic_shaper.is_some())
    }

    /// The CRS of its polygons.
    pub fn crs(&self) -> Option<Crs> {
        self.in_lon_lat.as_ref().map_or_else(|| self.raster.crs.clone(), |_| Some(Crs::lon_lat()))
    }

    /// Refuses it if its polygons cannot stand in one column with those of `first`.
    pub fn check_crs(&self, first: &RasterSource) -> Result<()> {
        let [ours, theirs] = [self, first]
            .map(|source| source.crs().map_or("none".to_owned(), |crs| crs.to_string()));
        if self.crs() == first.crs() {
            Ok(())
        } else {
            Err(self.raster.stored.error(format!(
                "its CRS is {ours}, but that of {} is {theirs}\nhelp: polygonize each CRS apart, or all for BigQuery",
                first.raster.stored.name
            )))
        }
    }
}

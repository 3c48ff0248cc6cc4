//! A raster of bands, and reading windows of it.

use std::cell::RefCell;
use std::sync::Arc;

use craton_gdal::{Dataset, OpenMode, RasterBand};
use craton_geometry::Bounds;
use craton_raster::{Affine, Grid, Pixel, Window};
use craton_storage::{Location, StoredFile, run_blocking};
use craton_types::Crs;
use datafusion::arrow::datatypes::{ArrowNativeType, DataType};
use datafusion::common::Result;

use super::band::Band;
use super::cf::{self, BlockCache, Contents, Slices};
use super::curvilinear::Curvilinear;
use super::damage;
use super::open::{crs_of, drivers_for, is_cube, open_dataset, start_log};
use super::remote::Mount;

const NO_GRID: &str = "its pixels do not lie on a regular grid";
const NO_GRID_HELP: &str = "resample it with gdalwarp, or read it as a table";

/// What is known of a raster without reading its pixels.
pub(crate) struct Raster {
    pub stored: Arc<StoredFile>,
    /// What GDAL opens: the file, or one of the rasters in it.
    pub(crate) path: String,
    mount: Option<Arc<Mount>>,
    pub(crate) driver: String,
    pub size: [u32; 2],
    /// The size of the blocks in which it is stored.
    pub block: [u32; 2],
    pub grid: Grid,
    pub crs: Option<Crs>,
    pub bands: Vec<Band>,
    /// Present if it is a variable of a NetCDF or HDF file.
    slices: Option<Slices>,
}

impl std::fmt::Debug for Raster {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.stored.fmt(f)
    }
}

impl Raster {
    /// `variable` chooses among the rasters of a NetCDF or HDF file. `crs` replaces the file's.
    pub async fn open(
        stored: Arc<StoredFile>,
        variable: Option<String>,
        crs: Option<Crs>,
    ) -> Result<Self> {
        if is_cube(&stored).await? {
            // These formats' libraries read only from disk.
            let stored = Arc::new(stored.localized().await?);
            return run_blocking(move || Self::of_variable(stored, variable.as_deref(), crs)).await;
        }
        run_blocking(move || Self::of_bands(stored, variable.as_deref(), crs)).await
    }

    fn of_variable(
        stored: Arc<StoredFile>,
        variable: Option<&str>,
        crs: Option<Crs>,
    ) -> Result<Self> {
        let file = Contents::open(&stored)?;
        let slices = Slices::open(&file, variable, crs)?;
        Ok(Self {
            stored: Arc::clone(&stored),
            path: String::new(),
            mount: None,
            driver: file.driver.clone(),
            size: slices.size,
            block: slices.block,
            grid: slices.grid().clone(),
            crs: slices.crs.clone(),
            bands: vec![slices.band.clone(); slices.band_count],
            slices: Some(slices),
        })
    }

    fn of_bands(stored: Arc<StoredFile>, variable: Option<&str>, crs: Option<Crs>) -> Result<Self> {
        let on_disk =
            if matches!(stored.location, Location::Local(_)) { stored.local_path() } else { None };
        let mount = on_disk.is_none().then(|| Mount::new(&stored)).transpose()?;
        let mut path = mount.as_ref().map_or_else(
            || on_disk.map(|path| path.display().to_string()).unwrap_or_default(),
            |mount| mount.path(),
        );
        let drivers = drivers_for(&stored)?;
        if drivers == ["GRIB"] {
            damage::check_last_message(&stored)?;
        }
        let mut dataset = open_dataset(&stored, &path, OpenMode::Raster, &drivers)?;
        if dataset.band_count() == 0 {
            path = choose_subdataset(&stored, &dataset, variable)?;
            dataset = open_dataset(&stored, &path, OpenMode::Raster, &drivers)?;
        }
        damage::check(&stored, &dataset)?;
        let driver = dataset.driver_name();
        let log = start_log(dataset.gdal());
        let bands = dataset.bands().map(|band| describe(&band)).collect::<Option<Vec<_>>>();
        let bands = bands.ok_or_else(|| {
            stored.error("it has a band of complex or 16-bit floating-point numbers")
        })?;
        // A mask that is cut off would otherwise count as none.
        if let Some(cause) = damage::reported(&log) {
            return Err(damage::damaged(&stored, cause));
        }
        if driver != "VRT" && bands.iter().any(|band| band.has_mask) {
            check_mask_file(&stored, &dataset)?;
        }
        let block = dataset.band(1).ok_or_else(|| stored.error("it has no band"))?.block_size();
        let is_placed_otherwise = dataset.has_control_points()
            || ["GEOLOCATION", "RPC"].iter().any(|domain| !dataset.metadata(domain).is_empty());
        let is_sound =
            |it: &Affine| it.determinant().is_normal() && it.0.iter().all(|term| term.is_finite());
        let affine = match dataset.geotransform().map(Affine) {
            Some(affine) if is_sound(&affine) => affine,
            None if !is_placed_otherwise => Affine::PIXELS,
            _ => return Err(stored.error(format!("{NO_GRID}\nhelp: {NO_GRID_HELP}"))),
        };
        // A raster that GDAL made of a NetCDF file keeps its attributes, which need name no datum.
        let has_degrees = |entry: &String| {
            entry.split_once('=').is_some_and(|(name, value)| {
                name.ends_with("#units") && value.starts_with("degrees_n")
            })
        };
        let crs = match (crs, dataset.spatial_ref()) {
            (Some(crs), _) => Some(crs),
            (None, Some(reference)) => crs_of(&reference)?,
            (None, None) => (dataset.geotransform().is_some()
                && dataset.metadata("").iter().any(has_degrees))
            .then(Crs::lon_lat),
        };
        let [size, block] =
            [dataset.raster_size(), block].map(|[x, y]| [x as u32, y.max(1) as u32]);
        let grid = Grid::Regular(affine);
        Ok(Self { stored, path, mount, driver, size, block, grid, crs, bands, slices: None })
    }

    /// Whether reading it needs the runtime, and so one of the runtime's own threads.
    pub fn needs_runtime(&self) -> bool {
        self.mount.is_some()
    }

    /// Whether it is a variable of a NetCDF or HDF file.
    pub fn is_variable(&self) -> bool {
        self.slices.is_some()
    }

    /// Where its cells are, if only their centres are known and its `grid` says nothing.
    pub(crate) fn curvilinear(&self) -> Option<&Curvilinear> {
        self.slices.as_ref()?.curvilinear()
    }

    /// Refuses it unless the sides of its pixels are known.
    pub fn check_grid(&self) -> Result<()> {
        if self.curvilinear().is_some() {
            let cause = format!("{NO_GRID}, so only their centres are known\nhelp: {NO_GRID_HELP}");
            return Err(self.stored.error(cause));
        }
        Ok(())
    }

    /// Whether opening it again costs little.
    pub fn opens_quickly(&self) -> bool {
        matches!(self.driver.as_str(), "GTiff" | "VRT")
    }

    /// The band with this number, counted from 1.
    pub fn band(&self, number: usize) -> Result<&Band> {
        let missing = || {
            self.stored.error(format!("it has no band {number}, only 1 to {}", self.bands.len()))
        };
        self.bands.get(number.wrapping_sub(1)).ok_or_else(missing)
    }

    /// The box of a rectangle in pixel coordinates.
    pub fn bounds_of(&self, start: [f64; 2], end: [f64; 2]) -> Bounds {
        let corners = [start, end, [start[0], end[1]], [end[0], start[1]]];
        corners.into_iter().fold(Bounds::EMPTY, |all, corner| {
            all.union(&Bounds::of_point(self.grid.to_world(corner)))
        })
    }

    pub(crate) fn dataset(&self) -> Result<Dataset> {
        if self.is_variable() {
            return cf::open_arrays(&self.stored);
        }
        open_dataset(&self.stored, &self.path, OpenMode::Raster, &[&self.driver])
    }

    pub fn reader(self: &Arc<Self>) -> Result<Reader> {
        Ok(Reader {
            dataset: self.dataset()?,
            raster: Arc::clone(self),
            blocks: RefCell::default(),
        })
    }
}

/// GDAL opens the sidecar that holds a mask by its content, so that too could name other files.
fn check_mask_file(file: &StoredFile, dataset: &Dataset) -> Result<()> {
    for mask in dataset.files().iter().filter(|path| path.to_lowercase().ends_with(".msk")) {
        open_dataset(file, mask, OpenMode::Raster, &["GTiff"]).map_err(|_| {
            file.error("the .msk file beside it is no TIFF\nhelp: remove that file")
        })?;
    }
    Ok(())
}

fn choose_subdataset(file: &StoredFile, dataset: &Dataset, asked: Option<&str>) -> Result<String> {
    let entries = dataset.metadata("SUBDATASETS");
    let paths = entries.iter().filter_map(|entry| entry.split_once("_NAME=")).map(|(_, path)| path);
    let name = |path: &str| {
        path.rsplit(':').next().unwrap_or_default().trim_matches(['/', '"']).to_owned()
    };
    let paths: Vec<&str> = paths.collect();
    let chosen =
        paths.iter().find(|path| asked.map_or(paths.len() == 1, |asked| name(path) == asked));
    chosen.map(|path| (*path).to_owned()).ok_or_else(|| {
        if paths.is_empty() {
            file.error("it has no band")
        } else {
            let names: Vec<String> = paths.iter().map(|path| name(path)).collect();
            file.error(format!(
                "its rasters are {}\nhelp: choose one, as in variable => '{}'",
                names.join(", "),
                names[0]
            ))
        }
    })
}

fn describe(band: &RasterBand<'_>) -> Option<Band> {
    let mut described = Band::new(band.data_type()?, band.scale_and_offset());
    described.has_mask = band.has_mask();
    let nodata = match described.data_type {
        DataType::Int64 => band.nodata_i64().map(i64::cast_unsigned),
        DataType::UInt64 => band.nodata_u64(),
        _ => band.nodata().and_then(|number| described.bits_of(number)),
    };
    described.set_nodata(nodata);
    Some(described)
}

/// One thread's handle to a raster. It caches the blocks that it has read, until it is dropped.
pub(crate) struct Reader {
    dataset: Dataset,
    pub raster: Arc<Raster>,
    /// The decoded blocks of a variable. GDAL caches those of other rasters.
    blocks: RefCell<BlockCache>,
}

/// The pixels of a window, row by row.
#[derive(Default)]
pub(crate) struct Pixels<T> {
    pub bits: Vec<T>,
    mask: Vec<u8>,
}

impl<T> Pixels<T> {
    /// A byte for each pixel, which is 0 where it is hidden.
    pub fn mask(&self) -> Option<&[u8]> {
        Some(&self.mask[..]).filter(|mask| !mask.is_empty())
    }
}

/// Evaluates `$work` with `$pixel` as the unsigned type of the size of `$band`'s pixels.
macro_rules! with_pixel {
    ($band:expr, $pixel:ident => $work:expr) => {
        with_pixel!($band, $pixel => $work, 1 u8 2 u16 4 u32)
    };
    ($band:expr, $pixel:ident => $work:expr, $($bytes:literal $type:ident)+) => {
        match $band.pixel_bytes() {
            $($bytes => {
                type $pixel = $type;
                $work
            })+
            _ => {
                type $pixel = u64;
                $work
            }
        }
    };
}
pub(crate) use with_pixel;

impl Reader {
    /// Reads a window of the band with this number, whose pixels have the size of `T`.
    pub(crate) fn read<T: Pixel + ArrowNativeType>(
        &self,
        number: usize,
        window: Window,
        out: &mut Pixels<T>,
    ) -> Result<()> {
        let stored = &*self.raster.stored;
        if let Some(slices) = &self.raster.slices {
            let blocks = &mut self.blocks.borrow_mut();
            return slices.read((stored, &self.dataset), blocks, number, window, &mut out.bits);
        }
        let has_mask = self.raster.band(number)?.has_mask;
        let log = start_log(self.dataset.gdal());
        let band = self
            .dataset
            .band(number)
            .ok_or_else(|| stored.error(format!("it has no band {number}")))?;
        let mut is_read = band.read(window.start, window.size(), &mut out.bits);
        out.mask.clear();
        if has_mask {
            is_read &= band
                .mask()
                .is_some_and(|mask| mask.read(window.start, window.size(), &mut out.mask));
        }
        match damage::reported(&log) {
            None if is_read => Ok(()),
            cause => {
                let [x, y] = window.start;
                let cause = cause.unwrap_or_else(|| "it cannot be read".to_owned());
                Err(stored.error(format!("band {number}, from column {x} and row {y}: {cause}")))
            }
        }
    }
}

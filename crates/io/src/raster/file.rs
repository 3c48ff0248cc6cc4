//! A raster of bands, and reading windows of it.
#![allow(unsafe_code)]

use std::ptr::{NonNull, null_mut};
use std::sync::{Arc, Once};

use craton_functions::{Crs, GdalLog};
use craton_geometry::Bounds;
use craton_raster::{Affine, Pixel, Window};
use datafusion::arrow::datatypes::DataType;
use datafusion::common::Result;
use gdal::raster::RasterBand;
use gdal::spatial_ref::SpatialRef;
use gdal::{Dataset, DatasetOptions, GdalOpenFlags, Metadata};
use gdal_sys::{self as sys, CPLErr};

use super::band::{Band, pixel_type};
use super::remote::Mount;
use crate::location::{StoredFile, run_blocking};
use crate::{Format, Listing, ReadOptions, confinement};

/// GDAL's own default is a twentieth of the machine's memory.
const BLOCK_CACHE: &str = "256";

/// What is known of a raster without reading its pixels.
pub(crate) struct Raster {
    pub stored: Arc<StoredFile>,
    /// What GDAL opens: the file, or one variable of it.
    path: String,
    _mount: Option<Arc<Mount>>,
    pub(super) driver: String,
    pub size: [u32; 2],
    /// The size of the blocks in which it is stored.
    pub block: [u32; 2],
    pub affine: Affine,
    pub crs: Option<Crs>,
    pub bands: Vec<Band>,
}

impl std::fmt::Debug for Raster {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.stored.fmt(f)
    }
}

/// Opens `path`, which is or is in `file`.
pub(super) fn open_dataset(
    file: &StoredFile,
    path: &str,
    kind: GdalOpenFlags,
    driver: Option<&str>,
) -> Result<Dataset> {
    static CONFIGURED: Once = Once::new();
    CONFIGURED.call_once(|| {
        if std::env::var_os("GDAL_CACHEMAX").is_none() {
            let _ = gdal::config::set_config_option("GDAL_CACHEMAX", BLOCK_CACHE);
        }
    });
    // GDAL cannot tell whether the file is still the one that was planned for.
    if std::path::Path::new(path).is_file() {
        file.open_local()?;
    }
    file.check_for_gdal()?;
    let (log, drivers) = (GdalLog::start(), driver.map(|driver| [driver]));
    let options = DatasetOptions {
        open_flags: kind,
        allowed_drivers: drivers.as_ref().map(|it| &it[..]),
        ..Default::default()
    };
    match (Dataset::open_ex(path, options), log.failure()) {
        (Ok(dataset), None) => Ok(dataset),
        (_, Some(cause)) => Err(file.fault(format!("it is cut off or damaged ({cause})"))),
        (Err(_), None) if confinement::is_confined() => Err(file.fault(confinement::NOT_SERVED)),
        (Err(_), None) => Err(file.fault("it is no raster that GDAL can read")),
    }
}

/// The CRS of the array at `path`. The `gdal` crate's own call panics if there is none.
pub(super) fn array_reference(dataset: &Dataset, path: &[String]) -> Option<SpatialRef> {
    let name = std::ffi::CString::new(format!("/{}", path.join("/"))).ok()?;
    // SAFETY: each handle is used only if it is not null, and is released once, after its last use.
    // `from_c_obj` makes a copy.
    unsafe {
        let root = NonNull::new(sys::GDALDatasetGetRootGroup(dataset.c_dataset()))?.as_ptr();
        let array = sys::GDALGroupOpenMDArrayFromFullname(root, name.as_ptr(), null_mut());
        sys::GDALGroupRelease(root);
        let reference = sys::GDALMDArrayGetSpatialRef(NonNull::new(array)?.as_ptr());
        sys::GDALMDArrayRelease(array);
        let copy = SpatialRef::from_c_obj(NonNull::new(reference)?.as_ptr());
        sys::OSRDestroySpatialReference(reference);
        copy.ok()
    }
}

pub(super) fn crs_of(reference: &SpatialRef) -> Result<Option<Crs>> {
    let _log = GdalLog::start();
    Ok(reference.to_projjson().ok().map(|text| Crs::parse(&text)).transpose()?.flatten())
}

impl Raster {
    /// `variable` chooses among the rasters of a NetCDF or HDF file. `crs` replaces the file's.
    pub async fn open(
        stored: Arc<StoredFile>,
        variable: Option<String>,
        crs: Option<Crs>,
    ) -> Result<Self> {
        // These formats' libraries read only from disk.
        let is_cube = Format::of_path(&stored.file_name) == Some(Format::Cube);
        let stored = if is_cube { Arc::new(stored.localized().await?) } else { stored };
        run_blocking(move || Self::open_now(stored, variable.as_deref(), crs)).await
    }

    fn open_now(stored: Arc<StoredFile>, variable: Option<&str>, crs: Option<Crs>) -> Result<Self> {
        let on_disk = stored.local_path().filter(|_| {
            Format::of_path(&stored.file_name) == Some(Format::Cube)
                || matches!(stored.place, crate::location::Place::Local(_))
        });
        let mount = on_disk.is_none().then(|| Mount::new(&stored));
        let mut path = mount.as_ref().map_or_else(
            || on_disk.map(|path| path.display().to_string()).unwrap_or_default(),
            |mount| mount.path(),
        );
        let mut dataset = open_dataset(&stored, &path, GdalOpenFlags::GDAL_OF_RASTER, None)?;
        if dataset.raster_count() == 0 {
            path = choose_variable(&stored, &dataset, variable)?;
            dataset = open_dataset(&stored, &path, GdalOpenFlags::GDAL_OF_RASTER, None)?;
        }
        let log = GdalLog::start();
        let bands =
            dataset.rasterbands().map(|band| describe(&band.ok()?)).collect::<Option<Vec<_>>>();
        let bands = bands.ok_or_else(|| {
            stored.fault("it has a band of complex or 16-bit floating-point numbers")
        })?;
        let block = dataset.rasterband(1).map_err(|_| stored.fault("it has no band"))?.block_size();
        let is_placed_otherwise = !dataset.gcps().is_empty()
            || ["GEOLOCATION", "RPC"]
                .iter()
                .any(|domain| dataset.metadata_domain(domain).is_some());
        let affine = match dataset.geo_transform() {
            Ok(terms) if Affine(terms).determinant().is_normal() && terms.iter().all(|term| term.is_finite()) => Affine(terms),
            Err(_) if !is_placed_otherwise => Affine([0.0, 1.0, 0.0, 0.0, 0.0, 1.0]),
            _ => return Err(stored.fault("its pixels do not lie on a regular grid\nhelp: resample it with gdalwarp, or read it as a table")),
        };
        // CF's longitudes and latitudes need name no datum.
        let has_degrees = |key: &gdal::MetadataEntry| {
            key.key.ends_with("#units") && key.value.starts_with("degrees_n")
        };
        let crs = match (crs, dataset.spatial_ref()) {
            (Some(crs), _) => Some(crs),
            (None, Ok(reference)) => crs_of(&reference)?,
            (None, Err(_)) => (dataset.geo_transform().is_ok()
                && dataset.metadata().any(|entry| has_degrees(&entry)))
            .then(Crs::lon_lat),
        };
        drop(log);
        let ([size, block], driver) = (
            [dataset.raster_size(), block].map(|(x, y)| [x as u32, y.max(1) as u32]),
            dataset.driver().short_name(),
        );
        Ok(Self { stored, path, _mount: mount, driver, size, block, affine, crs, bands })
    }

    /// Whether opening it again costs little.
    pub fn opens_quickly(&self) -> bool {
        matches!(self.driver.as_str(), "GTiff" | "VRT")
    }

    /// The band with this number, counted from 1.
    pub fn band(&self, number: usize) -> Result<&Band> {
        let missing = || {
            self.stored.fault(format!("it has no band {number}, only 1 to {}", self.bands.len()))
        };
        self.bands.get(number.wrapping_sub(1)).ok_or_else(missing)
    }

    /// The box of a rectangle of places in it.
    pub fn bounds_of(&self, start: [f64; 2], end: [f64; 2]) -> Bounds {
        let corners = [start, end, [start[0], end[1]], [end[0], start[1]]];
        corners.into_iter().fold(Bounds::EMPTY, |all, corner| {
            all.union(&Bounds::of_point(self.affine.to_world(corner)))
        })
    }

    pub(super) fn dataset(&self) -> Result<Dataset> {
        open_dataset(&self.stored, &self.path, GdalOpenFlags::GDAL_OF_RASTER, None)
    }

    pub fn reader(self: &Arc<Self>) -> Result<Reader> {
        Ok(Reader { dataset: self.dataset()?, raster: Arc::clone(self) })
    }
}

fn choose_variable(file: &StoredFile, dataset: &Dataset, asked: Option<&str>) -> Result<String> {
    let entries = dataset.metadata_domain("SUBDATASETS").unwrap_or_default();
    let paths = entries.iter().filter_map(|entry| entry.split_once("_NAME=")).map(|(_, path)| path);
    let name = |path: &str| {
        path.rsplit(':').next().unwrap_or_default().trim_matches(['/', '"']).to_owned()
    };
    let paths: Vec<&str> = paths
        .filter(|path| asked.is_some() || !["bnds", "bounds"].iter().any(|end| path.ends_with(end)))
        .collect();
    let chosen =
        paths.iter().find(|path| asked.map_or(paths.len() == 1, |asked| name(path) == asked));
    chosen.map(|path| (*path).to_owned()).ok_or_else(|| match paths.is_empty() {
        true => file.fault("it has no band"),
        false => {
            let names: Vec<String> = paths.iter().map(|path| name(path)).collect();
            file.fault(format!(
                "its rasters are {}\nhelp: choose one, as in variable => '{}'",
                names.join(", "),
                names[0]
            ))
        }
    })
}

fn describe(band: &RasterBand<'_>) -> Option<Band> {
    let is_signed =
        band.metadata_item("PIXELTYPE", "IMAGE_STRUCTURE").is_some_and(|kind| kind == "SIGNEDBYTE");
    // SAFETY: the band is alive, and the name of a type lasts for good.
    let name = unsafe {
        sys::GDALGetDataTypeName(sys::GDALGetRasterDataType(band.c_rasterband()))
            .as_ref()
            .map(|name| std::ffi::CStr::from_ptr(name))
    };
    let data_type = if is_signed { DataType::Int8 } else { pixel_type(name?.to_str().ok()?)? };
    let (flags, packing) =
        (band.mask_flags().ok()?, [band.scale().unwrap_or(1.0), band.offset().unwrap_or(0.0)]);
    let has_mask = flags.is_per_dataset() || !(flags.is_all_valid() || flags.is_nodata());
    let mut described = Band {
        data_type,
        nodata: None,
        has_mask,
        packing: Some(packing).filter(|packing| *packing != [1.0, 0.0]),
    };
    described.nodata = match described.data_type {
        DataType::Int64 => band.no_data_value_i64().map(i64::cast_unsigned),
        DataType::UInt64 => band.no_data_value_u64(),
        _ => band.no_data_value().and_then(|number| described.bits_of(number)),
    };
    Some(described)
}

/// One thread's handle to a raster. GDAL caches the blocks that it has read, until it is dropped.
pub(crate) struct Reader {
    dataset: Dataset,
    pub raster: Arc<Raster>,
}

/// The pixels of a window, row by row.
#[derive(Default)]
pub(super) struct Pixels<T> {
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
pub(super) use with_pixel;

impl Reader {
    /// Reads a window of the band with this number, whose pixels have the size of `T`.
    pub(super) fn read<T: Pixel>(
        &self,
        number: usize,
        window: Window,
        out: &mut Pixels<T>,
    ) -> Result<()> {
        let (log, stored) = (GdalLog::start(), &self.raster.stored);
        let band = self.dataset.rasterband(number).map_err(|cause| stored.fault(cause))?;
        let mut is_read = read_into(&band, window, &mut out.bits);
        out.mask.clear();
        if self.raster.band(number)?.has_mask {
            is_read &=
                band.open_mask_band().is_ok_and(|mask| read_into(&mask, window, &mut out.mask));
        }
        match log.failure() {
            None if is_read => Ok(()),
            cause => {
                let ([x, y], cause) =
                    (window.start, cause.unwrap_or_else(|| "it cannot be read".to_owned()));
                Err(stored.fault(format!("band {number}, from column {x} and row {y}: {cause}")))
            }
        }
    }
}

fn read_into<T: Pixel>(band: &RasterBand<'_>, window: Window, out: &mut Vec<T>) -> bool {
    let ([x, y], [width, height]) = (window.start.map(u32::cast_signed), window.size());
    out.resize(width * height, T::default());
    let [width, height] = [width as i32, height as i32];
    // SAFETY: the band is alive, and `out` has room for the window in the band's own type, as is checked.
    unsafe {
        let (band, pixels) = (band.c_rasterband(), out.as_mut_ptr().cast());
        let data_type = sys::GDALGetRasterDataType(band);
        sys::GDALGetDataTypeSizeBytes(data_type) as usize == size_of::<T>()
            && sys::GDALRasterIO(
                band,
                sys::GDALRWFlag::GF_Read,
                x,
                y,
                width,
                height,
                pixels,
                width,
                height,
                data_type,
                0,
                0,
            ) == CPLErr::CE_None
    }
}

/// What one raster is.
#[derive(Debug, Clone)]
pub struct RasterInfo {
    /// Its path or URL.
    pub name: String,
    /// Its width and height in pixels.
    pub size: [u32; 2],
    /// The type of each band, and the value that stands for no data.
    pub bands: Vec<(DataType, Option<f64>)>,
    /// Its CRS, if that is known.
    pub crs: Option<Crs>,
    /// Its box.
    pub extent: Bounds,
}

impl RasterInfo {
    /// Describes each file of `listing`, if they are rasters of bands.
    pub async fn of(listing: &Listing, options: &ReadOptions) -> Result<Option<Vec<Self>>> {
        let format_of =
            |source: &crate::Source| options.format.or(Format::of_path(&source.file.file_name));
        if !listing.sources.iter().all(|source| format_of(source) == Some(Format::Raster)) {
            return Ok(None);
        }
        let mut all = Vec::new();
        for source in &listing.sources {
            let raster = Raster::open(Arc::clone(&source.file), None, options.crs.clone()).await?;
            let bands = raster
                .bands
                .iter()
                .map(|band| (band.data_type.clone(), band.nodata.map(|bits| band.number(bits))));
            let extent = raster.bounds_of([0.0; 2], raster.size.map(f64::from));
            all.push(Self {
                name: source.name().to_owned(),
                size: raster.size,
                bands: bands.collect(),
                crs: raster.crs.clone(),
                extent,
            });
        }
        Ok(Some(all))
    }
}

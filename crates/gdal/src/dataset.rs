//! An open file of any kind.

use std::path::Path;
use std::ptr::{null, null_mut};

use crate::api::{Handle, SUCCESS};
use crate::array::Group;
use crate::band::RasterBand;
use crate::driver::OPEN_VECTOR;
use crate::error::{Error, Result};
use crate::layer::Layer;
use crate::library::Gdal;
use crate::memory::{StringList, c_index, c_string, copy_list, copy_text, take_list};
use crate::spatial_ref::SpatialRef;

/// What a file is opened as.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum OpenMode {
    /// Layers of features, to read.
    Vector,
    /// Layers of features, to read and change.
    UpdateVector,
    /// Bands of pixels.
    Raster,
    /// Groups of multidimensional arrays.
    Arrays,
}

impl OpenMode {
    fn flags(self) -> u32 {
        match self {
            Self::Vector => OPEN_VECTOR,
            Self::UpdateVector => OPEN_VECTOR | 1,
            Self::Raster => 2,
            Self::Arrays => 0x10,
        }
    }
}

/// An open file. Threads may pass it on, but not share it.
pub struct Dataset {
    gdal: &'static Gdal,
    /// Null once it is closed.
    handle: Handle,
}

// SAFETY: GDAL lets any thread use a dataset, as long as only one does at a time.
unsafe impl Send for Dataset {}

impl Gdal {
    /// Opens `path` with one of `drivers`, or with any driver if that is `None`.
    ///
    /// `None` means that no driver could open it. If one tried, the caller's log has the cause.
    pub fn open(
        &'static self,
        path: &Path,
        mode: OpenMode,
        drivers: Option<&[&str]>,
        options: &[&str],
    ) -> Option<Dataset> {
        // GDAL takes an empty list of drivers for all of them.
        if drivers.is_some_and(<[_]>::is_empty) {
            return None;
        }
        self.register_drivers();
        let path = c_string(path).ok()?;
        let drivers = drivers.map(StringList::new).transpose().ok()?;
        let drivers = drivers.as_ref().map_or(null(), StringList::as_ptr);
        let options = StringList::new(options).ok()?;
        // SAFETY: the strings outlive the call.
        let handle = unsafe {
            self.api.GDALOpenEx(path.as_ptr(), mode.flags(), drivers, options.as_ptr(), null())
        };
        (!handle.is_null()).then(|| Dataset { gdal: self, handle })
    }

    /// Creates a vector file that has no layers yet.
    pub fn create(&'static self, path: &Path, driver: &str, options: &[&str]) -> Result<Dataset> {
        const NO_PIXEL_TYPE: i32 = 0;
        self.require_any_driver(&[driver])?;
        let driver = self.driver(driver)?;
        let path = c_string(path)?;
        let options = StringList::new(options)?;
        let log = self.log();
        // SAFETY: GDAL refuses a null driver, and the strings outlive the call.
        let handle = unsafe {
            self.api.GDALCreate(driver, path.as_ptr(), 0, 0, 0, NO_PIXEL_TYPE, options.as_ptr())
        };
        let dataset = (!handle.is_null()).then(|| Dataset { gdal: self, handle });
        log.check(true, "create the file")?;
        dataset.ok_or_else(|| Error::cannot("create the file"))
    }
}

impl Dataset {
    /// The GDAL that opened it.
    pub fn gdal(&self) -> &'static Gdal {
        self.gdal
    }

    /// The short name of its driver.
    pub fn driver_name(&self) -> String {
        let api = &self.gdal.api;
        // SAFETY: the dataset is open, and GDAL refuses a null driver.
        unsafe { copy_text(api.GDALGetDriverShortName(api.GDALGetDatasetDriver(self.handle))) }
            .unwrap_or_default()
    }

    /// The paths of the files that make it up.
    pub fn files(&self) -> Vec<String> {
        let _log = self.gdal.log();
        // SAFETY: the dataset is open, and GDAL gives the list away.
        unsafe { take_list(&self.gdal.api, self.gdal.api.GDALGetFileList(self.handle)) }
    }

    /// The entries of a domain of its metadata, most of which are `NAME=value`.
    pub fn metadata(&self, domain: &str) -> Vec<String> {
        let Ok(domain) = c_string(domain) else { return Vec::new() };
        // SAFETY: the dataset is open, and owns the list.
        unsafe { copy_list(self.gdal.api.GDALGetMetadata(self.handle, domain.as_ptr())) }
    }

    /// The value of one entry of its metadata.
    pub fn metadata_item(&self, name: &str, domain: &str) -> Option<String> {
        let name = c_string(name).ok()?;
        let domain = c_string(domain).ok()?;
        let api = &self.gdal.api;
        // SAFETY: the dataset is open, and owns the value.
        unsafe { copy_text(api.GDALGetMetadataItem(self.handle, name.as_ptr(), domain.as_ptr())) }
    }

    /// The width and height of a raster.
    pub fn raster_size(&self) -> [usize; 2] {
        let api = &self.gdal.api;
        // SAFETY: the dataset is open.
        unsafe { [api.GDALGetRasterXSize(self.handle), api.GDALGetRasterYSize(self.handle)] }
            .map(|side| side as usize)
    }

    /// The number of a raster's bands.
    pub fn band_count(&self) -> usize {
        // SAFETY: the dataset is open.
        unsafe { self.gdal.api.GDALGetRasterCount(self.handle) as usize }
    }

    /// The band with this number, counted from 1.
    pub fn band(&self, number: usize) -> Option<RasterBand<'_>> {
        if !(1..=self.band_count()).contains(&number) {
            return None;
        }
        let api = &self.gdal.api;
        // SAFETY: the dataset is open, and owns the band.
        unsafe { RasterBand::new(api, api.GDALGetRasterBand(self.handle, c_index(number))) }
    }

    /// All its bands.
    pub fn bands(&self) -> impl Iterator<Item = RasterBand<'_>> {
        (1..=self.band_count()).filter_map(|number| self.band(number))
    }

    /// The six terms of the affine map from a raster's pixels to its CRS, if it has one.
    pub fn geotransform(&self) -> Option<[f64; 6]> {
        let mut terms = [0.0; 6];
        // SAFETY: the dataset is open, and there is room for six terms.
        let code = unsafe { self.gdal.api.GDALGetGeoTransform(self.handle, &mut terms) };
        (code == SUCCESS).then_some(terms)
    }

    /// Whether a raster has ground control points.
    pub fn has_control_points(&self) -> bool {
        // SAFETY: the dataset is open.
        unsafe { self.gdal.api.GDALGetGCPCount(self.handle) > 0 }
    }

    /// The CRS of a raster.
    pub fn spatial_ref(&self) -> Option<SpatialRef> {
        // SAFETY: the dataset is open, and owns its CRS.
        unsafe { SpatialRef::copy_of(self.gdal, self.gdal.api.GDALGetSpatialRef(self.handle)) }
    }

    /// The group that holds all the arrays of a file opened with [`OpenMode::Arrays`].
    pub fn root_group(&self) -> Result<Group<'_>> {
        // SAFETY: the dataset is open, and GDAL gives the handle of the group away.
        unsafe { Group::new(self.gdal, self.gdal.api.GDALDatasetGetRootGroup(self.handle)) }
    }

    /// The number of its vector layers.
    pub fn layer_count(&self) -> usize {
        // SAFETY: the dataset is open.
        unsafe { self.gdal.api.GDALDatasetGetLayerCount(self.handle) as usize }
    }

    /// The layer at this index. Its cursor stays where it was when the layer was last used.
    pub fn layer(&mut self, index: usize) -> Result<Layer<'_>> {
        let gdal = self.gdal;
        // SAFETY: the dataset is open and owns the layer, and GDAL checks the index.
        unsafe { Layer::new(gdal, gdal.api.GDALDatasetGetLayer(self.handle, c_index(index))) }
            .ok_or_else(|| Error::cannot("open the layer"))
    }

    /// The name of the layer at each index.
    pub fn layer_names(&mut self) -> Vec<String> {
        let indices = 0..self.layer_count();
        indices
            .map(|index| self.layer(index).map(|layer| layer.name()).unwrap_or_default())
            .collect()
    }

    /// Removes the layer at this index, with its rows.
    pub fn delete_layer(&mut self, index: usize) -> Result<()> {
        let log = self.gdal.log();
        // SAFETY: the dataset is open, no layer of it is borrowed, and GDAL checks the index.
        let code = unsafe { self.gdal.api.GDALDatasetDeleteLayer(self.handle, c_index(index)) };
        log.check(code == SUCCESS, "remove the old layer")
    }

    /// Adds a layer that has no fields yet. `geometry_type` is an `OGRwkbGeometryType`.
    pub fn create_layer(
        &mut self,
        name: &str,
        crs: Option<&SpatialRef>,
        geometry_type: u32,
        options: &[String],
    ) -> Result<Layer<'_>> {
        let gdal = self.gdal;
        let name = c_string(name)?;
        let options = StringList::new(options)?;
        let crs = crs.map_or(Ok(null_mut()), |crs| crs.handle_in(gdal))?;
        let log = gdal.log();
        // SAFETY: the dataset is open and owns the layer, which keeps its own reference to the CRS.
        let layer = unsafe {
            let handle = gdal.api.GDALDatasetCreateLayer(
                self.handle,
                name.as_ptr(),
                crs,
                geometry_type,
                options.as_ptr(),
            );
            Layer::new(gdal, handle)
        };
        log.check(true, "create the layer")?;
        layer.ok_or_else(|| Error::cannot("create the layer"))
    }

    /// Starts a transaction, which is rolled back if the dataset is closed before [`Self::commit`].
    pub fn begin(&mut self) -> Result<()> {
        let log = self.gdal.log();
        // SAFETY: the dataset is open.
        let code = unsafe { self.gdal.api.GDALDatasetStartTransaction(self.handle, 0) };
        log.check(code == SUCCESS, "start a transaction")
    }

    /// Commits the transaction.
    pub fn commit(&mut self) -> Result<()> {
        let log = self.gdal.log();
        // SAFETY: the dataset is open.
        let code = unsafe { self.gdal.api.GDALDatasetCommitTransaction(self.handle) };
        log.check(code == SUCCESS, "commit the transaction")
    }

    /// Closes it, and gives any failure to write what remained. Dropping it ignores such a failure.
    pub fn close(mut self) -> Result<()> {
        let log = self.gdal.log();
        // SAFETY: the dataset is open, and the null that is left tells `drop` that it is no longer.
        unsafe { self.gdal.api.GDALClose(std::mem::replace(&mut self.handle, null_mut())) };
        log.check(true, "close the file")
    }
}

impl Drop for Dataset {
    fn drop(&mut self) {
        if !self.handle.is_null() {
            let _log = self.gdal.log();
            // SAFETY: the dataset is open, and nothing borrows it.
            unsafe { self.gdal.api.GDALClose(self.handle) }
        }
    }
}

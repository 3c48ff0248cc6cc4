//! The table of GDAL's C functions.
//!
//! Each has had the signature given here in every version since 3.6. A function that a later version
//! added must not be listed, because a library that lacks any of them is refused.
#![allow(non_snake_case, clippy::too_many_arguments)]

use std::ffi::{c_char, c_int, c_uint, c_void};

use libloading::Library;

/// A pointer to any of GDAL's opaque objects.
pub(crate) type Handle = *mut c_void;
pub(crate) type Text = *const c_char;
/// An array of strings that ends with a null pointer.
pub(crate) type TextList = *const Text;

/// Both `CE_None` and `OGRERR_NONE`.
pub(crate) const SUCCESS: c_int = 0;
/// Classes of `CPLErr`.
pub(crate) const CE_WARNING: c_int = 2;
pub(crate) const CE_FAILURE: c_int = 3;

/// The first members of `OSRCRSInfo`.
#[repr(C)]
pub(crate) struct CrsInfo {
    pub authority: Text,
    pub code: Text,
}

macro_rules! functions {
    ($(fn $name:ident($($argument:ident: $type:ty),*) $(-> $output:ty)?;)*) => {
        pub(crate) struct Api {
            $(pub $name: unsafe extern "C" fn($($type),*) $(-> $output)?,)*
            pub CPLError: unsafe extern "C" fn(c_int, c_int, Text, ...),
        }

        impl Api {
            /// Looks up every function, or gives the name of one that is missing.
            ///
            /// # Safety
            ///
            /// `library` is or depends on GDAL, and stays loaded while the table is used.
            pub unsafe fn look_up(library: &Library) -> Result<Self, &'static str> {
                // SAFETY: the types are those of GDAL's headers.
                unsafe {
                    Ok(Self {
                        $($name: symbol(library, stringify!($name))?,)*
                        CPLError: symbol(library, "CPLError")?,
                    })
                }
            }

            $(
                #[inline]
                #[allow(dead_code, reason = "destructors are passed to `Owned` as fields")]
                pub unsafe fn $name(&self, $($argument: $type),*) $(-> $output)? {
                    // SAFETY: the caller keeps the contract of the C function.
                    unsafe { (self.$name)($($argument),*) }
                }
            )*
        }
    };
}

/// The symbol `name` of `library` or of a library that it depends on. The error is the name.
///
/// # Safety
///
/// `T` is the symbol's type, and `library` stays loaded while the value is used.
pub(crate) unsafe fn symbol<T: Copy>(
    library: &Library,
    name: &'static str,
) -> Result<T, &'static str> {
    // SAFETY: as the caller promises.
    unsafe { library.get::<T>(name.as_bytes()) }.map(|found| *found).map_err(|_| name)
}

functions! {
    // Errors, settings and memory.
    fn GDALVersionInfo(request: Text) -> Text;
    fn CPLPushErrorHandler(handler: unsafe extern "C" fn(c_int, c_int, Text));
    fn CPLPopErrorHandler();
    fn CPLErrorReset();
    fn CPLSetConfigOption(name: Text, value: Text);
    fn CPLGetThreadLocalConfigOption(name: Text, default: Text) -> Text;
    fn CPLSetThreadLocalConfigOption(name: Text, value: Text);
    fn CSLDestroy(list: TextList);
    fn VSIFree(memory: Handle);

    // Virtual file systems.
    fn VSIAllocFilesystemPluginCallbacksStruct() -> Handle;
    fn VSIInstallPluginHandler(prefix: Text, callbacks: Handle) -> c_int;
    fn VSICurlPartialClearCache(prefix: Text);
    fn VSIGetFileMetadata(path: Text, domain: Text, options: TextList) -> TextList;
    fn VSIFOpenL(path: Text, access: Text) -> Handle;
    fn VSIFReadL(out: *mut u8, size: usize, count: usize, file: Handle) -> usize;
    fn VSIFCloseL(file: Handle) -> c_int;

    // Drivers and datasets.
    fn GDALAllRegister();
    fn GDALGetDriverCount() -> c_int;
    fn GDALGetDriver(index: c_int) -> Handle;
    fn GDALGetDriverByName(name: Text) -> Handle;
    fn GDALGetDriverShortName(driver: Handle) -> Text;
    fn GDALDeregisterDriver(driver: Handle);
    fn GDALIdentifyDriverEx(path: Text, flags: c_uint, drivers: TextList, siblings: TextList) -> Handle;
    fn GDALOpenEx(path: Text, flags: c_uint, drivers: TextList, options: TextList, siblings: TextList) -> Handle;
    fn GDALCreate(driver: Handle, path: Text, width: c_int, height: c_int, bands: c_int, data_type: c_int, options: TextList) -> Handle;
    // This has returned a code since 3.7, which is safe to ignore: the log has the same failure.
    fn GDALClose(dataset: Handle);
    fn GDALGetDatasetDriver(dataset: Handle) -> Handle;
    fn GDALGetFileList(dataset: Handle) -> TextList;
    fn GDALGetMetadata(object: Handle, domain: Text) -> TextList;
    fn GDALGetMetadataItem(object: Handle, name: Text, domain: Text) -> Text;

    // Rasters.
    fn GDALGetRasterXSize(dataset: Handle) -> c_int;
    fn GDALGetRasterYSize(dataset: Handle) -> c_int;
    fn GDALGetRasterCount(dataset: Handle) -> c_int;
    fn GDALGetGeoTransform(dataset: Handle, terms: *mut [f64; 6]) -> c_int;
    fn GDALGetGCPCount(dataset: Handle) -> c_int;
    fn GDALGetSpatialRef(dataset: Handle) -> Handle;
    fn GDALGetRasterBand(dataset: Handle, number: c_int) -> Handle;
    fn GDALGetRasterDataType(band: Handle) -> c_int;
    fn GDALGetDataTypeSizeBytes(data_type: c_int) -> c_int;
    fn GDALGetBlockSize(band: Handle, width: *mut c_int, height: *mut c_int);
    fn GDALGetRasterScale(band: Handle, is_set: *mut c_int) -> f64;
    fn GDALGetRasterOffset(band: Handle, is_set: *mut c_int) -> f64;
    fn GDALGetRasterNoDataValue(band: Handle, is_set: *mut c_int) -> f64;
    fn GDALGetRasterNoDataValueAsInt64(band: Handle, is_set: *mut c_int) -> i64;
    fn GDALGetRasterNoDataValueAsUInt64(band: Handle, is_set: *mut c_int) -> u64;
    fn GDALGetMaskFlags(band: Handle) -> c_int;
    fn GDALGetMaskBand(band: Handle) -> Handle;
    fn GDALRasterIO(band: Handle, direction: c_int, x: c_int, y: c_int, width: c_int, height: c_int, out: Handle, out_width: c_int, out_height: c_int, data_type: c_int, pixel_step: c_int, row_step: c_int) -> c_int;

    // Multidimensional arrays.
    fn GDALDatasetGetRootGroup(dataset: Handle) -> Handle;
    fn GDALGroupRelease(group: Handle);
    fn GDALGroupGetGroupNames(group: Handle, options: TextList) -> TextList;
    fn GDALGroupGetMDArrayNames(group: Handle, options: TextList) -> TextList;
    fn GDALGroupOpenGroup(group: Handle, name: Text, options: TextList) -> Handle;
    fn GDALGroupOpenMDArray(group: Handle, name: Text, options: TextList) -> Handle;
    fn GDALGroupGetAttribute(group: Handle, name: Text) -> Handle;
    fn GDALMDArrayRelease(array: Handle);
    fn GDALMDArrayGetDimensions(array: Handle, count: *mut usize) -> *mut Handle;
    fn GDALReleaseDimensions(dimensions: *mut Handle, count: usize);
    fn GDALDimensionGetName(dimension: Handle) -> Text;
    fn GDALDimensionGetSize(dimension: Handle) -> u64;
    fn GDALMDArrayGetDimensionCount(array: Handle) -> usize;
    fn GDALMDArrayGetDataType(array: Handle) -> Handle;
    fn GDALMDArrayGetUnit(array: Handle) -> Text;
    fn GDALMDArrayGetNoDataValueAsDouble(array: Handle, is_set: *mut c_int) -> f64;
    fn GDALMDArrayGetSpatialRef(array: Handle) -> Handle;
    fn GDALMDArrayGetBlockSize(array: Handle, count: *mut usize) -> *mut u64;
    fn GDALMDArrayGetAttribute(array: Handle, name: Text) -> Handle;
    fn GDALMDArrayRead(array: Handle, start: *const u64, count: *const usize, step: *const i64, stride: *const isize, data_type: Handle, out: Handle, allocation: Handle, allocated: usize) -> c_int;
    fn GDALAttributeRelease(attribute: Handle);
    fn GDALAttributeGetDataType(attribute: Handle) -> Handle;
    fn GDALAttributeReadAsStringArray(attribute: Handle) -> TextList;
    fn GDALAttributeReadAsDoubleArray(attribute: Handle, count: *mut usize) -> *mut f64;
    fn GDALExtendedDataTypeCreate(data_type: c_int) -> Handle;
    fn GDALExtendedDataTypeRelease(data_type: Handle);
    fn GDALExtendedDataTypeGetClass(data_type: Handle) -> c_int;
    fn GDALExtendedDataTypeGetNumericDataType(data_type: Handle) -> c_int;

    // Layers.
    fn GDALDatasetGetLayerCount(dataset: Handle) -> c_int;
    fn GDALDatasetGetLayer(dataset: Handle, index: c_int) -> Handle;
    fn GDALDatasetCreateLayer(dataset: Handle, name: Text, crs: Handle, geometry_type: c_uint, options: TextList) -> Handle;
    fn GDALDatasetDeleteLayer(dataset: Handle, index: c_int) -> c_int;
    fn GDALDatasetStartTransaction(dataset: Handle, force: c_int) -> c_int;
    fn GDALDatasetCommitTransaction(dataset: Handle) -> c_int;
    fn OGR_L_GetName(layer: Handle) -> Text;
    fn OGR_L_GetGeomType(layer: Handle) -> c_uint;
    fn OGR_L_GetFIDColumn(layer: Handle) -> Text;
    fn OGR_L_GetFeatureCount(layer: Handle, force: c_int) -> i64;
    fn OGR_L_GetExtent(layer: Handle, extent: *mut [f64; 4], force: c_int) -> c_int;
    fn OGR_L_GetLayerDefn(layer: Handle) -> Handle;
    fn OGR_L_ResetReading(layer: Handle);
    fn OGR_L_GetNextFeature(layer: Handle) -> Handle;
    fn OGR_L_CreateField(layer: Handle, field: Handle, may_approximate: c_int) -> c_int;
    fn OGR_L_CreateFeature(layer: Handle, feature: Handle) -> c_int;
    fn OGR_FD_GetFieldCount(definition: Handle) -> c_int;
    fn OGR_FD_GetFieldDefn(definition: Handle, index: c_int) -> Handle;
    fn OGR_FD_GetGeomFieldCount(definition: Handle) -> c_int;
    fn OGR_FD_GetGeomFieldDefn(definition: Handle, index: c_int) -> Handle;
    fn OGR_Fld_Create(name: Text, field_type: c_int) -> Handle;
    fn OGR_Fld_Destroy(field: Handle);
    fn OGR_Fld_GetNameRef(field: Handle) -> Text;
    fn OGR_Fld_GetType(field: Handle) -> c_int;
    fn OGR_Fld_GetSubType(field: Handle) -> c_int;
    fn OGR_Fld_SetSubType(field: Handle, subtype: c_int);
    fn OGR_GFld_GetNameRef(field: Handle) -> Text;
    fn OGR_GFld_GetSpatialRef(field: Handle) -> Handle;

    // Features.
    fn OGR_F_Create(definition: Handle) -> Handle;
    fn OGR_F_Destroy(feature: Handle);
    fn OGR_F_GetFID(feature: Handle) -> i64;
    fn OGR_F_GetFieldDefnRef(feature: Handle, index: c_int) -> Handle;
    fn OGR_F_IsFieldSetAndNotNull(feature: Handle, index: c_int) -> c_int;
    fn OGR_F_GetFieldAsInteger64(feature: Handle, index: c_int) -> i64;
    fn OGR_F_GetFieldAsDouble(feature: Handle, index: c_int) -> f64;
    fn OGR_F_GetFieldAsString(feature: Handle, index: c_int) -> Text;
    fn OGR_F_GetFieldAsBinary(feature: Handle, index: c_int, count: *mut c_int) -> *const u8;
    fn OGR_F_GetFieldAsDateTimeEx(feature: Handle, index: c_int, year: *mut c_int, month: *mut c_int, day: *mut c_int, hour: *mut c_int, minute: *mut c_int, second: *mut f32, zone: *mut c_int) -> c_int;
    fn OGR_F_GetFieldAsIntegerList(feature: Handle, index: c_int, count: *mut c_int) -> *const c_int;
    fn OGR_F_GetFieldAsInteger64List(feature: Handle, index: c_int, count: *mut c_int) -> *const i64;
    fn OGR_F_GetFieldAsDoubleList(feature: Handle, index: c_int, count: *mut c_int) -> *const f64;
    fn OGR_F_GetFieldAsStringList(feature: Handle, index: c_int) -> TextList;
    fn OGR_F_GetGeomFieldRef(feature: Handle, index: c_int) -> Handle;
    fn OGR_F_SetFID(feature: Handle, key: i64) -> c_int;
    fn OGR_F_SetFieldInteger64(feature: Handle, index: c_int, value: i64);
    fn OGR_F_SetFieldDouble(feature: Handle, index: c_int, value: f64);
    fn OGR_F_SetFieldString(feature: Handle, index: c_int, value: Text);
    fn OGR_F_SetFieldBinary(feature: Handle, index: c_int, count: c_int, value: *const u8);
    fn OGR_F_SetFieldDateTimeEx(feature: Handle, index: c_int, year: c_int, month: c_int, day: c_int, hour: c_int, minute: c_int, second: f32, zone: c_int);
    fn OGR_F_SetGeometryDirectly(feature: Handle, geometry: Handle) -> c_int;

    // Geometries.
    fn OGR_G_CreateFromWkbEx(wkb: *const u8, crs: Handle, out: *mut Handle, length: usize) -> c_int;
    fn OGR_G_DestroyGeometry(geometry: Handle);
    fn OGR_G_GetGeometryType(geometry: Handle) -> c_uint;
    fn OGR_G_Is3D(geometry: Handle) -> c_int;
    fn OGR_G_IsMeasured(geometry: Handle) -> c_int;
    fn OGR_G_GetGeometryCount(geometry: Handle) -> c_int;
    fn OGR_G_GetGeometryRef(geometry: Handle, index: c_int) -> Handle;
    fn OGR_G_HasCurveGeometry(geometry: Handle, only_real_arcs: c_int) -> c_int;
    fn OGR_G_GetLinearGeometry(geometry: Handle, max_degrees: f64, options: TextList) -> Handle;
    fn OGR_G_WkbSizeEx(geometry: Handle) -> usize;
    fn OGR_G_ExportToIsoWkb(geometry: Handle, byte_order: c_int, out: *mut u8) -> c_int;
    fn OGR_GT_Flatten(geometry_type: c_uint) -> c_uint;
    fn OGR_GT_IsNonLinear(geometry_type: c_uint) -> c_int;

    // PROJ, which is reached only through GDAL, because wheels rename or hide its own symbols.
    fn OSRGetPROJSearchPaths() -> TextList;
    fn OSRSetPROJSearchPaths(paths: TextList);
    fn OSRSetPROJEnableNetwork(is_enabled: c_int);
    fn OSRNewSpatialReference(wkt: Text) -> Handle;
    fn OSRRelease(crs: Handle);
    fn OSRClone(crs: Handle) -> Handle;
    fn OSRCloneGeogCS(crs: Handle) -> Handle;
    fn OSRSetFromUserInput(crs: Handle, text: Text) -> c_int;
    fn OSRImportFromProj4(crs: Handle, text: Text) -> c_int;
    fn OSRSetAxisMappingStrategy(crs: Handle, strategy: c_int);
    fn OSRMorphToESRI(crs: Handle) -> c_int;
    fn OSRExportToWkt(crs: Handle, out: *mut Text) -> c_int;
    fn OSRExportToProj4(crs: Handle, out: *mut Text) -> c_int;
    fn OSRExportToPROJJSON(crs: Handle, out: *mut Text, options: TextList) -> c_int;
    fn OSRGetName(crs: Handle) -> Text;
    fn OSRGetAuthorityName(crs: Handle, node: Text) -> Text;
    fn OSRGetAuthorityCode(crs: Handle, node: Text) -> Text;
    fn OSRIsGeographic(crs: Handle) -> c_int;
    fn OSRIsDerivedGeographic(crs: Handle) -> c_int;
    fn OSRIsProjected(crs: Handle) -> c_int;
    fn OSRIsGeocentric(crs: Handle) -> c_int;
    fn OSRIsVertical(crs: Handle) -> c_int;
    fn OSRIsCompound(crs: Handle) -> c_int;
    fn OSRIsSameGeogCS(crs: Handle, other: Handle) -> c_int;
    fn OSRGetAxesCount(crs: Handle) -> c_int;
    fn OSRGetAngularUnits(crs: Handle, name: *mut Text) -> f64;
    fn OSRGetLinearUnits(crs: Handle, name: *mut Text) -> f64;
    fn OSRGetSemiMajor(crs: Handle, error: *mut c_int) -> f64;
    fn OSRGetSemiMinor(crs: Handle, error: *mut c_int) -> f64;
    fn OSRFindMatches(crs: Handle, options: TextList, count: *mut c_int, confidences: *mut *mut c_int) -> *mut Handle;
    fn OSRFreeSRSArray(list: *mut Handle);
    fn OSRGetCRSInfoListFromDatabase(authority: Text, filter: Handle, count: *mut c_int) -> *mut *const CrsInfo;
    fn OSRDestroyCRSInfoList(list: *mut *const CrsInfo);
    fn OCTNewCoordinateTransformation(from: Handle, to: Handle) -> Handle;
    fn OCTDestroyCoordinateTransformation(operation: Handle);
    fn OCTTransformEx(operation: Handle, count: c_int, x: *mut f64, y: *mut f64, z: *mut f64, succeeded: *mut c_int) -> c_int;
}

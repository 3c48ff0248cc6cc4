//! The calls on features that the `gdal` crate lacks, or makes with a copy of each value.
#![allow(unsafe_code, non_upper_case_globals)]

use std::ffi::{CStr, CString, c_char, c_int};
use std::path::Path;
use std::ptr::{null, null_mut};

use datafusion::arrow::datatypes::{DataType, TimeUnit};
use gdal::vector::{Layer, LayerAccess, OwnedLayer};
use gdal_sys as sys;
use gdal_sys::OGRFieldSubType::{self, OFSTBoolean, OFSTFloat32, OFSTInt16, OFSTNone};
use gdal_sys::OGRFieldType::{
    self, OFTBinary, OFTDate, OFTDateTime, OFTInteger, OFTInteger64, OFTInteger64List,
    OFTIntegerList, OFTReal, OFTRealList, OFTString, OFTStringList, OFTTime,
};

/// GDAL's mark for UTC. Each step from it is a quarter of an hour, and the marks below 2 are no zone.
const UTC: c_int = 100;

/// GDAL's types, and the Arrow type of each. Whatever else it has is text.
fn types() -> [(OGRFieldType::Type, OGRFieldSubType::Type, DataType); 15] {
    let list = |item| DataType::new_list(item, true);
    [
        (OFTInteger, OFSTBoolean, DataType::Boolean),
        (OFTInteger, OFSTInt16, DataType::Int16),
        (OFTInteger, OFSTNone, DataType::Int32),
        (OFTInteger64, OFSTNone, DataType::Int64),
        (OFTReal, OFSTFloat32, DataType::Float32),
        (OFTReal, OFSTNone, DataType::Float64),
        (OFTString, OFSTNone, DataType::Utf8View),
        (OFTBinary, OFSTNone, DataType::BinaryView),
        (OFTDate, OFSTNone, DataType::Date32),
        (OFTTime, OFSTNone, DataType::Time32(TimeUnit::Millisecond)),
        (OFTDateTime, OFSTNone, DataType::Timestamp(TimeUnit::Millisecond, None)),
        (OFTIntegerList, OFSTNone, list(DataType::Int32)),
        (OFTInteger64List, OFSTNone, list(DataType::Int64)),
        (OFTRealList, OFSTNone, list(DataType::Float64)),
        (OFTStringList, OFSTNone, list(DataType::Utf8View)),
    ]
}

/// # Safety
///
/// `text` is null, or a string that lasts for `'a`.
unsafe fn bytes_of<'a>(text: *const c_char) -> &'a [u8] {
    // SAFETY: as the caller promises.
    if text.is_null() { &[] } else { unsafe { CStr::from_ptr(text) }.to_bytes() }
}

/// # Safety
///
/// `get` gives null, or an array that lasts for `'a` and whose length it stores.
unsafe fn array_of<'a, T>(get: impl FnOnce(&mut c_int) -> *const T) -> &'a [T] {
    let mut count = 0;
    let items = get(&mut count);
    // SAFETY: as the caller promises.
    if items.is_null() { &[] } else { unsafe { std::slice::from_raw_parts(items, count as usize) } }
}

/// The one of `drivers` that takes a file for its own, by its first bytes.
pub(super) fn identify(path: &Path, drivers: &[&str]) -> Option<String> {
    let path = CString::new(path.as_os_str().as_encoded_bytes()).ok()?;
    let mut names = gdal::cpl::CslStringList::new();
    drivers.first()?;
    drivers.iter().try_for_each(|name| names.add_string(name)).ok()?;
    // SAFETY: the path and the names outlive the call, and a driver lives as long as the process.
    unsafe {
        let driver = sys::GDALIdentifyDriverEx(
            path.as_ptr(),
            gdal::GdalOpenFlags::GDAL_OF_VECTOR.bits(),
            names.as_ptr().cast_const().cast(),
            null(),
        );
        (!driver.is_null()).then(|| gdal::Driver::from_c_driver(driver).short_name())
    }
}

/// The name of the column that holds the layer's keys, which is empty if there is none.
pub(super) fn key_name(layer: &OwnedLayer) -> String {
    // SAFETY: the layer is alive, and owns the name.
    String::from_utf8_lossy(unsafe { bytes_of(sys::OGR_L_GetFIDColumn(layer.c_layer())) })
        .into_owned()
}

/// The name and type of each field.
pub(super) fn fields(layer: &OwnedLayer) -> Vec<(String, DataType)> {
    let field = |(index, field): (c_int, gdal::vector::Field<'_>)| {
        // SAFETY: the layer is alive, and has a field at this index.
        let subtype = unsafe {
            sys::OGR_Fld_GetSubType(sys::OGR_FD_GetFieldDefn(layer.defn().c_defn(), index))
        };
        let found = types().into_iter().find(|(main, sub, _)| {
            *main == field.field_type() && [subtype, OFSTNone].contains(sub)
        });
        (field.name(), found.map_or(DataType::Utf8View, |(.., data_type)| data_type))
    };
    (0..).zip(layer.defn().fields()).map(field).collect()
}

/// Where a column's values are in a feature.
#[derive(Debug, Clone, Copy)]
pub(super) enum Origin {
    Key,
    Field(usize),
    Geometry(usize),
}

pub(super) enum Value<'a> {
    Null,
    Integer(i64),
    Real(f64),
    /// Text, binary or WKB.
    Bytes(&'a [u8]),
    Time(Time),
    List(Vec<Value<'a>>),
}

pub(super) struct Time {
    /// The year, month and day.
    pub date: [i32; 3],
    /// Since midnight.
    pub milliseconds: i64,
    pub offset_minutes: Option<i64>,
}

/// A feature that is ours to destroy. It keeps its layer's definition alive.
pub(super) struct Feature(sys::OGRFeatureH);

impl Drop for Feature {
    fn drop(&mut self) {
        // SAFETY: nothing else holds it.
        unsafe { sys::OGR_F_Destroy(self.0) }
    }
}

impl Feature {
    pub fn next(layer: &OwnedLayer) -> Option<Self> {
        // SAFETY: the layer is alive, and gives up the feature.
        let feature = unsafe { sys::OGR_L_GetNextFeature(layer.c_layer()) };
        (!feature.is_null()).then(|| Self(feature))
    }

    /// A geometry is written to `wkb`.
    pub fn value<'a>(&'a self, origin: Origin, wkb: &'a mut LinearWkb) -> Value<'a> {
        match origin {
            // SAFETY: the feature is alive.
            Origin::Key => Value::Integer(unsafe { sys::OGR_F_GetFID(self.0) }),
            Origin::Field(index) => self.field(index as c_int),
            Origin::Geometry(index) => self.geometry(index as c_int, wkb),
        }
    }

    fn field(&self, index: c_int) -> Value<'_> {
        // SAFETY: GDAL checks the index, and each value is asked for in its own type, so it points
        // into the feature and lasts as long as that is not changed.
        unsafe {
            if sys::OGR_F_IsFieldSetAndNotNull(self.0, index) == 0 {
                return Value::Null;
            }
            match sys::OGR_Fld_GetType(sys::OGR_F_GetFieldDefnRef(self.0, index)) {
                OFTInteger | OFTInteger64 => {
                    Value::Integer(sys::OGR_F_GetFieldAsInteger64(self.0, index))
                }
                OFTReal => Value::Real(sys::OGR_F_GetFieldAsDouble(self.0, index)),
                OFTBinary => Value::Bytes(array_of(|count| {
                    sys::OGR_F_GetFieldAsBinary(self.0, index, count).cast_const()
                })),
                OFTDate | OFTTime | OFTDateTime => {
                    let [mut year, mut month, mut day, mut hour, mut minute, mut zone] = [0; 6];
                    let mut second = 0.0;
                    sys::OGR_F_GetFieldAsDateTimeEx(
                        self.0,
                        index,
                        &mut year,
                        &mut month,
                        &mut day,
                        &mut hour,
                        &mut minute,
                        &mut second,
                        &mut zone,
                    );
                    Value::Time(Time {
                        date: [year, month, day],
                        milliseconds: i64::from(hour * 60 + minute) * 60_000
                            + (f64::from(second) * 1000.0).round() as i64,
                        offset_minutes: (zone >= 2).then(|| i64::from(zone - UTC) * 15),
                    })
                }
                OFTIntegerList => {
                    let items =
                        array_of(|count| sys::OGR_F_GetFieldAsIntegerList(self.0, index, count));
                    Value::List(items.iter().map(|item| Value::Integer((*item).into())).collect())
                }
                OFTInteger64List => {
                    let items =
                        array_of(|count| sys::OGR_F_GetFieldAsInteger64List(self.0, index, count));
                    Value::List(items.iter().copied().map(Value::Integer).collect())
                }
                OFTRealList => {
                    let items =
                        array_of(|count| sys::OGR_F_GetFieldAsDoubleList(self.0, index, count));
                    Value::List(items.iter().copied().map(Value::Real).collect())
                }
                OFTStringList => {
                    let items = array_of(|count| {
                        let list = sys::OGR_F_GetFieldAsStringList(self.0, index);
                        *count = sys::CSLCount(list as _);
                        list.cast_const()
                    });
                    Value::List(items.iter().map(|item| Value::Bytes(bytes_of(*item))).collect())
                }
                _ => Value::Bytes(bytes_of(sys::OGR_F_GetFieldAsString(self.0, index))),
            }
        }
    }

    fn geometry<'a>(&self, index: c_int, wkb: &'a mut LinearWkb) -> Value<'a> {
        wkb.bytes.clear();
        // SAFETY: GDAL checks the index, and the feature owns its geometry.
        unsafe {
            let stored = sys::OGR_F_GetGeomFieldRef(self.0, index);
            if stored.is_null() {
                return Value::Null;
            }
            wkb.append(stored);
        }
        Value::Bytes(&wkb.bytes)
    }
}

/// A geometry as WKB of points, lines and polygons alone.
#[derive(Default)]
pub(crate) struct LinearWkb {
    pub bytes: Vec<u8>,
    /// Whether any geometry so far had arcs, or was a TIN or a polyhedral surface.
    pub is_approximate: bool,
}

impl LinearWkb {
    /// Reads WKB of any type, and says whether GDAL could.
    pub fn read(&mut self, wkb: &[u8]) -> bool {
        let _quiet = craton_types::GdalLog::start();
        let mut geometry = null_mut();
        self.bytes.clear();
        // SAFETY: GDAL reads no more of the WKB than its length, and its geometry is destroyed here.
        unsafe {
            sys::OGR_G_CreateFromWkbEx(
                wkb.as_ptr().cast(),
                null_mut(),
                &raw mut geometry,
                wkb.len(),
            );
            if !geometry.is_null() {
                self.append(geometry);
                sys::OGR_G_DestroyGeometry(geometry);
            }
        }
        !geometry.is_null()
    }

    /// # Safety
    ///
    /// `geometry` is alive.
    unsafe fn append(&mut self, geometry: sys::OGRGeometryH) {
        use sys::OGRwkbGeometryType::{
            wkbGeometryCollection, wkbMultiPolygon, wkbPolygon, wkbPolyhedralSurface, wkbTIN,
            wkbTriangle,
        };
        const REAL_ARCS: c_int = 1;
        let start = self.bytes.len();
        // SAFETY: a geometry owns its members, the straightened copy is destroyed here, and the
        // buffer has the room that GDAL asks for.
        unsafe {
            let kind = sys::OGR_GT_Flatten(sys::OGR_G_GetGeometryType(geometry));
            let code_of = |kind: u32| {
                let dimensions = sys::OGR_G_Is3D(geometry) + 2 * sys::OGR_G_IsMeasured(geometry);
                (kind + 1000 * dimensions.cast_unsigned()).to_le_bytes()
            };
            if let wkbGeometryCollection | wkbPolyhedralSurface | wkbTIN = kind {
                let is_surface = kind != wkbGeometryCollection;
                let count = sys::OGR_G_GetGeometryCount(geometry);
                self.is_approximate |= is_surface;
                self.bytes.push(1);
                self.bytes.extend(code_of(if is_surface { wkbMultiPolygon } else { kind }));
                self.bytes.extend(count.to_le_bytes());
                (0..count)
                    .for_each(|member| self.append(sys::OGR_G_GetGeometryRef(geometry, member)));
                return;
            }
            let mut straight = null_mut();
            if sys::OGR_GT_IsNonLinear(kind) != 0 {
                self.is_approximate |= sys::OGR_G_HasCurveGeometry(geometry, REAL_ARCS) != 0;
                straight = sys::OGR_G_GetLinearGeometry(geometry, 0.0, null_mut());
            }
            // A curve that GDAL cannot straighten stays one, and is refused when it is parsed.
            let written = if straight.is_null() { geometry } else { straight };
            self.bytes.resize(start + sys::OGR_G_WkbSizeEx(written), 0);
            sys::OGR_G_ExportToIsoWkb(
                written,
                sys::OGRwkbByteOrder::wkbNDR,
                self.bytes[start..].as_mut_ptr(),
            );
            sys::OGR_G_DestroyGeometry(straight);
            if kind == wkbTriangle {
                self.bytes[start + 1..start + 5].copy_from_slice(&code_of(wkbPolygon));
            }
        }
    }
}

/// Adds a field for an Arrow type that GDAL has, or else one of text. GDAL reports any failure.
pub(crate) fn add_field(layer: &Layer<'_>, name: &CStr, data_type: &DataType) {
    let zoneless = if let DataType::Timestamp(unit, _) = data_type {
        &DataType::Timestamp(*unit, None)
    } else {
        data_type
    };
    let found = types().into_iter().find(|(.., own)| own == zoneless);
    let (main, subtype) = found.map_or((OFTString, OFSTNone), |(main, subtype, _)| (main, subtype));
    // SAFETY: the layer copies the definition, which is then destroyed.
    unsafe {
        let field = sys::OGR_Fld_Create(name.as_ptr(), main);
        sys::OGR_Fld_SetSubType(field, subtype);
        sys::OGR_L_CreateField(layer.c_layer(), field, 0);
        sys::OGR_Fld_Destroy(field);
    }
}

/// A feature to be written. Its fields are NULL until they are set.
pub(crate) struct NewFeature(Feature);

impl NewFeature {
    pub fn new(layer: &Layer<'_>) -> Self {
        // SAFETY: the definition is alive, and counts its users.
        Self(Feature(unsafe { sys::OGR_F_Create(layer.defn().c_defn()) }))
    }

    pub fn set_integer(&mut self, index: c_int, value: i64) {
        // SAFETY: GDAL checks the index and converts the value.
        unsafe { sys::OGR_F_SetFieldInteger64(self.0.0, index, value) }
    }

    pub fn set_real(&mut self, index: c_int, value: f64) {
        // SAFETY: as above.
        unsafe { sys::OGR_F_SetFieldDouble(self.0.0, index, value) }
    }

    pub fn set_text(&mut self, index: c_int, value: &CStr) {
        // SAFETY: as above, and it copies the text.
        unsafe { sys::OGR_F_SetFieldString(self.0.0, index, value.as_ptr()) }
    }

    pub fn set_bytes(&mut self, index: c_int, value: &[u8]) {
        let length = value.len().min(c_int::MAX as usize) as c_int;
        // SAFETY: as above, and it copies no more bytes than there are.
        unsafe { sys::OGR_F_SetFieldBinary(self.0.0, index, length, value.as_ptr().cast()) }
    }

    pub fn set_time(&mut self, index: c_int, time: chrono::NaiveDateTime, is_utc: bool) {
        use chrono::{Datelike, Timelike};
        let [month, day, hour, minute] =
            [time.month(), time.day(), time.hour(), time.minute()].map(u32::cast_signed);
        let second = time.second() as f32 + time.nanosecond() as f32 / 1e9;
        let zone = if is_utc { UTC } else { 0 };
        // SAFETY: as above.
        unsafe {
            sys::OGR_F_SetFieldDateTimeEx(
                self.0.0,
                index,
                time.year(),
                month,
                day,
                hour,
                minute,
                second,
                zone,
            )
        }
    }

    /// Adds it to `layer`, and says whether that worked.
    pub fn write(self, layer: &Layer<'_>, wkb: Option<&[u8]>) -> bool {
        const SUCCESS: sys::OGRErr::Type = sys::OGRErr::OGRERR_NONE;
        let mut geometry = null_mut();
        // SAFETY: GDAL reads no more of the WKB than its length, and the feature takes the geometry over.
        unsafe {
            let is_read = |wkb: &[u8], place| {
                sys::OGR_G_CreateFromWkbEx(wkb.as_ptr().cast(), null_mut(), place, wkb.len())
                    == SUCCESS
            };
            wkb.is_none_or(|wkb| {
                is_read(wkb, &raw mut geometry)
                    && sys::OGR_F_SetGeometryDirectly(self.0.0, geometry) == SUCCESS
            }) && sys::OGR_L_CreateFeature(layer.c_layer(), self.0.0) == SUCCESS
        }
    }
}

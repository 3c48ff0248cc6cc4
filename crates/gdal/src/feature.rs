//! Reading and writing the values of one feature.
//!
//! GDAL's Arrow stream is not used for this. It gives a column one time zone where a file has one
//! for each value, it leaves curves as they are, and a failure in it names no row.

use std::ffi::{CStr, c_int};
use std::marker::PhantomData;
use std::ptr::null_mut;

use chrono::{Datelike, NaiveDateTime, Timelike};

use crate::api::{Api, Handle, SUCCESS};
use crate::error::{Error, Result};
use crate::linear_wkb::LinearWkb;
use crate::memory::{Owned, borrow_array, borrow_list, borrow_text, c_index, c_string};

/// Values of `OGRFieldType`.
pub(crate) mod field_type {
    use std::ffi::c_int;

    pub const INTEGER: c_int = 0;
    pub const INTEGER_LIST: c_int = 1;
    pub const REAL: c_int = 2;
    pub const REAL_LIST: c_int = 3;
    pub const STRING: c_int = 4;
    pub const STRING_LIST: c_int = 5;
    pub const BINARY: c_int = 8;
    pub const DATE: c_int = 9;
    pub const TIME: c_int = 10;
    pub const DATE_TIME: c_int = 11;
    pub const INTEGER64: c_int = 12;
    pub const INTEGER64_LIST: c_int = 13;
}

/// GDAL's mark for UTC. Each step from it is a quarter of an hour, and the marks below 2 are no zone.
const UTC: c_int = 100;

/// Which of a feature's values a column holds.
#[derive(Debug, Clone, Copy)]
pub enum FeatureColumn {
    /// Its key, which GDAL calls the FID.
    Key,
    /// The field at this index.
    Field(usize),
    /// The geometry field at this index.
    Geometry(usize),
}

/// A value of a feature.
#[derive(Debug, PartialEq)]
pub enum Value<'a> {
    /// A value that is NULL or not set.
    Null,
    /// An integer or a boolean.
    Integer(i64),
    /// A floating-point number.
    Real(f64),
    /// Text, binary or WKB.
    Bytes(&'a [u8]),
    /// A date, a time of day, or both.
    Time(Time),
    /// A list of numbers or of text.
    List(Vec<Value<'a>>),
}

/// A date and a time of day as the file has them, which need not be valid.
#[derive(Debug, PartialEq)]
pub struct Time {
    /// The year, month and day.
    pub date: [i32; 3],
    /// The time since midnight.
    pub milliseconds: i64,
    /// The offset from UTC, if it has a zone.
    pub offset_minutes: Option<i64>,
}

/// ISO 8601.
impl std::fmt::Display for Time {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let [year, month, day] = self.date;
        let hour = self.milliseconds / 3_600_000;
        let minute = self.milliseconds / 60_000 % 60;
        let seconds = (self.milliseconds % 60_000) as f64 / 1000.0;
        write!(f, "{year:04}-{month:02}-{day:02}T{hour:02}:{minute:02}:{seconds:06.3}")?;
        let Some(offset) = self.offset_minutes else { return Ok(()) };
        let sign = if offset < 0 { '-' } else { '+' };
        write!(f, "{sign}{:02}:{:02}", offset.abs() / 60, offset.abs() % 60)
    }
}

/// One row of a layer.
pub struct Feature<'a> {
    api: &'static Api,
    handle: Owned,
    _layer: PhantomData<&'a ()>,
}

impl Feature<'_> {
    /// # Safety
    ///
    /// `handle` is null, or a feature that GDAL gave away and whose layer outlives the result.
    #[inline]
    pub(crate) unsafe fn new(api: &'static Api, handle: Handle) -> Option<Self> {
        // SAFETY: as the caller promises.
        let handle = unsafe { Owned::new(handle, api.OGR_F_Destroy) }?;
        Some(Self { api, handle, _layer: PhantomData })
    }

    /// One of its values. A geometry is written to `wkb`.
    #[inline]
    pub fn value<'a>(&'a self, column: FeatureColumn, wkb: &'a mut LinearWkb) -> Result<Value<'a>> {
        let feature = self.handle.get();
        match column {
            // SAFETY: the feature is alive.
            FeatureColumn::Key => Ok(Value::Integer(unsafe { self.api.OGR_F_GetFID(feature) })),
            FeatureColumn::Field(index) => self.field(c_index(index)),
            // SAFETY: GDAL checks the index, and the feature owns its geometry.
            FeatureColumn::Geometry(index) => unsafe {
                let geometry = self.api.OGR_F_GetGeomFieldRef(feature, c_index(index));
                if geometry.is_null() {
                    return Ok(Value::Null);
                }
                wkb.replace(self.api, geometry)?;
                Ok(Value::Bytes(wkb.bytes()))
            },
        }
    }

    fn field(&self, index: c_int) -> Result<Value<'_>> {
        use field_type::*;
        let api = self.api;
        let feature = self.handle.get();
        let mut count = 0;
        // SAFETY: the index is checked first. Each value is asked for in its own type, so GDAL points
        // into the feature, and never to a converted copy that its next call would free.
        unsafe {
            let definition = api.OGR_F_GetFieldDefnRef(feature, index);
            if definition.is_null() {
                return Err(Error::cannot("find the field"));
            }
            if api.OGR_F_IsFieldSetAndNotNull(feature, index) == 0 {
                return Ok(Value::Null);
            }
            Ok(match api.OGR_Fld_GetType(definition) {
                INTEGER | INTEGER64 => {
                    Value::Integer(api.OGR_F_GetFieldAsInteger64(feature, index))
                }
                REAL => Value::Real(api.OGR_F_GetFieldAsDouble(feature, index)),
                STRING => {
                    let text = borrow_text(api.OGR_F_GetFieldAsString(feature, index));
                    Value::Bytes(text.map_or(&[], CStr::to_bytes))
                }
                BINARY => {
                    let bytes = api.OGR_F_GetFieldAsBinary(feature, index, &mut count);
                    Value::Bytes(borrow_array(bytes, count as usize))
                }
                DATE | TIME | DATE_TIME => Value::Time(self.time(index)?),
                INTEGER_LIST => {
                    let items = api.OGR_F_GetFieldAsIntegerList(feature, index, &mut count);
                    let items = borrow_array(items, count as usize).iter();
                    Value::List(items.map(|item| Value::Integer((*item).into())).collect())
                }
                INTEGER64_LIST => {
                    let items = api.OGR_F_GetFieldAsInteger64List(feature, index, &mut count);
                    let items = borrow_array(items, count as usize).iter();
                    Value::List(items.copied().map(Value::Integer).collect())
                }
                REAL_LIST => {
                    let items = api.OGR_F_GetFieldAsDoubleList(feature, index, &mut count);
                    let items = borrow_array(items, count as usize).iter();
                    Value::List(items.copied().map(Value::Real).collect())
                }
                STRING_LIST => {
                    let items = borrow_list(api.OGR_F_GetFieldAsStringList(feature, index));
                    Value::List(items.map(|item| Value::Bytes(item.to_bytes())).collect())
                }
                // The only others are the wide strings, which GDAL has never implemented.
                _ => return Err(Error::cannot("give a value of the field's type")),
            })
        }
    }

    fn time(&self, index: c_int) -> Result<Time> {
        let [mut year, mut month, mut day, mut hour, mut minute, mut zone] = [0; 6];
        let mut second = 0.0;
        // SAFETY: the feature is alive, and GDAL checks the index.
        let is_read = unsafe {
            self.api.OGR_F_GetFieldAsDateTimeEx(
                self.handle.get(),
                index,
                &mut year,
                &mut month,
                &mut day,
                &mut hour,
                &mut minute,
                &mut second,
                &mut zone,
            )
        };
        if is_read == 0 {
            return Err(Error::cannot("read the time"));
        }
        Ok(Time {
            date: [year, month, day],
            milliseconds: i64::from(hour * 60 + minute) * 60_000
                + (f64::from(second) * 1000.0).round() as i64,
            offset_minutes: (zone >= 2).then(|| i64::from(zone - UTC) * 15),
        })
    }
}

/// A feature to be written. Its fields are NULL until they are set.
pub struct NewFeature<'a> {
    api: &'static Api,
    handle: Owned,
    layer: Handle,
    _layer: PhantomData<&'a mut ()>,
}

impl NewFeature<'_> {
    /// # Safety
    ///
    /// `layer` outlives the result, and gains no field meanwhile.
    pub(crate) unsafe fn new(api: &'static Api, layer: Handle) -> Option<Self> {
        // SAFETY: as the caller promises, and GDAL gives the feature away.
        let handle = unsafe {
            Owned::new(api.OGR_F_Create(api.OGR_L_GetLayerDefn(layer)), api.OGR_F_Destroy)
        }?;
        Some(Self { api, handle, layer, _layer: PhantomData })
    }

    /// Sets its key, in place of the next free one.
    pub fn set_key(&mut self, key: i64) {
        // SAFETY: the feature is alive. The call only stores the number, and cannot fail.
        unsafe { self.api.OGR_F_SetFID(self.handle.get(), key) };
    }

    /// Sets a field of integers or booleans.
    pub fn set_integer(&mut self, index: usize, value: i64) {
        // SAFETY: the feature is alive, and GDAL checks the index.
        unsafe { self.api.OGR_F_SetFieldInteger64(self.handle.get(), c_index(index), value) }
    }

    /// Sets a field of floating-point numbers.
    pub fn set_real(&mut self, index: usize, value: f64) {
        // SAFETY: the feature is alive, and GDAL checks the index.
        unsafe { self.api.OGR_F_SetFieldDouble(self.handle.get(), c_index(index), value) }
    }

    /// Sets a field of text, which cannot hold a NUL character.
    pub fn set_text(&mut self, index: usize, value: &str) -> Result<()> {
        let value = c_string(value)?;
        // SAFETY: the feature is alive. GDAL checks the index, and copies the text.
        unsafe { self.api.OGR_F_SetFieldString(self.handle.get(), c_index(index), value.as_ptr()) };
        Ok(())
    }

    /// Sets a binary field, which holds less than 2 GB.
    pub fn set_bytes(&mut self, index: usize, value: &[u8]) -> Result<()> {
        let length = value.len().try_into().map_err(|_| Error::cannot("hold a value of 2 GB"))?;
        // SAFETY: the feature is alive. GDAL checks the index, and copies the bytes.
        unsafe {
            self.api.OGR_F_SetFieldBinary(
                self.handle.get(),
                c_index(index),
                length,
                value.as_ptr(),
            );
        }
        Ok(())
    }

    /// Sets a field of dates or timestamps.
    pub fn set_time(&mut self, index: usize, time: NaiveDateTime, is_utc: bool) {
        let [month, day, hour, minute] =
            [time.month(), time.day(), time.hour(), time.minute()].map(u32::cast_signed);
        let second = time.second() as f32 + time.nanosecond() as f32 / 1e9;
        let zone = if is_utc { UTC } else { 0 };
        // SAFETY: the feature is alive, and GDAL checks the index.
        unsafe {
            self.api.OGR_F_SetFieldDateTimeEx(
                self.handle.get(),
                c_index(index),
                time.year(),
                month,
                day,
                hour,
                minute,
                second,
                zone,
            );
        }
    }

    /// Adds it to its layer with this geometry, and says whether that worked. The log has any cause.
    #[must_use]
    pub fn write(self, wkb: Option<&[u8]>) -> bool {
        let api = self.api;
        let feature = self.handle.get();
        // SAFETY: GDAL reads no more of the WKB than its length, and the feature takes the geometry over.
        unsafe {
            let set_geometry = |wkb: &[u8]| {
                let mut geometry = null_mut();
                api.OGR_G_CreateFromWkbEx(wkb.as_ptr(), null_mut(), &mut geometry, wkb.len())
                    == SUCCESS
                    && api.OGR_F_SetGeometryDirectly(feature, geometry) == SUCCESS
            };
            wkb.is_none_or(set_geometry) && api.OGR_L_CreateFeature(self.layer, feature) == SUCCESS
        }
    }
}

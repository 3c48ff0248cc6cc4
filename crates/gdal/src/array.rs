//! Multidimensional arrays, as NetCDF and HDF files hold them.

use std::ffi::c_int;
use std::marker::PhantomData;
use std::ops::Range;
use std::ptr::{null, null_mut};

use arrow_schema::DataType;

use crate::api::{Api, Handle, Text};
use crate::band::number_type;
use crate::error::{Error, Result};
use crate::library::Gdal;
use crate::memory::{
    Owned, StringList, borrow_array, c_string, copy_text, if_set, take_array, take_list,
};
use crate::spatial_ref::SpatialRef;

/// A type that the numbers of an [`Array`] can be read as.
///
/// # Safety
///
/// `CODE` is the `GDALDataType` whose values have the layout of this type.
pub unsafe trait Number: Copy + Default {
    /// Its `GDALDataType`.
    const CODE: c_int;
}

macro_rules! numbers {
    ($($type:ty = $code:literal),*) => {$(
        // SAFETY: these are the codes of GDAL's header.
        unsafe impl Number for $type {
            const CODE: c_int = $code;
        }
    )*};
}
numbers!(u8 = 1, u16 = 2, i16 = 3, u32 = 4, i32 = 5, f32 = 6, f64 = 7, u64 = 12, i64 = 13);

/// The Arrow type of an extended data type: a number, or `Utf8` for text. `None` for any other.
///
/// # Safety
///
/// `handle` is null or a data type that GDAL gave away. It is released.
unsafe fn take_data_type(api: &Api, handle: Handle) -> Option<DataType> {
    const NUMERIC: c_int = 0;
    const STRING: c_int = 1;
    // SAFETY: as the caller promises.
    unsafe {
        let owned = Owned::new(handle, api.GDALExtendedDataTypeRelease)?;
        match api.GDALExtendedDataTypeGetClass(owned.get()) {
            NUMERIC => number_type(api.GDALExtendedDataTypeGetNumericDataType(owned.get())),
            STRING => Some(DataType::Utf8),
            _ => None,
        }
    }
}

/// A group of arrays and of other groups, within a dataset.
pub struct Group<'a> {
    gdal: &'static Gdal,
    handle: Owned,
    _dataset: PhantomData<&'a ()>,
}

impl<'a> Group<'a> {
    /// # Safety
    ///
    /// `handle` is null, or a group that GDAL gave away and whose dataset outlives the result.
    pub(crate) unsafe fn new(gdal: &'static Gdal, handle: Handle) -> Result<Self> {
        // SAFETY: as the caller promises.
        let handle = unsafe { Owned::new(handle, gdal.api.GDALGroupRelease) };
        let handle = handle.ok_or_else(|| Error::cannot("open a group of arrays"))?;
        Ok(Self { gdal, handle, _dataset: PhantomData })
    }

    /// The names of the groups directly in it.
    pub fn group_names(&self) -> Vec<String> {
        let api = &self.gdal.api;
        // SAFETY: the group is alive, and GDAL gives the list away.
        unsafe { take_list(api, api.GDALGroupGetGroupNames(self.handle.get(), null())) }
    }

    /// The names of the arrays directly in it, including those of no dimensions.
    pub fn array_names(&self) -> Vec<String> {
        let api = &self.gdal.api;
        let options = StringList::of(vec![c"SHOW_ZERO_DIM=YES".to_owned()]);
        // SAFETY: the group is alive, and GDAL gives the list away.
        unsafe { take_list(api, api.GDALGroupGetMDArrayNames(self.handle.get(), options.as_ptr())) }
    }

    /// The group of this name that is directly in it.
    pub fn group(&self, name: &str) -> Result<Self> {
        let name = c_string(name)?;
        let api = &self.gdal.api;
        // SAFETY: the group is alive, and GDAL gives the new handle away.
        unsafe {
            Self::new(self.gdal, api.GDALGroupOpenGroup(self.handle.get(), name.as_ptr(), null()))
        }
    }

    /// The array at `path`, which is the names of any groups and then its own name.
    pub fn array(&self, path: &[String]) -> Result<Array<'a>> {
        let missing = || Error::cannot(&format!("open the array {}", path.join("/")));
        let (name, rest) = path.split_first().ok_or_else(missing)?;
        if !rest.is_empty() {
            return self.group(name)?.array(rest);
        }
        let name = c_string(name)?;
        let api = &self.gdal.api;
        // SAFETY: the group is alive. GDAL gives the handle away, and the array does not need the group's.
        let handle = unsafe {
            let handle = api.GDALGroupOpenMDArray(self.handle.get(), name.as_ptr(), null());
            Owned::new(handle, api.GDALMDArrayRelease)
        };
        Ok(Array { gdal: self.gdal, handle: handle.ok_or_else(missing)?, _dataset: PhantomData })
    }

    /// Its attribute of this name.
    pub fn attribute(&self, name: &str) -> Option<Attribute<'_>> {
        let name = c_string(name).ok()?;
        let api = &self.gdal.api;
        // SAFETY: the group is alive, and GDAL gives the handle away.
        unsafe { Attribute::new(api, api.GDALGroupGetAttribute(self.handle.get(), name.as_ptr())) }
    }
}

/// An array of any number of dimensions.
pub struct Array<'a> {
    gdal: &'static Gdal,
    handle: Owned,
    _dataset: PhantomData<&'a ()>,
}

impl Array<'_> {
    /// The name and length of each dimension.
    pub fn shape(&self) -> Vec<(String, usize)> {
        let api = &self.gdal.api;
        let mut count = 0;
        // SAFETY: the array is alive. The dimensions are ours, and are released after their last use.
        unsafe {
            let dimensions = api.GDALMDArrayGetDimensions(self.handle.get(), &mut count);
            let describe = |dimension: &Handle| {
                let name = copy_text(api.GDALDimensionGetName(*dimension)).unwrap_or_default();
                (name, api.GDALDimensionGetSize(*dimension) as usize)
            };
            let shape = borrow_array(dimensions, count).iter().map(describe).collect();
            api.GDALReleaseDimensions(dimensions, count);
            shape
        }
    }

    /// The type of its values: a number, or `Utf8` for text. `None` for compound and complex values.
    pub fn data_type(&self) -> Option<DataType> {
        let api = &self.gdal.api;
        // SAFETY: the array is alive, and GDAL gives the type away.
        unsafe { take_data_type(api, api.GDALMDArrayGetDataType(self.handle.get())) }
    }

    /// The unit of its values, which is empty if it has none.
    pub fn unit(&self) -> String {
        // SAFETY: the array is alive, and owns the string.
        unsafe { copy_text(self.gdal.api.GDALMDArrayGetUnit(self.handle.get())) }
            .unwrap_or_default()
    }

    /// What GDAL takes to be its nodata value.
    pub fn nodata(&self) -> Option<f64> {
        let api = &self.gdal.api;
        // SAFETY: the array is alive.
        if_set(|is_set| unsafe { api.GDALMDArrayGetNoDataValueAsDouble(self.handle.get(), is_set) })
    }

    /// Its CRS.
    pub fn spatial_ref(&self) -> Option<SpatialRef> {
        let api = &self.gdal.api;
        // SAFETY: the array is alive, and GDAL gives the CRS away.
        unsafe { SpatialRef::new(self.gdal, api.GDALMDArrayGetSpatialRef(self.handle.get())) }
    }

    /// The length of its chunks in each dimension, unless it is stored in one piece.
    pub fn chunk_shape(&self) -> Option<Vec<usize>> {
        let api = &self.gdal.api;
        // SAFETY: the array is alive, and GDAL gives the lengths away.
        let lengths = unsafe {
            take_array(api, |count| api.GDALMDArrayGetBlockSize(self.handle.get(), count))
        };
        let is_chunked = !lengths.is_empty() && !lengths.contains(&0);
        is_chunked.then(|| lengths.into_iter().map(|length| length as usize).collect())
    }

    /// Its attribute of this name.
    pub fn attribute(&self, name: &str) -> Option<Attribute<'_>> {
        let name = c_string(name).ok()?;
        let api = &self.gdal.api;
        // SAFETY: the array is alive, and GDAL gives the handle away.
        unsafe {
            Attribute::new(api, api.GDALMDArrayGetAttribute(self.handle.get(), name.as_ptr()))
        }
    }

    /// Reads a range of each dimension as `T`. The last dimension changes fastest.
    pub fn read<T: Number>(&self, ranges: &[Range<usize>]) -> Result<Vec<T>> {
        let api = &self.gdal.api;
        // SAFETY: GDAL gives the type away, and `Number` promises that it is the type of `T`.
        unsafe { self.read_as(api.GDALExtendedDataTypeCreate(T::CODE), ranges, T::default()) }
    }

    /// Reads all the values of an array of text. A value that is absent is empty.
    pub fn read_text(&self) -> Result<Vec<String>> {
        if self.data_type() != Some(DataType::Utf8) {
            return Err(Error::cannot("read numbers as text"));
        }
        let api = &self.gdal.api;
        let whole: Vec<_> = self.shape().into_iter().map(|(_, length)| 0..length).collect();
        // SAFETY: GDAL gives the type away. Its values are pointers to strings, which are ours to free.
        unsafe {
            let own_type = api.GDALMDArrayGetDataType(self.handle.get());
            let take = |pointer: Text| {
                let text = copy_text(pointer).unwrap_or_default();
                api.VSIFree(pointer.cast_mut().cast());
                text
            };
            Ok(self.read_as(own_type, &whole, null())?.into_iter().map(take).collect())
        }
    }

    /// # Safety
    ///
    /// `data_type` is null or a type that GDAL gave away, whose values have the layout of `T`.
    unsafe fn read_as<T: Copy>(
        &self,
        data_type: Handle,
        ranges: &[Range<usize>],
        blank: T,
    ) -> Result<Vec<T>> {
        let api = &self.gdal.api;
        let failed = || Error::cannot("read the array");
        let starts: Vec<u64> = ranges.iter().map(|range| range.start as u64).collect();
        let counts: Vec<usize> = ranges.iter().map(Range::len).collect();
        let total = counts.iter().try_fold(1_usize, |total, count| total.checked_mul(*count));
        let total = total.ok_or_else(failed)?;
        // SAFETY: the array is alive. There is a start and a count for each of its dimensions, GDAL
        // checks that they lie within it, and `values` has room for all that they cover.
        unsafe {
            let data_type =
                Owned::new(data_type, api.GDALExtendedDataTypeRelease).ok_or_else(failed)?;
            if api.GDALMDArrayGetDimensionCount(self.handle.get()) != ranges.len() {
                return Err(failed());
            }
            let mut values = vec![blank; total];
            let is_read = total == 0
                || api.GDALMDArrayRead(
                    self.handle.get(),
                    starts.as_ptr(),
                    counts.as_ptr(),
                    null(),
                    null(),
                    data_type.get(),
                    values.as_mut_ptr().cast(),
                    null_mut(),
                    0,
                ) != 0;
            if is_read { Ok(values) } else { Err(failed()) }
        }
    }
}

/// An attribute of an array or a group. It may have any number of values.
pub struct Attribute<'a> {
    api: &'static Api,
    handle: Owned,
    _owner: PhantomData<&'a ()>,
}

impl Attribute<'_> {
    /// # Safety
    ///
    /// `handle` is null, or an attribute that GDAL gave away and whose owner outlives the result.
    unsafe fn new(api: &'static Api, handle: Handle) -> Option<Self> {
        // SAFETY: as the caller promises.
        let handle = unsafe { Owned::new(handle, api.GDALAttributeRelease) }?;
        Some(Self { api, handle, _owner: PhantomData })
    }

    /// The type of its values, as for [`Array::data_type`].
    pub fn data_type(&self) -> Option<DataType> {
        // SAFETY: the attribute is alive, and GDAL gives the type away.
        unsafe { take_data_type(self.api, self.api.GDALAttributeGetDataType(self.handle.get())) }
    }

    /// Each value as text.
    pub fn strings(&self) -> Vec<String> {
        // SAFETY: the attribute is alive, and GDAL gives the list away.
        unsafe { take_list(self.api, self.api.GDALAttributeReadAsStringArray(self.handle.get())) }
    }

    /// Each value as a number. Text that is no number is read as 0.
    pub fn numbers(&self) -> Vec<f64> {
        let api = self.api;
        // SAFETY: the attribute is alive, and GDAL gives the numbers away.
        unsafe {
            take_array(api, |count| api.GDALAttributeReadAsDoubleArray(self.handle.get(), count))
        }
    }
}

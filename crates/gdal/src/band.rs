//! The bands of a raster.

use std::ffi::{CStr, c_int};
use std::marker::PhantomData;

use arrow_buffer::ArrowNativeType;
use arrow_schema::DataType;

use crate::api::{Api, Handle, SUCCESS};
use crate::memory::{borrow_text, if_set};

/// The Arrow type of a `GDALDataType`. `None` for complex and 16-bit floating-point numbers.
pub(crate) fn number_type(code: c_int) -> Option<DataType> {
    Some(match code {
        1 => DataType::UInt8,
        2 => DataType::UInt16,
        3 => DataType::Int16,
        4 => DataType::UInt32,
        5 => DataType::Int32,
        6 => DataType::Float32,
        7 => DataType::Float64,
        12 => DataType::UInt64,
        13 => DataType::Int64,
        14 => DataType::Int8,
        _ => return None,
    })
}

/// A band, which belongs to its dataset.
pub struct RasterBand<'a> {
    api: &'static Api,
    handle: Handle,
    _dataset: PhantomData<&'a ()>,
}

impl RasterBand<'_> {
    /// # Safety
    ///
    /// `handle` is null, or a band that outlives the result.
    pub(crate) unsafe fn new(api: &'static Api, handle: Handle) -> Option<Self> {
        (!handle.is_null()).then_some(Self { api, handle, _dataset: PhantomData })
    }

    fn type_code(&self) -> c_int {
        // SAFETY: the band is alive.
        unsafe { self.api.GDALGetRasterDataType(self.handle) }
    }

    /// The type of its pixels. `None` for complex and 16-bit floating-point numbers.
    pub fn data_type(&self) -> Option<DataType> {
        // GDAL 3.6 has no type for signed bytes, and marks them in the metadata instead.
        // SAFETY: the band is alive, and owns the value.
        let mark: Option<&CStr> = unsafe {
            let name = c"PIXELTYPE".as_ptr();
            let domain = c"IMAGE_STRUCTURE".as_ptr();
            borrow_text(self.api.GDALGetMetadataItem(self.handle, name, domain))
        };
        if mark == Some(c"SIGNEDBYTE") && self.pixel_bytes() == 1 {
            return Some(DataType::Int8);
        }
        number_type(self.type_code())
    }

    /// The size of a pixel.
    pub fn pixel_bytes(&self) -> usize {
        // SAFETY: it takes no pointer.
        unsafe { self.api.GDALGetDataTypeSizeBytes(self.type_code()) as usize }
    }

    /// The width and height of the blocks in which it is stored.
    pub fn block_size(&self) -> [usize; 2] {
        let mut width = 0;
        let mut height = 0;
        // SAFETY: the band is alive.
        unsafe { self.api.GDALGetBlockSize(self.handle, &mut width, &mut height) };
        [width as usize, height as usize]
    }

    /// What a pixel is multiplied by, and what is then added, to give the quantity that it measures.
    pub fn scale_and_offset(&self) -> [f64; 2] {
        // SAFETY: the band is alive.
        unsafe {
            let scale = if_set(|is_set| self.api.GDALGetRasterScale(self.handle, is_set));
            let offset = if_set(|is_set| self.api.GDALGetRasterOffset(self.handle, is_set));
            [scale.unwrap_or(1.0), offset.unwrap_or(0.0)]
        }
    }

    /// The nodata value of a band of any type but the 64-bit integers.
    pub fn nodata(&self) -> Option<f64> {
        // SAFETY: the band is alive.
        if_set(|is_set| unsafe { self.api.GDALGetRasterNoDataValue(self.handle, is_set) })
    }

    /// The nodata value of a band of signed 64-bit integers.
    pub fn nodata_i64(&self) -> Option<i64> {
        // SAFETY: the band is alive.
        if_set(|is_set| unsafe { self.api.GDALGetRasterNoDataValueAsInt64(self.handle, is_set) })
    }

    /// The nodata value of a band of unsigned 64-bit integers.
    pub fn nodata_u64(&self) -> Option<u64> {
        // SAFETY: the band is alive.
        if_set(|is_set| unsafe { self.api.GDALGetRasterNoDataValueAsUInt64(self.handle, is_set) })
    }

    /// Whether a mask or an alpha band hides pixels, apart from any that have the nodata value.
    pub fn has_mask(&self) -> bool {
        const ALL_VALID: c_int = 1;
        const PER_DATASET: c_int = 2;
        const NODATA: c_int = 8;
        // SAFETY: the band is alive.
        let flags = unsafe { self.api.GDALGetMaskFlags(self.handle) };
        flags & PER_DATASET != 0 || flags & (ALL_VALID | NODATA) == 0
    }

    /// Its mask, which has a byte for each pixel that is 0 where the pixel is hidden.
    pub fn mask(&self) -> Option<Self> {
        // SAFETY: the band is alive, and its mask lasts as long as the dataset.
        unsafe { Self::new(self.api, self.api.GDALGetMaskBand(self.handle)) }
    }

    /// Reads the stored bits of a window into `out`, row by row, and says whether that worked.
    /// `T` must have the size of a pixel.
    #[must_use]
    pub fn read<T: ArrowNativeType>(
        &self,
        start: [u32; 2],
        size: [usize; 2],
        out: &mut Vec<T>,
    ) -> bool {
        const READ: c_int = 0;
        let [x, y] = start.map(u32::cast_signed);
        let [Ok(width), Ok(height)] = size.map(c_int::try_from) else { return false };
        if self.pixel_bytes() != size_of::<T>() {
            return false;
        }
        out.resize(size[0] * size[1], T::default());
        let pixels = out.as_mut_ptr().cast();
        let own_type = self.type_code();
        // SAFETY: the band is alive. `out` has room for the window, and any bits are a valid `T`.
        let code = unsafe {
            self.api.GDALRasterIO(
                self.handle,
                READ,
                x,
                y,
                width,
                height,
                pixels,
                width,
                height,
                own_type,
                0,
                0,
            )
        };
        code == SUCCESS
    }
}

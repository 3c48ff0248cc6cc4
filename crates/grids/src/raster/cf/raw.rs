//! What the `gdal` crate does not tell of an array, or tells only with a panic.
#![allow(unsafe_code)]

use std::ffi::CString;
use std::ptr::{NonNull, null_mut};

use gdal::Dataset;
use gdal::raster::MDArray;
use gdal::spatial_ref::SpatialRef;
use gdal_sys as sys;

/// The attributes of an array. One that is absent has no values.
#[derive(Clone, Copy)]
pub(super) struct Attributes<'a>(pub &'a MDArray<'a>);

impl Attributes<'_> {
    pub fn text(self, name: &str) -> String {
        self.words(name).join(" ").trim().to_owned()
    }

    /// Each value as text, which is the only exact form that GDAL has for a 64-bit integer.
    pub fn words(self, name: &str) -> Vec<String> {
        self.0.attribute(name).map(|attribute| attribute.read_as_string_array()).unwrap_or_default()
    }

    /// Its numbers. GDAL would read text that is no number as 0.
    pub fn numbers(self, name: &str) -> Vec<f64> {
        let words = self.words(name);
        match self.0.attribute(name) {
            Ok(attribute) if attribute.datatype().class().is_numeric() && !words.is_empty() => {
                attribute.read_as_f64_array()
            }
            _ => {
                let words = words.iter().flat_map(|text| text.split([' ', ',']));
                words.filter_map(|word| word.trim_end_matches('f').parse().ok()).collect()
            }
        }
    }

    pub fn number(self, name: &str) -> Option<f64> {
        self.numbers(name).first().copied()
    }

    /// Whether it is stored as floating-point numbers.
    pub fn is_floating(self, name: &str) -> bool {
        use sys::GDALDataType::{GDT_Float32, GDT_Float64};
        let stored = self.0.attribute(name).map(|it| it.datatype().numeric_datatype());
        stored.is_ok_and(|own| [GDT_Float32, GDT_Float64].contains(&own))
    }
}

/// Applies `visit` to the handle of the array at `path`, which lasts for that call.
fn with_handle<T>(
    dataset: &Dataset,
    path: &[String],
    visit: impl FnOnce(sys::GDALMDArrayH) -> Option<T>,
) -> Option<T> {
    let name = CString::new(format!("/{}", path.join("/"))).ok()?;
    // SAFETY: each handle is used only if it is not null, and is released once, after its last use.
    unsafe {
        let root = NonNull::new(sys::GDALDatasetGetRootGroup(dataset.c_dataset()))?.as_ptr();
        let array = sys::GDALGroupOpenMDArrayFromFullname(root, name.as_ptr(), null_mut());
        sys::GDALGroupRelease(root);
        let found = visit(NonNull::new(array)?.as_ptr());
        sys::GDALMDArrayRelease(array);
        found
    }
}

/// The CRS of the array at `path`.
pub(super) fn spatial_reference(dataset: &Dataset, path: &[String]) -> Option<SpatialRef> {
    // SAFETY: the array is alive. Its CRS is ours to destroy, and `from_c_obj` makes a copy.
    with_handle(dataset, path, |array| unsafe {
        let reference = NonNull::new(sys::GDALMDArrayGetSpatialRef(array))?.as_ptr();
        let copy = SpatialRef::from_c_obj(reference);
        sys::OSRDestroySpatialReference(reference);
        copy.ok()
    })
}

/// The length of the array's chunks in each dimension, unless it is stored in one piece.
pub(super) fn chunk_shape(dataset: &Dataset, path: &[String]) -> Option<Vec<usize>> {
    // SAFETY: the array is alive. The list has as many numbers as GDAL counts, and is ours to free.
    let lengths: Vec<usize> = with_handle(dataset, path, |array| unsafe {
        let mut count = 0;
        let list = NonNull::new(sys::GDALMDArrayGetBlockSize(array, &mut count))?.as_ptr();
        let lengths =
            std::slice::from_raw_parts(list, count).iter().map(|it| *it as usize).collect();
        sys::VSIFree(list.cast());
        Some(lengths)
    })?;
    (!lengths.contains(&0)).then_some(lengths)
}

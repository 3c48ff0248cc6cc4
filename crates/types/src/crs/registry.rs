//! The list of the CRSs in PROJ's database.
#![allow(unsafe_code)]

use std::ffi::CStr;

use super::Crs;
use crate::GdalLog;

impl Crs {
    /// The numbers of EPSG's CRSs, in ascending order.
    pub fn epsg_codes() -> Vec<i32> {
        let _quiet = GdalLog::start();
        let mut count = 0;
        // SAFETY: GDAL returns NULL or `count` valid entries, each with a C string for its code.
        // They are copied before the list is freed, which happens once.
        let mut codes: Vec<i32> = unsafe {
            let list = gdal_sys::OSRGetCRSInfoListFromDatabase(
                c"EPSG".as_ptr(),
                std::ptr::null(),
                &mut count,
            );
            if list.is_null() {
                return Vec::new();
            }
            let entries = std::slice::from_raw_parts(list, count as usize).iter();
            let codes = entries.map(|entry| CStr::from_ptr((**entry).pszCode).to_string_lossy());
            let codes = codes.filter_map(|code| code.parse().ok()).collect();
            gdal_sys::OSRDestroyCRSInfoList(list);
            codes
        };
        codes.sort_unstable();
        codes.dedup();
        codes
    }
}

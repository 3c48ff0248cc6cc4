//! A PBF file of OpenStreetMap.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    craton_fuzz::readers::osm(bytes);
});

//! A GeoJSON file, after one byte that sets the size of a window.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    craton_fuzz::readers::features(bytes);
});

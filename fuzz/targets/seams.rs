//! A job's seam file, for the first tile of four.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    craton_fuzz::readers::seams(bytes);
});

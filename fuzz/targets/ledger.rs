//! The JSON records of a job's ledger.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    craton_fuzz::readers::ledger(bytes);
});

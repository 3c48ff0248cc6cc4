//! A GeoJSON file. It must give the same features however it is cut into windows and batches.
//!
//! The first byte is the size of a window and of a head.

#![no_main]
// The modules of `craton-io` have more in them than is reached from here.
#![allow(dead_code)]

// `fault.rs` names DataFusion's error type, and finds the one below.
extern crate self as datafusion;

extern crate self as craton_storage;

mod text;

use text::{fault as error, value};

mod options {
    pub(crate) use crate::ReadOptions;
}

mod common {
    pub enum DataFusionError {
        External(Box<dyn std::error::Error>),
        Execution(String),
    }
}

#[derive(Clone, Copy)]
enum Format {
    GeoJson,
    Json,
    JsonLines,
}

struct ReadOptions {
    crs: Option<String>,
    flatten: bool,
    nested: bool,
    layer: Option<String>,
    dates: Option<()>,
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let [size, file @ ..] = bytes
        && let Ok(file) = str::from_utf8(file)
    {
        text::geojson::check(file, usize::from(*size) + 1);
    }
});

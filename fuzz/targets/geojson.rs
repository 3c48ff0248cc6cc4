//! A GeoJSON geometry, and the JSON cursor beneath it, which is held against `serde_json`.

#![no_main]

use craton_fuzz::check_parser;
use craton_geometry::geojson::{self, Json, MAX_JSON_NESTING};
use serde_json::Value;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let mut json = Json::new(text, 0);
    let skipped = json.value().and_then(|_| json.expect_end());
    let read = check_parser(|out| geojson::read(text, out));
    // A query that leaves the geometry out skips it. Skipping counts depth from further out.
    if read.is_some() && text.matches(['[', '{']).count() <= MAX_JSON_NESTING {
        skipped.as_ref().expect("what can be read can be skipped");
    }

    let Ok(value) = serde_json::from_str::<Value>(text) else { return };
    skipped.expect("strict JSON can be skipped");
    if let Value::String(expected) = &value {
        assert_eq!(Json::new(text, 0).string().unwrap().decode(&mut String::new()), expected);
    }
    if let Value::Number(expected) = &value {
        assert_eq!(Json::new(text, 0).finite_number().ok(), expected.as_f64());
    }
});

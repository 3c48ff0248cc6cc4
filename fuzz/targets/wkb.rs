//! WKB of any dialect, as bytes and as hexadecimal text.

#![no_main]

use craton_fuzz::{check_parser, check_srid};
use craton_geometry::{Geometry, text, wkb};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let read = check_parser(|out| wkb::read(bytes, out));
    if let Some((canonical, srid)) = &read {
        assert!(canonical.len() <= bytes.len());
        check_srid(wkb::read_srid(bytes), *srid);
    }
    // A view takes canonical WKB alone, which reading leaves as it is.
    let is_canonical = read.as_ref().is_some_and(|(canonical, _)| canonical == bytes);
    assert_eq!(Geometry::parse(bytes).is_ok(), is_canonical);

    let digits = hex::encode(bytes);
    let mut from_hex = Vec::new();
    let srid = text::read(&digits, &mut from_hex).ok();
    assert_eq!(srid.map(|srid| (from_hex, srid)), read);
    srid.inspect(|srid| check_srid(text::read_srid(&digits), *srid));
});

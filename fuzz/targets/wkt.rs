//! A geometry as text: WKT, extended WKT or hexadecimal WKB.

#![no_main]

use craton_fuzz::{check_parser, check_srid};
use craton_geometry::text;

libfuzzer_sys::fuzz_target!(|written: &str| {
    let srid_alone = text::read_srid(written);
    let Some((wkb, srid)) = check_parser(|out| text::read(written, out)) else { return };
    check_srid(srid_alone, srid);

    let mut again = Vec::new();
    text::read(&format!(" {}\n", written.to_ascii_lowercase()), &mut again).unwrap();
    assert_eq!(again, wkb, "letter case and outer space change nothing");
});

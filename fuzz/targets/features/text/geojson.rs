//! The checks, which stand where `craton_formats::geojson` does so as to reach its private parts.

#[path = "../../../../crates/formats/src/text/geojson/document.rs"]
mod document;
#[path = "../../../../crates/formats/src/text/geojson/feature.rs"]
mod feature;
#[path = "../../../../crates/formats/src/text/geojson/framing.rs"]
mod framing;

use craton_geometry::geojson::{Json, read_next};

use self::feature::{FeatureVisitor, Property};
use super::fault::ParseError;
use super::file::Head;
use super::pieces::{Framing, Piece};
use crate::{Format, ReadOptions};

#[derive(Debug, PartialEq)]
pub struct GeoJson {
    container: Container,
    records: (),
    data_start: usize,
    crs: Option<String>,
    crs_is_given: bool,
    flattens: bool,
    nests: bool,
    dates: Option<()>,
}

#[derive(Debug, PartialEq)]
enum Container {
    Collection,
    Array,
    Sequence,
}

pub fn check(file: &str, size: usize) {
    let options = ReadOptions {
        crs: None,
        flatten: size.is_multiple_of(2),
        nested: false,
        layer: None,
        dates: None,
    };
    let detect = |text, is_whole_file| {
        let head = Head { format: Format::GeoJson, text, start: 0, is_whole_file };
        document::detect(&head, &options).ok()
    };
    let Some(layout) = detect(file, true) else { return };
    let layout = layout.expect("a whole file has a layout");
    let from_head = detect(&file[..file.floor_char_boundary(size)], false);
    assert!(from_head.expect("a cut is no fault").is_none_or(|early| early == layout));

    let starts = record_starts(&layout, file, size);
    assert_eq!(starts, record_starts(&layout, file, file.len()));
    let whole = read(&layout, file, &[], usize::MAX);
    let cuts: Vec<usize> = starts.iter().copied().filter(|at| *at > layout.data_start).collect();
    assert_eq!(read(&layout, file, &cuts, usize::MAX), whole);
    assert_eq!(read(&layout, file, &[], 1), whole);
    if let Some(seen) = whole {
        assert_eq!(seen.iter().filter(|part| *part == END).count(), starts.len());
    }
}

/// Where the features open, found a window at a time.
fn record_starts(layout: &GeoJson, file: &str, window: usize) -> Vec<usize> {
    let mut starts = Vec::new();
    let mut state = Default::default();
    let mut offset = layout.data_start;
    for text in file.as_bytes()[offset..].chunks(window) {
        starts.extend(layout.record_starts(text, state).map(|at| offset + at));
        (state, offset) = (GeoJson::apply(layout.effect(text), state), offset + text.len());
    }
    starts
}

/// All that the features hold, read in the pieces between `cuts`, or `None` if there is a fault.
fn read(layout: &GeoJson, file: &str, cuts: &[usize], batch: usize) -> Option<Vec<String>> {
    let mut recorder = Recorder::default();
    let mut start = layout.data_start;
    for (index, &end) in cuts.iter().chain(&[file.len()]).enumerate() {
        let text = file[start..end].to_owned();
        let is_last = index == cuts.len();
        let piece = Piece { text, offset: start as u64, is_last };
        let mut next = Some(0);
        while let Some(position) = next {
            recorder.room = batch;
            let rest = layout.features(&piece, position, &mut recorder, |json, recorder| {
                feature::read(json, recorder, layout.flattens)
            });
            next = rest.map_err(|fault| assert!(fault.position() <= piece.text.len())).ok()?;
        }
        start = end;
    }
    Some(recorder.seen)
}

const END: &str = "end";

#[derive(Default)]
struct Recorder {
    seen: Vec<String>,
    room: usize,
}

impl FeatureVisitor for Recorder {
    fn id(&mut self, json: &mut Json<'_>) -> Result<(), ParseError> {
        self.property("id", json)
    }

    fn property(&mut self, key: &str, json: &mut Json<'_>) -> Result<(), ParseError> {
        let mut ahead = *json;
        let mut scratch = String::new();
        let property = Property::read(json, &mut scratch)?;
        let written = ahead.value().expect("what can be read can be skipped");
        let strict = |text| serde_json::from_str::<serde_json::Value>(text).ok();
        if written.starts_with(['[', '{']) {
            assert_eq!(strict(property.text), strict(written), "compacting changes no value");
        }
        self.seen.push(format!("{key:?} {:?} {:?}", property.text, property.value()));
        Ok(())
    }

    fn geometry(&mut self, json: &mut Json<'_>) -> Result<(), ParseError> {
        let mut wkb = Vec::new();
        let crs = read_next(json, &mut wkb)?;
        self.seen.push(format!("{} {crs:?}", hex::encode(wkb)));
        Ok(())
    }

    fn crs(&mut self, member: &str) -> Result<(), ParseError> {
        self.seen.push(format!("crs {member}"));
        Ok(())
    }

    fn end_feature(&mut self) {
        self.seen.push(END.to_owned());
        self.room -= 1;
    }

    fn is_full(&self) -> bool {
        self.room == 0
    }
}

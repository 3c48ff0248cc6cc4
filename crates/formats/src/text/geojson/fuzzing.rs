//! The body of the `features` fuzz target, which needs this module's private parts.

use craton_geometry::geojson::{Json, read_next};
use craton_storage::Format;

use super::feature::{self, FeatureVisitor, Property};
use super::{GeoJson, document};
use crate::error::ParseError;
use crate::options::ReadOptions;
use crate::text::chunks::{Framing, TextChunk};
use crate::text::file::Head;

/// Panics unless a GeoJSON file gives the same features however it is cut into windows, chunks and
/// batches. The first byte sets the size of a window and of the head, and the rest is the file.
///
/// It returns the number of features, unless the file is refused.
pub fn fuzz_features(bytes: &[u8]) -> Option<usize> {
    let (size, file) = bytes.split_first()?;
    let size = usize::from(*size) + 1;
    let file = str::from_utf8(file).ok()?;
    let options = ReadOptions { flatten: size.is_multiple_of(2), ..ReadOptions::default() };
    let detect = |text, is_whole_file| {
        let head = Head { format: Format::GeoJson, text, start: 0, is_whole_file };
        document::detect(&head, &options).ok()
    };
    let layout = detect(file, true)?.expect("a whole file has a layout");
    let from_head = detect(&file[..file.floor_char_boundary(size)], false);
    if let Some(early) = from_head.expect("a head that is cut short is no error") {
        assert_eq!(format!("{early:?}"), format!("{layout:?}"));
    }

    let starts = record_starts(&layout, file, size);
    assert_eq!(starts, record_starts(&layout, file, file.len().max(1)));
    let whole = read(&layout, file, &[], usize::MAX);
    let cuts: Vec<usize> = starts.iter().copied().filter(|at| *at > layout.data_start).collect();
    assert_eq!(read(&layout, file, &cuts, usize::MAX), whole);
    assert_eq!(read(&layout, file, &[], 1), whole);
    assert_eq!(whole?.iter().filter(|part| *part == END).count(), starts.len());
    Some(starts.len())
}

/// The offsets at which features start, found a window at a time.
fn record_starts(layout: &GeoJson, file: &str, window: usize) -> Vec<usize> {
    let mut starts = Vec::new();
    let mut state = Default::default();
    let mut offset = layout.data_start;
    for text in file.as_bytes()[offset..].chunks(window) {
        starts.extend(layout.record_starts(text, state).map(|at| offset + at));
        state = GeoJson::apply(layout.transition(text), state);
        offset += text.len();
    }
    starts
}

/// All that the features hold, read in the chunks between `cuts`, or `None` if there is an error.
fn read(layout: &GeoJson, file: &str, cuts: &[usize], batch: usize) -> Option<Vec<String>> {
    let mut recorder = Recorder::default();
    let mut start = layout.data_start;
    for (index, &end) in cuts.iter().chain(&[file.len()]).enumerate() {
        let text = file[start..end].to_owned();
        let is_last = index == cuts.len();
        let chunk = TextChunk { text, offset: start as u64, is_last };
        let mut next = Some(0);
        while let Some(position) = next {
            recorder.room = batch;
            let rest = layout.features(&chunk, position, &mut recorder, |json, recorder| {
                feature::read(json, recorder, layout.flattens)
            });
            next = rest.map_err(|error| assert!(error.position() <= chunk.text.len())).ok()?;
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

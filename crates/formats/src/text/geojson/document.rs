//! What surrounds the features: the start of the file, the separators and the end.

use craton_geometry::geojson::Json;
use craton_storage::Format;

use super::feature::FeatureVisitor;
use super::{Container, GeoJson};
use crate::error::ParseError;
use crate::options::ReadOptions;
use crate::text::chunks::TextChunk;
use crate::text::crs_member::CrsMembers;
use crate::text::file::Head;

/// What RFC 8142 puts before each feature of a sequence.
pub const RECORD_SEPARATOR: u8 = 0x1e;

/// An error this near the end of a head may only mean that a word, number or escape was cut in two.
const LONGEST_TOKEN: usize = 1024;

pub fn detect(head: &Head<'_>, options: &ReadOptions) -> Result<Option<GeoJson>, ParseError> {
    let mut json = Json::new(head.text, head.start);
    let crs_is_given = options.crs.is_some();
    let sequence = GeoJson {
        container: Container::Sequence,
        records: Default::default(),
        data_start: head.start,
        crs: None,
        crs_is_given,
        flattens: options.flatten,
        nests: options.nested,
        dates: options.dates,
    };
    let is_document = matches!(head.format, Format::GeoJson | Format::Json);
    let layout = match json.peek() {
        Some(b'[') => {
            let data_start = json.position() + 1;
            Ok(GeoJson { container: Container::Array, data_start, ..sequence })
        }
        Some(RECORD_SEPARATOR) => Ok(sequence),
        None if head.is_whole_file && !is_document => Ok(sequence),
        Some(b'{') => first_object(&mut json, sequence, head.format, options.layer.as_deref()),
        _ => Err(json.expected("a JSON object or array").into()),
    };
    match layout {
        Err(_) if may_be_cut(head, &json) => Ok(None),
        layout => layout.map(Some).map_err(|error| error.at(json.position())),
    }
}

/// Whether an error at the position of `json` may only mean that `head` is too short.
pub fn may_be_cut(head: &Head<'_>, json: &Json<'_>) -> bool {
    !head.is_whole_file && json.position() + LONGEST_TOKEN > head.text.len()
}

/// Reads the first object's members as far as the list of records, which is named `features` or as
/// `layer` says. Without that member it is a sequence.
fn first_object(
    json: &mut Json<'_>,
    sequence: GeoJson,
    format: Format,
    layer: Option<&str>,
) -> Result<GeoJson, ParseError> {
    let mut scratch = String::new();
    let mut crs = None;
    // A plain object may have a member `features` of its own, such as a list of numbers.
    let mut may_be_plain = matches!(format, Format::Json | Format::JsonLines);
    json.expect(b'{')?;
    let mut has_more = !json.take(b'}');
    while has_more {
        let key = json.key()?.decode(&mut scratch);
        let mut ahead = *json;
        let holds_objects = ahead.take(b'[')
            && (ahead.take(b'{') || (!matches!(format, Format::JsonLines) && ahead.take(b']')));
        let is_unstated_list = key == "features" && !matches!(format, Format::JsonLines);
        if (key == "features" && !may_be_plain)
            || (holds_objects && (is_unstated_list || Some(key) == layer))
        {
            json.expect(b'[')?;
            let crs = crs.map(|member| CrsMembers::new(sequence.crs_is_given).read_if_new(member));
            let crs = crs.transpose()?.flatten();
            let data_start = json.position();
            return Ok(GeoJson { container: Container::Collection, data_start, crs, ..sequence });
        }
        match (key, json.value()?) {
            ("type", "\"Feature\"" | "\"Topology\"") => break,
            ("type", "\"FeatureCollection\"") => may_be_plain = false,
            ("crs", member) => crs = Some(member),
            _ => {}
        }
        has_more = json.continues(b'}')?;
    }
    Ok(sequence)
}

impl GeoJson {
    /// Calls `read` on the features from `position` in `chunk` until `visitor` is full, and gives
    /// the position of the rest. The last chunk must end as the container requires.
    pub(super) fn features<V: FeatureVisitor>(
        &self,
        chunk: &TextChunk,
        position: usize,
        visitor: &mut V,
        read: impl Fn(&mut Json<'_>, &mut V) -> Result<(), ParseError>,
    ) -> Result<Option<usize>, ParseError> {
        let mut json = Json::new(&chunk.text, position);
        let rest = match self.container {
            Container::Sequence => self.sequence(&mut json, visitor, read),
            _ => self.list(chunk, &mut json, visitor, read),
        };
        rest.map_err(|error| error.at(json.position()))
    }

    fn list<V: FeatureVisitor>(
        &self,
        chunk: &TextChunk,
        json: &mut Json<'_>,
        visitor: &mut V,
        read: impl Fn(&mut Json<'_>, &mut V) -> Result<(), ParseError>,
    ) -> Result<Option<usize>, ParseError> {
        let is_at_start = chunk.offset + json.position() as u64 == self.data_start as u64;
        let mut has_more = !(is_at_start && json.take(b']'));
        while has_more {
            if json.peek().is_none() && !chunk.is_last {
                return Ok(None);
            }
            if visitor.is_full() {
                return Ok(Some(json.position()));
            }
            read(json, visitor)?;
            has_more = json.continues(b']')?;
        }
        let mut scratch = String::new();
        while self.container == Container::Collection && json.continues(b'}')? {
            match json.key()?.decode(&mut scratch) {
                "features" => return Err(ParseError::new("the collection has \"features\" twice")),
                "crs" => visitor.crs(json.value()?)?,
                _ => _ = json.value()?,
            }
        }
        json.expect_end()?;
        if !chunk.is_last {
            return Err(ParseError::new("text follows the end of the features"));
        }
        Ok(None)
    }

    fn sequence<V: FeatureVisitor>(
        &self,
        json: &mut Json<'_>,
        visitor: &mut V,
        read: impl Fn(&mut Json<'_>, &mut V) -> Result<(), ParseError>,
    ) -> Result<Option<usize>, ParseError> {
        loop {
            while json.take(RECORD_SEPARATOR) {}
            if json.peek().is_none() {
                return Ok(None);
            }
            if visitor.is_full() {
                return Ok(Some(json.position()));
            }
            read(json, visitor)?;
        }
    }
}

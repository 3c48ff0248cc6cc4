//! What surrounds the features: the start of the file, the separators and the end.

use craton_geometry::geojson::Json;

use super::crs::CrsMembers;
use super::feature::{self, FeatureVisitor};
use super::{Container, GeoJson};
use crate::text::fault::Fault;
use crate::text::file::Head;
use crate::text::pieces::Piece;
use crate::{Format, ReadOptions};

/// What RFC 8142 puts before each feature of a sequence.
const RECORD_SEPARATOR: u8 = 0x1e;

/// A fault this near the end of a head may be only a word, number or escape that is cut in two.
const LONGEST_TOKEN: usize = 1024;

pub fn detect(head: &Head<'_>, options: &ReadOptions) -> Result<Option<GeoJson>, Fault> {
    let mut json = Json::new(head.text, head.start);
    let crs_is_given = options.crs.is_some();
    let sequence = GeoJson {
        container: Container::Sequence,
        data_start: head.start,
        crs: None,
        crs_is_given,
        flattens: options.flatten,
    };
    let is_document = matches!(head.format, Format::GeoJson | Format::Json);
    let layout = match json.peek() {
        Some(b'[') => {
            let data_start = json.position() + 1;
            Ok(GeoJson { container: Container::Array, data_start, ..sequence })
        }
        Some(RECORD_SEPARATOR) => Ok(sequence),
        None if head.is_whole_file && !is_document => Ok(sequence),
        Some(b'{') => first_object(&mut json, sequence),
        _ => Err(json.expected("a GeoJSON object").into()),
    };
    let may_be_cut = !head.is_whole_file && json.position() + LONGEST_TOKEN > head.text.len();
    match layout {
        Err(_) if may_be_cut => Ok(None),
        layout => layout.map(Some).map_err(|fault| fault.at(json.position())),
    }
}

/// Reads the first object's members as far as `features`. Without that member it is a sequence.
fn first_object(json: &mut Json<'_>, sequence: GeoJson) -> Result<GeoJson, Fault> {
    let (mut scratch, mut crs) = (String::new(), None);
    json.expect(b'{')?;
    let mut has_more = !json.take(b'}');
    while has_more {
        match json.key()?.decode(&mut scratch) {
            "features" => {
                json.expect(b'[')?;
                let data_start = json.position();
                return Ok(GeoJson {
                    container: Container::Collection,
                    data_start,
                    crs,
                    ..sequence
                });
            }
            "type" if json.string()?.decode(&mut String::new()) == "Feature" => break,
            "type" => {}
            "crs" => crs = CrsMembers::new(sequence.crs_is_given).read_if_new(json.value()?)?,
            _ => _ = json.value()?,
        }
        has_more = json.continues(b'}')?;
    }
    Ok(sequence)
}

impl GeoJson {
    /// Visits the features from `position` in `piece` until `visitor` is full, and gives the
    /// position of those that are left. The last piece must end as the container requires.
    pub(super) fn features(
        &self,
        piece: &Piece,
        position: usize,
        visitor: &mut impl FeatureVisitor,
    ) -> Result<Option<usize>, Fault> {
        let mut json = Json::new(&piece.text, position);
        let rest = match self.container {
            Container::Sequence => self.sequence(&mut json, visitor),
            _ => self.list(piece, &mut json, visitor),
        };
        rest.map_err(|fault| fault.at(json.position()))
    }

    fn list(
        &self,
        piece: &Piece,
        json: &mut Json<'_>,
        visitor: &mut impl FeatureVisitor,
    ) -> Result<Option<usize>, Fault> {
        let is_at_start = piece.offset + json.position() as u64 == self.data_start as u64;
        let mut has_more = !(is_at_start && json.take(b']'));
        while has_more {
            if json.peek().is_none() && !piece.is_last {
                return Ok(None);
            }
            if visitor.is_full() {
                return Ok(Some(json.position()));
            }
            feature::read(json, visitor, self.flattens)?;
            has_more = json.continues(b']')?;
        }
        let mut scratch = String::new();
        while self.container == Container::Collection && json.continues(b'}')? {
            match json.key()?.decode(&mut scratch) {
                "features" => return Err(Fault::new("the collection has \"features\" twice")),
                "crs" => visitor.crs(json.value()?)?,
                _ => _ = json.value()?,
            }
        }
        json.expect_end()?;
        if !piece.is_last {
            return Err(Fault::new("text follows the end of the features"));
        }
        Ok(None)
    }

    fn sequence(
        &self,
        json: &mut Json<'_>,
        visitor: &mut impl FeatureVisitor,
    ) -> Result<Option<usize>, Fault> {
        loop {
            while json.take(RECORD_SEPARATOR) {}
            if json.peek().is_none() {
                return Ok(None);
            }
            if visitor.is_full() {
                return Ok(Some(json.position()));
            }
            feature::read(json, visitor, self.flattens)?;
        }
    }
}

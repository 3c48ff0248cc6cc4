//! Printing GML and KML as PostGIS does. M is left out.

use crate::error::excerpt;
use crate::{Coord, Coords, Geometry, GeometryError, Kind, Result, Shape, boxes, number};

/// A way to write geometry as XML.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Language {
    Gml2,
    Gml3,
    Kml,
}

/// How to print a geometry. The last four fields count only in GML 3.
#[derive(Debug, Clone, Copy)]
pub struct Markup<'a> {
    /// The elements to use.
    pub language: Language,
    /// The most decimal places of an ordinate.
    pub decimals: usize,
    /// The prefix of each element's name, or nothing. It must have passed [`check_prefix`].
    pub prefix: &'a str,
    /// The name of the CRS, for the outermost element.
    pub srs_name: Option<&'a str>,
    /// The `id` of each geometry, or nothing.
    pub id: &'a str,
    /// Whether positions say how many ordinates they have.
    pub has_dimension: bool,
    /// Whether a line is a `Curve`, and not a `LineString`.
    pub has_curves: bool,
    /// Whether y comes before x.
    pub is_y_first: bool,
}

impl Markup<'_> {
    /// The form of `language` that has no prefix, no CRS and no options.
    pub fn new(language: Language, decimals: usize) -> Self {
        Self {
            language,
            decimals,
            prefix: "",
            srs_name: None,
            id: "",
            has_dimension: true,
            has_curves: true,
            is_y_first: false,
        }
    }

    /// Appends `geometry`.
    pub fn write(mut self, geometry: Geometry<'_>, out: &mut String) {
        let (name, member_name) = self.names(geometry.kind());
        self.start(name, out);
        self.name_crs(out);
        if self.language == Language::Gml3 && !self.id.is_empty() {
            out.push(' ');
            self.qualified("id", out);
            push_value(self.id, out);
        }
        if geometry.is_empty() {
            return out.push_str("/>");
        }
        out.push('>');
        self.srs_name = None;
        match geometry.shape() {
            Shape::Point(coords) => self.positions("pos", coords, out),
            Shape::LineString(coords) if name == "Curve" => {
                self.within(&["segments", "LineStringSegment"], out, |out| {
                    self.positions("posList", coords, out);
                });
            }
            Shape::LineString(coords) => self.positions("posList", coords, out),
            Shape::Polygon(rings) => {
                let sides = match self.language {
                    Language::Gml3 => ["exterior", "interior"],
                    _ => ["outerBoundaryIs", "innerBoundaryIs"],
                };
                for (index, ring) in rings.enumerate() {
                    self.within(&[sides[index.min(1)], "LinearRing"], out, |out| {
                        self.positions("posList", ring, out);
                    });
                }
            }
            Shape::Collection(members) => {
                for member in members {
                    self.within(member_name.as_slice(), out, |out| self.write(member, out));
                }
            }
        }
        self.close(name, out);
    }

    /// Appends the bounding box of `geometry`, in GML.
    pub fn write_box(self, geometry: Geometry<'_>, out: &mut String) {
        let is_gml3 = self.language == Language::Gml3;
        let has_z = geometry.dimensions().has_z();
        let name = if is_gml3 { "Envelope" } else { "Box" };
        self.start(name, out);
        self.name_crs(out);
        let Some([low, high]) = boxes::corners(geometry) else { return out.push_str("/>") };
        self.count_ordinates(has_z, out);
        out.push('>');
        if is_gml3 {
            self.within(&["lowerCorner"], out, |out| self.list([low], has_z, out));
            self.within(&["upperCorner"], out, |out| self.list([high], has_z, out));
        } else {
            self.within(&["coordinates"], out, |out| self.list([low, high], has_z, out));
        }
        self.close(name, out);
    }

    /// The element for a kind of geometry, and that round each of its members.
    fn names(self, kind: Kind) -> (&'static str, Option<&'static str>) {
        match (self.language, kind) {
            (Language::Gml3, Kind::LineString) if self.has_curves => ("Curve", None),
            (_, Kind::Point | Kind::LineString | Kind::Polygon) => (kind.name(), None),
            (Language::Kml, _) => ("MultiGeometry", None),
            (_, Kind::GeometryCollection) => ("MultiGeometry", Some("geometryMember")),
            (_, Kind::MultiPoint) => ("MultiPoint", Some("pointMember")),
            (Language::Gml2, Kind::MultiLineString) => (kind.name(), Some("lineStringMember")),
            (Language::Gml2, Kind::MultiPolygon) => (kind.name(), Some("polygonMember")),
            (Language::Gml3, Kind::MultiLineString) => ("MultiCurve", Some("curveMember")),
            (Language::Gml3, Kind::MultiPolygon) => ("MultiSurface", Some("surfaceMember")),
        }
    }

    fn positions(self, gml3_name: &str, coords: Coords<'_>, out: &mut String) {
        let name = if self.language == Language::Gml3 { gml3_name } else { "coordinates" };
        self.start(name, out);
        self.count_ordinates(coords.dimensions().has_z(), out);
        out.push('>');
        self.list(coords.iter(), coords.dimensions().has_z(), out);
        self.close(name, out);
    }

    fn list(self, coords: impl IntoIterator<Item = Coord>, has_z: bool, out: &mut String) {
        let is_gml3 = self.language == Language::Gml3;
        let separator = if is_gml3 { ' ' } else { ',' };
        for (index, Coord { x, y, z, .. }) in coords.into_iter().enumerate() {
            if index > 0 {
                out.push(' ');
            }
            let ordinates = if is_gml3 && self.is_y_first { [y, x, z] } else { [x, y, z] };
            for ordinate in &ordinates[..2 + usize::from(has_z)] {
                number::write(*ordinate, Some(self.decimals), out);
                out.push(separator);
            }
            out.pop();
        }
    }

    fn name_crs(self, out: &mut String) {
        if let Some(name) = self.srs_name {
            out.push_str(" srsName");
            push_value(name, out);
        }
    }

    fn count_ordinates(self, has_z: bool, out: &mut String) {
        if self.language == Language::Gml3 && self.has_dimension {
            out.push_str(if has_z { " srsDimension=\"3\"" } else { " srsDimension=\"2\"" });
        }
    }

    /// Appends `content` inside elements that have no attributes, the outermost first.
    fn within(self, names: &[&str], out: &mut String, content: impl FnOnce(&mut String)) {
        for name in names {
            self.start(name, out);
            out.push('>');
        }
        content(out);
        names.iter().rev().for_each(|name| self.close(name, out));
    }

    fn start(self, name: &str, out: &mut String) {
        out.push('<');
        self.qualified(name, out);
    }

    fn close(self, name: &str, out: &mut String) {
        out.push_str("</");
        self.qualified(name, out);
        out.push('>');
    }

    fn qualified(self, name: &str, out: &mut String) {
        if !self.prefix.is_empty() {
            out.push_str(self.prefix);
            out.push(':');
        }
        out.push_str(name);
    }
}

/// `prefix`, if it is empty or an XML name without a colon. Names have no escapes, so any other
/// text would change the structure of the document.
pub fn check_prefix(prefix: &str) -> Result<&str> {
    let can_start = |symbol: char| symbol.is_alphabetic() || symbol == '_';
    let can_follow = |symbol: char| symbol.is_alphanumeric() || matches!(symbol, '_' | '-' | '.');
    if prefix.is_empty() || (prefix.starts_with(can_start) && prefix.chars().all(can_follow)) {
        return Ok(prefix);
    }
    Err(GeometryError::new(format!(
        "the prefix {} is not an XML name\nhelp: write it without a colon, as in 'gml', or give '' for none",
        excerpt(prefix)
    )))
}

/// Appends what follows an attribute's name.
fn push_value(value: &str, out: &mut String) {
    out.push_str("=\"");
    for symbol in value.chars() {
        match symbol {
            '&' => out.push_str("&amp;"),
            '<' => out.push_str("&lt;"),
            '"' => out.push_str("&quot;"),
            _ => out.push(symbol),
        }
    }
    out.push('"');
}

//! Reading a GML or KML geometry. As in PostGIS, it has Z only if every position does.

use std::borrow::Cow;

use super::element::Element;
use crate::error::excerpt;
use crate::{Coord, Dimensions, GeometryError, Kind, Result, Wkb, WkbWriter, extract};

/// Appends the canonical WKB of a GML geometry.
///
/// `check_crs` is given each `srsName`. It refuses the name, or says whether y comes first under it.
pub fn read_gml(
    text: &str,
    out: &mut Vec<u8>,
    check_crs: &mut dyn FnMut(&str) -> Result<bool>,
) -> Result<()> {
    let reader = Reader { is_kml: false, has_z: None, check_crs };
    reader.append(text, out)
}

/// Appends the canonical WKB of a KML geometry. A `MultiGeometry` takes the simplest type that fits.
pub fn read_kml(text: &str, out: &mut Vec<u8>) -> Result<()> {
    let mut read = Wkb(Vec::new());
    let reader = Reader { is_kml: true, has_z: None, check_crs: &mut |_| Ok(false) };
    reader.append(text, &mut read.0)?;
    let simplest = extract::simplest(&read.view()?.parts());
    out.extend(simplest.unwrap_or(read).0);
    Ok(())
}

/// The first `srsName` in a GML geometry.
pub fn first_srs_name(text: &str) -> Option<&str> {
    fn find<'a>(element: &Element<'a>) -> Option<&'a str> {
        element.attribute("srsName").or_else(|| element.children.iter().find_map(find))
    }
    find(&Element::parse(text).ok()?)
}

/// A geometry that has been read, but whose dimensions are not settled yet.
enum ParsedGeometry {
    Point(Coord),
    Line(Vec<Coord>),
    Polygon(Vec<Vec<Coord>>),
    Collection(Kind, Vec<ParsedGeometry>),
}

impl ParsedGeometry {
    fn write(self, writer: &mut WkbWriter<'_>) {
        match self {
            Self::Point(coord) => writer.point(coord),
            Self::Line(path) => {
                writer.header(Kind::LineString);
                writer.path(path);
            }
            Self::Polygon(rings) => {
                writer.header(Kind::Polygon);
                writer.count(rings.len());
                rings.into_iter().for_each(|ring| writer.path(ring));
            }
            Self::Collection(kind, members) => {
                writer.header(kind);
                writer.count(members.len());
                members.into_iter().for_each(|member| member.write(writer));
            }
        }
    }
}

/// What an element inherits from those round it.
#[derive(Clone, Copy, Default)]
struct Axes {
    is_y_first: bool,
    count: Option<usize>,
}

struct Reader<'a> {
    is_kml: bool,
    /// Whether every position has a height, once there has been one.
    has_z: Option<bool>,
    check_crs: &'a mut dyn FnMut(&str) -> Result<bool>,
}

impl Reader<'_> {
    fn append(mut self, text: &str, out: &mut Vec<u8>) -> Result<()> {
        let parsed = self.geometry(&Element::parse(text)?, Axes::default())?;
        let start = out.len();
        let dimensions = Dimensions::new(self.has_z == Some(true), false);
        parsed.write(&mut WkbWriter::new(out, dimensions));
        // This refuses open rings, and members that their collection cannot hold.
        crate::Geometry::parse(&out[start..]).map(drop)
    }

    /// The axes that hold within `element`.
    fn enter(&mut self, element: &Element<'_>, mut axes: Axes) -> Result<Axes> {
        if element.attribute("href").is_some() {
            return Err(invalid_markup(
                "an xlink:href is not followed\nhelp: write the geometry in its place",
            ));
        }
        if let Some(name) = element.attribute("srsName") {
            axes.is_y_first = (self.check_crs)(name)?;
        }
        match element.attribute("srsDimension").or(element.attribute("dimension")) {
            Some("2") => axes.count = Some(2),
            Some("3") => axes.count = Some(3),
            Some(_) => return Err(invalid_markup("an srsDimension must be 2 or 3")),
            None => {}
        }
        Ok(axes)
    }

    fn geometry(&mut self, element: &Element<'_>, axes: Axes) -> Result<ParsedGeometry> {
        let axes = self.enter(element, axes)?;
        let kind = match element.name {
            "Point" => {
                return match self.path(element, axes)?[..] {
                    [] => Ok(ParsedGeometry::Point(Coord::EMPTY)),
                    [coord] => Ok(ParsedGeometry::Point(coord)),
                    _ => Err(invalid_markup("a Point has more than one position")),
                };
            }
            "LineString" => return line(self.path(element, axes)?),
            "Curve" => return line(self.curve(element, axes)?),
            "LinearRing" => return Ok(ParsedGeometry::Polygon(vec![self.ring(element, axes)?])),
            "Polygon" | "PolygonPatch" => return self.polygon(element, axes),
            "Surface" => {
                let mut patches = element.all(&["patches"]).flat_map(|list| &list.children);
                return match (patches.next(), patches.next()) {
                    (Some(only), None) => self.geometry(only, axes),
                    _ => Err(invalid_markup("a Surface must have exactly one patch")),
                };
            }
            "MultiPoint" => Kind::MultiPoint,
            "MultiLineString" | "MultiCurve" => Kind::MultiLineString,
            "MultiPolygon" | "MultiSurface" => Kind::MultiPolygon,
            "MultiGeometry" => Kind::GeometryCollection,
            _ => return Err(unexpected(element, "a point, a line, a polygon or a set of them")),
        };
        let mut members = Vec::new();
        for child in &element.children {
            if self.is_kml {
                if !is_drawing_option(child) {
                    members.push(self.geometry(child, axes)?);
                }
            } else if child.name.ends_with("Member") || child.name.ends_with("Members") {
                let axes = self.enter(child, axes)?;
                for member in &child.children {
                    members.push(self.geometry(member, axes)?);
                }
            } else if !is_description(child) {
                return Err(unexpected(child, "a member"));
            }
        }
        Ok(ParsedGeometry::Collection(kind, members))
    }

    fn curve(&mut self, curve: &Element<'_>, axes: Axes) -> Result<Vec<Coord>> {
        let mut path: Vec<Coord> = Vec::new();
        for segment in curve.all(&["segments"]).flat_map(|list| &list.children) {
            if segment.name != "LineStringSegment" {
                return Err(unexpected(segment, "a LineStringSegment"));
            }
            let more = self.path(segment, axes)?;
            if path.pop().is_some_and(|end| more.first() != Some(&end)) {
                return Err(invalid_markup(
                    "a segment of a Curve does not start where the last one ends",
                ));
            }
            path.extend(more);
        }
        if path.is_empty() {
            check_is_empty(curve, &["segments"], "segments")?;
        }
        Ok(path)
    }

    fn polygon(&mut self, polygon: &Element<'_>, axes: Axes) -> Result<ParsedGeometry> {
        let mut rings = Vec::new();
        let shells = polygon.all(&["exterior", "outerBoundaryIs"]);
        let holes = polygon.all(&["interior", "innerBoundaryIs"]);
        let mut shell_count = 0;
        for (boundary, is_shell) in shells.map(|it| (it, true)).chain(holes.map(|it| (it, false))) {
            let axes = self.enter(boundary, axes)?;
            for ring in &boundary.children {
                if ring.name != "LinearRing" {
                    return Err(unexpected(ring, "a LinearRing"));
                }
                let axes = self.enter(ring, axes)?;
                rings.push(self.ring(ring, axes)?);
                shell_count += usize::from(is_shell);
            }
        }
        if shell_count != 1 && !polygon.children.iter().all(is_description) {
            return Err(invalid_markup("a Polygon must have exactly one outer ring"));
        }
        Ok(ParsedGeometry::Polygon(rings))
    }

    fn ring(&mut self, ring: &Element<'_>, axes: Axes) -> Result<Vec<Coord>> {
        let mut path = self.path(ring, axes)?;
        if path.len() < 4 {
            return Err(invalid_markup("a ring must have at least four positions"));
        }
        // Programs that draw KML close a ring themselves, so many files leave it open.
        if self.is_kml && path.first() != path.last() {
            path.push(path[0]);
        }
        Ok(path)
    }

    /// The positions directly in an element, in any of the ways to write them.
    fn path(&mut self, element: &Element<'_>, axes: Axes) -> Result<Vec<Coord>> {
        let mut path = Vec::new();
        for child in &element.children {
            let axes = self.enter(child, axes)?;
            match child.name {
                "coordinates" => self.tuples(&with_usual_separators(child), axes, &mut path)?,
                "pos" | "posList" => {
                    let numbers = child.text.split_whitespace().map(number);
                    let numbers = numbers.collect::<Result<Vec<_>>>()?;
                    let usual = if child.name == "pos" { numbers.len().max(2) } else { 2 };
                    let count = axes.count.unwrap_or(usual);
                    if !numbers.len().is_multiple_of(count) {
                        return Err(invalid_markup("the numbers do not make whole positions"));
                    }
                    for ordinates in numbers.chunks(count) {
                        path.push(self.position(ordinates, axes)?);
                    }
                }
                "coord" => {
                    if child.all(&["X"]).count() != 1 || child.all(&["Y"]).count() != 1 {
                        return Err(invalid_markup("a coord must have one X and one Y"));
                    }
                    let ordinates = child.all(&["X"]).chain(child.all(&["Y"]));
                    let ordinates = ordinates.chain(child.all(&["Z"]));
                    let ordinates = ordinates.map(|ordinate| number(ordinate.text.trim()));
                    path.push(self.position(&ordinates.collect::<Result<Vec<_>>>()?, axes)?);
                }
                "pointProperty" | "pointRep" | "Point" => path.extend(self.path(child, axes)?),
                _ if self.is_kml || is_description(child) => {}
                _ => return Err(unexpected(child, "positions")),
            }
        }
        if path.is_empty() {
            check_is_empty(element, &["coordinates", "pos", "posList"], "positions")?;
        }
        Ok(path)
    }

    /// Reads positions that have commas within them and spaces between. Spaces may follow a comma too.
    fn tuples(&mut self, text: &str, axes: Axes, path: &mut Vec<Coord>) -> Result<()> {
        if text.is_empty() {
            return Ok(());
        }
        let mut ordinates = Vec::with_capacity(3);
        for between_commas in text.split(',') {
            let mut words = between_commas.split_whitespace();
            ordinates.push(number(words.next().unwrap_or_default())?);
            for word in words {
                path.push(self.position(&ordinates, axes)?);
                ordinates.clear();
                ordinates.push(number(word)?);
            }
        }
        path.push(self.position(&ordinates, axes)?);
        Ok(())
    }

    fn position(&mut self, ordinates: &[f64], axes: Axes) -> Result<Coord> {
        let (first, second, z) = match *ordinates {
            [first, second] => (first, second, 0.0),
            [first, second, z] => (first, second, z),
            _ => return Err(invalid_markup("a position must have two or three numbers")),
        };
        self.has_z = Some(self.has_z != Some(false) && ordinates.len() == 3);
        let (x, y) = if axes.is_y_first { (second, first) } else { (first, second) };
        Ok(Coord { x, y, z, m: 0.0 })
    }
}

/// The text of `coordinates`, whose attributes may choose other separators, with the usual ones.
fn with_usual_separators<'a>(coordinates: &'a Element<'_>) -> Cow<'a, str> {
    let chosen = [("cs", ','), ("ts", ' '), ("decimal", '.')].map(|(name, usual)| {
        (coordinates.attribute(name).and_then(|own| own.chars().next()).unwrap_or(usual), usual)
    });
    if chosen.iter().all(|(own, usual)| own == usual) {
        return Cow::Borrowed(&coordinates.text);
    }
    let usual = |symbol| chosen.iter().find(|pair| pair.0 == symbol).map_or(symbol, |pair| pair.1);
    Cow::Owned(coordinates.text.trim().chars().map(usual).collect())
}

/// Refuses an element that gave no positions, if it holds text or a child that was not read. Its
/// positions are then misplaced, and it must not pass for EMPTY.
fn check_is_empty(element: &Element<'_>, read: &[&str], wanted: &str) -> Result<()> {
    for child in &element.children {
        if !(read.contains(&child.name) || is_description(child) || is_drawing_option(child)) {
            return Err(unexpected(child, wanted));
        }
    }
    if element.text.is_empty() {
        return Ok(());
    }
    let text = excerpt(element.text.trim());
    Err(GeometryError::new(format!("expected an element with {wanted}, found the text {text}")))
}

/// Whether it is one of the elements that describe any GML object.
fn is_description(element: &Element<'_>) -> bool {
    ["name", "description", "descriptionReference", "identifier", "metaDataProperty"]
        .contains(&element.name)
}

/// Whether it says how to draw a KML geometry. Many programs write these in a `MultiGeometry` too.
fn is_drawing_option(element: &Element<'_>) -> bool {
    ["extrude", "tessellate", "altitudeMode", "altitudeOffset", "drawOrder"].contains(&element.name)
}

fn line(path: Vec<Coord>) -> Result<ParsedGeometry> {
    if path.len() == 1 {
        return Err(invalid_markup("a line must have at least two positions"));
    }
    Ok(ParsedGeometry::Line(path))
}

fn number(word: &str) -> Result<f64> {
    let number = fast_float2::parse::<f64, _>(word).ok().filter(|number| number.is_finite());
    number.ok_or_else(|| GeometryError::new(format!("expected a number, found {}", excerpt(word))))
}

fn unexpected(element: &Element<'_>, wanted: &str) -> GeometryError {
    GeometryError::new(format!("expected {wanted}, found the element {}", excerpt(element.name)))
}

fn invalid_markup(cause: &str) -> GeometryError {
    GeometryError::new(cause)
}

//! Linear referencing: positions on a line, by their share of its length or by their measure.
//!
//! Lengths are in the plane. Z and M are interpolated.

use crate::measure::{self, distance, nearest_fraction, path_length, squared_offset};
use crate::{
    Coord, Coords, Dimensions, Geometry, GeometryError, Kind, Result, Shape, Wkb, WkbWriter, Xy,
    buffer, edit, extract, limit,
};

/// Walks forward along a line that is not empty.
struct Walker<'a> {
    line: Coords<'a>,
    /// The first vertex of the segment that has been reached, and how far along the line it is.
    vertex: usize,
    travelled: f64,
}

impl<'a> Walker<'a> {
    fn new(line: Coords<'a>) -> Self {
        Self { line, vertex: 0, travelled: 0.0 }
    }

    /// The coordinate `length` along the line, which must not be behind the last one asked for.
    fn advance_to(&mut self, length: f64) -> Coord {
        let coord = |index| self.line.get(index).unwrap_or(Coord::EMPTY);
        let mut ahead = self.line.slice(self.vertex..self.line.len()).positions();
        let mut from = ahead.next().unwrap_or_default();
        let mut vertex = self.vertex;
        let mut travelled = self.travelled;
        let mut reached = None;
        for to in ahead {
            let step = distance(from, to);
            if length < travelled + step || length == 0.0 {
                let fraction = if length == 0.0 { 0.0 } else { (length - travelled) / step };
                reached = Some(coord(vertex).toward(coord(vertex + 1), fraction));
                break;
            }
            from = to;
            vertex += 1;
            travelled += step;
        }
        self.vertex = vertex;
        self.travelled = travelled;
        reached.unwrap_or_else(|| coord(vertex))
    }
}

/// The length up to `fraction` of `total`. The end is beyond any sum of steps, however it rounds.
fn share(fraction: f64, total: f64) -> f64 {
    if fraction >= 1.0 { f64::INFINITY } else { fraction * total }
}

/// The point at `fraction` of the line's length, and with `repeats` those at each multiple of it.
pub fn interpolate(line: Coords<'_>, fraction: f64, repeats: bool) -> Result<Wkb> {
    let fraction = limit::fraction("the fraction", fraction)?;
    let total = path_length(line);
    let mut walker = Walker::new(line);
    let count = if repeats && fraction > 0.0 && !line.is_empty() { 1.0 / fraction } else { 1.0 };
    let mut point = |step: usize| walker.advance_to(share(step as f64 * fraction, total));
    Ok(match limit::vertices(count, "give a larger fraction")? {
        1 => Wkb::point(line.dimensions(), point(1)),
        count => Wkb::multipoint(line.dimensions(), &Vec::from_iter((1..=count).map(point))),
    })
}

/// The first position at which a line comes nearest to `point`: its share of the line's length, and
/// its coordinate. It is `None` if either is empty.
pub fn project(line: Geometry<'_>, point: Geometry<'_>) -> Result<Option<(f64, Coord)>> {
    let line = line.expect_line()?;
    let point = point.expect_point()?;
    Ok(point.and_then(|point| project_position(line, point.position())))
}

fn project_position(line: Coords<'_>, position: Xy) -> Option<(f64, Coord)> {
    let mut nearest = (f64::INFINITY, 0);
    for (index, (start, end)) in line.positions().zip(line.positions().skip(1)).enumerate() {
        let offset = squared_offset(start, end, position);
        if offset < nearest.0 {
            nearest = (offset, index);
        }
    }
    let start = line.get(nearest.1)?;
    let end = line.get(nearest.1 + 1).unwrap_or(start);
    let coord = start.toward(end, nearest_fraction(start.position(), end.position(), position));
    if nearest.1 + 2 == line.len() && coord.position() == end.position() && start != end {
        return Some((1.0, coord));
    }
    let length =
        path_length(line.slice(0..nearest.1 + 1)) + distance(start.position(), coord.position());
    Some((if length == 0.0 { 0.0 } else { (length / path_length(line)).min(1.0) }, coord))
}

/// The stretch between two fractions of the lines' length, or `None` if they are empty.
pub fn substring(lines: Geometry<'_>, from: f64, to: f64) -> Result<Option<Wkb>> {
    let from = limit::fraction("the start", from)?;
    let to = limit::fraction("the end", to)?;
    if from > to {
        return Err(GeometryError::new(format!("the start, {from}, is after the end, {to}")));
    }
    let total = measure::length(lines);
    let mut paths = Vec::new();
    let from = from * total;
    let to = share(to, total);
    if let Some(line) = lines.as_line() {
        return Ok((!line.is_empty()).then(|| {
            Wkb::build(line.dimensions(), |writer| {
                write_point_or_line(&stretch(line, from, to), writer)
            })
        }));
    }
    if lines.kind() != Kind::MultiLineString {
        return Err(lines.is_not("a LineString or a MultiLineString"));
    }
    let mut start = 0.0;
    lines.for_each_sequence(|line| {
        let end = start + path_length(line);
        if !line.is_empty() && from <= end && start <= to {
            paths.push(stretch(line, (from - start).max(0.0), to - start));
        }
        start = end;
    });
    Ok((!paths.is_empty()).then(|| gather(lines, paths, Kind::MultiLineString)))
}

fn stretch(line: Coords<'_>, from: f64, to: f64) -> Vec<Coord> {
    let mut walker = Walker::new(line);
    let start = walker.advance_to(from);
    let first_passed = walker.vertex + 1;
    let end = walker.advance_to(to);
    let passed = line.slice(first_passed..walker.vertex + 1);
    let mut path = Vec::with_capacity(passed.len() + 2);
    path.push(start);
    path.extend(passed.iter());
    path.push(end);
    path.dedup();
    path
}

fn write_point_or_line(path: &[Coord], writer: &mut WkbWriter<'_>) {
    if let [only] = path {
        return writer.point(*only);
    }
    writer.header(Kind::LineString);
    writer.path(path.iter().copied());
}

/// The paths as a `Multi` geometry if they can be one. With none, it is of the `usual` kind.
fn gather(source: Geometry<'_>, paths: Vec<Vec<Coord>>, usual: Kind) -> Wkb {
    let kind = match paths.iter().filter(|path| path.len() == 1).count() {
        _ if paths.is_empty() => usual,
        0 => Kind::MultiLineString,
        points if points == paths.len() => Kind::MultiPoint,
        _ => Kind::GeometryCollection,
    };
    Wkb::build(source.dimensions(), |writer| {
        writer.header(kind);
        writer.count(paths.len());
        paths.iter().for_each(|path| write_point_or_line(path, writer));
    })
}

/// Refuses a geometry that has no measures.
pub fn check_measured(geometry: Geometry<'_>) -> Result<()> {
    if geometry.dimensions().has_m() {
        Ok(())
    } else {
        Err(GeometryError::new("the geometry has no measures\nhelp: add them with ST_AddMeasure"))
    }
}

/// The coordinates of each point and line, which must have measures.
fn measured_paths(geometry: Geometry<'_>) -> Result<Vec<Coords<'_>>> {
    check_measured(geometry)?;
    let paths = geometry.parts().into_iter().map(|part| match part.shape() {
        Shape::Point(coords) | Shape::LineString(coords) => Ok(coords),
        _ => Err(part.is_not("points or lines")),
    });
    paths.collect()
}

/// The coordinate of a segment that has the measure `m`, which its ends must differ in.
fn at_measure(start: Coord, end: Coord, m: f64) -> Coord {
    Coord { m, ..start.toward(end, (m - start.m) / (end.m - start.m)) }
}

/// The segments of a measured path that have some measure from `least` to `most`.
#[inline]
fn segments_reaching(
    path: Coords<'_>,
    least: f64,
    most: f64,
) -> impl Iterator<Item = (Coord, Coord)> {
    path.segments().filter(move |(start, end)| {
        ((start.m <= most) | (end.m <= most)) & ((least <= start.m) | (least <= end.m))
    })
}

/// The points that have the measure `m`, each moved `offset` to the left of its segment.
pub fn locate_along(geometry: Geometry<'_>, m: f64, offset: f64) -> Result<Wkb> {
    let mut found = Vec::new();
    for path in measured_paths(geometry)? {
        let mut on_path = Vec::from_iter(path.get(0).filter(|only| path.len() == 1 && only.m == m));
        for (start, end) in segments_reaching(path, m, m) {
            let mut coord =
                if start.m == end.m { start.toward(end, 0.5) } else { at_measure(start, end, m) };
            if offset != 0.0 {
                let (sin, cos) = (end.y - start.y).atan2(end.x - start.x).sin_cos();
                coord.x -= sin * offset;
                coord.y += cos * offset;
            }
            on_path.push(coord);
        }
        on_path.dedup();
        if found.is_empty() { found = on_path } else { found.append(&mut on_path) }
    }
    Ok(Wkb::multipoint(geometry.dimensions(), &found))
}

/// The points and stretches whose measures lie between two others, with lines moved `offset` to
/// their left, which loses their Z and M, and the points.
pub fn locate_between(geometry: Geometry<'_>, from: f64, to: f64, offset: f64) -> Result<Wkb> {
    let least = from.min(to);
    let most = from.max(to);
    let is_inside = |coord: &Coord| least <= coord.m && coord.m <= most;
    let mut paths = Vec::new();
    for path in measured_paths(geometry)? {
        let mut open = Vec::from_iter(path.get(0).filter(is_inside));
        for (start, end) in segments_reaching(path, least, most) {
            let clamp = |coord: Coord| {
                if is_inside(&coord) {
                    coord
                } else {
                    at_measure(start, end, coord.m.max(least).min(most))
                }
            };
            if open.is_empty() {
                open.reserve(path.len().min(64));
                open.push(clamp(start));
            }
            open.push(clamp(end));
            if !is_inside(&end) {
                paths.push(std::mem::take(&mut open));
            }
        }
        paths.extend((!open.is_empty()).then_some(open));
    }
    paths.iter_mut().for_each(Vec::dedup);
    let usual = geometry.kind().member().unwrap_or(geometry.kind()).collection();
    let located = gather(geometry, paths, usual);
    if offset == 0.0 || located.view()?.is_empty() {
        return Ok(located);
    }
    if from == to {
        return locate_along(geometry, from, offset);
    }
    // A point has no left.
    let lines = extract::parts_of_kind(located.view()?, Kind::LineString);
    let lines = edit::flatten(lines.view()?);
    let moved = buffer::offset_curve(lines.view()?, offset, buffer::Style::default())?;
    Ok(extract::parts_of_kind(moved.view()?, Kind::LineString))
}

/// The lines with measures that run from `from` to `to` in step with their length.
pub fn add_measure(lines: Geometry<'_>, from: f64, to: f64) -> Result<Wkb> {
    let dimensions = lines.dimensions().union(Dimensions::Xym);
    let total = measure::length(lines);
    let mut travelled = 0.0;
    let mut measured = |line: Coords<'_>| {
        let mut last = None;
        let with_measure = |coord: Coord| {
            travelled +=
                last.replace(coord.position()).map_or(0.0, |last| distance(last, coord.position()));
            let fraction = if total > 0.0 { (travelled / total).min(1.0) } else { 0.0 };
            Coord { m: from + (to - from) * fraction, ..coord }
        };
        Wkb::line(dimensions, line.iter().map(with_measure))
    };
    match (lines.kind(), lines.shape()) {
        (_, Shape::LineString(line)) => Ok(measured(line)),
        (Kind::MultiLineString, Shape::Collection(members)) => {
            let members: Vec<_> = members.filter_map(Geometry::as_line).map(measured).collect();
            Ok(Wkb::collection(Kind::MultiLineString, dimensions, &members))
        }
        _ => Err(lines.is_not("a LineString or a MultiLineString")),
    }
}

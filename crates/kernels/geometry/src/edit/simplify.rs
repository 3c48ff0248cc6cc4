//! Douglas-Peucker and Visvalingam-Whyatt simplification, and the removal of repeated points. Each
//! line and ring is taken alone, so the result need not be valid.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};

use super::{Role, rebuild};
use crate::measure::{squared_distance, squared_offset};
use crate::{Coord, Coords, Geometry, Kind, Shape, Wkb, Xy, interrupt};

/// Keeps the vertices that stray more than `tolerance` from the simplified path. A line or a ring
/// that collapses is dropped, but with `keeps_collapsed` only a hole is.
pub fn douglas_peucker(geometry: Geometry<'_>, tolerance: f64, keeps_collapsed: bool) -> Wkb {
    douglas_peucker_by(geometry, tolerance, keeps_collapsed, |position| position, squared_offset)
}

/// As [`douglas_peucker`], where `squared_offset` measures from the edge between two vertices to a third, and
/// `prepare` gives the form in which it takes them.
#[inline]
pub fn douglas_peucker_by<V: Copy>(
    geometry: Geometry<'_>,
    tolerance: f64,
    keeps_collapsed: bool,
    prepare: impl Fn(Xy) -> V,
    squared_offset: impl Fn(V, V, V) -> f64,
) -> Wkb {
    rebuild(geometry, |role, path, out| {
        let must_stay = role == Role::Point || (keeps_collapsed && role != Role::Hole);
        let least = if must_stay { role.least() } else { 0 };
        let positions: Vec<V> = path.positions().map(&prepare).collect();
        keep_farthest(path, &positions, &squared_offset, tolerance * tolerance, least, out);
        let has_collapsed = out.len() < role.least()
            || matches!(out[..], [start, end] if start.position() == end.position());
        if has_collapsed && !must_stay {
            out.clear();
        }
    })
}

fn keep_farthest<V: Copy>(
    path: Coords<'_>,
    positions: &[V],
    squared_offset: &impl Fn(V, V, V) -> f64,
    squared_tolerance: f64,
    least: usize,
    out: &mut Vec<Coord>,
) {
    out.extend(path.get(0));
    // The vertices that are kept but not yet reached, nearest last.
    let mut ahead = Vec::from_iter((path.len() > 1).then(|| path.len() - 1));
    let mut start = 0;
    while let Some(&end) = ahead.last() {
        interrupt::check();
        let needs_more = out.len() + ahead.len() < least;
        let mut farthest = (if needs_more { -1.0 } else { squared_tolerance }, None);
        for (index, position) in positions[..end].iter().enumerate().skip(start + 1) {
            let offset = squared_offset(positions[start], positions[end], *position);
            if offset > farthest.0 {
                farthest = (offset, Some(index));
            }
        }
        match farthest.1 {
            Some(index) => ahead.push(index),
            None => {
                out.extend(path.get(end));
                ahead.pop();
                start = end;
            }
        }
    }
}

/// Drops vertices, smallest first, while one makes a triangle of less than `least_area` with its
/// neighbours. Heights count. A hole may vanish, but a line or a shell does not.
pub fn visvalingam(geometry: Geometry<'_>, least_area: f64) -> Wkb {
    rebuild(geometry, |role, path, out| {
        out.extend(path.iter());
        drop_smallest(out, least_area, if role == Role::Hole { 0 } else { role.least() });
        if role == Role::Hole && out.len() < role.least() {
            out.clear();
        }
    })
}

fn drop_smallest(path: &mut Vec<Coord>, least_area: f64, least_count: usize) {
    let last = path.len() - 1;
    let mut neighbours: Vec<_> = (0..=last).map(|at| (at.saturating_sub(1), at + 1)).collect();
    // The bits of a number that is not negative sort as it does. `None` marks a dropped vertex.
    let mut areas = vec![Some(u64::MAX); path.len()];
    let mut queue = BinaryHeap::new();
    let mut changed: Vec<usize> = (0..=last).collect();
    for _ in least_count..path.len() {
        for at in changed.drain(..).filter(|at| (1..last).contains(at)) {
            let area = triangle_area(path[neighbours[at].0], path[at], path[neighbours[at].1]);
            areas[at] = Some(area.to_bits());
            queue.extend((area < least_area).then_some(Reverse((area.to_bits(), at))));
        }
        let is_current = |Reverse((area, at)): &Reverse<(u64, usize)>| areas[*at] == Some(*area);
        let Some(Reverse((_, at))) = std::iter::from_fn(|| queue.pop()).find(is_current) else {
            break;
        };
        let (before, after) = neighbours[at];
        neighbours[before].1 = after;
        neighbours[after].0 = before;
        areas[at] = None;
        changed.extend([before, after]);
    }
    let mut areas = areas.iter();
    path.retain(|_| areas.next().is_some_and(Option::is_some));
}

fn triangle_area(a: Coord, b: Coord, c: Coord) -> f64 {
    let [u, v] = [a, c].map(|end| [end.x - b.x, end.y - b.y, end.z - b.z]);
    let normal = [(0, 1), (1, 2), (2, 0)].map(|(i, j)| u[i] * v[j] - u[j] * v[i]);
    normal.iter().map(|component| component * component).sum::<f64>().sqrt() / 2.0
}

/// Drops each vertex that repeats the one before, or is within `tolerance` of it, as long as the
/// line or ring has enough left. The points of a multipoint are each compared with all the others.
pub fn remove_repeated(geometry: Geometry<'_>, tolerance: f64) -> Wkb {
    let is_near =
        |a: Coord, b: Coord| squared_distance(a.position(), b.position()) <= tolerance * tolerance;
    match geometry.shape() {
        _ if geometry.kind() == Kind::MultiPoint => {
            Wkb::multipoint(geometry.dimensions(), &distinct(geometry.coords(), tolerance, is_near))
        }
        Shape::Collection(members) if geometry.kind() == Kind::GeometryCollection => {
            let members: Vec<_> =
                members.map(|member| remove_repeated(member, tolerance)).collect();
            Wkb::collection(geometry.kind(), geometry.dimensions(), &members)
        }
        _ => rebuild(geometry, |role, path, out| {
            for (index, coord) in path.iter().enumerate() {
                let remaining = path.len() - index;
                let repeats = out.len() + remaining > role.least()
                    && out.last().is_some_and(|last| {
                        if tolerance > 0.0 { is_near(*last, coord) } else { *last == coord }
                    });
                if repeats && remaining > 1 {
                    continue;
                }
                // The end stays, at the cost of the vertex before it.
                out.truncate(out.len() - usize::from(repeats && out.len() > 1));
                out.push(coord);
            }
        }),
    }
}

/// The points that are not near an earlier one, in their order.
fn distinct(
    mut points: Vec<Coord>,
    tolerance: f64,
    is_near: impl Fn(Coord, Coord) -> bool,
) -> Vec<Coord> {
    let mut kept_in: HashMap<[u64; 2], Vec<Coord>> = HashMap::new();
    // Near points lie in the same or adjacent cells. Adding 0 makes -0 and 0 one key.
    let steps: &[f64] = if tolerance > 0.0 { &[-1.0, 0.0, 1.0] } else { &[0.0] };
    let cell = |value: f64| if tolerance > 0.0 { (value / tolerance).floor() } else { value };
    points.retain(|point| {
        let key = |dx: f64, dy: f64| [cell(point.x) + dx, cell(point.y) + dy].map(f64::to_bits);
        let around = steps.iter().flat_map(|dx| steps.iter().map(|dy| key(*dx, *dy)));
        let mut candidates = around.filter_map(|key| kept_in.get(&key)).flatten();
        let is_new = !candidates.any(|kept| is_near(*kept, *point));
        if is_new && point.x.is_finite() && point.y.is_finite() {
            kept_in.entry(key(0.0, 0.0)).or_default().push(*point);
        }
        is_new
    });
    points
}

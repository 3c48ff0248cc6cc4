//! Which way one line crosses another.

use std::cmp::Ordering;

use crate::orientation::side;
use crate::segment::Segment;
use crate::space::tree::{Tree, squared_gap};
use crate::{Bounds, Geometry, Result, limit};

/// How `second` crosses `first`, in PostGIS's numbers, which are negative for leftwards.
///
/// It is 0 for no crossing and 1 for one. For several it is 2, signed by the side on which `second`
/// ends, or 3 if it ends on the side where it began, signed by its first crossing.
pub fn between(first: Geometry<'_>, second: Geometry<'_>) -> Result<i32> {
    let a = segments(first)?;
    let b = segments(second)?;
    let index = |segments: &[Segment]| {
        let boxes = segments.iter().copied().map(Bounds::of_segment);
        Tree::new(boxes.map(|Bounds { min, max }| [min, max].map(|[x, y]| [x, y, 0.0])))
    };
    let mut count = 0_u64;
    let mut sum = 0_i64;
    let mut earliest = None;
    index(&a).search(&index(&b), f64::MIN_POSITIVE, squared_gap, |on_a, on_b| {
        if let Some(way) = crossing_side(a[on_a], b[on_b]) {
            count += 1;
            sum += i64::from(way);
            let crossing = (on_b, on_a, way);
            earliest = Some(earliest.map_or(crossing, |earliest| crossing.min(earliest)));
        }
        f64::MIN_POSITIVE
    });
    Ok(match (earliest, sum) {
        (Some((.., way)), _) if count == 1 => way,
        (Some((.., way)), 0) => 3 * way,
        (_, -1) => -2,
        (_, 1) => 2,
        _ => 0,
    })
}

fn segments(line: Geometry<'_>) -> Result<Vec<Segment>> {
    let line = limit::coordinates(line)?.geometry.expect_line()?;
    Ok(line.segments().map(|(from, to)| [from.position(), to.position()]).collect())
}

/// 1 if the second segment crosses to the right of the first, and -1 if to its left. A segment has
/// its start but not its end, so that a crossing at a vertex counts once.
fn crossing_side([a, b]: Segment, [c, d]: Segment) -> Option<i32> {
    let straddles = |start: Ordering, end: Ordering| end.is_ne() && start != end;
    let end = side(a, b, d);
    let crosses = straddles(side(a, b, c), end) && straddles(side(c, d, a), side(c, d, b));
    crosses.then_some(if end.is_lt() { 1 } else { -1 })
}

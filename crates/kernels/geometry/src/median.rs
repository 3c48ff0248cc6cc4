//! The geometric median, by Weiszfeld's iteration with Vardi and Zhang's rule for landing on a point.

use crate::space::{Xyz, squared_distance, xyz};
use crate::{Coord, Geometry, GeometryError, Result, boxes, interrupt, limit};

/// The position with the least sum of distances to the vertices of `points`, whose M are their
/// weights, and whether it was reached within `most_steps`. It is `None` if there are no vertices.
///
/// The search ends with a step no longer than `tolerance`, which by default is lost in rounding.
pub fn find(
    points: Geometry<'_>,
    tolerance: Option<f64>,
    most_steps: usize,
) -> Result<Option<(Coord, bool)>> {
    let Some([low, high]) = boxes::corners(points) else { return Ok(None) };
    let mut weighted: Vec<(Xyz, f64)> = Vec::with_capacity(points.coord_count());
    for coord in points.coords() {
        let weight = if points.dimensions().has_m() { coord.m } else { 1.0 };
        for ordinate in xyz(coord) {
            limit::finite("a coordinate", ordinate)?;
        }
        if limit::not_negative("a weight", weight)? > 0.0 {
            // Positions are taken from a corner, so that a small cloud far from the origin keeps its digits.
            weighted.push(([coord.x - low.x, coord.y - low.y, coord.z - low.z], weight));
        }
    }
    if weighted.is_empty() {
        return Err(GeometryError::new("no point has a weight above 0"));
    }
    let tolerance = tolerance.unwrap_or(1e-13 * squared_distance([xyz(low), xyz(high)]).sqrt());
    let total: f64 = weighted.iter().map(|(_, weight)| weight).sum();
    let mean = |axis: usize| weighted.iter().map(|(at, weight)| at[axis] * weight).sum::<f64>();
    let mut at = [0, 1, 2].map(|axis| mean(axis) / total);
    let mut has_converged = false;
    for _ in 0..most_steps {
        let next = improved(at, &weighted);
        has_converged = squared_distance([at, next]).sqrt() <= tolerance;
        at = next;
        if has_converged {
            break;
        }
    }
    let median = Coord { x: low.x + at[0], y: low.y + at[1], z: low.z + at[2], m: 0.0 };
    Ok(Some((median, has_converged)))
}

fn improved(at: Xyz, weighted: &[(Xyz, f64)]) -> Xyz {
    interrupt::check();
    let mut pull = [0.0; 3];
    let mut stiffness = 0.0;
    let mut weight_here = 0.0;
    for &(point, weight) in weighted {
        let distance = squared_distance([at, point]).sqrt();
        if distance == 0.0 {
            weight_here += weight;
            continue;
        }
        let share = weight / distance;
        pull = [0, 1, 2].map(|axis| pull[axis] + share * (point[axis] - at[axis]));
        stiffness += share;
    }
    let strength = squared_distance([[0.0; 3], pull]).sqrt();
    if strength <= weight_here {
        return at;
    }
    [0, 1, 2].map(|axis| at[axis] + (1.0 - weight_here / strength) * pull[axis] / stiffness)
}

//! Smoothing paths, lengthening lines, and dropping small parts and needless digits.

use super::{Role, rebuild};
use crate::{Coord, Coords, Geometry, Result, Wkb, Xy, limit};

/// A copy with each corner cut off `rounds` times, by Chaikin's rule. A line keeps its ends, and with
/// `keeps_ring_start` a ring keeps its first vertex.
pub fn chaikin(geometry: Geometry<'_>, rounds: u32, keeps_ring_start: bool) -> Result<Wkb> {
    let count = geometry.coord_count() as f64 * f64::from(rounds).exp2();
    limit::vertices(count, "ask for fewer iterations")?;
    Ok(rebuild(geometry, |role, path, out| {
        out.extend(path.iter());
        for _ in 0..if path.len() > 1 { rounds } else { 0 } {
            let cuts = |[from, to]: &[Coord; 2]| [0.25, 0.75].map(|share| from.toward(*to, share));
            let mut smoother: Vec<_> = out.array_windows().flat_map(cuts).collect();
            if role == Role::Line || keeps_ring_start {
                let last = smoother.len() - 1;
                smoother[0] = out[0];
                smoother[last] = out[out.len() - 1];
            } else {
                smoother.push(smoother[0]);
            }
            *out = smoother;
        }
    }))
}

/// The line with a vertex added beyond each end, on the heading that it has there.
///
/// Each function is given the last two distinct positions towards its end, and says how far to go on.
pub fn extend(
    line: Coords<'_>,
    backward: impl FnOnce([Xy; 2]) -> Result<f64>,
    forward: impl FnOnce([Xy; 2]) -> Result<f64>,
) -> Result<Wkb> {
    let first = beyond(line.iter(), backward)?;
    let last = beyond(line.iter().rev(), forward)?;
    Ok(Wkb::line(line.dimensions(), first.into_iter().chain(line.iter()).chain(last)))
}

fn beyond(
    mut inwards: impl Iterator<Item = Coord>,
    distance: impl FnOnce([Xy; 2]) -> Result<f64>,
) -> Result<Option<Coord>> {
    let Some(end) = inwards.next() else { return Ok(None) };
    let Some(inner) = inwards.find(|coord| coord.position() != end.position()) else {
        return Ok(None);
    };
    let step @ [from, to] = [inner.position(), end.position()];
    let distance = limit::not_negative("the distance", distance(step)?)?;
    Ok((distance > 0.0).then(|| end.toward(inner, -distance / crate::measure::distance(from, to))))
}

/// A copy without the lines and rings whose boxes are narrower than `least` in x or in y.
pub fn remove_small_parts(geometry: Geometry<'_>, least: Xy) -> Wkb {
    rebuild(geometry, |role, path, out| {
        let bounds = path.bounds();
        let is_small = (0..2).any(|axis| bounds.max[axis] - bounds.min[axis] < least[axis]);
        if role == Role::Point || !is_small {
            out.extend(path.iter());
        }
    })
}

/// `value` with zeros for the bits that its first `decimals` places do not need.
pub fn quantize(value: f64, decimals: i64) -> f64 {
    const FRACTION_BITS: f64 = 52.0;
    if value == 0.0 || !value.is_finite() {
        return value;
    }
    let digits = (1.0 + value.abs().log10()).trunc() + decimals as f64;
    let bits = (digits / std::f64::consts::LOG10_2).ceil().clamp(1.0, FRACTION_BITS);
    f64::from_bits(value.to_bits() & (u64::MAX << (FRACTION_BITS - bits) as u32))
}

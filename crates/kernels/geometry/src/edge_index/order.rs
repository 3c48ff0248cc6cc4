//! An order for the members of a collection or the holes of a polygon, in which neighbours are near.

use crate::{Bounds, Geometry, Xy};

/// Up to this many items are left in their own order.
const FEW: usize = 16;

/// Visits each of `items`. If there are many, they are first sorted spatially by their first
/// vertex, which an empty item lacks.
#[inline]
pub(super) fn visit_in_order<T>(
    items: impl ExactSizeIterator<Item = T>,
    start_of: impl Fn(&T) -> Option<Xy>,
    mut visit: impl FnMut(T),
) {
    if items.len() <= FEW {
        return items.for_each(visit);
    }
    let mut items: Vec<_> = items.filter_map(|item| Some((start_of(&item)?, item))).collect();
    halve(&mut items);
    items.into_iter().for_each(|(_, item)| visit(item));
}

pub(super) fn first_position(geometry: &Geometry<'_>) -> Option<Xy> {
    let mut first = None;
    geometry.for_each_sequence(|coords| first = first.or_else(|| coords.positions().next()));
    first
}

/// Splits the items across the longer side of their box, recursively, as a k-d tree does. The first
/// half has a power of two of them, so that where each item is one run, the tree's boxes are these
/// halves.
fn halve<T>(items: &mut [(Xy, T)]) {
    if items.len() <= super::FAN_OUT {
        return;
    }
    let Bounds { min, max } =
        items.iter().fold(Bounds::EMPTY, |all, (at, _)| all.union(&Bounds::of_point(*at)));
    let axis = usize::from(max[1] - min[1] > max[0] - min[0]);
    let half = items.len().next_power_of_two() / 2;
    items.select_nth_unstable_by(half, |a, b| a.0[axis].total_cmp(&b.0[axis]));
    let (lower, upper) = items.split_at_mut(half);
    halve(lower);
    halve(upper);
}

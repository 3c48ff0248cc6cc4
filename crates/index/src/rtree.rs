//! A static R-tree, packed in Hilbert order into flat buffers.

use craton_geometry::Bounds;

const FAN_OUT: usize = 16;

/// Finds the rows whose boxes meet a box. It never changes, so threads may share it.
pub(crate) struct RTree {
    /// The rows' own boxes, then each level above them. The last level has at most `FAN_OUT`.
    levels: Vec<Vec<Bounds>>,
    /// The row of each box in the lowest level.
    rows: Vec<u32>,
}

impl RTree {
    /// Indexes the boxes that are not empty, each under its place in `boxes`.
    pub fn new(boxes: &[Bounds]) -> Self {
        let rows = hilbert_order(boxes);
        let mut levels = vec![rows.iter().map(|row| boxes[*row as usize]).collect::<Vec<_>>()];
        while let Some(below) = levels.last().filter(|level| level.len() > FAN_OUT) {
            let union =
                |boxes: &[Bounds]| boxes.iter().fold(Bounds::EMPTY, |all, one| all.union(one));
            levels.push(below.chunks(FAN_OUT).map(union).collect());
        }
        Self { levels, rows }
    }

    /// Appends the rows whose boxes meet `window`.
    pub fn search(&self, window: &Bounds, found: &mut Vec<u32>) {
        self.search_node(self.levels.len() - 1, 0, window, found);
    }

    fn search_node(&self, level: usize, node: usize, window: &Bounds, found: &mut Vec<u32>) {
        let first = node * FAN_OUT;
        // A mask first, so that the tests of the boxes do not branch.
        let mut hits = (self.levels[level][first..].iter().take(FAN_OUT).enumerate())
            .fold(0u32, |hits, (bit, bounds)| hits | u32::from(bounds.intersects(window)) << bit);
        while hits != 0 {
            let child = first + hits.trailing_zeros() as usize;
            hits &= hits - 1;
            match level {
                0 => found.push(self.rows[child]),
                _ => self.search_node(level - 1, child, window, found),
            }
        }
    }

    /// Bytes held.
    pub fn memory_size(&self) -> usize {
        self.levels.iter().map(|level| size_of_val(&level[..])).sum::<usize>()
            + size_of_val(&self.rows[..])
    }
}

/// The places of the boxes that are not empty, in the order of their centres along a Hilbert curve.
fn hilbert_order(boxes: &[Bounds]) -> Vec<u32> {
    let present = (0u32..).zip(boxes).filter(|(_, bounds)| !bounds.is_empty());
    let mut keyed: Vec<(u32, u32)> = present.map(|(row, _)| (0, row)).collect();
    sort_along_curve(&mut keyed, boxes, 0);
    keyed.into_iter().map(|(_, row)| row).collect()
}

/// Sorts on a curve fitted to these rows, then does the same for any crowd that shares one key.
/// A few far-off rows would otherwise leave all the rest in one step of the curve, in no order.
fn sort_along_curve(keyed: &mut [(u32, u32)], boxes: &[Bounds], depth: usize) {
    const MAX_DEPTH: usize = 8;
    let centre = |row: u32| {
        let Bounds { min, max } = boxes[row as usize];
        [0, 1].map(|axis| (min[axis] / 4.0 + max[axis] / 4.0).clamp(-1e307, 1e307))
    };
    let extent = (keyed.iter())
        .fold(Bounds::EMPTY, |extent, (_, row)| extent.union(&Bounds::of_point(centre(*row))));
    let scale = [0, 1].map(|axis| f64::from(u16::MAX) / (extent.max[axis] - extent.min[axis]));
    for (key, row) in keyed.iter_mut() {
        let centre = centre(*row);
        let [x, y] = [0, 1].map(|axis| ((centre[axis] - extent.min[axis]) * scale[axis]) as u16);
        *key = hilbert_index(x, y);
    }
    keyed.sort_unstable_by_key(|(key, row)| u64::from(*key) << 32 | u64::from(*row));
    let total = keyed.len();
    for crowd in keyed.chunk_by_mut(|a, b| a.0 == b.0) {
        if crowd.len() > FAN_OUT && crowd.len() < total && depth < MAX_DEPTH {
            sort_along_curve(crowd, boxes, depth + 1);
        }
    }
}

/// The distance along the Hilbert curve of order 16.
pub fn hilbert_index(x: u16, y: u16) -> u32 {
    let (mut x, mut y, mut index) = (u32::from(x), u32::from(y), 0);
    for bit in (0..16).rev() {
        let (right, up) = ((x >> bit) & 1, (y >> bit) & 1);
        index = index << 2 | ((3 * right) ^ up);
        // The lower quadrants hold the curve transposed, and the lower right one reversed too.
        let is_lower = up.wrapping_sub(1);
        let reverse = is_lower & right.wrapping_neg();
        let transpose = is_lower & (x ^ y);
        (x, y) = (x ^ reverse ^ transpose, y ^ reverse ^ transpose);
    }
    index
}

#[cfg(test)]
mod tests {
    use super::hilbert_index;

    #[test]
    fn the_curve_moves_one_step_at_a_time() {
        let mut cells: Vec<[u16; 2]> = (0..32).flat_map(|x| (0..32).map(move |y| [x, y])).collect();
        cells.sort_by_key(|[x, y]| hilbert_index(*x, *y));
        for step in cells.windows(2) {
            assert_eq!(step[0][0].abs_diff(step[1][0]) + step[0][1].abs_diff(step[1][1]), 1);
        }
    }
}

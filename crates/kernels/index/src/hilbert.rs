//! The Hilbert space-filling curve, which orders positions so that near ones mostly stay near.

/// A state table that takes four bits of x and of y at a time. Its key is the curve's orientation
/// in a square of 16 by 16 cells, and a cell. An entry's low byte is the cell's index along the
/// curve, and the bits above it are the orientation within that cell. Bit 0 of an orientation means
/// transposed, and bit 1 reversed.
static STEPS: [u16; 4 << 8] = {
    let mut steps = [0; 4 << 8];
    let mut entry = 0;
    while entry < steps.len() {
        let mut orientation = entry >> 8;
        let mut index = 0;
        let mut bit = 4;
        while bit > 0 {
            bit -= 1;
            let x = (entry >> (4 + bit) ^ orientation >> 1) & 1;
            let y = (entry >> bit ^ orientation >> 1) & 1;
            let (right, up) = if orientation & 1 == 0 { (x, y) } else { (y, x) };
            index = index << 2 | ((3 * right) ^ up);
            // The lower quadrants hold the curve transposed, and the lower right one reversed too.
            orientation ^= if up == 0 { 1 | right << 1 } else { 0 };
        }
        steps[entry] = (orientation << 8 | index) as u16;
        entry += 1;
    }
    steps
};

/// The distance along the Hilbert curve of order 16.
#[inline]
pub fn hilbert_index(x: u16, y: u16) -> u32 {
    let mut step = 0;
    let mut index = 0;
    for shift in [12, 8, 4, 0] {
        step = STEPS[usize::from(step & 0x300 | (x >> shift & 15) << 4 | y >> shift & 15)];
        index = index << 8 | u32::from(step & 0xff);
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

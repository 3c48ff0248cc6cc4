//! The Hilbert curve, along which near positions stay near.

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

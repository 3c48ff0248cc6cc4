//! Choosing the cell of each row of the build side.

use craton_index::rtree::Envelope;
use craton_index::{EMPTY_ENVELOPE, PartitionScheme, Partitioner, Position};

use crate::join::routing::{cell_of, centre, union};

/// The cells of a partitioner, and one more for the rows that are much larger than their cell.
///
/// Such a row would widen its cell's extent, and so draw a copy of every probe row beneath it. In
/// a cell of their own, any number of them draw one copy together.
pub(super) struct Placement {
    partitioner: Partitioner,
    /// For each of the partitioner's cells, the size of the largest row that it takes.
    max_sizes: Vec<f64>,
}

/// The longest side of an envelope. It is negative for an empty one.
fn size_of([min, max]: &Envelope<3>) -> f64 {
    (0..3).map(|axis| max[axis] - min[axis]).fold(f64::NEG_INFINITY, f64::max)
}

impl Placement {
    /// Makes about `cells` cells from a sample of the envelopes that are not empty.
    pub fn new(scheme: PartitionScheme, sample: &[Envelope<3>], cells: usize) -> Self {
        let mut centres: Vec<Position> = sample.iter().map(centre).collect();
        let partitioner = Partitioner::new(scheme, &mut centres, cells);
        let mut members = vec![(EMPTY_ENVELOPE, Vec::new()); partitioner.cell_count()];
        for envelope in sample {
            let (centres, sizes) = &mut members[cell_of(&partitioner, envelope)];
            *centres = union(centres, &[centre(envelope); 2]);
            sizes.push(size_of(envelope));
        }
        // Where most rows are larger than their cell, none of them is an outlier.
        let max_size = |(centres, mut sizes): (Envelope<3>, Vec<f64>)| {
            sizes.sort_by(f64::total_cmp);
            let usual = sizes.get(sizes.len() / 2).map_or(f64::INFINITY, |median| 4.0 * median);
            size_of(&centres).max(usual)
        };
        Self { max_sizes: members.into_iter().map(max_size).collect(), partitioner }
    }

    pub fn cell_count(&self) -> usize {
        self.max_sizes.len() + 1
    }

    pub fn cell_of(&self, envelope: &Envelope<3>) -> usize {
        let cell = cell_of(&self.partitioner, envelope);
        if size_of(envelope) > self.max_sizes[cell] { self.max_sizes.len() } else { cell }
    }
}

#[cfg(test)]
#[test]
fn only_rows_much_larger_than_their_neighbours_and_their_cell_are_set_apart() {
    let square = |n: u32, side: f64| {
        let [x, y] = [n % 40, n / 40].map(f64::from);
        [[x - side / 2.0, y - side / 2.0, 0.0], [x + side / 2.0, y + side / 2.0, 0.0]]
    };
    for (usual, large, huge) in [(0.5, 5.0, 30.0), (50.0, 100.0, 500.0)] {
        let sample: Vec<_> = (0..1600).map(|n| square(n, usual)).collect();
        let placement = Placement::new(PartitionScheme::Kdb, &sample, 16);
        let is_set_apart = |n, side| placement.cell_of(&square(n, side)) == 16;
        assert!((0..1600).all(|n| !is_set_apart(n, large) && is_set_apart(n, huge)));
    }
}

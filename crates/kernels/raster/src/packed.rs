//! A compact form for the runs of one tile. It halves the memory of a region that spans the raster,
//! which is held until its last tile is read.

use crate::{Run, Window};

/// Runs in row order, of which there is at least one.
pub(crate) struct PackedRuns {
    /// The first row and the last.
    pub rows: [u32; 2],
    form: Form,
}

enum Form {
    /// Each run's row from the first, and its start and end from this column.
    Narrow(u32, Vec<[u16; 3]>),
    /// The runs as they are, for a tile that is too large for 16 bits.
    Wide(Vec<Run>),
}

impl PackedRuns {
    pub fn new(runs: &[Run], tile: Window) -> Self {
        let left = tile.start[0];
        let rows = [runs[0].y, runs[runs.len() - 1].y];
        let narrow =
            |run: &Run| [run.y - rows[0], run.start - left, run.end - left].map(|at| at as u16);
        let form = if tile.size().iter().all(|side| u16::try_from(*side).is_ok()) {
            Form::Narrow(left, runs.iter().map(narrow).collect())
        } else {
            Form::Wide(runs.to_vec())
        };
        Self { rows, form }
    }

    pub fn len(&self) -> usize {
        match &self.form {
            Form::Narrow(_, runs) => runs.len(),
            Form::Wide(runs) => runs.len(),
        }
    }

    pub fn append_to(self, all: &mut Vec<Run>) {
        match self.form {
            Form::Narrow(left, runs) => all.extend(runs.into_iter().map(|run| {
                let [y, start, end] = run.map(u32::from);
                Run { y: self.rows[0] + y, start: left + start, end: left + end }
            })),
            Form::Wide(runs) => all.extend(runs),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn runs_come_back_from_a_tile_of_any_width() {
        for width in [9, 65_535, 65_536] {
            let tile = Window { start: [70_000, 80_000], end: [70_000 + width, 80_009] };
            let runs = [80_002, 80_008].map(|y| Run { y, start: 70_001, end: tile.end[0] });
            let mut found = Vec::new();
            PackedRuns::new(&runs, tile).append_to(&mut found);
            assert_eq!(found, runs);
        }
    }
}

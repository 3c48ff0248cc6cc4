//! Rolling a raster's columns, as when longitudes from 0 to 360 become those from -180 to 180.

use std::ops::Range;

use crate::Run;

/// Neighbouring columns that move together.
#[derive(Debug, Clone)]
pub struct ColumnShift {
    /// The columns in the raster.
    pub columns: Range<u32>,
    /// The column to which the first of them moves.
    pub first: u32,
}

impl ColumnShift {
    /// The column just beyond it, once it has moved.
    pub fn end(&self) -> u32 {
        self.first + self.columns.len() as u32
    }

    /// The part of `run` that is in it, moved.
    #[inline]
    fn moved(&self, Run { y, start, end }: Run) -> Option<Run> {
        let [start, end] = [start, end].map(|column| {
            column.clamp(self.columns.start, self.columns.end) - self.columns.start + self.first
        });
        (start < end).then_some(Run { y, start, end })
    }
}

/// A new order of a raster's columns. Regions are rolled before they are traced, so what the roll
/// cuts or joins is exact and valid.
#[derive(Debug, Clone)]
pub struct Roll {
    /// The ranges of columns, in their new order. A column that is cut lengthwise is in two of
    /// them.
    pub stretches: Vec<ColumnShift>,
    /// Whether the stretches cover some ground twice, so that no row may have parts in several.
    pub overlaps: bool,
}

impl Roll {
    /// Moves `runs` and returns true, if they all lie in one stretch and in no other.
    #[inline]
    pub(crate) fn shift(&self, runs: &mut [Run]) -> bool {
        let left = runs.iter().map(|run| run.start).min().unwrap_or(0);
        let right = runs.iter().map(|run| run.end).max().unwrap_or(0);
        let is_met = |shift: &&ColumnShift| shift.columns.start < right && left < shift.columns.end;
        let mut met = self.stretches.iter().filter(is_met);
        let (Some(only), None) = (met.next(), met.next()) else { return false };
        for run in runs {
            run.start = run.start - only.columns.start + only.first;
            run.end = run.end - only.columns.start + only.first;
        }
        true
    }

    /// The moved runs of each row of output that a region gives.
    pub(crate) fn cut(&self, runs: &[Run]) -> Vec<Vec<Run>> {
        let together = if self.overlaps { 1 } else { self.stretches.len() };
        let pieces = self.stretches.chunks(together).map(|stretches| gather(stretches, runs));
        pieces.filter(|piece| !piece.is_empty()).collect()
    }
}

fn gather(stretches: &[ColumnShift], runs: &[Run]) -> Vec<Run> {
    let mut gathered: Vec<Run> = Vec::new();
    for row in runs.chunk_by(|a, b| a.y == b.y) {
        for shift in stretches {
            for run in row.iter().filter_map(|run| shift.moved(*run)) {
                match gathered.last_mut() {
                    Some(last) if last.y == run.y && last.end == run.start => last.end = run.end,
                    _ => gathered.push(run),
                }
            }
        }
    }
    gathered
}

//! Regions as rows of WKB. One that is too large for a row is cut along pixel lines.

use std::sync::Arc;

use craton_geometry::{GeometryError, Result, interrupt};

use crate::label::Groups;
use crate::trace::Tracer;
use crate::{Connectivity, Regions, Rings, Roll, Run, Stitched};

/// Polygons, one after another.
#[derive(Default)]
pub struct PolygonBatch {
    /// Their WKB.
    pub wkb: Vec<u8>,
    /// Where each ends in it.
    pub ends: Vec<usize>,
    /// The value of each.
    pub values: Vec<u64>,
    /// The column and row of the first pixel of each one's region.
    pub first_pixels: Vec<[u32; 2]>,
}

/// Turns rings of pixel corners into geometry.
pub trait Shaper {
    /// Rings with more corners than this are sure to be refused.
    fn max_corners(&self) -> usize;

    /// Appends the WKB of one or more rows to `wkb`, and their ends to `ends`. If it returns false,
    /// what it appended is dropped, and it is given the two halves of the rings instead.
    fn write(&mut self, rings: &Rings, wkb: &mut Vec<u8>, ends: &mut Vec<usize>) -> Result<bool>;
}

/// All or part of a region.
struct Piece {
    value: u64,
    first_pixel: [u32; 2],
    runs: Vec<Run>,
    /// Whether its pixels are known to be joined side to side.
    is_one_part: bool,
}

/// The regions that are still to be written.
pub struct Polygons {
    regions: Regions,
    next_region: usize,
    stitched: Vec<Stitched>,
    pieces: Vec<Piece>,
    are_one_part: bool,
    writer: RegionWriter,
    roll: Option<Arc<Roll>>,
    /// The runs of the latest region, once the roll has moved them.
    rolled: Vec<Run>,
}

#[derive(Default)]
struct RegionWriter {
    tracer: Tracer,
    parts: Groups,
    rings: Rings,
}

impl Polygons {
    /// The polygons of one tile's whole `regions` and of `stitched` ones, all found with
    /// `connectivity`.
    pub fn new(regions: Regions, stitched: Vec<Stitched>, connectivity: Connectivity) -> Self {
        let are_one_part = connectivity == Connectivity::Four;
        Self {
            regions,
            next_region: 0,
            stitched,
            pieces: Vec::new(),
            are_one_part,
            writer: RegionWriter::default(),
            roll: None,
            rolled: Vec::new(),
        }
    }

    /// Makes the shaper see the columns in the order of `roll`.
    pub fn rolled(self, roll: Option<Arc<Roll>>) -> Self {
        Self { roll, ..self }
    }

    /// The next rows: about `bytes` of WKB, and about `count` at most. There are none once all are done.
    pub fn next_rows(
        &mut self,
        shaper: &mut impl Shaper,
        count: usize,
        bytes: usize,
    ) -> Result<PolygonBatch> {
        let mut rows = PolygonBatch::default();
        while rows.ends.len() < count && rows.wkb.len() < bytes {
            interrupt::check();
            if let Some(piece) = self.pieces.pop() {
                if self.writer.write(&piece.runs, piece.is_one_part, shaper, &mut rows)? {
                    rows.label(piece.value, piece.first_pixel)
                } else {
                    self.pieces.extend(piece.halves()?)
                }
            } else if self.next_region < self.regions.len() {
                let (value, runs) = self.regions.get(self.next_region);
                self.next_region += 1;
                if rows.wkb.capacity() == 0 {
                    rows.wkb.reserve((bytes + bytes / 8).min(256 * self.regions.len()));
                }
                let first_pixel = first_pixel(runs);
                let mut moved = Some(runs);
                if let Some(roll) = &self.roll {
                    runs.clone_into(&mut self.rolled);
                    moved = roll.shift(&mut self.rolled).then_some(&self.rolled);
                }
                if let Some(moved) = moved
                    && self.writer.write(moved, self.are_one_part, shaper, &mut rows)?
                {
                    rows.label(value, first_pixel);
                } else {
                    self.queue(value, runs.to_vec());
                }
            } else if let Some(region) = self.stitched.pop() {
                self.queue(region.value, region.into_runs());
            } else {
                break;
            }
        }
        Ok(rows)
    }

    /// Adds a whole region to the pieces that are still to be written.
    fn queue(&mut self, value: u64, mut runs: Vec<Run>) {
        let first_pixel = first_pixel(&runs);
        let piece = |runs, is_one_part| Piece { value, first_pixel, runs, is_one_part };
        match &self.roll {
            Some(roll) if !roll.shift(&mut runs) => {
                self.pieces.extend(roll.cut(&runs).into_iter().map(|runs| piece(runs, false)));
            }
            _ => self.pieces.push(piece(runs, self.are_one_part)),
        }
    }
}

fn first_pixel(runs: &[Run]) -> [u32; 2] {
    [runs[0].start, runs[0].y]
}

impl PolygonBatch {
    #[inline]
    fn label(&mut self, value: u64, first_pixel: [u32; 2]) {
        while self.values.len() < self.ends.len() {
            self.values.push(value);
            self.first_pixels.push(first_pixel);
        }
    }
}

impl RegionWriter {
    /// Appends the rows of `runs`, unless they are too much for the shaper.
    #[inline]
    fn write(
        &mut self,
        runs: &[Run],
        is_one_part: bool,
        shaper: &mut impl Shaper,
        rows: &mut PolygonBatch,
    ) -> Result<bool> {
        let limit = shaper.max_corners();
        let rings = &mut self.rings;
        rings.clear();
        if let [Run { y, start, end }] = *runs {
            rings.corners.extend([[start, y], [end, y], [end, y + 1], [start, y + 1]]);
            rings.ring_ends.push(4);
            rings.polygon_ends.push(1);
        } else if (is_one_part || 4 * runs.len() > limit) && !self.tracer.link(runs, limit) {
            return Ok(false);
        } else if is_one_part {
            self.tracer.add_polygon(rings);
        } else {
            self.parts.fill(runs, Connectivity::Four, |_, _| true);
            for part in 0..self.parts.ends.len() {
                self.tracer.link(self.parts.get(part), usize::MAX);
                self.tracer.add_polygon(rings);
            }
        }
        let bytes = rows.wkb.len();
        let count = rows.ends.len();
        let is_written = shaper.write(rings, &mut rows.wkb, &mut rows.ends)?;
        if !is_written {
            rows.wkb.truncate(bytes);
            rows.ends.truncate(count);
        }
        Ok(is_written)
    }
}

impl Piece {
    /// Cuts the piece across its longer side. The half to be written first comes last.
    fn halves(mut self) -> Result<[Piece; 2]> {
        let [top, bottom] = [self.runs[0].y, self.runs[self.runs.len() - 1].y + 1];
        let [left, right] = self
            .runs
            .iter()
            .fold([u32::MAX, 0], |[left, right], run| [left.min(run.start), right.max(run.end)]);
        let second = if bottom - top > 1 && 2 * u64::from(bottom - top) >= u64::from(right - left) {
            let second =
                self.runs.split_off(self.runs.partition_point(|run| run.y < top.midpoint(bottom)));
            self.runs.shrink_to_fit();
            second
        } else if right - left > 1 {
            let middle = left.midpoint(right);
            let beyond = self.runs.iter().filter(|run| run.end > middle);
            let second = beyond.map(|run| Run { start: run.start.max(middle), ..*run }).collect();
            self.runs.retain(|run| run.start < middle);
            self.runs.iter_mut().for_each(|run| run.end = run.end.min(middle));
            self.runs.shrink_to_fit();
            second
        } else {
            return Err(GeometryError::new(
                "a single pixel does not fit in a row\nhelp: raise max_row_bytes",
            ));
        };
        Ok([second, self.runs].map(|runs| Piece {
            value: self.value,
            first_pixel: self.first_pixel,
            runs,
            is_one_part: false,
        }))
    }
}

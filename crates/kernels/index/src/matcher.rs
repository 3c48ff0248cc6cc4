//! Filter and refine: finding the pairs of indexed and probing rows for which a predicate holds.
//!
//! Points go through the cell index. For other geometries the R-tree gives candidates, and each
//! candidate gets an exact test.

use std::ops::Range;
use std::sync::Arc;

use arrow_buffer::{BooleanBuffer, Buffer};
use craton_geometry::{Bounded, Geometry, Indexes, Operand, Predicate, Result, interrupt};

use crate::ThreadPool;
use crate::cells::{CHUNK, Cells, Located, Locator};
use crate::early_exit::{Candidates, EarlyExit, FalseCandidates};
use crate::geometry_index::{Class, GeometryIndex, Strategy};
use crate::pairs::{MAX_PAIRS, MatchCounts, Pairs};
use crate::probes::{PointArrays, Probes};
use crate::row_indexes::RowIndexes;
use crate::rtree::{QueryBox, SearchBuffers};
use crate::spherical::SphericalTests;

/// The limits on a matcher's refinement and caches. Neither value changes an answer.
#[derive(Debug, Clone, Copy)]
pub struct Tuning {
    /// About how many probes the matcher will see.
    pub expected_probes: usize,
    /// The bytes that it may spend on refined cells, and again on indexes of single rows.
    pub memory_limit: usize,
}

/// Probes a [`GeometryIndex`] for `predicate(indexed, probe)`. Each thread needs its own.
pub struct Matcher {
    index: Arc<GeometryIndex>,
    predicate: Predicate,
    tuning: Tuning,
    locator: Option<Locator>,
    points: PointArrays,
    candidates: Vec<u32>,
    point_wkb: Vec<u8>,
    search: SearchBuffers,
    false_candidates: FalseCandidates,
    /// The state of the searches that list all of a probe's candidates among the capsules.
    without_exit: Option<EarlyExit>,
    row_indexes: RowIndexes,
    probe_indexes: Indexes,
    /// Takes the place of the two above if the index holds geographies.
    sphere: Option<SphericalTests>,
    work: MatchCounts,
}

impl Matcher {
    /// A matcher for any predicate but `Disjoint`, which is the complement of `Intersects`.
    pub fn new(index: Arc<GeometryIndex>, predicate: Predicate, tuning: Tuning) -> Self {
        assert_ne!(predicate, Predicate::Disjoint, "no index can find disjoint pairs");
        Self {
            sphere: index.is_on_sphere.then(|| SphericalTests::new(tuning.memory_limit)),
            index,
            predicate,
            tuning,
            locator: None,
            points: PointArrays::default(),
            candidates: Vec::new(),
            point_wkb: Vec::new(),
            search: SearchBuffers::default(),
            false_candidates: FalseCandidates::default(),
            without_exit: None,
            row_indexes: RowIndexes::new(tuning.memory_limit),
            probe_indexes: Indexes::default(),
            work: MatchCounts::default(),
        }
    }

    /// The index that it probes.
    pub fn index(&self) -> &Arc<GeometryIndex> {
        &self.index
    }

    /// The predicate that it tests.
    pub fn predicate(&self) -> Predicate {
        self.predicate
    }

    /// Bytes held, apart from the shared index.
    pub fn memory_size(&self) -> usize {
        self.row_indexes.memory_size()
            + self.sphere.as_ref().map_or(0, SphericalTests::memory_size)
            + self.locator.as_ref().map_or(0, Locator::memory_size)
    }

    /// The work done since the last call.
    pub fn take_counts(&mut self) -> MatchCounts {
        std::mem::take(&mut self.work)
    }

    /// Appends the pairs of some probes from `start` on, and returns the row to go on from.
    ///
    /// It takes few enough probes to keep the number of new pairs bounded.
    pub fn find_pairs(
        &mut self,
        probes: &Probes,
        start: usize,
        pairs: &mut Pairs,
    ) -> Result<usize> {
        let rows = self.match_through_tree(probes, start, pairs)?;
        if let Some(located) = self.match_through_cells(probes, rows.clone()) {
            located.append_to(&mut pairs.indexed, &mut pairs.probing, start as u32);
        }
        Ok(rows.end)
    }

    /// Which probes match any row.
    pub fn find_any(&mut self, probes: &Probes) -> Result<BooleanBuffer> {
        let mut words = vec![0u64; probes.len().div_ceil(64)];
        let mut start = 0;
        let mut pairs = Pairs::default();
        while start < probes.len() {
            let rows = self.match_through_tree(probes, start, &mut pairs)?;
            pairs.probing.iter().for_each(|row| words[*row as usize / 64] |= 1 << (row % 64));
            pairs.clear();
            if let Some(located) = self.match_through_cells(probes, rows.clone()) {
                located.mark(&mut words, start);
            }
            start = rows.end;
        }
        words.iter_mut().for_each(|word| *word = word.to_le());
        Ok(BooleanBuffer::new(Buffer::from_vec(words), 0, probes.len()))
    }

    /// Appends those pairs of some leading `rows` of the probes that `exit` does not leave out, and
    /// returns how many of the rows it has done. It does few enough to keep the new pairs bounded.
    pub fn find_some(
        &mut self,
        probes: &Probes,
        rows: &[usize],
        exit: &mut EarlyExit,
        pairs: &mut Pairs,
    ) -> Result<usize> {
        let index = Arc::clone(&self.index);
        let most_pairs = pairs.len() + MAX_PAIRS;
        let mut buffer = Vec::new();
        for (done, &row) in rows.iter().enumerate() {
            if pairs.len() > most_pairs {
                return Ok(done);
            }
            let Some(probe) = probes.get(row, &mut buffer)? else { continue };
            let probe = self.bounded(probe)?;
            if probe.bounds.is_empty() {
                if self.predicate == Predicate::Equals {
                    exit.take_from(&index.empty_rows, |empty| pairs.push(empty, row));
                }
                continue;
            }
            let candidates = if self.uses_capsules() {
                Candidates::Capsules(index.capsules()?, probe, 0.0)
            } else {
                Candidates::Boxes(index.tree(), query_of(&probe))
            };
            self.forget_probe();
            let pairs_before = pairs.len();
            let mut tested = 0;
            exit.search(candidates, |indexed| {
                tested += 1;
                let holds = self.test(indexed, probe)?;
                if holds {
                    pairs.push(indexed, row);
                }
                Ok(holds)
            })?;
            self.work.candidates += tested;
            self.false_candidates.add(index.len(), 1, tested, pairs.len() - pairs_before);
        }
        Ok(rows.len())
    }

    /// An arc leaves the capsule of its ends, so geographies keep to their boxes.
    fn uses_capsules(&self) -> bool {
        self.false_candidates.are_too_many && self.sphere.is_none()
    }

    /// Whether the predicate holds between one indexed row and one probe, found by other means.
    pub fn holds(&mut self, indexed: u32, probes: &Probes, probing: usize) -> Result<bool> {
        let mut buffer = std::mem::take(&mut self.point_wkb);
        let holds = match probes.get(probing, &mut buffer)? {
            Some(probe) if self.index.classes[indexed as usize] != Class::Null => {
                self.forget_probe();
                self.work.candidates += 1;
                self.test(indexed, self.bounded(probe)?)?
            }
            _ => false,
        };
        self.point_wkb = buffer;
        Ok(holds)
    }

    /// Finds the pairs that [`Self::match_through_tree`] left out of `rows`.
    fn match_through_cells(&mut self, probes: &Probes, rows: Range<usize>) -> Option<Located<'_>> {
        let locator = self.locator.as_mut()?;
        let (x, y) = match &self.sphere {
            Some(sphere) => sphere.points(rows.len()),
            None => self.points.get(probes, rows),
        };
        let located = locator.locate(x, y, self.predicate);
        self.work += located.work();
        Some(located)
    }

    /// Decodes the next chunk and finds its pairs, but for points in the rows that the cell index
    /// holds. Returns the rows done, and leaves a locator in place if the rest needs one.
    fn match_through_tree(
        &mut self,
        probes: &Probes,
        start: usize,
        pairs: &mut Pairs,
    ) -> Result<Range<usize>> {
        let chunk = self.locator.as_mut().map_or(CHUNK, Locator::prepare_chunk);
        let mut rows = start..probes.len().min(start + chunk);
        self.points.decode(probes, rows.clone())?;
        if self.locator.is_none()
            && self.points.shapes.len() < rows.len()
            && let Some(cells) = self.index.cells()
        {
            let Tuning { expected_probes, memory_limit } = self.tuning;
            self.locator = Some(Locator::new(Arc::clone(cells), expected_probes, memory_limit));
            return self.match_through_tree(probes, start, pairs);
        }

        let matches_empty =
            self.predicate == Predicate::Equals && !self.index.empty_rows.is_empty();
        let mut pending = std::mem::take(&mut self.points.shapes);
        if let (Some(sphere), Some(locator)) = (&mut self.sphere, &self.locator) {
            let points = self.points.get(probes, rows.clone());
            let is_clear = |point| locator.is_clear_of_edges(point);
            sphere.split_chunk(
                rows.clone(),
                points,
                is_clear,
                &self.index.mask_outside_cells,
                &mut pending,
            );
        } else if self.index.has_rows_outside_cells || matches_empty || self.sphere.is_some() {
            pending.clear();
            pending.extend(rows.clone());
        }
        let mut buffer = std::mem::take(&mut self.point_wkb);
        let pairs_before = pairs.len();
        for &row in &pending {
            interrupt::check();
            if pairs.len() - pairs_before > MAX_PAIRS {
                rows.end = row;
                break;
            }
            if let Some(probe) = probes.get(row, &mut buffer)? {
                self.match_one(&self.bounded(probe)?, probes, row, pairs)?;
            }
        }
        self.point_wkb = buffer;
        self.points.shapes = pending;
        Ok(rows)
    }

    fn match_one(
        &mut self,
        probe: &Bounded<'_>,
        probes: &Probes,
        row: usize,
        pairs: &mut Pairs,
    ) -> Result<()> {
        let class = Class::of(probe);
        if class == Class::Empty {
            if self.predicate == Predicate::Equals {
                self.index.empty_rows.iter().for_each(|empty| pairs.push(*empty, row));
            }
            return Ok(());
        }
        let mut candidates = std::mem::take(&mut self.candidates);
        candidates.clear();
        if self.index.strategy == Strategy::BruteForce {
            candidates.extend(
                (0..self.index.len() as u32)
                    .filter(|row| !self.index.boxes[*row as usize].is_empty()),
            );
        } else if self.uses_capsules() {
            let exit = self.without_exit.get_or_insert_with(|| EarlyExit::new(self.index.len()));
            exit.search(
                Candidates::<2>::Capsules(self.index.capsules()?, *probe, 0.0),
                |indexed| {
                    candidates.push(indexed);
                    Ok(false)
                },
            )?;
        } else {
            self.index.tree().search(&mut [query_of(probe)], usize::MAX, &mut self.search);
            candidates.extend(self.search.hits().iter().map(|found| found.row));
        }
        let pairs_before = pairs.len();
        let mut offered = candidates.len();
        match (class, probes) {
            _ if let Some(sphere) = &self.sphere => {
                let is_located = self.locator.is_some() && sphere.is_located(row);
                candidates.retain(|indexed| !(is_located && self.index.is_in_cells(*indexed)));
            }
            (Class::Point, _) => {
                candidates.retain(|indexed| !self.index.is_in_cells(*indexed));
                offered = candidates.len();
            }
            (Class::Area, Probes::Wkb(wkb))
                if self.index.strategy.allows_cells()
                    && deserves_cells(probe, candidates.len()) =>
            {
                let cells = Cells::new(
                    wkb.slice(row, 1),
                    std::iter::once(0),
                    probe.bounds,
                    ThreadPool::SERIAL,
                );
                self.locate_indexed_points(cells, &mut candidates, |point| pairs.push(point, row));
            }
            _ => {}
        }
        self.forget_probe();
        self.work.candidates += candidates.len();
        for &indexed in &candidates {
            interrupt::check();
            if self.test(indexed, *probe)? {
                pairs.push(indexed, row);
            }
        }
        self.candidates = candidates;
        self.false_candidates.add(self.index.len(), 1, offered, pairs.len() - pairs_before);
        Ok(())
    }

    /// Takes the points out of `candidates`, and locates them in the cells of a probing area.
    fn locate_indexed_points(
        &mut self,
        area: Cells,
        candidates: &mut Vec<u32>,
        mut found: impl FnMut(u32),
    ) {
        let is_point = |row: &mut u32| self.index.classes[*row as usize] == Class::Point;
        let points: Vec<u32> = candidates.extract_if(.., is_point).collect();
        let mut locator = Locator::new(Arc::new(area), points.len(), self.tuning.memory_limit);
        for rows in points.chunks(CHUNK) {
            let (x, y): (Vec<f64>, Vec<f64>) = rows
                .iter()
                .map(|row| <(f64, f64)>::from(self.index.boxes[*row as usize].min))
                .unzip();
            let located = locator.locate(&x, &y, self.predicate.converse());
            self.work += located.work();
            let mut inside = Vec::new();
            located.append_to(&mut Vec::new(), &mut inside, 0);
            inside.into_iter().for_each(|point| found(rows[point as usize]));
        }
    }

    /// The exact test. `probe_indexes` must be those of `probe`.
    fn test(&mut self, row: u32, probe: Bounded<'_>) -> Result<bool> {
        self.work.exact_tests += 1;
        let predicate = self.predicate;
        if let Some(sphere) = &mut self.sphere {
            return sphere.holds(predicate, row, self.index.get(row)?, probe);
        }
        let mut probe = Operand { bounded: probe, indexes: &mut self.probe_indexes };
        self.row_indexes.with(row, self.index.get(row)?, &mut probe, |row, probe| {
            predicate.holds_between(row, probe)
        })
    }

    /// A probe with its box, which on the sphere covers its arcs.
    #[inline(always)]
    fn bounded<'a>(&self, probe: Geometry<'a>) -> Result<Bounded<'a>> {
        let mut bounded = Bounded::new(probe);
        if self.sphere.is_some() {
            bounded.bounds = craton_sphere::bounds(&bounded)?;
        }
        Ok(bounded)
    }

    #[inline]
    fn forget_probe(&mut self) {
        self.probe_indexes.clear();
        if let Some(sphere) = &mut self.sphere {
            sphere.forget_probe();
        }
    }
}

fn query_of(probe: &Bounded<'_>) -> QueryBox<2> {
    QueryBox { envelope: [probe.bounds.min, probe.bounds.max], squared_radius: 0.0 }
}

/// Whether searching a probing area's edges for each candidate would cost more than drawing its cells.
fn deserves_cells(area: &Bounded<'_>, candidates: usize) -> bool {
    const BYTES_FOR_EACH_CANDIDATE: usize = 256;
    candidates >= 128 + area.geometry.bytes().len() / BYTES_FOR_EACH_CANDIDATE
}

//! The indexed side of a filter or join.

use std::sync::{Arc, OnceLock};

use arrow_array::builder::BinaryViewBuilder;
use arrow_array::{Array, BinaryViewArray};
use craton_geometry::{Bounded, Bounds, Geometry, GeometryError, Result};
use craton_sphere::Chords;

use crate::capsules::CapsuleTree;
use crate::cells::{Cells, FlatCells};
use crate::degree_mask::DegreeMask;
use crate::rtree::PackedRTree;
use crate::spherical::with_straight_edges;
use crate::{Probes, ThreadPool};

/// Which indexes may be used. It never changes an answer.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Strategy {
    /// Cells for points in polygons where they can resolve them, and the R-tree for all else.
    #[default]
    Auto,
    /// The R-tree alone.
    RTree,
    /// Cells for all points in polygons, and the R-tree for all else.
    Cells,
    /// None: every pair is tested.
    BruteForce,
}

impl Strategy {
    pub(crate) fn allows_cells(self) -> bool {
        matches!(self, Self::Auto | Self::Cells)
    }
}

/// What the index needs to know of a row, besides its box.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Class {
    Null,
    Empty,
    /// A finite point.
    Point,
    /// A finite polygon or multipolygon.
    Area,
    /// Any other finite geometry.
    Other,
    NotFinite,
}

impl Class {
    pub fn of(bounded: &Bounded<'_>) -> Self {
        match bounded.geometry.kind() {
            _ if bounded.bounds.is_empty() => Self::Empty,
            _ if !bounded.is_finite => Self::NotFinite,
            craton_geometry::Kind::Point => Self::Point,
            kind if kind.is_area() => Self::Area,
            _ => Self::Other,
        }
    }
}

/// Gathers the rows of a [`GeometryIndex`], scanning each batch while it is still in the cache.
#[derive(Default)]
pub struct IndexBuilder {
    wkb: BinaryViewBuilder,
    boxes: Vec<Bounds>,
    classes: Vec<Class>,
    is_on_sphere: bool,
}

impl IndexBuilder {
    /// The bytes that an index will need for each row, apart from its WKB and its cells.
    pub const BYTES_PER_ROW: usize = 160;

    /// A builder for a [`crate::Matcher`] of geographies, whose edges are great-circle arcs.
    pub fn on_sphere() -> Self {
        Self { is_on_sphere: true, ..Self::default() }
    }

    /// Adds the next rows, which hold canonical WKB. Their bytes are shared, not copied.
    pub fn append(&mut self, wkb: &BinaryViewArray) -> Result<()> {
        if self.boxes.len() + wkb.len() > Cells::MAX_ROWS {
            let limit = Cells::MAX_ROWS;
            return Err(GeometryError::new(format!("an index holds at most {limit} geometries")));
        }
        for bytes in wkb {
            let bounded = bytes.map(Geometry::reopen).transpose()?.map(Bounded::new);
            let class = bounded.as_ref().map_or(Class::Null, Class::of);
            let present = if class == Class::Empty { None } else { bounded };
            self.boxes.push(present.map_or(Bounds::EMPTY, |bounded| bounded.bounds));
            self.classes.push(class);
            if self.is_on_sphere
                && let Some(bounded) = present
            {
                let row = self.boxes.len() - 1;
                self.boxes[row] = craton_sphere::bounds(&bounded)?;
                if class == Class::Area && !Chords::can_follow(&bounded, &self.boxes[row]) {
                    self.classes[row] = Class::Other;
                }
            }
        }
        self.wkb.append_array(wkb);
        Ok(())
    }

    /// The index of all rows added, numbered from 0. It builds its parts on `pool`.
    pub fn finish(mut self, strategy: Strategy, pool: &ThreadPool) -> GeometryIndex {
        let mut index = GeometryIndex {
            strategy,
            pool: pool.clone(),
            wkb: self.wkb.finish(),
            boxes: self.boxes,
            classes: self.classes,
            is_on_sphere: self.is_on_sphere,
            empty_rows: Vec::new(),
            area_extent: None,
            has_rows_outside_cells: false,
            mask_outside_cells: DegreeMask::default(),
            tree: OnceLock::new(),
            cells: OnceLock::new(),
            capsules: OnceLock::new(),
        };
        index.empty_rows = index.rows_of(Class::Empty).collect();
        index.area_extent = index.extent_for_cells();
        for (row, bounds) in (0..).zip(&index.boxes) {
            if bounds.is_empty() || index.is_in_cells(row) {
                continue;
            }
            index.has_rows_outside_cells = true;
            if index.is_on_sphere
                && index.area_extent.is_some()
                && let Ok(geography) = Geometry::reopen(index.wkb.value(row as usize))
            {
                index.mask_outside_cells.add(geography, bounds);
            }
        }
        index
    }
}

/// A column of geometries with their boxes, shared by all threads.
///
/// The cell index, which serves points in polygons, and the R-tree, which serves everything else,
/// are each built when first needed.
pub struct GeometryIndex {
    pub(crate) strategy: Strategy,
    pub(crate) pool: ThreadPool,
    wkb: BinaryViewArray,
    pub(crate) boxes: Vec<Bounds>,
    pub(crate) classes: Vec<Class>,
    /// Whether the rows are geographies. Then their boxes cover their arcs, and an area that cells cannot hold is `Other`.
    pub(crate) is_on_sphere: bool,
    pub(crate) empty_rows: Vec<u32>,
    /// The extent of the cell index, if there is to be one.
    area_extent: Option<Bounds>,
    pub(crate) has_rows_outside_cells: bool,
    /// On the sphere, where the rows lie that the cell index leaves out.
    pub(crate) mask_outside_cells: DegreeMask,
    tree: OnceLock<PackedRTree<2>>,
    cells: OnceLock<Arc<Cells>>,
    capsules: OnceLock<Result<CapsuleTree>>,
}

impl GeometryIndex {
    /// The index of one batch of canonical WKB.
    pub fn new(wkb: &BinaryViewArray) -> Result<Self> {
        let mut builder = IndexBuilder::default();
        builder.append(wkb)?;
        Ok(builder.finish(Strategy::Auto, ThreadPool::SERIAL))
    }

    /// As [`Self::new`], for geographies.
    pub fn on_sphere(wkb: &BinaryViewArray) -> Result<Self> {
        let mut builder = IndexBuilder::on_sphere();
        builder.append(wkb)?;
        Ok(builder.finish(Strategy::Auto, ThreadPool::SERIAL))
    }

    /// The number of rows, NULLs included.
    pub fn len(&self) -> usize {
        self.boxes.len()
    }

    /// Whether there are no rows.
    pub fn is_empty(&self) -> bool {
        self.boxes.is_empty()
    }

    /// The geometries.
    pub fn wkb(&self) -> &BinaryViewArray {
        &self.wkb
    }

    /// Bytes held by the cell index and the trees so far.
    pub fn memory_size(&self) -> usize {
        self.cells.get().map_or(0, |cells| cells.memory_size())
            + self.tree.get().map_or(0, PackedRTree::memory_size)
            + self
                .capsules
                .get()
                .iter()
                .flat_map(|tree| tree.iter())
                .map(CapsuleTree::memory_size)
                .sum::<usize>()
    }

    /// Whether it was built for [`Strategy::BruteForce`].
    pub fn tests_every_pair(&self) -> bool {
        self.strategy == Strategy::BruteForce
    }

    /// The geometry in `row`, which must not be NULL.
    #[inline(always)]
    pub(crate) fn get(&self, row: u32) -> Result<Bounded<'_>> {
        let row = row as usize;
        let geometry = Geometry::reopen(self.wkb.value(row))?;
        let is_finite = self.classes[row] != Class::NotFinite;
        Ok(Bounded { geometry, bounds: self.boxes[row], is_finite })
    }

    /// The geometry in `row`, unless it is NULL or empty.
    #[inline(always)]
    pub(crate) fn get_if_present(&self, row: u32) -> Result<Option<Bounded<'_>>> {
        (!self.boxes[row as usize].is_empty()).then(|| self.get(row)).transpose()
    }

    /// The box of all rows.
    pub fn extent(&self) -> Bounds {
        self.boxes.iter().fold(Bounds::EMPTY, |extent, bounds| extent.union(bounds))
    }

    /// Builds now the parts that probes like these will need. Call it before the index is shared with
    /// tasks in the pool, since a task that finds a part missing has to build it on one thread.
    pub fn prepare_for(&self, probes: &Probes) {
        let uses_cells = probes.starts_with_point() && self.cells().is_some();
        if self.strategy != Strategy::BruteForce && (!uses_cells || self.has_rows_outside_cells) {
            self.tree();
        }
    }

    pub(crate) fn tree(&self) -> &PackedRTree<2> {
        self.tree.get_or_init(|| {
            PackedRTree::new(
                &self.boxes.iter().map(|bounds| [bounds.min, bounds.max]).collect::<Vec<_>>(),
                self.pool.under_lock(),
            )
        })
    }

    pub(crate) fn capsules(&self) -> Result<&CapsuleTree> {
        self.capsules.get_or_init(|| self.build_capsules(|_| 0.0)).as_ref().map_err(Clone::clone)
    }

    /// A new tree of the rows' capsules, each widened by its row's `margin`.
    pub(crate) fn build_capsules(&self, margin: impl Fn(usize) -> f64) -> Result<CapsuleTree> {
        let shapes = (0..self.len() as u32).map(|row| self.get_if_present(row));
        CapsuleTree::new(shapes, margin, self.extent(), &self.pool)
    }

    pub(crate) fn cells(&self) -> Option<&Arc<Cells>> {
        let extent = self.area_extent?;
        Some(self.cells.get_or_init(|| {
            let rows = || self.rows_of(Class::Area);
            let (wkb, margin) = if self.is_on_sphere {
                with_straight_edges(&self.wkb, rows(), &self.boxes, &extent)
            } else {
                (self.wkb.clone(), 0.0)
            };
            let cells = Cells::new(wkb, rows(), extent.widened(margin), self.pool.under_lock());
            Arc::new(cells.with_margin(margin))
        }))
    }

    /// Whether the cell index alone finds all the pairs of a point, as it does among polygons.
    pub fn is_all_in_cells(&self) -> bool {
        self.area_extent.is_some() && !self.has_rows_outside_cells
    }

    /// The cell index, if there is one, as another device reads it. It is refined beforehand, by
    /// up to about `refinement` bytes.
    pub fn flat_cells(&self, refinement: usize) -> Option<FlatCells> {
        Some(FlatCells::new(self.cells()?, self.rows_of(Class::Area), refinement))
    }

    pub(crate) fn is_in_cells(&self, row: u32) -> bool {
        self.area_extent.is_some() && self.classes[row as usize] == Class::Area
    }

    fn rows_of(&self, class: Class) -> impl Iterator<Item = u32> {
        (0..).zip(&self.classes).filter(move |(_, of)| **of == class).map(|(row, _)| row)
    }

    /// The extent of the areas, unless a far outlier makes most of them too small for cells to
    /// tell apart, or a crowd of them. The R-tree has no such limit on its resolution.
    fn extent_for_cells(&self) -> Option<Bounds> {
        const SMALLEST_SHARE: f64 = 1e-8;
        /// The most specks that may share a square of a few of the smallest cells.
        const MAX_CROWD: usize = 256;
        let boxes = || self.rows_of(Class::Area).map(|row| &self.boxes[row as usize]);
        let extent = boxes().fold(Bounds::EMPTY, |extent, bounds| extent.union(bounds));
        let size = |bounds: &Bounds, axis: usize| bounds.max[axis] - bounds.min[axis];
        let smallest = [0, 1].map(|axis| SMALLEST_SHARE * size(&extent, axis));
        let is_speck = |bounds: &&Bounds| (0..2).any(|axis| size(bounds, axis) < smallest[axis]);
        let square_of = |bounds: &Bounds| {
            [0, 1]
                .map(|axis| ((bounds.min[axis] - extent.min[axis]) / (4.0 * smallest[axis])) as u32)
        };
        let mut specks = Vec::new();
        if self.strategy == Strategy::Auto {
            specks.extend(boxes().filter(is_speck).map(square_of));
        }
        if !self.strategy.allows_cells() || 2 * specks.len() >= boxes().count() {
            return None;
        }
        specks.sort_unstable();
        specks.chunk_by(|a, b| a == b).all(|crowd| crowd.len() <= MAX_CROWD).then_some(extent)
    }
}

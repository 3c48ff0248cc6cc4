//! Building the geometries of objects.

use std::ops::Range;
use std::sync::Arc;

use craton_geometry::{Dimensions, Kind as Shape, WkbWriter};
use craton_types::builders::{BatchHint, ColumnBuilder, ViewBuilder};
use datafusion::arrow::array::ArrayRef;
use datafusion::common::{DataFusionError, Result};

use super::areas::is_area;
use super::block::{Body, Kind, Members, Object, Scale, Strings};
use super::index::Index;
use super::paths::Paths;
use super::rings::{Assembler, Location};
use super::wire::Damage;
use crate::columns::BATCH_BYTES;

/// A batch ends once its geometries have this many vertices.
const BATCH_VERTICES: usize = BATCH_BYTES / size_of::<[f64; 2]>();

/// Why an object that should have a geometry has none.
#[derive(Debug, Clone, Copy)]
pub(super) enum Fault {
    /// The file lacks one of its nodes or ways.
    Incomplete,
    /// It has too few points, or its rings cross or do not close.
    Broken,
}

/// How one object's geometry is made.
enum Recipe {
    Point(Location),
    /// The index of its path.
    Way(usize),
    /// The indices of its members' paths.
    Relation(Range<usize>),
    Failed(Fault),
    /// It is a relation that is no area.
    Nothing,
}

/// Whether the geometry of `object` is made from other objects.
pub(super) fn needs_index(object: &Object<'_>) -> bool {
    match object.body {
        Body::Node(_) => false,
        Body::Way(way) => way.latitudes.is_empty(),
        Body::Relation(_) => true,
    }
}

/// Builds the geometries of one block's objects.
pub(super) struct GeometryBuilder<'a> {
    strings: &'a Strings<'a>,
    scale: Scale,
    damaged: &'a (dyn Fn(Damage) -> DataFusionError + Sync),
    paths: Paths,
    assembler: Assembler,
    /// The number of objects so far that had each [`Fault`].
    pub faults: [u64; 2],
}

impl<'a> GeometryBuilder<'a> {
    pub fn new(
        strings: &'a Strings<'a>,
        scale: Scale,
        damaged: &'a (dyn Fn(Damage) -> DataFusionError + Sync),
    ) -> Self {
        let paths = Paths::default();
        Self { strings, scale, damaged, paths, assembler: Assembler::default(), faults: [0; 2] }
    }

    /// The WKB of as many of the first `objects` as fit in a batch, which is at least one. There
    /// must be an `index` if any of them [needs it](needs_index).
    pub fn build(&mut self, objects: &[Object<'_>], index: Option<&Index>) -> Result<ArrayRef> {
        self.paths.clear();
        let mut recipes = Vec::with_capacity(objects.len());
        for object in objects {
            recipes.push(self.recipe(object, index)?);
            if self.paths.locations.len() >= BATCH_VERTICES {
                break;
            }
        }
        if let Some(index) = index {
            index.locate(&mut self.paths)?;
        }
        let hint = BatchHint { rows: recipes.len(), source: None };
        let mut column = ViewBuilder::<Vec<u8>>::new(hint);
        for (object, recipe) in objects.iter().zip(recipes) {
            if matches!(recipe, Recipe::Nothing) {
                column.push_null();
                continue;
            }
            let write = |out: &mut Vec<u8>| {
                self.write(object, recipe, &mut WkbWriter::new(out, Dimensions::Xy))
            };
            if let Some(fault) = column.push_with(write)?? {
                column.replace_last_with_null();
                self.faults[fault as usize] += 1;
            }
        }
        Ok(Arc::new(column.into_array()))
    }

    fn recipe(&mut self, object: &Object<'_>, index: Option<&Index>) -> Result<Recipe> {
        Ok(match (object.body, index) {
            (Body::Node(location), _) => {
                location.map_or(Recipe::Failed(Fault::Broken), Recipe::Point)
            }
            (Body::Way(way), _) => {
                self.paths.push(way, &self.scale).map_err(self.damaged)?;
                Recipe::Way(self.paths.count() - 1)
            }
            (Body::Relation(members), Some(index)) if self.is_area(object)? => {
                self.add_members(members, index)?
            }
            (Body::Relation(_), _) => Recipe::Nothing,
        })
    }

    fn is_area(&self, object: &Object<'_>) -> Result<bool> {
        is_area(object, self.strings).map_err(self.damaged)
    }

    fn add_members(&mut self, mut members: Members<'_>, index: &Index) -> Result<Recipe> {
        let mut ways = Vec::new();
        while let Some((kind, id, _)) = members.take().map_err(self.damaged)? {
            ways.extend((kind == Kind::Way).then_some((id, 0)));
        }
        // A way that is listed twice counts once, or else it would cancel itself.
        ways.sort_unstable();
        ways.dedup();
        let first = self.paths.count();
        if !index.add_ways(&mut ways, &mut self.paths)?.map_err(self.damaged)? {
            return Ok(Recipe::Failed(Fault::Incomplete));
        }
        Ok(Recipe::Relation(first..self.paths.count()))
    }

    /// Writes the geometry, or else writes nothing and gives the fault.
    fn write(
        &mut self,
        object: &Object<'_>,
        recipe: Recipe,
        out: &mut WkbWriter<'_>,
    ) -> Result<Option<Fault>> {
        let (paths, is_relation) = match recipe {
            Recipe::Point(location) => {
                out.header(Shape::Point);
                out.ordinates(&location.degrees());
                return Ok(None);
            }
            Recipe::Way(path) => (path..path + 1, false),
            Recipe::Relation(paths) => (paths, true),
            Recipe::Failed(fault) => return Ok(Some(fault)),
            Recipe::Nothing => return Ok(None),
        };
        if !self.paths.are_located(&paths) {
            return Ok(Some(Fault::Incomplete));
        }
        let is_closed = |path: &[Location]| path.first() == path.last();
        let encloses =
            is_relation || (is_closed(self.paths.get(paths.start)) && self.is_area(object)?);
        let is_written = if encloses {
            self.assembler.write(paths.map(|path| self.paths.get(path)), is_relation, out)
        } else {
            write_line(self.paths.get(paths.start), out)
        };
        Ok((!is_written).then_some(Fault::Broken))
    }
}

/// Writes a line without its repeated points, unless fewer than two would be left.
fn write_line(path: &[Location], out: &mut WkbWriter<'_>) -> bool {
    let points = path.chunk_by(|a, b| a == b);
    let count = points.clone().count();
    if count < 2 {
        return false;
    }
    out.header(Shape::LineString);
    out.count(count);
    points.for_each(|same| out.ordinates(&same[0].degrees()));
    true
}

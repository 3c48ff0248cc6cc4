//! GeoArrow's native encodings: nested lists of coordinates, separate or interleaved.

use std::ops::Range;

use craton_geometry::{Coord, Dimensions, Geometry, Kind, WkbWriter};
use craton_types::query_error;
use datafusion::arrow::array::{Array, ArrayRef, AsArray, BinaryViewArray, BinaryViewBuilder};
use datafusion::arrow::buffer::ScalarBuffer;
use datafusion::arrow::datatypes::{DataType, Float64Type};
use datafusion::common::{Result, exec_datafusion_err};

/// Canonical WKB for a column whose geometries are all of `kind`.
pub(super) fn to_wkb(array: &ArrayRef, kind: Kind) -> Result<BinaryViewArray> {
    let native = Native::new(array, kind).ok_or_else(|| {
        exec_datafusion_err!(
            "{} is not GeoArrow's encoding of a {}",
            array.data_type(),
            kind.name()
        )
    })?;
    let mut column = BinaryViewBuilder::with_capacity(array.len());
    let mut bytes = Vec::new();
    for row in 0..array.len() {
        if array.is_null(row) {
            column.append_null();
            continue;
        }
        bytes.clear();
        native.write(kind, 0, row, &mut WkbWriter::new(&mut bytes, native.dimensions));
        column.try_append_value(Geometry::parse(&bytes).map_err(query_error)?.bytes())?;
    }
    Ok(column.finish())
}

struct Native {
    /// The offsets of each level of lists, from the outermost in.
    levels: Vec<Vec<usize>>,
    /// The values of each ordinate. Consecutive coordinates are `step` values apart.
    ordinates: Vec<ScalarBuffer<f64>>,
    step: usize,
    dimensions: Dimensions,
}

impl Native {
    fn new(mut array: &ArrayRef, kind: Kind) -> Option<Self> {
        let mut levels = Vec::new();
        for _ in 0..kind.member().unwrap_or(kind) as usize - 1 + usize::from(kind.is_collection()) {
            if let Some(lists) = array.as_list_opt::<i32>() {
                levels.push(lists.offsets().iter().map(|offset| *offset as usize).collect());
                array = lists.values();
            } else {
                let lists = array.as_list_opt::<i64>()?;
                levels.push(lists.offsets().iter().map(|offset| *offset as usize).collect());
                array = lists.values();
            }
        }
        let values =
            |array: &ArrayRef| Some(array.as_primitive_opt::<Float64Type>()?.values().clone());
        let (ordinates, step, last_name): (Vec<_>, _, _) = match array.data_type() {
            DataType::Struct(fields) => {
                let columns = array.as_struct().columns().iter().map(values);
                (columns.collect::<Option<_>>()?, 1, fields.last()?.name())
            }
            DataType::FixedSizeList(item, size) => {
                let all = values(array.as_fixed_size_list().values())?;
                let from =
                    |first: usize| all.slice(first.min(all.len()), all.len().saturating_sub(first));
                ((0..*size as usize).map(from).collect(), *size as usize, item.name())
            }
            _ => return None,
        };
        let dimensions = match ordinates.len() {
            2 => Dimensions::Xy,
            3 if ["m", "xym"].contains(&last_name.as_str()) => Dimensions::Xym,
            3 => Dimensions::Xyz,
            4 => Dimensions::Xyzm,
            _ => return None,
        };
        Some(Self { levels, ordinates, step, dimensions })
    }

    fn children(&self, level: usize, index: usize) -> Range<usize> {
        self.levels[level][index]..self.levels[level][index + 1]
    }

    fn coord(&self, index: usize) -> Coord {
        let at = |ordinate: usize| {
            self.ordinates.get(ordinate).map_or(0.0, |values| values[index * self.step])
        };
        Coord { x: at(0), y: at(1), z: at(2), m: at(self.ordinates.len() - 1) }
    }

    fn write(&self, kind: Kind, level: usize, index: usize, out: &mut WkbWriter<'_>) {
        if kind == Kind::Point {
            return out.point(self.coord(index));
        }
        let children = self.children(level, index);
        let path = |range: Range<usize>| range.map(|index| self.coord(index));
        out.header(kind);
        if kind == Kind::LineString {
            return out.path(path(children));
        }
        out.count(children.len());
        for child in children {
            match kind.member() {
                Some(member) => self.write(member, level + 1, child, out),
                None => out.path(path(self.children(level + 1, child))),
            }
        }
    }
}

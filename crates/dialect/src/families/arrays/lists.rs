//! Reading and building arrays, which are Arrow's lists. Each further dimension is a list inside.

use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, ListArray, NullBufferBuilder};
use datafusion::arrow::buffer::OffsetBuffer;
use datafusion::arrow::compute::interleave;
use datafusion::arrow::datatypes::{DataType, Field};
use datafusion::common::Result;
use datafusion::logical_expr::type_coercion::binary::comparison_coercion;

use crate::kernel::plain;

/// The type of an array's members, which are arrays too if it has several dimensions.
pub(crate) fn element_of(data_type: &DataType) -> Option<&DataType> {
    use DataType::{FixedSizeList, LargeList, LargeListView, List, ListView};
    match data_type {
        List(item) | LargeList(item) | ListView(item) | LargeListView(item) => {
            Some(item.data_type())
        }
        FixedSizeList(item, _) => Some(item.data_type()),
        _ => None,
    }
}

/// The type of the values beneath all of an array's dimensions, and how many dimensions it has.
pub(super) fn leaf_of(data_type: &DataType) -> (&DataType, usize) {
    match element_of(data_type).map(leaf_of) {
        Some((leaf, dimensions)) => (leaf, dimensions + 1),
        None => (plain(data_type), 0),
    }
}

/// The type of an array of `leaf` that has so many dimensions. Kernels take only such types.
pub(super) fn array_of(leaf: &DataType, dimensions: usize) -> DataType {
    (0..dimensions).fold(leaf.clone(), |inner, _| DataType::new_list(inner, true))
}

/// The type that a kernel takes an array as, or `None` if it is not an array. NULL counts as an
/// array.
pub(super) fn as_array(data_type: &DataType) -> Option<DataType> {
    let (leaf, dimensions) = leaf_of(data_type);
    (dimensions > 0 || leaf.is_null()).then(|| array_of(leaf, dimensions.max(1)))
}

/// Casts the leaves of arrays and values to the one type in which they can be compared.
pub(super) fn unify(types: &[DataType]) -> Option<Vec<DataType>> {
    let mut leaves = types.iter().map(|data_type| leaf_of(data_type).0);
    let leaf = leaves.try_fold(DataType::Null, |left, right| comparison_coercion(&left, right))?;
    Some(types.iter().map(|data_type| array_of(&leaf, leaf_of(data_type).1)).collect())
}

/// The members of each row's array, as ranges of one Arrow array.
pub(crate) struct Lists {
    lists: ListArray,
}

impl Lists {
    /// The members of the first dimension.
    pub fn new(array: &ArrayRef) -> Self {
        Self { lists: array.as_list::<i32>().clone() }
    }

    /// The values beneath all dimensions.
    pub fn of_leaves(array: &ArrayRef) -> Result<Self> {
        let outer = Self::new(array);
        if element_of(outer.values().data_type()).is_none() {
            return Ok(outer);
        }
        let inner = Self::of_leaves(outer.values())?;
        let mut leaves = Picks::default();
        for row in 0..array.len() {
            let members = outer.range(row);
            leaves.push(members.map(|members| {
                members.flat_map(|member| inner.range(member).unwrap_or_default()).map(|at| (0, at))
            }));
        }
        Ok(Self::new(&leaves.finish(&[inner.values()])?))
    }

    pub fn values(&self) -> &ArrayRef {
        self.lists.values()
    }

    pub fn into_array(self) -> ArrayRef {
        Arc::new(self.lists)
    }

    /// The indices of a row's members, or `None` if its array is NULL. A constant serves every row.
    pub fn range(&self, row: usize) -> Option<Range<usize>> {
        let row = if self.lists.len() == 1 { 0 } else { row };
        let offsets = self.lists.offsets();
        self.lists.is_valid(row).then(|| offsets[row] as usize..offsets[row + 1] as usize)
    }
}

/// Builds arrays from the members of other Arrow arrays. Each member is picked by its source array
/// and its index there.
#[derive(Default)]
pub(super) struct Picks {
    members: Vec<(usize, usize)>,
    lengths: Vec<Option<usize>>,
}

impl Picks {
    /// Adds a row, which is NULL for `None`.
    pub fn push(&mut self, members: Option<impl Iterator<Item = (usize, usize)>>) {
        let before = self.members.len();
        self.lengths.push(members.map(|members| {
            self.members.extend(members);
            self.members.len() - before
        }));
    }

    pub fn finish(self, sources: &[&ArrayRef]) -> Result<ArrayRef> {
        let sources: Vec<&dyn Array> = sources.iter().map(|source| source.as_ref()).collect();
        let values = interleave(&sources, &self.members)?;
        let field = Arc::new(Field::new_list_field(values.data_type().clone(), true));
        let mut nulls = NullBufferBuilder::new(self.lengths.len());
        self.lengths.iter().for_each(|length| nulls.append(length.is_some()));
        let offsets = OffsetBuffer::from_lengths(self.lengths.iter().map(|n| n.unwrap_or(0)));
        Ok(Arc::new(ListArray::try_new(field, offsets, values, nulls.finish())?))
    }
}

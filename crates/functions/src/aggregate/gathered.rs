//! The accumulator that keeps each group's values until the end.
//!
//! A group's state is its entries end to end, so merging two is appending. An entry is the row's
//! sort key, if there is an `ORDER BY`, and then its value, each after its length.

use std::sync::Arc;

use craton_types::GeometryType;
use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, BinaryViewArray, BinaryViewBuilder, BooleanArray, LargeBinaryArray,
    ListArray,
};
use datafusion::arrow::buffer::{NullBuffer, OffsetBuffer};
use datafusion::arrow::datatypes::{DataType, Field};
use datafusion::arrow::row::{RowConverter, SortField};
use datafusion::common::{HashSet, Result, exec_datafusion_err};
use datafusion::logical_expr::function::AccumulatorArgs;
use datafusion::logical_expr::{EmitTo, GroupsAccumulator};

use super::kernel::BoundCall;
use super::one_group::Grouped;
use super::store::GroupStore;
use crate::declare::Gathering;

/// Groups whose average size is under this would not shrink by much if they were folded.
const LEAST_GROUP_BYTES_TO_FOLD: usize = 512;

/// How the values become bytes and back.
#[derive(Debug, Clone)]
enum Encoding {
    /// One column of geometry, whose WKB is stored as it is.
    Wkb(GeometryType),
    /// Any other columns, in Arrow's row format.
    Rows(Arc<RowConverter>),
}

#[derive(Debug, Clone)]
pub(super) struct Gathered {
    call: BoundCall,
    encoding: Encoding,
    sort_keys: Option<Arc<RowConverter>>,
    /// How many columns of a batch are arguments. Those of the `ORDER BY` follow them.
    argument_count: usize,
    is_distinct: bool,
    store: GroupStore,
    /// The size of the store at which each group's values are replaced by their result.
    fold_at: Option<usize>,
}

impl Gathered {
    pub const STATE_TYPE: DataType = DataType::LargeBinary;

    pub fn new(
        call: BoundCall,
        args: &AccumulatorArgs,
        gathering: Gathering,
        takes_geometry: bool,
    ) -> Result<Self> {
        let columns = &args.expr_fields[..call.column_count];
        let encoding = match columns {
            [only] if takes_geometry => {
                Encoding::Wkb(GeometryType::of(only.data_type()).unwrap_or_default())
            }
            _ => {
                let fields = columns.iter().map(|field| SortField::new(field.data_type().clone()));
                Encoding::Rows(Arc::new(RowConverter::new(fields.collect())?))
            }
        };
        let mut keys = Vec::new();
        if gathering == Gathering::InOrder {
            for key in args.order_bys {
                keys.push(SortField::new_with_options(
                    key.expr.data_type(args.schema)?,
                    key.options,
                ));
            }
        }
        Ok(Self {
            encoding,
            sort_keys: (!keys.is_empty())
                .then(|| RowConverter::new(keys))
                .transpose()?
                .map(Arc::new),
            argument_count: args.exprs.len(),
            is_distinct: args.is_distinct,
            store: GroupStore::default(),
            fold_at: match gathering {
                Gathering::Folded { megabytes } if columns.len() == 1 => Some(megabytes << 20),
                _ => None,
            },
            call,
        })
    }

    fn add_rows(
        &self,
        columns: &[ArrayRef],
        groups: impl Iterator<Item = usize>,
        filter: Option<&BooleanArray>,
        store: &mut GroupStore,
    ) -> Result<()> {
        let values = match &self.encoding {
            Encoding::Wkb(_) => self.call.wkb_of(&columns[0])?,
            Encoding::Rows(rows) => BinaryViewArray::from(
                &rows.convert_columns(&columns[..self.call.column_count])?.try_into_binary()?,
            ),
        };
        let keys = self
            .sort_keys
            .as_ref()
            .map(|keys| keys.convert_columns(&columns[self.argument_count..]));
        let keys = keys.transpose()?;
        for_each_chosen(&columns[0], groups, filter, |row, group| {
            store.append(group, |entries| {
                keys.iter().for_each(|keys| write_field(keys.row(row).data(), entries));
                write_field(values.value(row), entries);
            });
        });
        Ok(())
    }

    fn fold_if_large(&mut self) -> Result<()> {
        let size = self.store.len();
        let count = self.store.group_count;
        let Some(fold_at) = self.fold_at else { return Ok(()) };
        if size >= fold_at && size >= count * LEAST_GROUP_BYTES_TO_FOLD {
            let results = self.evaluate(EmitTo::All)?;
            let mut store = GroupStore::default();
            store.group_count = count;
            self.add_rows(&[results], 0..count, None, &mut store)?;
            self.fold_at = Some(fold_at.max(2 * store.len()));
            self.store = store;
        }
        Ok(())
    }

    fn take(&mut self, emit: EmitTo) -> LargeBinaryArray {
        self.store.take(match emit {
            EmitTo::All => self.store.group_count,
            EmitTo::First(count) => count,
        })
    }

    /// For each column, each group's list of values, sorted and distinct if the call asks for that.
    fn lists_of(&self, states: &LargeBinaryArray) -> Result<Vec<ArrayRef>> {
        let buffer = states.values();
        let mut values = BinaryViewBuilder::with_capacity(states.len());
        // A view reaches only 4 GB into its block, so a new one starts every 2 GB.
        const BLOCK_STEP: usize = 1 << 31;
        for start in (0..buffer.len()).step_by(BLOCK_STEP) {
            let length = (buffer.len() - start).min(u32::MAX as usize - 1);
            values.append_block(buffer.slice_with_length(start, length));
        }
        let mut offsets = vec![0];
        let mut count = 0;
        let mut entries = Vec::new();
        for mut state in (0..states.len()).map(|group| states.value(group)) {
            while !state.is_empty() {
                let key = if self.sort_keys.is_some() { read_field(&mut state) } else { &[] };
                entries.push((key, read_field(&mut state)));
            }
            if self.sort_keys.is_some() {
                // Ties go by value, so that the order in which partitions end does not show.
                entries.sort_unstable();
            }
            if self.is_distinct {
                let mut seen = HashSet::new();
                entries.retain(|(_, value)| seen.insert(*value));
            }
            count += entries.len();
            for (_, value) in entries.drain(..) {
                let start = value.as_ptr().addr() - buffer.as_ptr().addr();
                let block = start / BLOCK_STEP;
                let offset = start % BLOCK_STEP;
                values.try_append_view(block as u32, offset as u32, value.len() as u32)?;
            }
            offsets.push(i32::try_from(count).map_err(|_| {
                exec_datafusion_err!("an aggregate cannot hold over two billion geometries at once")
            })?);
        }
        let columns = match &self.encoding {
            Encoding::Wkb(geometry) => vec![geometry.wrap(values.finish())],
            Encoding::Rows(rows) => {
                let parser = rows.parser();
                let values = values.finish();
                rows.convert_rows(values.bytes_iter().map(|row| parser.parse(row)))?
            }
        };
        let offsets = OffsetBuffer::new(offsets.into());
        let lists = |values: ArrayRef| {
            let field = Arc::new(Field::new_list_field(values.data_type().clone(), true));
            Ok(Arc::new(ListArray::try_new(field, offsets.clone(), values, None)?) as ArrayRef)
        };
        columns.into_iter().map(lists).collect()
    }
}

/// Visits each row that is not NULL and passes `filter`, with its group.
#[inline]
pub(super) fn for_each_chosen(
    values: &ArrayRef,
    groups: impl Iterator<Item = usize>,
    filter: Option<&BooleanArray>,
    mut visit: impl FnMut(usize, usize),
) {
    let passes = filter.map(|filter| NullBuffer::new(filter.values().clone()));
    let passes = NullBuffer::union(passes.as_ref(), filter.and_then(Array::nulls));
    let chosen = NullBuffer::union(passes.as_ref(), values.logical_nulls().as_ref());
    let rows =
        groups.enumerate().filter(|(row, _)| chosen.as_ref().is_none_or(|c| c.is_valid(*row)));
    rows.for_each(|(row, group)| visit(row, group));
}

#[inline]
fn write_field(field: &[u8], entries: &mut Vec<u8>) {
    entries.extend_from_slice(&(field.len() as u32).to_le_bytes());
    entries.extend_from_slice(field);
}

#[inline]
fn read_field<'a>(entries: &mut &'a [u8]) -> &'a [u8] {
    let (length, rest) = entries.split_first_chunk().unwrap_or((&[0; 4], &[]));
    let field;
    (field, *entries) = rest.split_at(u32::from_le_bytes(*length) as usize);
    field
}

impl GroupsAccumulator for Gathered {
    fn update_batch(
        &mut self,
        columns: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        group_count: usize,
    ) -> Result<()> {
        self.hold_groups(group_count);
        let mut store = std::mem::take(&mut self.store);
        self.add_rows(columns, groups.iter().copied(), filter, &mut store)?;
        self.store = store;
        self.fold_if_large()
    }

    fn merge_batch(
        &mut self,
        states: &[ArrayRef],
        groups: &[usize],
        group_count: usize,
    ) -> Result<()> {
        self.hold_groups(group_count);
        for (state, group) in states[0].as_binary::<i64>().iter().zip(groups) {
            self.store
                .append(*group, |entries| entries.extend_from_slice(state.unwrap_or_default()));
        }
        self.fold_if_large()
    }

    fn convert_to_state(
        &self,
        columns: &[ArrayRef],
        filter: Option<&BooleanArray>,
    ) -> Result<Vec<ArrayRef>> {
        let mut store = GroupStore::default();
        let rows = columns[0].len();
        store.group_count = rows;
        self.add_rows(columns, 0..rows, filter, &mut store)?;
        Ok(vec![Arc::new(store.take(rows))])
    }

    fn state(&mut self, emit: EmitTo) -> Result<Vec<ArrayRef>> {
        Ok(vec![Arc::new(self.take(emit))])
    }

    fn evaluate(&mut self, emit: EmitTo) -> Result<ArrayRef> {
        let states = self.take(emit);
        self.call.run(&self.lists_of(&states)?)
    }

    fn size(&self) -> usize {
        size_of::<Self>() + self.store.memory_size()
    }
}

impl Grouped for Gathered {
    fn hold_groups(&mut self, count: usize) {
        self.store.group_count = count;
    }

    fn can_forget(&self) -> bool {
        self.fold_at.is_none()
    }

    fn forget(&mut self, count: usize) {
        self.store.forget(count);
    }
}

//! Evaluating an expression once for each distinct large value, and measuring how much it makes.

use std::collections::BTreeSet;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use craton_types::views::{
    DistinctRows, SLICE_BYTES, is_view, logical_bytes, logical_bytes_of, slices_by,
};
use datafusion::arrow::array::{Array, ArrayRef, RecordBatch, UInt32Array};
use datafusion::arrow::compute::{interleave, take_record_batch};
use datafusion::arrow::datatypes::{FieldRef, Schema};
use datafusion::common::{HashMap, Result};
use datafusion::logical_expr::ColumnarValue;
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_expr::{PhysicalExpr, PhysicalExprRef};

use super::allocations::Allocations;
use super::allowance::{Allowance, Grant};

/// A batch of so few rows may have been cut from one with repeats, though it has none itself.
const FEW_ROWS: usize = 16;
/// About what a remembered result costs beyond its own bytes.
const ENTRY_BYTES: usize = 96;

/// How many bytes an expression makes for each logical byte of the columns that it reads.
#[derive(Debug)]
pub(super) struct Meter {
    columns: BTreeSet<usize>,
    /// The bytes made and the bytes read so far, and the ratio to expect next.
    totals: Mutex<(f64, f64, f64)>,
}

impl Meter {
    /// It starts as if one slice had made its own size, so slices grow only step by step.
    pub fn new(columns: BTreeSet<usize>) -> Self {
        let slice = SLICE_BYTES as f64;
        Self { columns, totals: Mutex::new((slice, slice, 1.0)) }
    }

    fn add(&self, newly_made: usize, newly_read: usize) {
        let (made, read, ratio) = &mut *self.totals.lock().unwrap_or_else(PoisonError::into_inner);
        *made += newly_made as f64;
        *read += newly_read as f64;
        *ratio = (*made / *read).max(newly_made as f64 / newly_read.max(SLICE_BYTES) as f64);
    }

    /// The bytes that the expression is expected to make of `batch`.
    fn expected_bytes(&self, batch: &RecordBatch) -> usize {
        let read: usize =
            self.columns.iter().map(|index| logical_bytes(batch.column(*index))).sum();
        let (.., ratio) = *self.totals.lock().unwrap_or_else(PoisonError::into_inner);
        (read as f64 * ratio) as usize
    }
}

/// Cuts a batch into slices of which the metered expressions are expected to make a slice's bytes.
pub(super) fn metered_slices(
    batch: RecordBatch,
    meters: Arc<[Arc<Meter>]>,
) -> impl Iterator<Item = RecordBatch> + Send {
    slices_by(batch, move |slice| meters.iter().map(|meter| meter.expected_bytes(slice)).sum())
}

/// What all the remembered results of one plan share.
#[derive(Debug, Clone)]
pub(super) struct Shared {
    pub allocations: Arc<Allocations>,
    pub allowance: Arc<Allowance>,
}

/// An expression that is not volatile, evaluated once for each distinct row of the columns it reads.
#[derive(Debug)]
pub(super) struct OncePerValue {
    inner: PhysicalExprRef,
    columns: Vec<usize>,
    meter: Option<Arc<Meter>>,
    shared: Shared,
    memo: Mutex<Memo>,
}

/// The results of one evaluation.
#[derive(Debug)]
struct Results {
    values: ArrayRef,
    _grant: Option<Grant>,
}

/// One result among the results of an evaluation.
type Found = (Arc<Results>, usize);

#[derive(Debug, Default)]
struct Memo {
    by_keys: HashMap<Vec<u128>, Found>,
    bytes_since_sweep: usize,
}

impl OncePerValue {
    pub fn around(
        inner: PhysicalExprRef,
        meter: Option<Arc<Meter>>,
        shared: Shared,
    ) -> PhysicalExprRef {
        let columns = collect_columns(&inner).iter().map(|column| column.index()).collect();
        Arc::new(Self { inner, columns, meter, shared, memo: Mutex::default() })
    }

    fn memo(&self) -> MutexGuard<'_, Memo> {
        self.memo.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The keys of the first row of each kind.
    fn keys(&self, columns: &[ArrayRef], rows: &DistinctRows) -> Result<Option<Vec<Vec<u128>>>> {
        let mut keys = vec![Vec::with_capacity(columns.len()); rows.firsts.len()];
        for column in columns {
            let Some(own) = self.shared.allocations.keys(&rows.select(column)?) else {
                return Ok(None);
            };
            keys.iter_mut().zip(own).for_each(|(keys, key)| keys.push(key));
        }
        Ok(Some(keys))
    }

    /// The results, and the bytes that they have newly taken. It is `None` if no work can be saved.
    fn evaluate_once(
        &self,
        batch: &RecordBatch,
        columns: &[ArrayRef],
    ) -> Result<Option<(ArrayRef, usize)>> {
        let Some(rows) = DistinctRows::of(columns) else { return Ok(None) };
        let may_repeat = rows.has_repeats() || batch.num_rows() <= FEW_ROWS;
        if !may_repeat && self.memo().by_keys.is_empty() {
            return Ok(None);
        }
        let Some(keys) = self.keys(columns, &rows)? else { return Ok(None) };
        let memo = self.memo();
        let mut found: Vec<Option<Found>> =
            keys.iter().map(|it| memo.by_keys.get(it).cloned()).collect();
        drop(memo);

        let missing: Vec<usize> = (0..found.len()).filter(|kind| found[*kind].is_none()).collect();
        let mut new_bytes = 0;
        if !missing.is_empty() {
            let firsts: UInt32Array = missing.iter().map(|kind| rows.firsts.value(*kind)).collect();
            let values = self.inner.evaluate(&take_record_batch(batch, &firsts)?)?;
            let values = values.into_array(missing.len())?;
            new_bytes = logical_bytes(&values);
            let held_bytes = values.get_array_memory_size() + ENTRY_BYTES * missing.len();
            let grant = if may_repeat { self.make_room(held_bytes) } else { None };
            let is_kept = grant.is_some();
            let results = Arc::new(Results { values, _grant: grant });
            let mut memo = self.memo();
            for (position, kind) in missing.into_iter().enumerate() {
                found[kind] = Some((Arc::clone(&results), position));
                if is_kept {
                    memo.by_keys.insert(keys[kind].clone(), (Arc::clone(&results), position));
                }
            }
        }
        let values = rows.spread(&gather(found.iter().flatten())?)?;
        // Only views share their bytes when they are spread.
        let bytes = if is_view(values.data_type()) { new_bytes } else { logical_bytes(&values) };
        Ok(Some((values, bytes)))
    }

    /// Forgets the results whose arguments are gone, or else all of them, to keep `bytes` more.
    fn make_room(&self, bytes: usize) -> Option<Grant> {
        let mut memo = self.memo();
        memo.bytes_since_sweep += bytes;
        if memo.bytes_since_sweep > SLICE_BYTES.max(ENTRY_BYTES * memo.by_keys.len()) {
            memo.bytes_since_sweep = 0;
            let allocations = &self.shared.allocations;
            memo.by_keys.retain(|keys, _| keys.iter().all(|key| allocations.may_recur(*key)));
        }
        self.shared.allowance.grant(bytes).or_else(|| {
            memo.by_keys.clear();
            self.shared.allowance.grant(bytes)
        })
    }
}

/// One column of results that lie in several.
fn gather<'a>(found: impl Iterator<Item = &'a Found>) -> Result<ArrayRef> {
    let mut columns: Vec<&dyn Array> = Vec::new();
    let mut numbers = HashMap::new();
    let mut rows = Vec::new();
    for (results, row) in found {
        let number = *numbers.entry(Arc::as_ptr(results)).or_insert_with(|| {
            columns.push(&*results.values);
            columns.len() - 1
        });
        rows.push((number, *row));
    }
    Ok(interleave(&columns, &rows)?)
}

impl PhysicalExpr for OncePerValue {
    fn return_field(&self, schema: &Schema) -> Result<FieldRef> {
        self.inner.return_field(schema)
    }

    fn evaluate(&self, batch: &RecordBatch) -> Result<ColumnarValue> {
        // To learn whether a `CASE` can be NULL, DataFusion tries its conditions on a batch of no columns.
        if self.columns.iter().any(|index| *index >= batch.num_columns()) {
            return self.inner.evaluate(batch);
        }
        let columns: Vec<_> = self.columns.iter().map(|it| Arc::clone(batch.column(*it))).collect();
        let (values, bytes) = match self.evaluate_once(batch, &columns)? {
            Some((values, bytes)) => (ColumnarValue::Array(values), Some(bytes)),
            None => (self.inner.evaluate(batch)?, None),
        };
        if let (Some(meter), ColumnarValue::Array(values)) = (&self.meter, &values) {
            meter.add(bytes.unwrap_or_else(|| logical_bytes(values)), logical_bytes_of(&columns));
        }
        Ok(values)
    }

    fn children(&self) -> Vec<&PhysicalExprRef> {
        vec![&self.inner]
    }

    fn with_new_children(
        self: Arc<Self>,
        mut children: Vec<PhysicalExprRef>,
    ) -> Result<PhysicalExprRef> {
        Ok(Self::around(children.swap_remove(0), self.meter.clone(), self.shared.clone()))
    }

    fn fmt_sql(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.inner.fmt_sql(f)
    }
}

impl PartialEq for OncePerValue {
    fn eq(&self, other: &Self) -> bool {
        self.inner.eq(&other.inner)
    }
}

impl Eq for OncePerValue {}

impl Hash for OncePerValue {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.inner.hash(state);
    }
}

impl fmt::Display for OncePerValue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.inner.fmt(f)
    }
}

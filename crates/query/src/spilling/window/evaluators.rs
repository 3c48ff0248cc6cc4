//! Computing window calls over sorted rows, a batch at a time, by DataFusion's stateful evaluation.
//!
//! DataFusion holds the rows until their frame has ended, which may be at the end of all their peers or
//! of the partition. Here a frame that starts with the partition is instead evaluated up to the end of each
//! batch, and the rows of a peer group all get the value that its last row has.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch, UInt32Array, new_empty_array};
use datafusion::arrow::compute::take;
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::window_state::{PartitionBatchState, WindowAggState};
use datafusion::logical_expr::{WindowFrame, WindowFrameBound, WindowFrameUnits};
use datafusion::physical_expr::window::{
    PartitionBatches, PartitionKey, PartitionWindowAggStates, PlainAggregateWindowExpr,
    StandardWindowExpr, WindowEvalContext,
};

use super::Call;
use super::queue::{Queue, repeated};
use crate::compaction::{compact, concat_compactly};
use crate::record_batches::with_columns;
use crate::spilling::aggregate::one_group::is_holistic;
use crate::spilling::boundaries::Boundaries;
use crate::stored::BatchStore;
use crate::windows::window_aggregate;

/// Where a frame that starts with its partition ends, unless that is at a number of rows.
#[derive(PartialEq, Eq)]
enum FrameEnd {
    Peers,
    Partition,
}

fn shared_end(call: &Call) -> Option<FrameEnd> {
    let frame = call.get_window_frame();
    let uses_frame = match call.as_any().downcast_ref::<StandardWindowExpr>() {
        Some(standard) => {
            standard.get_standard_func_expr().create_evaluator().ok()?.uses_window_frame()
        }
        None => call.as_any().is::<PlainAggregateWindowExpr>(),
    };
    match &frame.end_bound {
        _ if !uses_frame || !frame.start_bound.is_unbounded() => None,
        WindowFrameBound::CurrentRow if frame.units != WindowFrameUnits::Rows => {
            Some(FrameEnd::Peers)
        }
        end => end.is_unbounded().then_some(FrameEnd::Partition),
    }
}

/// Whether every row's frame is its whole partition.
pub(super) fn covers_partition(call: &Call) -> bool {
    shared_end(call).is_some_and(|end| end == FrameEnd::Partition || call.order_by().is_empty())
}

/// Whether [`Evaluators`] can compute `call` in a time that is linear in the rows.
pub(super) fn can_stream(call: &Call) -> bool {
    if covers_partition(call) {
        return !window_aggregate(&**call).is_some_and(is_holistic);
    }
    call.uses_bounded_memory()
}

struct Evaluator {
    call: Call,
    /// Whether it is an aggregate that sees each batch once, and keeps only its accumulator.
    is_running: bool,
    states: PartitionWindowAggStates,
    peers: Option<Peers>,
    results: Queue,
}

/// The calls of one window operator, which share a `PARTITION BY`.
pub(super) struct Evaluators {
    evaluators: Vec<Evaluator>,
    partitions: Boundaries,
    /// How many partitions have started. The last one's number is its key.
    partition_count: u64,
    /// The rows of the last partition that some frame still needs.
    buffered: PartitionBatches,
}

impl Evaluators {
    pub fn new(calls: &[Call], store: &BatchStore) -> Self {
        Self {
            evaluators: calls.iter().map(|call| Evaluator::new(call, store)).collect(),
            partitions: Boundaries::new(calls[0].partition_by().to_vec()),
            partition_count: 0,
            buffered: PartitionBatches::default(),
        }
    }

    /// For how many rows all the results are known and not yet taken.
    pub fn ready_rows(&self) -> usize {
        self.evaluators.iter().map(|it| it.results.rows()).min().unwrap_or(0)
    }

    /// Each call's results for the next `rows`.
    pub fn take(&mut self, rows: usize) -> Result<Vec<ArrayRef>> {
        self.evaluators.iter_mut().map(|it| it.results.pop_values(rows)).collect()
    }

    /// The rows that frames still need.
    pub fn buffered(&self) -> Option<&RecordBatch> {
        self.buffered.values().next().map(|partition| &partition.record_batch)
    }

    /// Takes the next batch, which is not empty.
    pub fn push(&mut self, batch: &RecordBatch) -> Result<()> {
        let starts = self.partitions.starts(batch)?;
        let has_running = self.evaluators.iter().any(|it| it.is_running);
        let has_framed = self.evaluators.iter().any(|it| !it.is_running);
        let mut pieces = PartitionBatches::default();
        let mut start = 0;
        for end in starts.into_iter().chain([batch.num_rows()]) {
            if end > start {
                let piece = batch.slice(start, end - start);
                if has_running {
                    let mut state = PartitionBatchState::new_with_batch(piece.clone());
                    state.is_end = true;
                    pieces.insert(self.open_key(), state);
                }
                if has_framed {
                    self.buffer(piece)?;
                }
            }
            if end < batch.num_rows() {
                self.end_partition();
            }
            start = end;
        }
        let open = self.open_key();
        for evaluator in &mut self.evaluators {
            let results =
                evaluator.evaluate(if evaluator.is_running { &pieces } else { &self.buffered })?;
            evaluator.keep_only(&open)?;
            match &mut evaluator.peers {
                Some(peers) => peers.settle(batch, &results, &mut evaluator.results)?,
                None => evaluator.results.push_values(results)?,
            }
        }
        self.buffered.retain(|_, partition| !partition.is_end);
        self.prune()
    }

    /// Gives the last rows their results.
    pub fn finish(&mut self) -> Result<()> {
        self.end_partition();
        for evaluator in &mut self.evaluators {
            match &mut evaluator.peers {
                Some(peers) => peers.end_group(&mut evaluator.results),
                None => {
                    let results = evaluator.evaluate(&self.buffered)?;
                    evaluator.results.push_values(results)?;
                }
            }
        }
        self.buffered.clear();
        Ok(())
    }

    fn open_key(&self) -> PartitionKey {
        vec![ScalarValue::UInt64(Some(self.partition_count))]
    }

    fn end_partition(&mut self) {
        if let Some((_, partition)) = self.buffered.last_mut() {
            partition.is_end = true;
        }
        self.partition_count += 1;
    }

    fn buffer(&mut self, piece: RecordBatch) -> Result<()> {
        if let Some((_, open)) = self.buffered.last_mut().filter(|(_, last)| !last.is_end) {
            return open.extend(&piece);
        }
        self.buffered.insert(self.open_key(), PartitionBatchState::new_with_batch(piece));
        Ok(())
    }

    /// Drops the rows that no frame needs any more, and the buffers of text and geometry that only they used.
    fn prune(&mut self) -> Result<()> {
        let Some((_, open)) = self.buffered.last_mut() else { return Ok(()) };
        let framed = self.evaluators.iter_mut().filter(|it| !it.is_running);
        let mut states: Vec<_> =
            framed.flat_map(|it| it.states.values_mut()).map(|it| &mut it.state).collect();
        let first_needed =
            |it: &&mut WindowAggState| it.window_frame_range.start.min(it.last_calculated_index);
        let unneeded = states.iter().map(first_needed).min().unwrap_or(0);
        if unneeded == 0 {
            return Ok(());
        }
        states.iter_mut().for_each(|state| state.prune_state(unneeded));
        let rows = open.record_batch.num_rows() - unneeded;
        let (_, columns, _) = compact(&open.record_batch.slice(unneeded, rows))?.into_parts();
        open.record_batch = with_columns(open.record_batch.schema(), columns, rows)?;
        Ok(())
    }
}

impl Evaluator {
    fn new(call: &Call, store: &BatchStore) -> Self {
        let mut evaluator = Self {
            call: Arc::clone(call),
            is_running: false,
            states: PartitionWindowAggStates::default(),
            peers: None,
            results: Queue::new(store),
        };
        let Some(end) = shared_end(call) else { return evaluator };
        let order = call.order_by().iter().filter(|_| end == FrameEnd::Peers).map(|key| &key.expr);
        let keys = call.partition_by().iter().chain(order).cloned().collect();
        evaluator.peers = Some(Peers { groups: Boundaries::new(keys), open: None });
        match call.as_any().downcast_ref::<StandardWindowExpr>() {
            Some(standard) => {
                let function = Arc::clone(standard.get_standard_func_expr());
                let up_to_row = Arc::new(WindowFrame::new(Some(true)));
                let call = StandardWindowExpr::new(
                    function,
                    call.partition_by(),
                    call.order_by(),
                    up_to_row,
                );
                evaluator.call = Arc::new(call);
            }
            None => evaluator.is_running = true,
        }
        evaluator
    }

    /// The results that have become known, in the order of their rows.
    fn evaluate(&mut self, partitions: &PartitionBatches) -> Result<ArrayRef> {
        self.call.evaluate_stateful(partitions, &mut self.states, &WindowEvalContext::default())?;
        let none = new_empty_array(self.call.field()?.data_type());
        let states = self.states.values_mut();
        let mut parts: Vec<_> =
            states.map(|it| std::mem::replace(&mut it.state.out_col, none.clone())).collect();
        parts.retain(|part| !part.is_empty());
        if parts.is_empty() { Ok(none) } else { concat_compactly(&parts) }
    }

    /// Forgets the partitions that have ended.
    fn keep_only(&mut self, open: &PartitionKey) -> Result<()> {
        self.states.retain(|key, _| key == open);
        if let Some((_, kept)) = self.states.last_mut().filter(|_| self.is_running) {
            kept.state = WindowAggState::new(self.call.field()?.data_type())?;
        }
        Ok(())
    }
}

/// Gives each row the value of the last row of its peer group.
struct Peers {
    groups: Boundaries,
    /// The latest value of the group that has not ended, and how many rows it has.
    open: Option<(ArrayRef, usize)>,
}

impl Peers {
    /// Takes a value for each row of `batch`, and adds the results of the groups that end in it.
    fn settle(
        &mut self,
        batch: &RecordBatch,
        values: &ArrayRef,
        results: &mut Queue,
    ) -> Result<()> {
        let starts = self.groups.starts(batch)?;
        let mut rest = 0;
        if let (Some(&first), Some(&last)) = (starts.first(), starts.last()) {
            self.extend_group(values, 0, first)?;
            self.end_group(results);
            let ends = starts
                .windows(2)
                .flat_map(|it| std::iter::repeat_n(it[1] as u32 - 1, it[1] - it[0]));
            results.push_values(take(values, &UInt32Array::from_iter_values(ends), None)?)?;
            rest = last;
        }
        self.extend_group(values, rest, values.len())
    }

    fn extend_group(&mut self, values: &ArrayRef, start: usize, end: usize) -> Result<()> {
        if end > start {
            let earlier = self.open.as_ref().map_or(0, |(_, rows)| *rows);
            // A slice would keep all the batch's values for as long as the group waits.
            let copy = repeated(&values.slice(end - 1, 1), 1)?;
            self.open = Some((copy, earlier + end - start));
        }
        Ok(())
    }

    fn end_group(&mut self, results: &mut Queue) {
        if let Some((value, rows)) = self.open.take() {
            results.push_repeated(value, rows);
        }
    }
}

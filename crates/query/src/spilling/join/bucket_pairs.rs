//! Joining each build bucket to the probe bucket of the same keys.
//!
//! A build bucket that does not fit is divided again. Where that does not help, because most of its rows
//! have one key or the join has none, it is joined a chunk at a time: a block nested-loop join.

use std::sync::Arc;

use datafusion::arrow::array::{
    ArrayRef, AsArray, BooleanArray, BooleanBufferBuilder, RecordBatch, new_null_array,
};
use datafusion::arrow::compute::{filter_record_batch, not};
use datafusion::arrow::datatypes::{SchemaRef, UInt64Type};
use datafusion::common::{JoinSide, JoinType, Result};
use futures::TryStreamExt;

use super::spec::{BUILD_COST, JoinSpec, numbered};
use crate::record_batches::with_columns;
use crate::spilling::buckets::Bucket;
use crate::spilling::budget::{HeldRows, Share};
use crate::spilling::task::{Batches, Output, Task, forward, generate, stream_of};

struct Pair {
    build: Bucket,
    probe: Bucket,
    /// Whether the division that made the build bucket left most of the rows in it.
    is_skewed: bool,
}

fn pairs(build: Vec<Bucket>, probe: Vec<Bucket>) -> impl Iterator<Item = Pair> {
    let all_rows: usize = build.iter().map(Bucket::rows).sum();
    let pair = move |(build, probe): (Bucket, Bucket)| {
        let is_skewed = build.rows() > all_rows / 4 * 3;
        Pair { build, probe, is_skewed }
    };
    build.into_iter().zip(probe).map(pair)
}

pub(super) fn join(spec: JoinSpec, build: Vec<Bucket>, probe: Vec<Bucket>, task: Task) -> Batches {
    generate(move |mut out| async move {
        let mut waiting: Vec<Pair> = pairs(build, probe).collect();
        while let Some(Pair { build, probe, is_skewed }) = waiting.pop() {
            if (build.rows() == 0 && !spec.tracks_matches(JoinSide::Right))
                || (probe.rows() == 0 && !spec.tracks_matches(JoinSide::Left))
            {
                continue;
            }
            let mut held = HeldRows::new(task.budget(Share::Even), BUILD_COST);
            let mut rest = build.read();
            if held.fill(&mut rest).await? {
                let inputs = vec![stream_of(held.take()), probe.read()];
                forward(task.run(&spec.operator()?, inputs)?, &mut out).await?;
            } else if build.is_divisible() && !is_skewed {
                drop(held);
                let build = build.divide_again(&spec.left_keys(), &task).await?;
                let probe = probe.divide_again(&spec.right_keys(), &task).await?;
                waiting.extend(pairs(build, probe));
            } else {
                join_in_chunks(&spec, held, rest, &probe, &task, &mut out).await?;
            }
        }
        Ok(())
    })
}

/// Joins `held`, and then each further chunk of the build rows `rest`, to all of `probe`.
///
/// A build row meets all probe rows at once, so the operator knows whether it has a match. For a probe
/// row that is known only after the last chunk.
async fn join_in_chunks(
    spec: &JoinSpec,
    mut held: HeldRows,
    mut rest: Batches,
    probe: &Bucket,
    task: &Task,
    out: &mut Output,
) -> Result<()> {
    let (schema, _) = spec.output();
    let tracks_probe = spec.tracks_matches(JoinSide::Right);
    let mut for_chunk = spec.clone();
    if tracks_probe {
        for_chunk = for_chunk.with_numbers(JoinSide::Right);
        for_chunk.kind = match spec.kind {
            JoinType::Right => JoinType::Inner,
            JoinType::Full => JoinType::Left,
            _ => JoinType::RightSemi,
        };
    }
    let mut matched = BooleanBufferBuilder::new(0);
    matched.append_n(if tracks_probe { probe.rows() } else { 0 }, false);
    let mut has_ended = false;
    while held.batch_count() > 0 {
        let rows =
            if tracks_probe { numbered(probe.read(), &for_chunk.right) } else { probe.read() };
        let mut joined = task.run(&for_chunk.operator()?, vec![stream_of(held.take()), rows])?;
        while let Some(batch) = joined.try_next().await? {
            let (_, mut columns, rows) = batch.into_parts();
            if let Some(numbers) = columns.pop_if(|_| tracks_probe) {
                for number in numbers.as_primitive::<UInt64Type>().iter().flatten() {
                    matched.set_bit(number as usize, true);
                }
            }
            if !tracks_probe || for_chunk.kind != JoinType::RightSemi {
                out.emit(with_columns(Arc::clone(&schema), columns, rows)?).await;
            }
        }
        drop(joined);
        has_ended = has_ended || held.fill(&mut rest).await?;
    }
    if tracks_probe {
        let matched = BooleanArray::new(matched.finish(), None);
        let mut batches = probe.read();
        let mut start = 0;
        while let Some(batch) = batches.try_next().await? {
            let matched = matched.slice(start, batch.num_rows());
            start += batch.num_rows();
            out.emit(by_matches(spec, &schema, &batch, matched)?).await;
        }
    }
    Ok(())
}

/// The rows of the result that probe rows give for having a match or none.
fn by_matches(
    spec: &JoinSpec,
    schema: &SchemaRef,
    probe: &RecordBatch,
    matched: BooleanArray,
) -> Result<RecordBatch> {
    let (_, mut columns, rows) = match spec.kind {
        JoinType::RightMark => probe.clone(),
        JoinType::RightSemi => filter_record_batch(probe, &matched)?,
        _ => filter_record_batch(probe, &not(&matched)?)?,
    }
    .into_parts();
    match spec.kind {
        JoinType::RightMark => columns.push(Arc::new(matched)),
        JoinType::Right | JoinType::Full => {
            let nulls = spec.left.fields().iter().map(|it| new_null_array(it.data_type(), rows));
            columns = nulls.chain(columns).collect::<Vec<ArrayRef>>();
        }
        _ => {}
    }
    with_columns(Arc::clone(schema), columns, rows)
}

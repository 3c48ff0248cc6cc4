//! Skipping bad records, for `on_error => 'skip'`.
//!
//! They are found in one pass while the table is planned. So the rows that a query sees do not
//! depend on its columns, and the list of rejects is complete even under a `LIMIT`.

use std::ops::Range;
use std::sync::Arc;

use craton_storage::{join_task, shown};
use craton_types::AccessPolicy;
use datafusion::common::Result;
use datafusion::common::runtime::SpawnedTask;
use futures::{StreamExt, TryStreamExt};

use super::chunks::{Chunker, FramedFile, TextChunk};
use super::file::LineCount;
use super::layout::Layout;
use super::table::parallelism;
use crate::error::ParseError;
use crate::input::Input;
use crate::rejects::{Rejects, RejectsWriter};

struct Reject {
    range: Range<u64>,
    /// The lines of the record's chunk that come before the error.
    lines: LineCount,
    error: ParseError,
    text: String,
}

/// Gives the files with their bad records marked, and the list of those if the option `rejects`
/// asks for it.
pub async fn mark_bad_records<L: Layout>(
    files: Vec<Arc<FramedFile<L>>>,
    input: &Input<'_>,
    split_bytes: usize,
) -> Result<(Vec<Arc<FramedFile<L>>>, Option<Rejects>)> {
    let access =
        input.sources.first().map_or(AccessPolicy::NOTHING, |it| it.file.location.access());
    let mut list = input
        .options
        .rejects
        .as_deref()
        .map(|path| RejectsWriter::new(path, access))
        .transpose()?;
    let mut marked = Vec::new();
    for framed in files {
        let FramedFile { file, layout, .. } = &*framed;
        let mut preamble = Vec::new();
        let mut lines = LineCount::default();
        let mut rejected = Vec::new();
        file.reader().fill(file, &mut preamble, layout.data_start()).await?;
        lines.add(&preamble[..layout.data_start().min(preamble.len())]);

        let chunks = Chunker::new(Arc::clone(&framed), split_bytes).all();
        let checker = Arc::clone(&framed);
        let check = move |chunk| {
            let checker = Arc::clone(&checker);
            join_task(SpawnedTask::spawn(async move { Ok(find(&checker.layout, &chunk)) }))
        };
        let mut checked = chunks.map_ok(check).try_buffered(parallelism()).boxed();
        while let Some((rejects, chunk_lines)) = checked.try_next().await? {
            for Reject { range, lines: mut before, error, text } in rejects {
                before.merge(lines);
                let (column, cause) = error.into_parts();
                if let Some(list) = &mut list {
                    let line = file.line(before).to_string();
                    list.add([&file.stored.name, &line, &column, &cause, &text])?;
                }
                rejected.push(range);
            }
            lines.merge(chunk_lines);
        }
        if !rejected.is_empty() {
            let name = &file.stored.name;
            let count = rejected.len();
            let note = format!("{name}: {count} of its rows were skipped as bad\nhelp: ");
            match list.as_mut().zip(input.options.rejects.as_ref()) {
                Some((list, path)) => list.notes.push(note + "they are listed in " + &shown(path)),
                None => input.warnings.push(note + "to list them, add rejects => 'bad.csv'"),
            }
        }
        rejected.extend(framed.rejected.iter().cloned());
        marked.push(Arc::new(FramedFile { file: file.clone(), layout: layout.clone(), rejected }));
    }
    Ok((marked, list.map(|list| list.finish(Arc::clone(&input.warnings))).transpose()?))
}

/// The bad records of a chunk, and the chunk's line count.
fn find<L: Layout>(layout: &L, chunk: &TextChunk) -> (Vec<Reject>, LineCount) {
    let text = &chunk.text;
    let mut rejects = Vec::new();
    let mut lines = LineCount::default();
    if layout.check(chunk).is_ok() {
        lines.add(text.as_bytes());
        return (rejects, lines);
    }
    let mut start = 0;
    let ends = layout
        .record_starts(text.as_bytes(), L::State::default())
        .filter(|end| (1..text.len()).contains(end));
    for end in ends.chain([text.len()]) {
        let range = chunk.offset + start as u64..chunk.offset + end as u64;
        let is_last = chunk.is_last && end == text.len();
        let record = TextChunk { text: text[start..end].to_owned(), offset: range.start, is_last };
        if let Err(error) = layout.check(&record) {
            let mut lines = lines;
            lines.add(&record.text.as_bytes()[..error.position().min(end - start)]);
            rejects.push(Reject { range, lines, error, text: record.text.trim().to_owned() });
        }
        lines.add(&text.as_bytes()[start..end]);
        start = end;
    }
    (rejects, lines)
}

/// The chunk without the records at `rejected`.
pub fn leave_out(chunk: TextChunk, rejected: &[Range<u64>]) -> TextChunk {
    let end = chunk.offset + chunk.text.len() as u64;
    let own = &rejected[rejected.partition_point(|range| range.start < chunk.offset)..];
    let own = &own[..own.partition_point(|range| range.start < end)];
    let Some(last) = own.last() else { return chunk };
    let mut text = String::new();
    let mut start = 0;
    for range in own {
        text.push_str(
            chunk.text.get(start..(range.start - chunk.offset) as usize).unwrap_or_default(),
        );
        start = (range.end - chunk.offset) as usize;
    }
    text.push_str(chunk.text.get(start..).unwrap_or_default());
    // The last record includes the end of its container, so a chunk without it no longer ends the
    // file.
    TextChunk { text, offset: chunk.offset, is_last: chunk.is_last && last.end < end }
}

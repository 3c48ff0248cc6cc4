//! Setting bad records aside.
//!
//! They are found in one pass while the table is planned, so that which rows a query sees does not
//! depend on its columns, and the list of rejects is whole even under a `LIMIT`.

use std::ops::Range;
use std::sync::Arc;

use craton_storage::shown;
use datafusion::common::runtime::SpawnedTask;
use datafusion::common::{DataFusionError, Result};
use futures::{StreamExt, TryStreamExt};

use super::file::LineCount;
use super::layout::Layout;
use super::pieces::{Framed, Piece, Pieces};
use super::table::parallelism;
use crate::error::ParseError;
use crate::input::Input;
use crate::rejects::{Rejects, RejectsWriter};

struct Reject {
    range: Range<u64>,
    /// The lines of its piece before the fault.
    lines: LineCount,
    fault: ParseError,
    text: String,
}

/// The files with their bad records marked. If the options ask for it, the list of those too.
pub async fn set_aside<L: Layout>(
    files: Vec<Arc<Framed<L>>>,
    input: &Input<'_>,
    window_bytes: usize,
) -> Result<(Vec<Arc<Framed<L>>>, Option<Rejects>)> {
    let mut list = input.options.rejects.as_deref().map(RejectsWriter::new).transpose()?;
    let mut marked = Vec::new();
    for framed in files {
        let Framed { file, layout, .. } = &*framed;
        let mut preamble = Vec::new();
        let mut lines = LineCount::default();
        let mut rejected = Vec::new();
        file.reader().fill(file, &mut preamble, layout.data_start()).await?;
        lines.add(&preamble[..layout.data_start().min(preamble.len())]);

        let pieces = Pieces::new(Arc::clone(&framed), window_bytes).all();
        let checker = Arc::clone(&framed);
        let check = move |piece| {
            let checker = Arc::clone(&checker);
            let task = SpawnedTask::spawn(async move { find(&checker.layout, &piece) });
            async {
                task.join_unwind()
                    .await
                    .map_err(|cause| DataFusionError::ExecutionJoin(Box::new(cause)))
            }
        };
        let mut checked = pieces.map_ok(check).try_buffered(parallelism()).boxed();
        while let Some((rejects, piece_lines)) = checked.try_next().await? {
            for Reject { range, lines: mut before, fault, text } in rejects {
                before.merge(lines);
                let (column, cause) = fault.into_parts();
                if let Some(list) = &mut list {
                    let line = file.line(before).to_string();
                    list.add([&file.stored.name, &line, &column, &cause, &text])?;
                }
                rejected.push(range);
            }
            lines.merge(piece_lines);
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
        marked.push(Arc::new(Framed { file: file.clone(), layout: layout.clone(), rejected }));
    }
    Ok((marked, list.map(|list| list.finish(Arc::clone(&input.warnings))).transpose()?))
}

/// The bad records of a piece, and its lines.
fn find<L: Layout>(layout: &L, piece: &Piece) -> (Vec<Reject>, LineCount) {
    let text = &piece.text;
    let mut rejects = Vec::new();
    let mut lines = LineCount::default();
    if layout.check(piece).is_ok() {
        lines.add(text.as_bytes());
        return (rejects, lines);
    }
    let mut start = 0;
    let ends = layout
        .record_starts(text.as_bytes(), L::State::default())
        .filter(|end| (1..text.len()).contains(end));
    for end in ends.chain([text.len()]) {
        let range = piece.offset + start as u64..piece.offset + end as u64;
        let is_last = piece.is_last && end == text.len();
        let record = Piece { text: text[start..end].to_owned(), offset: range.start, is_last };
        if let Err(fault) = layout.check(&record) {
            let mut lines = lines;
            lines.add(&record.text.as_bytes()[..fault.position().min(end - start)]);
            rejects.push(Reject { range, lines, fault, text: record.text.trim().to_owned() });
        }
        lines.add(&text.as_bytes()[start..end]);
        start = end;
    }
    (rejects, lines)
}

/// The piece without the records at `rejected`.
pub fn leave_out(piece: Piece, rejected: &[Range<u64>]) -> Piece {
    let end = piece.offset + piece.text.len() as u64;
    let own = &rejected[rejected.partition_point(|range| range.start < piece.offset)..];
    let own = &own[..own.partition_point(|range| range.start < end)];
    let Some(last) = own.last() else { return piece };
    let mut text = String::new();
    let mut start = 0;
    for range in own {
        text.push_str(
            piece.text.get(start..(range.start - piece.offset) as usize).unwrap_or_default(),
        );
        start = (range.end - piece.offset) as usize;
    }
    text.push_str(piece.text.get(start..).unwrap_or_default());
    // The last record holds the end of its container too.
    Piece { text, offset: piece.offset, is_last: piece.is_last && last.end < end }
}

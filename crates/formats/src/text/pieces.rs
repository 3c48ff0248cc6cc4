//! Cutting a file into pieces of whole records, which can be parsed in any order.
//!
//! The file is divided into windows of equal size, and a window's piece is the records that start
//! in it. Where records start depends on all the text before: a line break may be inside quotes, and
//! a brace inside a string. So nothing is guessed. Whoever reads a window works out its
//! [`Framing::Effect`], what it does to *any* state of the scanner, and shares it. The state at a
//! window follows from the effects of the earlier ones. When the windows are taken in order, those
//! are known or about to be; otherwise they are read on demand.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use datafusion::common::runtime::SpawnedTask;
use datafusion::common::{DataFusionError, Result};
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use tokio::sync::{Mutex, OnceCell};

use super::file::{LineCount, TextFile, not_utf8};
use crate::error::ParseError;

/// The longest row or feature that is sure to be read.
pub const MAX_RECORD_BYTES: usize = 256 << 20;

/// Finds where records start, far faster than by parsing them.
///
/// It must agree with the parser on all text up to the parser's first error. Text may be cut
/// between any two bytes.
pub trait Framing: Send + Sync + 'static {
    /// What must be known of the text so far. The default is the state at [`Self::data_start`].
    type State: Copy + Default + Send + Sync;
    /// What a stretch of text does to every state.
    type Effect: Copy + Send + Sync;

    /// What an error calls a record, where a line number is not enough to find it.
    const RECORD: Option<&str>;

    /// The position at which the records begin.
    fn data_start(&self) -> usize;

    fn effect(&self, text: &[u8]) -> Self::Effect;

    fn apply(effect: Self::Effect, state: Self::State) -> Self::State;

    /// The positions at which `text` starts a record, given the state before it.
    fn record_starts(&self, text: &[u8], state: Self::State) -> impl Iterator<Item = usize>;
}

/// Whole records.
pub struct Piece {
    pub text: String,
    /// The position of `text` in the file's text.
    pub offset: u64,
    /// Whether `text` runs to the end of the file.
    pub is_last: bool,
}

/// A file and its layout.
#[derive(Debug)]
pub struct Framed<F> {
    pub file: TextFile,
    pub layout: F,
    /// The positions of the records that are left out, in ascending order.
    pub rejected: Vec<Range<u64>>,
}

/// The pieces of one file, shared by all who read it in one scan.
pub struct Pieces<F: Framing> {
    pub framed: Arc<Framed<F>>,
    window_bytes: usize,
    effects: Mutex<HashMap<usize, Arc<OnceCell<F::Effect>>>>,
    /// The state at the start of each window, as far as it is known.
    states: Mutex<Vec<F::State>>,
}

impl<F: Framing> Pieces<F> {
    pub fn new(framed: Arc<Framed<F>>, window_bytes: usize) -> Arc<Self> {
        let states = Mutex::new(vec![F::State::default()]);
        Arc::new(Self { framed, window_bytes, effects: Mutex::default(), states })
    }

    /// The stored position of each work item. A file that is not plain is a single item, since it
    /// can be decoded only from its start.
    pub fn item_starts(&self) -> impl Iterator<Item = u64> + use<F> {
        let file = &self.framed.file;
        let first = self.window_start(0);
        let end = if file.is_plain() { file.stored.size } else { 0 };
        let later = (self.window_start(1)..end).step_by(self.window_bytes);
        std::iter::once(if file.is_plain() { first } else { 0 }).chain(later)
    }

    /// All the pieces, one after another.
    pub fn all(self: Arc<Self>) -> BoxStream<'static, Result<Piece>> {
        stream::iter(self.item_starts())
            .flat_map(move |start| Arc::clone(&self).open(start))
            .boxed()
    }

    /// The pieces of the work item at `start`.
    pub fn open(self: Arc<Self>, start: u64) -> BoxStream<'static, Result<Piece>> {
        if !self.framed.file.is_plain() {
            return self.in_sequence();
        }
        let window =
            (start.saturating_sub(self.window_start(0)) / self.window_bytes as u64) as usize;
        // Others wait for this window's effect, so the work must go on even if this stream is not
        // polled again.
        let piece = async move {
            let task = SpawnedTask::spawn(async move { self.piece(window).await });
            task.join_unwind().await.map_err(|e| DataFusionError::ExecutionJoin(Box::new(e)))?
        };
        stream::once(piece).try_filter_map(async |piece| Ok(piece)).boxed()
    }

    fn window_start(&self, window: usize) -> u64 {
        self.framed.layout.data_start() as u64 + window as u64 * self.window_bytes as u64
    }

    /// A window's bytes, and a few more in which its last record is likely to end.
    async fn read_window(&self, window: usize) -> Result<Vec<u8>> {
        let end = self.window_start(window + 1) + self.window_bytes as u64 / 32;
        self.framed.file.stored.read(self.window_start(window)..end).await
    }

    /// A window's effect, and its bytes if they had to be read.
    async fn effect(&self, window: usize) -> Result<(F::Effect, Option<Vec<u8>>)> {
        let cell = Arc::clone(self.effects.lock().await.entry(window).or_default());
        let mut read = None;
        let work_out = async {
            let bytes = read.insert(self.read_window(window).await?);
            Result::<_>::Ok(self.framed.layout.effect(&bytes[..bytes.len().min(self.window_bytes)]))
        };
        let effect = *cell.get_or_try_init(|| work_out).await?;
        Ok((effect, read))
    }

    async fn state_before(&self, window: usize) -> Result<F::State> {
        let mut states = self.states.lock().await;
        while states.len() <= window {
            let known = states.len() - 1;
            let state = F::apply(self.effect(known).await?.0, states[known]);
            states.push(state);
        }
        Ok(states[window])
    }

    async fn piece(&self, window: usize) -> Result<Option<Piece>> {
        let Framed { file, layout, .. } = &*self.framed;
        let (effect, mut bytes) = match self.effect(window).await? {
            (effect, Some(bytes)) => (effect, bytes),
            (effect, None) => (effect, self.read_window(window).await?),
        };
        let state = self.state_before(window).await?;
        let offset = self.window_start(window);
        let length = bytes.len().min(self.window_bytes);
        let start =
            if window == 0 { Some(0) } else { first_start(layout, &bytes[..length], state) };
        let Some(start) = start else { return Ok(None) };
        let end = loop {
            let end = first_start(layout, &bytes[length..], F::apply(effect, state));
            let read = offset + bytes.len() as u64;
            if end.is_some() || read >= file.stored.size {
                break end;
            }
            let more = self.next_read(&bytes, offset, state).await?;
            bytes.append(&mut file.stored.read(read..read + more as u64).await?);
        };
        bytes.truncate(end.map_or(bytes.len(), |end| length + end));
        bytes.drain(..start);
        self.framed.piece(bytes, offset + start as u64, end.is_none()).await.map(Some)
    }

    fn in_sequence(self: Arc<Self>) -> BoxStream<'static, Result<Piece>> {
        let start = Some((self.framed.file.reader(), Vec::new(), self.window_start(0)));
        stream::try_unfold((self, start), async |(pieces, progress)| {
            let Some((mut reader, mut bytes, offset)) = progress else { return Ok(None) };
            let Framed { file, layout, .. } = &*pieces.framed;
            if offset == pieces.window_start(0) {
                reader.fill(file, &mut bytes, layout.data_start()).await?;
                bytes.drain(..layout.data_start().min(bytes.len()));
            }
            reader.fill(file, &mut bytes, pieces.window_bytes).await?;
            let length = bytes.len().min(pieces.window_bytes);
            let at_record = F::State::default();
            let state = F::apply(layout.effect(&bytes[..length]), at_record);
            let end = loop {
                let end = first_start(layout, &bytes[length..], state);
                if end.is_some() || reader.is_done() {
                    break end.map(|end| length + end);
                }
                let wanted = bytes.len() + pieces.next_read(&bytes, offset, at_record).await?;
                reader.fill(file, &mut bytes, wanted).await?;
            };
            let progress = end.map(|end| (reader, bytes.split_off(end), offset + end as u64));
            let piece = pieces.framed.piece(bytes, offset, end.is_none()).await?;
            Ok(Some((piece, (pieces, progress))))
        })
        .boxed()
    }

    /// How much more to read, when the last record of the window that `bytes` start with has not
    /// ended in them.
    async fn next_read(&self, bytes: &[u8], offset: u64, state: F::State) -> Result<usize> {
        let overhang = bytes.len().saturating_sub(self.window_bytes);
        if overhang <= MAX_RECORD_BYTES {
            return Ok(overhang.min(MAX_RECORD_BYTES - overhang) + self.window_bytes / 8 + 1);
        }
        let window = &bytes[..self.window_bytes];
        let start = self.framed.layout.record_starts(window, state).last().unwrap_or(0);
        Err(self.framed.locate(record_too_long().at(start), offset).await)
    }
}

impl<F: Framing> Framed<F> {
    async fn piece(&self, bytes: Vec<u8>, offset: u64, is_last: bool) -> Result<Piece> {
        match String::from_utf8(bytes) {
            Ok(text) => {
                Ok(super::rejects::leave_out(Piece { text, offset, is_last }, &self.rejected))
            }
            Err(error) => Err(self.locate(not_utf8(error.utf8_error()), offset).await),
        }
    }

    /// The error for a fault in the text at `offset`. It reads the file up to there.
    pub async fn locate(&self, fault: ParseError, offset: u64) -> DataFusionError {
        match self.line_label(offset + fault.position() as u64).await {
            Ok(place) => fault.into_error(&place),
            Err(error) => error,
        }
    }

    async fn line_label(&self, position: u64) -> Result<String> {
        let mut reader = self.file.reader();
        let mut block = Vec::new();
        let mut lines = LineCount::default();
        let mut records = 0;
        let mut state = F::State::default();
        let mut left = position;
        let mut preamble = self.layout.data_start();
        while left > 0 && !reader.is_done() {
            block.clear();
            reader.fill(&self.file, &mut block, left.min(4 << 20) as usize).await?;
            block.truncate(left.min(block.len() as u64) as usize);
            left -= block.len() as u64;
            lines.add(&block);
            if F::RECORD.is_some() {
                let (skipped, data) = block.split_at(preamble.min(block.len()));
                preamble -= skipped.len();
                records += self.layout.record_starts(data, state).count();
                state = F::apply(self.layout.effect(data), state);
            }
        }
        let record = F::RECORD.filter(|_| records > 0).map(|noun| format!(", {noun} {records}"));
        Ok(self.file.line_label(lines) + &record.unwrap_or_default())
    }
}

fn first_start<F: Framing>(layout: &F, text: &[u8], state: F::State) -> Option<usize> {
    layout.record_starts(text, state).next()
}

pub fn record_too_long() -> ParseError {
    let limit = MAX_RECORD_BYTES >> 20;
    ParseError::new(format!("a row is longer than the limit of {limit} MiB"))
        .help("look there for a quote or a brace that is never closed")
}

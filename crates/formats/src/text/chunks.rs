//! Dividing a file into chunks of whole records, which can be parsed in any order.
//!
//! The file is divided into *splits* of equal size, and a split's chunk is the records that start
//! in it. Where records start depends on all the text before: a line break may be inside quotes,
//! and a brace inside a string. Instead of guessing, the scanner is run as a data-parallel
//! finite-state machine. The task that reads a split computes its [`Framing::Transition`], which
//! maps *every* start state to an end state, and shares it. The state at a split follows from the
//! transitions of the earlier ones. When the splits are read in order, those are known or about to
//! be; otherwise they are read on demand.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use craton_storage::join_task;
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
    /// The scanner's state after some text. The default is the state at [`Self::data_start`].
    type State: Copy + Default + Send + Sync;
    /// The function from the state before a stretch of text to the state after it.
    type Transition: Copy + Send + Sync;

    /// What an error calls a record, where a line number is not enough to find it.
    const RECORD: Option<&str>;

    /// The position at which the records begin.
    fn data_start(&self) -> usize;

    fn transition(&self, text: &[u8]) -> Self::Transition;

    fn apply(transition: Self::Transition, state: Self::State) -> Self::State;

    /// The positions at which `text` starts a record, given the state before it.
    fn record_starts(&self, text: &[u8], state: Self::State) -> impl Iterator<Item = usize>;
}

/// A run of whole records.
pub struct TextChunk {
    pub text: String,
    /// The position of `text` in the file's text.
    pub offset: u64,
    /// Whether `text` runs to the end of the file.
    pub is_last: bool,
}

/// A file and its layout.
#[derive(Debug)]
pub struct FramedFile<F> {
    pub file: TextFile,
    pub layout: F,
    /// The byte ranges of the records that are left out, in ascending order.
    pub rejected: Vec<Range<u64>>,
}

/// Produces the chunks of one file. All the partitions of a scan share it.
pub struct Chunker<F: Framing> {
    pub framed: Arc<FramedFile<F>>,
    split_bytes: usize,
    transitions: Mutex<HashMap<usize, Arc<OnceCell<F::Transition>>>>,
    /// The state at the start of each split, as far as it is known.
    states: Mutex<Vec<F::State>>,
}

impl<F: Framing> Chunker<F> {
    pub fn new(framed: Arc<FramedFile<F>>, split_bytes: usize) -> Arc<Self> {
        let states = Mutex::new(vec![F::State::default()]);
        Arc::new(Self { framed, split_bytes, transitions: Mutex::default(), states })
    }

    /// The offset in the stored file of each work item. A file that is not
    /// [plain](TextFile::is_plain) is a single item, since it can be decoded only from its start.
    pub fn item_starts(&self) -> impl Iterator<Item = u64> + use<F> {
        let file = &self.framed.file;
        let first = self.split_start(0);
        let end = if file.is_plain() { file.stored.size } else { 0 };
        let later = (self.split_start(1)..end).step_by(self.split_bytes);
        std::iter::once(if file.is_plain() { first } else { 0 }).chain(later)
    }

    /// All the chunks, one after another.
    pub fn all(self: Arc<Self>) -> BoxStream<'static, Result<TextChunk>> {
        stream::iter(self.item_starts())
            .flat_map(move |start| Arc::clone(&self).open(start))
            .boxed()
    }

    /// The chunks of the work item at `start`.
    pub fn open(self: Arc<Self>, start: u64) -> BoxStream<'static, Result<TextChunk>> {
        if !self.framed.file.is_plain() {
            return self.in_sequence();
        }
        let split = (start.saturating_sub(self.split_start(0)) / self.split_bytes as u64) as usize;
        // Other tasks wait for this split's transition, so the work must go on even if this stream
        // is not polled again.
        let chunk = async move {
            join_task(SpawnedTask::spawn(async move { self.chunk(split).await })).await
        };
        stream::once(chunk).try_filter_map(async |chunk| Ok(chunk)).boxed()
    }

    fn split_start(&self, split: usize) -> u64 {
        self.framed.layout.data_start() as u64 + split as u64 * self.split_bytes as u64
    }

    /// A split's bytes, and a few more in which its last record is likely to end.
    async fn read_split(&self, split: usize) -> Result<Vec<u8>> {
        let end = self.split_start(split + 1) + self.split_bytes as u64 / 32;
        self.framed.file.stored.read(self.split_start(split)..end).await
    }

    /// A split's transition, and its bytes if they had to be read.
    async fn transition(&self, split: usize) -> Result<(F::Transition, Option<Vec<u8>>)> {
        let cell = Arc::clone(self.transitions.lock().await.entry(split).or_default());
        let mut read = None;
        let work_out = async {
            let bytes = read.insert(self.read_split(split).await?);
            Result::<_>::Ok(
                self.framed.layout.transition(&bytes[..bytes.len().min(self.split_bytes)]),
            )
        };
        let transition = *cell.get_or_try_init(|| work_out).await?;
        Ok((transition, read))
    }

    async fn state_before(&self, split: usize) -> Result<F::State> {
        let mut states = self.states.lock().await;
        while states.len() <= split {
            let known = states.len() - 1;
            let state = F::apply(self.transition(known).await?.0, states[known]);
            states.push(state);
        }
        Ok(states[split])
    }

    async fn chunk(&self, split: usize) -> Result<Option<TextChunk>> {
        let FramedFile { file, layout, .. } = &*self.framed;
        let (transition, mut bytes) = match self.transition(split).await? {
            (transition, Some(bytes)) => (transition, bytes),
            (transition, None) => (transition, self.read_split(split).await?),
        };
        let state = self.state_before(split).await?;
        let offset = self.split_start(split);
        let length = bytes.len().min(self.split_bytes);
        let start = if split == 0 { Some(0) } else { first_start(layout, &bytes[..length], state) };
        let Some(start) = start else { return Ok(None) };
        let end = loop {
            let end = first_start(layout, &bytes[length..], F::apply(transition, state));
            let read = offset + bytes.len() as u64;
            if end.is_some() || read >= file.stored.size {
                break end;
            }
            let more = self.next_read(&bytes, offset, state).await?;
            bytes.append(&mut file.stored.read(read..read + more as u64).await?);
        };
        bytes.truncate(end.map_or(bytes.len(), |end| length + end));
        bytes.drain(..start);
        self.framed.chunk(bytes, offset + start as u64, end.is_none()).await.map(Some)
    }

    fn in_sequence(self: Arc<Self>) -> BoxStream<'static, Result<TextChunk>> {
        let start = Some((self.framed.file.reader(), Vec::new(), self.split_start(0)));
        stream::try_unfold((self, start), async |(chunks, progress)| {
            let Some((mut reader, mut bytes, offset)) = progress else { return Ok(None) };
            let FramedFile { file, layout, .. } = &*chunks.framed;
            if offset == chunks.split_start(0) {
                reader.fill(file, &mut bytes, layout.data_start()).await?;
                bytes.drain(..layout.data_start().min(bytes.len()));
            }
            reader.fill(file, &mut bytes, chunks.split_bytes).await?;
            let length = bytes.len().min(chunks.split_bytes);
            let at_record = F::State::default();
            let state = F::apply(layout.transition(&bytes[..length]), at_record);
            let end = loop {
                let end = first_start(layout, &bytes[length..], state);
                if end.is_some() || reader.is_done() {
                    break end.map(|end| length + end);
                }
                let wanted = bytes.len() + chunks.next_read(&bytes, offset, at_record).await?;
                reader.fill(file, &mut bytes, wanted).await?;
            };
            let progress = end.map(|end| (reader, bytes.split_off(end), offset + end as u64));
            let chunk = chunks.framed.chunk(bytes, offset, end.is_none()).await?;
            Ok(Some((chunk, (chunks, progress))))
        })
        .boxed()
    }

    /// How many more bytes to read when the last record of a split has not ended within `bytes`,
    /// which start at that split.
    async fn next_read(&self, bytes: &[u8], offset: u64, state: F::State) -> Result<usize> {
        let overhang = bytes.len().saturating_sub(self.split_bytes);
        if overhang <= MAX_RECORD_BYTES {
            return Ok(overhang.min(MAX_RECORD_BYTES - overhang) + self.split_bytes / 8 + 1);
        }
        let split = &bytes[..self.split_bytes];
        let start = self.framed.layout.record_starts(split, state).last().unwrap_or(0);
        Err(self.framed.locate(record_too_long().at(start), offset).await)
    }
}

impl<F: Framing> FramedFile<F> {
    async fn chunk(&self, bytes: Vec<u8>, offset: u64, is_last: bool) -> Result<TextChunk> {
        match String::from_utf8(bytes) {
            Ok(text) => {
                Ok(super::rejects::leave_out(TextChunk { text, offset, is_last }, &self.rejected))
            }
            Err(error) => Err(self.locate(not_utf8(error.utf8_error()), offset).await),
        }
    }

    /// Adds the line number to an error in the text at `offset`. This reads the file up to there.
    pub async fn locate(&self, error: ParseError, offset: u64) -> DataFusionError {
        match self.line_label(offset + error.position() as u64).await {
            Ok(label) => error.into_error(&label),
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
                state = F::apply(self.layout.transition(data), state);
            }
        }
        let line = self.file.line_label(lines);
        Ok(match F::RECORD {
            Some(noun) if records > 0 => format!("{line}, {noun} {records}"),
            _ => line,
        })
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

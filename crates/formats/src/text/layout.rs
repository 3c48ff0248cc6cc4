//! The trait that CSV and JSON implement for the shared reader of text files.

use std::fmt::Debug;
use std::future::ready;
use std::sync::Arc;

use datafusion::common::Result;

use super::batch::{Batch, Projection};
use super::chunks::{FramedFile, Framing, TextChunk};
use super::columns::Columns;
use super::file::Head;
use super::inference::InferredSchema;
use crate::error::ParseError;
use crate::options::ReadOptions;

/// How one file holds its records, and the means to parse them.
pub trait Layout: Framing + Debug + Clone {
    /// The format's name in a query plan.
    const FORMAT: &str;
    /// The lowest level of inference at which every row is read, whatever the sample shows.
    const READS_ALL_FROM: craton_types::Inference;

    /// The layout that the start of a file shows, or `None` if a longer head is needed.
    /// A head that is the whole file never gives `None`.
    fn detect(head: &Head<'_>, options: &ReadOptions) -> Result<Option<Self>, ParseError>;

    /// The file with any footer, such as a row of totals, left out if the options say so.
    fn without_footer(
        framed: Arc<FramedFile<Self>>,
        _: &ReadOptions,
    ) -> impl Future<Output = Result<Arc<FramedFile<Self>>>> + Send {
        ready(Ok(framed))
    }

    /// Fails if `chunk` ends in a footer that looks like a record but summarizes the others.
    fn check_footer(
        _: &Arc<FramedFile<Self>>,
        _: &TextChunk,
    ) -> impl Future<Output = Result<()>> + Send {
        ready(Ok(()))
    }

    /// Infers a schema from the records of `chunk`.
    fn infer(&self, chunk: &TextChunk) -> Result<InferredSchema, ParseError>;

    /// Finds any error in `chunk` that no choice of columns or types would avoid.
    fn check(&self, chunk: &TextChunk) -> Result<(), ParseError> {
        self.infer(chunk).map(drop)
    }

    /// Resolves ambiguous number and date formats from everything in `inferred`. Gives the layout
    /// that parses them, and updates the lexical forms in `inferred` to match.
    fn resolve(&self, inferred: &mut InferredSchema, options: &ReadOptions) -> Self;

    /// Warnings about the file as a whole, as opposed to one column.
    fn warnings(&self, _: &InferredSchema, _: &ReadOptions) -> Vec<String> {
        Vec::new()
    }

    /// Whether the file is one that the option `rejects` has written.
    fn lists_rejects(&self) -> bool {
        false
    }

    /// The columns of the table that `files` make together.
    fn columns(files: &[InferredFile<'_, Self>], options: &ReadOptions) -> Result<Columns>;

    /// Parses the records from `position` in `chunk` until `batch` is full, and gives the position
    /// to go on from, if any.
    fn decode(
        &self,
        chunk: &TextChunk,
        position: usize,
        projection: &Projection,
        batch: &mut Batch,
    ) -> Result<Option<usize>, ParseError>;
}

/// A file with its layout and its inferred schema.
pub struct InferredFile<'a, L> {
    pub name: &'a str,
    pub layout: &'a L,
    pub inferred: &'a InferredSchema,
}

//! What a text format supplies to the shared machinery.

use std::fmt::Debug;
use std::future::ready;
use std::sync::Arc;

use datafusion::common::Result;

use super::batch::{Batch, Projection};
use super::columns::Columns;
use super::file::Head;
use super::pieces::{Framed, Framing, Piece};
use super::survey::Survey;
use crate::error::ParseError;
use crate::options::ReadOptions;

/// How one file holds its records, and the means to parse them.
pub trait Layout: Framing + Debug + Clone {
    /// The format's name in a query plan.
    const FORMAT: &str;
    /// The least inference that has every row surveyed, whatever the sample shows.
    const WHOLE_FROM: crate::options::Inference;

    /// The layout that the start of a file shows, or `None` if a longer head is needed.
    /// A head that is the whole file never gives `None`.
    fn detect(head: &Head<'_>, options: &ReadOptions) -> Result<Option<Self>, ParseError>;

    /// The file without what closes it and is no record, if the options say to leave that out.
    fn without_footer(
        framed: Arc<Framed<Self>>,
        _: &ReadOptions,
    ) -> impl Future<Output = Result<Arc<Framed<Self>>>> + Send {
        ready(Ok(framed))
    }

    /// Fails if `piece` ends in what looks like a record, but is a summary of the others.
    fn check_footer(_: &Arc<Framed<Self>>, _: &Piece) -> impl Future<Output = Result<()>> + Send {
        ready(Ok(()))
    }

    /// Notes what the records of `piece` hold.
    fn survey(&self, piece: &Piece) -> Result<Survey, ParseError>;

    /// Finds any fault in `piece` that no choice of columns or types would avoid.
    fn check(&self, piece: &Piece) -> Result<(), ParseError> {
        self.survey(piece).map(drop)
    }

    /// The layout that reads the values as the file's `survey` shows them to be meant. The forms in
    /// the survey become what they are by that reading.
    fn settle(&self, survey: &mut Survey, options: &ReadOptions) -> Self;

    /// What to tell a query about the file, apart from its columns.
    fn notes(&self, _: &Survey, _: &ReadOptions) -> Vec<String> {
        Vec::new()
    }

    /// Whether the file is one that the option `rejects` has written.
    fn lists_rejects(&self) -> bool {
        false
    }

    /// The columns of the table that `files` make together.
    fn columns(files: &[Surveyed<'_, Self>], options: &ReadOptions) -> Result<Columns>;

    /// Parses the records from `position` in `piece` until `batch` is full, and gives the position
    /// to go on from, if any.
    fn decode(
        &self,
        piece: &Piece,
        position: usize,
        projection: &Projection,
        batch: &mut Batch,
    ) -> Result<Option<usize>, ParseError>;
}

/// A file, and what its sample holds.
pub struct Surveyed<'a, L> {
    pub name: &'a str,
    pub layout: &'a L,
    pub survey: &'a Survey,
}

//! Delimited text, as RFC 4180 describes it and as spreadsheets and people write it.

mod dates;
mod decode;
mod dialect;
mod fields;
mod framing;
mod geometry;
mod marks;
mod notation;
mod totals;

use std::sync::Arc;

use craton_functions::Crs;
use datafusion::common::Result;
use tokio::sync::OnceCell;

use self::dates::Spelling;
use self::fields::{Dialect, Fields};
use self::geometry::GeometryFields;
use self::notation::Notation;
use self::totals::TotalRow;
use super::batch::{Batch, Projection};
use super::columns::{Columns, Origin};
use super::fault::Fault;
use super::file::Head;
use super::layout::{Layout, Surveyed};
use super::pieces::{Framed, Piece};
use super::survey::Survey;
use crate::options::ReadOptions;

/// The layout of one file of delimited text.
#[derive(Debug, Clone)]
pub struct Csv {
    dialect: Dialect,
    notation: Notation,
    headers: Vec<Header>,
    /// The number of fields that every row must have: up to the last that has a heading.
    required_fields: usize,
    geometry: GeometryFields,
    data_start: usize,
    /// What the search for a row of totals found, once it has run. Absent if an option settles it.
    total_row: Option<Arc<OnceCell<Option<TotalRow>>>>,
}

#[derive(Debug, Clone)]
struct Header {
    /// Distinct within the file, and never empty.
    name: String,
    /// Whether the header row leaves the cell empty.
    is_blank: bool,
    /// Present if the column's text is not simply taken as it is written.
    reading: Option<Reading>,
}

/// What the first rows show a column of text to be.
#[derive(Debug, Clone)]
enum Reading {
    Dates(Spelling),
    /// Numbers, if the mark in some of them stands between thousands. That is for the user to say.
    Grouped(Notation),
}

impl Layout for Csv {
    const FORMAT: &str = "csv";
    const WHOLE_FROM: crate::Inference = crate::Inference::AllRows;

    fn detect(head: &Head<'_>, options: &ReadOptions) -> Result<Option<Self>, Fault> {
        dialect::detect(head, options)
    }

    async fn without_footer(
        framed: Arc<Framed<Self>>,
        options: &ReadOptions,
    ) -> Result<Arc<Framed<Self>>> {
        if options.skips_totals != Some(true) {
            return Ok(framed);
        }
        let rejected = TotalRow::find(&framed).await?.map(|row| row.range).into_iter().collect();
        Ok(Arc::new(Framed { file: framed.file.clone(), layout: framed.layout.clone(), rejected }))
    }

    async fn check_footer(framed: &Arc<Framed<Self>>, piece: &Piece) -> Result<()> {
        TotalRow::refuse(framed, piece).await
    }

    fn survey(&self, piece: &Piece) -> Result<Survey, Fault> {
        let mut survey = Survey::default();
        self.headers.iter().for_each(|header| _ = survey.index_of(&header.name, 0));
        let mut fields = Fields::new(&piece.text, 0, self.dialect);
        let (mut scratch, mut wkb, mut last_srid) = (String::new(), Vec::new(), None);
        while fields.start_row() {
            self.row(&mut fields, |fields, index| {
                let text = fields.field()?.text(&mut scratch);
                survey.seen[index].add(self.notation.value(text), text);
                wkb.clear();
                // A faulty geometry is an error only for a query that reads it.
                if self.geometry.text == Some(index)
                    && let Ok(srid) = craton_geometry::text::read(text, &mut wkb)
                {
                    survey.geometry_bytes += wkb.len() as u64;
                    if std::mem::replace(&mut last_srid, srid) != srid
                        && let Some(crs) = srid.and_then(|srid| Crs::from_srid(srid.into()))
                    {
                        survey.declare(&crs);
                    }
                }
                Ok(())
            })?;
            survey.rows += 1;
        }
        Ok(survey)
    }

    fn check(&self, piece: &Piece) -> Result<(), Fault> {
        let mut fields = Fields::new(&piece.text, 0, self.dialect);
        let (mut scratch, mut wkb) = (String::new(), Vec::new());
        while fields.start_row() {
            self.row(&mut fields, |fields, index| {
                let text = fields.field()?.text(&mut scratch);
                wkb.clear();
                match self.geometry {
                    _ if decode::is_missing(text, self.notation) => {}
                    GeometryFields { text: Some(field), .. } if field == index => {
                        _ = craton_geometry::text::read(text, &mut wkb)?
                    }
                    GeometryFields { text: None, point: Some(fields) }
                        if fields.contains(&index) =>
                    {
                        _ = decode::ordinate(text, self.notation)?
                    }
                    _ => {}
                }
                Ok(())
            })?;
        }
        Ok(())
    }

    fn columns(files: &[Surveyed<'_, Self>], options: &ReadOptions) -> Result<Columns> {
        let survey = Survey::of_all(files.iter().map(|file| &file.survey));
        let mut columns = Columns::named(&survey)?;
        // A column with neither heading nor values is an artefact of the spreadsheet.
        let mut is_kept: Vec<bool> = survey.seen.iter().map(|seen| !seen.is_empty()).collect();
        for (likely, header) in files.iter().flat_map(|f| f.layout.headers.iter().enumerate()) {
            if let Some(index) = survey.names.find(&header.name, likely) {
                is_kept[index] |= !header.is_blank;
            }
        }
        columns.list.retain(|column| matches!(column.origin, Origin::Named(i) if is_kept[i]));
        geometry::add(&mut columns, files, &survey, options)?;
        Ok(columns)
    }

    fn decode(
        &self,
        piece: &Piece,
        position: usize,
        projection: &Projection,
        batch: &mut Batch,
    ) -> Result<Option<usize>, Fault> {
        decode::rows(self, Fields::new(&piece.text, position, self.dialect), projection, batch)
    }
}

impl Csv {
    /// Consumes a row, checks its length, and gives the number of fields that were visited.
    /// `visit` is given each field's index, and must consume the field.
    #[inline]
    fn row<'a>(
        &self,
        fields: &mut Fields<'a>,
        mut visit: impl FnMut(&mut Fields<'a>, usize) -> Result<(), Fault>,
    ) -> Result<usize, Fault> {
        let row_start = fields.position();
        for (index, header) in self.headers.iter().enumerate() {
            let start = fields.position();
            visit(fields, index).map_err(|fault| fault.at(start).column(&header.name))?;
            if !fields.take_delimiter() {
                if index + 1 < self.required_fields {
                    return Err(self.wrong_length(index + 1).at(row_start));
                }
                return Ok(index + 1);
            }
        }
        // Delimiters may trail a row, as long as no value stands between them.
        let (mut count, mut has_surplus) = (self.headers.len(), false);
        loop {
            has_surplus |= !fields.field().map_err(|fault| fault.at(row_start))?.written.is_empty();
            count += 1;
            if !fields.take_delimiter() {
                break;
            }
        }
        if has_surplus {
            return Err(self.wrong_length(count).at(row_start));
        }
        Ok(self.headers.len())
    }

    #[cold]
    fn wrong_length(&self, found: usize) -> Fault {
        let (expected, delimiter) = (self.headers.len(), char::from(self.dialect.delimiter));
        Fault::new(format!("expected {expected} fields separated by {delimiter:?}, found {found}"))
            .help(
                "if the row is whole, set the delimiter or the lines above the header, \
                 as in read(..., delimiter => ';', skip => 2); to set bad rows aside, on_error => 'skip'",
            )
    }
}

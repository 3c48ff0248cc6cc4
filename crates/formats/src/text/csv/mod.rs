//! Delimited text, as RFC 4180 describes it and as spreadsheets and people write it.

mod column_format;
mod decode;
mod fields;
mod forms;
mod framing;
mod notation;
mod quotes;
mod separators;
mod sniffer;
mod totals;

use std::sync::Arc;

use datafusion::common::Result;
use tokio::sync::OnceCell;

use self::column_format::ColumnFormat;
use self::fields::{Dialect, Field, Fields};
use self::notation::Notation;
use self::quotes::QuoteStyle;
use self::totals::TotalRow;
use super::batch::{Batch, Projection};
use super::chunks::{FramedFile, TextChunk};
use super::columns::{ColumnBinding, Columns};
use super::file::Head;
use super::geometry::{self, GeometryFields, GeometryReader};
use super::inference::InferredSchema;
use super::layout::{InferredFile, Layout};
use super::profile::{ColumnProfile, Grouping, LexicalForm};
use crate::error::ParseError;
use crate::options::ReadOptions;
use crate::rejects;

pub use self::forms::form_of;
pub use self::quotes::{DELIMITERS, is_plain_heading};

/// The layout of one file of delimited text.
#[derive(Debug, Clone)]
pub struct Csv {
    dialect: Dialect,
    quotes: QuoteStyle,
    /// The file's columns. There is at least one.
    headers: Vec<Header>,
    /// The number of fields that every row must have: up to the last that has a heading.
    required_fields: usize,
    geometry: GeometryFields,
    crs_is_given: bool,
    data_start: usize,
    /// Whether the text was converted from a spreadsheet, so that only text cells are quoted.
    is_sheet: bool,
    /// Whether the column formats were resolved from only some of the rows.
    is_sampled: bool,
    /// The option `nullstr`.
    null_texts: Vec<String>,
    /// The result of the search for a row of totals, once it has run. `None` if the option `totals`
    /// makes the search needless.
    total_row: Option<Arc<OnceCell<Option<TotalRow>>>>,
}

#[derive(Debug, Clone)]
struct Header {
    /// Distinct within the file, and never empty.
    name: String,
    /// Whether the header row leaves the cell empty.
    is_blank: bool,
    /// Resolved first from the rows that were sniffed, and again after schema inference.
    column_format: ColumnFormat,
}

impl Layout for Csv {
    const FORMAT: &str = "csv";
    const READS_ALL_FROM: craton_types::Inference = craton_types::Inference::AllRows;

    fn detect(head: &Head<'_>, options: &ReadOptions) -> Result<Option<Self>, ParseError> {
        sniffer::detect(head, options)
    }

    async fn without_footer(
        framed: Arc<FramedFile<Self>>,
        options: &ReadOptions,
    ) -> Result<Arc<FramedFile<Self>>> {
        if options.skips_totals != Some(true) {
            return Ok(framed);
        }
        let rejected = TotalRow::find(&framed).await?.map(|row| row.range).into_iter().collect();
        Ok(Arc::new(FramedFile {
            file: framed.file.clone(),
            layout: framed.layout.clone(),
            rejected,
        }))
    }

    async fn check_footer(framed: &Arc<FramedFile<Self>>, chunk: &TextChunk) -> Result<()> {
        TotalRow::refuse(framed, chunk).await
    }

    fn infer(&self, chunk: &TextChunk) -> Result<InferredSchema, ParseError> {
        let mut inferred = InferredSchema::default();
        self.headers.iter().for_each(|header| _ = inferred.index_of(&header.name, 0));
        let mut geometries = GeometryReader::new(self.crs_is_given);
        inferred.rows = self.for_each_field(chunk, |field, text, index| {
            self.observe(field, text, index, &mut inferred.profiles[index]);
            if self.geometry.text == Some(index) {
                geometries.infer(text, &mut inferred);
            }
            Ok(())
        })?;
        Ok(inferred)
    }

    fn check(&self, chunk: &TextChunk) -> Result<(), ParseError> {
        let mut geometries = GeometryReader::new(self.crs_is_given);
        self.for_each_field(chunk, |field, text, index| {
            if decode::is_missing(text) {
                return Ok(());
            }
            if self.geometry.text == Some(index) {
                geometries.read(text)?;
            } else if self.geometry.text.is_none() && self.geometry.axis_of(index).is_some() {
                self.ordinate(field, text, index)?;
            }
            Ok(())
        })?;
        Ok(())
    }

    fn resolve(&self, inferred: &mut InferredSchema, options: &ReadOptions) -> Self {
        let mut resolved = Self { is_sampled: inferred.is_partial, ..self.clone() };
        self.headers.iter().for_each(|header| _ = inferred.index_of(&header.name, 0));
        resolved.resolve_formats(&mut inferred.profiles, options);
        resolved
    }

    fn lists_rejects(&self) -> bool {
        self.headers.iter().map(|header| &header.name).eq(rejects::HEADINGS)
    }

    fn columns(files: &[InferredFile<'_, Self>], options: &ReadOptions) -> Result<Columns> {
        let inferred = InferredSchema::of_all(files.iter().map(|file| file.inferred));
        let mut columns = Columns::named(&inferred)?;
        // A column with neither heading nor values is an artefact of the spreadsheet.
        let mut is_kept: Vec<bool> =
            inferred.profiles.iter().map(|profile| !profile.is_empty()).collect();
        for (likely, header) in files.iter().flat_map(|f| f.layout.headers.iter().enumerate()) {
            if let Some(index) = inferred.names.find(&header.name, likely) {
                is_kept[index] |= !header.is_blank;
            }
        }
        columns
            .list
            .retain(|column| matches!(column.binding, ColumnBinding::Named(i) if is_kept[i]));
        geometry::add(&mut columns, files, |csv| csv.geometry, &inferred, options)?;
        Ok(columns)
    }

    fn decode(
        &self,
        chunk: &TextChunk,
        position: usize,
        projection: &Projection,
        batch: &mut Batch,
    ) -> Result<Option<usize>, ParseError> {
        decode::rows(self, Fields::new(&chunk.text, position, self.dialect), projection, batch)
    }
}

impl Csv {
    /// Calls `visit` with each field of `chunk`, its text and its index. Gives the number of rows.
    #[inline]
    fn for_each_field(
        &self,
        chunk: &TextChunk,
        mut visit: impl FnMut(Field<'_>, &str, usize) -> Result<(), ParseError>,
    ) -> Result<u64, ParseError> {
        let mut fields = Fields::new(&chunk.text, 0, self.dialect);
        let mut scratch = String::new();
        let mut rows = 0;
        while fields.start_row() {
            self.row(&mut fields, |fields, index| {
                let field = self.field(fields)?;
                visit(field, field.text(&mut scratch), index)
            })?;
            rows += 1;
        }
        Ok(rows)
    }

    /// Consumes a field. One that the option `nullstr` names is given as a blank one.
    #[inline]
    fn field<'a>(&self, fields: &mut Fields<'a>) -> Result<Field<'a>, ParseError> {
        let field = fields.field()?;
        let is_null = self.null_texts.iter().any(|null| null == field.written);
        Ok(if is_null { Field::BLANK } else { field })
    }

    /// The decimal mark and thousands separator, which all the file's columns share.
    fn notation(&self) -> Notation {
        Notation { is_accounting: false, ..self.headers[0].column_format.notation }
    }

    /// Adds `text`, the contents of the `field` with this index, to that column's `profile`.
    #[inline]
    fn observe(&self, field: Field<'_>, text: &str, index: usize, profile: &mut ColumnProfile) {
        if profile.usual_form() == Some(LexicalForm::Word) && self.geometry.axis_of(index).is_none()
        {
            return profile.add(LexicalForm::Word, text);
        }
        let Some(mut form) = form_of(text) else { return };
        if !field.is_quoted {
            profile.has_bare |= form.is_typed();
        } else if form.is_typed() && !profile.has_quoted {
            profile.has_quoted = self.shows_text(text, index);
        }
        match &mut form {
            LexicalForm::Number(number) if self.is_sheet && !field.is_quoted => {
                number.decimal = None;
                number.grouping = Grouping::Impossible;
            }
            LexicalForm::Number(_) | LexicalForm::Missing | LexicalForm::ErrorCell => {}
            _ if self.geometry.axis_of(index).is_some() && geometry::is_coordinate(text) => {
                form = LexicalForm::Degrees;
            }
            _ => {}
        }
        profile.add(form, text);
    }

    /// Whether the quotes around `text`, which looks like a number, boolean or date, show that it
    /// is text.
    fn shows_text(&self, text: &str, index: usize) -> bool {
        let text = text.trim_ascii();
        if self.is_sheet {
            // As numbers, `1.1` and `1.10` would be one value.
            let printed = match text.parse::<i64>() {
                Ok(integer) => Some(integer.to_string()),
                Err(_) => {
                    text.parse::<f64>().ok().filter(|it| it.is_finite()).map(|it| it.to_string())
                }
            };
            return self.geometry.axis_of(index).is_none() && printed.is_some_and(|it| it != text);
        }
        // Every program quotes a value that contains a delimiter, and some quote one that contains
        // a space.
        let is_special =
            |byte: u8| byte == b' ' || byte == self.dialect.delimiter || DELIMITERS.contains(&byte);
        self.quotes.has_signature || !text.bytes().any(is_special)
    }

    /// Consumes a row, checks its length, and gives the number of fields that were visited.
    /// `visit` is given each field's index, and must consume the field.
    #[inline]
    fn row<'a>(
        &self,
        fields: &mut Fields<'a>,
        mut visit: impl FnMut(&mut Fields<'a>, usize) -> Result<(), ParseError>,
    ) -> Result<usize, ParseError> {
        let row_start = fields.position();
        for (index, header) in self.headers.iter().enumerate() {
            let start = fields.position();
            visit(fields, index).map_err(|error| error.at(start).column(&header.name))?;
            if !fields.take_delimiter() {
                if index + 1 < self.required_fields {
                    return Err(self.wrong_length(index + 1).at(row_start));
                }
                return Ok(index + 1);
            }
        }
        // Delimiters may trail a row, as long as no value stands between them.
        let mut count = self.headers.len();
        let mut has_surplus = false;
        loop {
            has_surplus |= !fields.field().map_err(|error| error.at(row_start))?.written.is_empty();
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
    fn wrong_length(&self, found: usize) -> ParseError {
        let expected = self.headers.len();
        let delimiter = char::from(self.dialect.delimiter);
        ParseError::new(format!("expected {expected} fields separated by {delimiter:?}, found {found}"))
            .help(
                "if the row is whole, set the delimiter or the lines above the header, \
                 as in read(..., delimiter => ';', skip => 2); to set bad rows aside, on_error => 'skip'",
            )
    }
}

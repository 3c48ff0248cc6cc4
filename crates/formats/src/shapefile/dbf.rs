//! The table of a Shapefile: rows of fixed width, whose values are all text.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use craton_storage::{BlockingFile, StoredFile};
use datafusion::arrow::array::{
    ArrayRef, BooleanArray, Date32Array, Float64Array, Int64Array, StringViewBuilder,
};
use datafusion::arrow::compute::kernels::cast_utils::Parser;
use datafusion::arrow::datatypes::{DataType, Date32Type};
use datafusion::common::Result;
use datafusion::error::DataFusionError;

use super::ZEROS;
use super::codes::{DBF_BLOCK_BYTES, DBF_END_OF_FIELDS};
use crate::code_page::CodePage;
use crate::columns::{BATCH_BYTES, FileColumn};
use crate::error::{ParseError, excerpt};
use crate::names::free_name;

const ENCODING_HELP: &str = "name its encoding, as in read(..., encoding => 'windows-1252')";

#[derive(Debug)]
pub(super) struct Dbf {
    file: Arc<StoredFile>,
    pub rows: u64,
    pub row_bytes: usize,
    first_row: u64,
    fields: Vec<DbfField>,
    /// The encoding, or `None` if it is unsupported, so that only ASCII can be read.
    code_page: Option<CodePage>,
    /// Whether the file or the user has named the code page.
    is_declared: bool,
}

#[derive(Debug)]
struct DbfField {
    name: String,
    /// The field's bytes within a row.
    byte_range: Range<usize>,
    /// `None` for a memo or a binary type.
    data_type: Option<DataType>,
}

impl Dbf {
    /// Reads the header. With `checks_all_rows`, a column whose values do not fit its declared type
    /// gets a wider one.
    pub fn open(
        file: Arc<StoredFile>,
        asked: Option<CodePage>,
        cpg: Option<&str>,
        checks_all_rows: bool,
    ) -> Result<Self> {
        let mut input = BlockingFile::open(&file)?;
        let header = input.read_range(0..DBF_BLOCK_BYTES as u64)?;
        let number = |byte_range: Range<usize>| {
            header[byte_range].iter().rfold(0, |sum, byte| sum << 8 | u64::from(*byte))
        };
        let rows = number(4..8);
        let first_row = number(8..10);
        let row_bytes = number(10..12) as usize;
        let descriptions = input.read_range(DBF_BLOCK_BYTES as u64..first_row)?;
        let declared = match (asked, cpg, header[29]) {
            (Some(asked), ..) => Some(Some(asked)),
            (None, Some(name), _) => Some(CodePage::named(name)),
            (None, None, 0) => None,
            (None, None, language) => Some(CodePage::of_language(language)),
        };
        let mut dbf = Self {
            file,
            rows,
            row_bytes,
            first_row,
            fields: Vec::new(),
            code_page: declared.unwrap_or(Some(CodePage::DEFAULT)),
            is_declared: declared.is_some(),
        };
        let mut buffer = String::new();
        // Each row starts with a deletion flag.
        let mut end = 1;
        for about in descriptions
            .as_chunks::<DBF_BLOCK_BYTES>()
            .0
            .iter()
            .take_while(|about| about[0] != DBF_END_OF_FIELDS)
        {
            // Zeros may pad the field descriptors, or replace their terminator.
            if *about == [0; DBF_BLOCK_BYTES] && end == row_bytes {
                break;
            }
            let name = dbf.text(&about[..11], &mut buffer);
            let name = name.ok_or_else(|| dbf.unreadable_text("a column's name"))?;
            let is_taken = |name: &str| {
                name.eq_ignore_ascii_case("geometry")
                    || dbf.fields.iter().any(|field| field.name == name)
            };
            let data_type = match (about[11], about[17]) {
                (b'C', _) => Some(DataType::Utf8View),
                (b'N' | b'F', 0) => Some(DataType::Int64),
                (b'N' | b'F', _) => Some(DataType::Float64),
                (b'D', _) => Some(DataType::Date32),
                (b'L', _) => Some(DataType::Boolean),
                _ => None,
            };
            let field = DbfField {
                name: free_name(&name, is_taken),
                byte_range: end..end + usize::from(about[16]),
                data_type,
            };
            end = field.byte_range.end;
            dbf.fields.push(field);
        }
        if end > row_bytes || first_row + rows * row_bytes as u64 > dbf.file.size {
            return Err(dbf.file.error("it is cut off or damaged"));
        }
        dbf.check_tail(&mut input)?;
        if checks_all_rows {
            dbf.widen()?;
        }
        Ok(dbf)
    }

    /// Refuses a file whose last row is zeros, or runs into zeros where its end-of-file marker
    /// should be.
    fn check_tail(&self, input: &mut BlockingFile) -> Result<()> {
        let Some(last) = self.rows.checked_sub(1) else { return Ok(()) };
        let end = self.first_row + self.rows * self.row_bytes as u64;
        let tail = input.read_range(end - self.row_bytes as u64..self.file.size.min(end + 1))?;
        let has_lost_mark = self.file.size == end + 1 && tail.ends_with(&[0, 0]);
        if has_lost_mark || self.is_zeros(&tail) {
            return Err(self.file.error(format!("row {}: {ZEROS}", last + 1)));
        }
        Ok(())
    }

    /// Whether the row at the start of `bytes` is all zeros. Some writers use a zero as the flag of
    /// a live row, and others pad with zeros, so neither alone is damage.
    #[inline]
    fn is_zeros(&self, bytes: &[u8]) -> bool {
        self.row_bytes > 1 && bytes[..self.row_bytes].iter().all(|byte| *byte == 0)
    }

    fn widen(&mut self) -> Result<()> {
        let step = BATCH_BYTES / self.row_bytes;
        for field in 0..self.fields.len() {
            while let Some(narrow) =
                self.fields[field].data_type.clone().filter(|it| *it != DataType::Utf8View)
            {
                let mut fits = true;
                for start in (0..self.rows).step_by(step) {
                    let rows = start..self.rows.min(start + step as u64);
                    let table = self.read(rows.clone())?;
                    let live: Vec<u64> = rows.filter(|row| !table.is_deleted(*row)).collect();
                    fits = fits && table.column(field, &live).is_ok();
                }
                if fits {
                    break;
                }
                self.fields[field].data_type = Some(if narrow == DataType::Int64 {
                    DataType::Float64
                } else {
                    DataType::Utf8View
                });
            }
        }
        Ok(())
    }

    pub fn columns(&self) -> impl Iterator<Item = FileColumn> {
        self.fields.iter().map(|field| {
            FileColumn::plain(&field.name, field.data_type.clone().unwrap_or(DataType::Utf8View))
        })
    }

    pub fn read(&self, rows: Range<u64>) -> Result<Rows<'_>> {
        let position = |row: u64| self.first_row + row * self.row_bytes as u64;
        let bytes =
            BlockingFile::open(&self.file)?.read_range(position(rows.start)..position(rows.end))?;
        if let Some(row) = bytes.chunks(self.row_bytes).position(|row| self.is_zeros(row)) {
            return Err(self.file.error(format!("row {}: {ZEROS}", rows.start + row as u64 + 1)));
        }
        Ok(Rows { dbf: self, first: rows.start, bytes })
    }

    /// A value without its padding, unless it is not in the table's encoding.
    #[inline]
    fn text<'a>(&self, cell: &'a [u8], buffer: &'a mut String) -> Option<Cow<'a, str>> {
        let value = unpadded(cell);
        if let Ok(text) = str::from_utf8(value)
            && (self.code_page == Some(CodePage::DEFAULT) || text.is_ascii())
        {
            return Some(text.into());
        }
        // Writers truncate a long value at the field's width, or a byte before it, even in the
        // middle of a character. Where no encoding is declared, such bytes may instead be letters
        // of another encoding.
        let may_be_cut = self.is_declared && value.len() + 1 >= cell.len();
        self.code_page?.decode(value, may_be_cut, buffer)
    }

    fn unreadable_text(&self, subject: &str) -> DataFusionError {
        let cause = match self.code_page {
            Some(code_page) => format!("is not valid {code_page}"),
            None => "is in a code page that cannot be read".to_owned(),
        };
        self.file.error(format!("{subject} {cause}\nhelp: {ENCODING_HELP}"))
    }
}

#[inline]
fn unpadded(cell: &[u8]) -> &[u8] {
    let mut value = &cell[..memchr::memchr(0, cell).unwrap_or(cell.len())];
    // Most of a wide field is padding.
    while let Some(rest) = value.strip_suffix(&[b' '; 16]) {
        value = rest;
    }
    while let Some(rest) = value.strip_suffix(b" ") {
        value = rest;
    }
    value
}

/// Some rows, as they are stored.
pub(super) struct Rows<'a> {
    dbf: &'a Dbf,
    first: u64,
    bytes: Vec<u8>,
}

impl Rows<'_> {
    fn row(&self, row: u64) -> &[u8] {
        &self.bytes[(row - self.first) as usize * self.dbf.row_bytes..]
    }

    pub fn is_deleted(&self, row: u64) -> bool {
        self.row(row)[0] == b'*'
    }

    pub fn column(&self, field: usize, rows: &[u64]) -> Result<ArrayRef> {
        const EXACT_DIGITS: usize = 15;
        let field = &self.dbf.fields[field];
        let text = |value| str::from_utf8(value).ok();
        Ok(match &field.data_type {
            Some(DataType::Int64) => {
                Arc::new(self.parsed::<_, Int64Array>(field, rows, |value| {
                    text(value)?.parse::<i64>().ok()
                })?)
            }
            Some(DataType::Float64) => {
                Arc::new(self.parsed::<_, Float64Array>(field, rows, |value| {
                    let number: f64 = fast_float2::parse(value).ok()?;
                    let is_long_integer =
                        value.len() > EXACT_DIGITS && value[1..].iter().all(u8::is_ascii_digit);
                    (!is_long_integer || format!("{number:.0}").as_bytes() == value)
                        .then_some(number)
                })?)
            }
            Some(DataType::Date32) => {
                Arc::new(self.parsed::<_, Date32Array>(field, rows, |value| {
                    Date32Type::parse(text(value)?)
                })?)
            }
            Some(DataType::Boolean) => {
                Arc::new(self.parsed::<_, BooleanArray>(field, rows, |value| match value {
                    b"T" | b"t" | b"Y" | b"y" => Some(true),
                    b"F" | b"f" | b"N" | b"n" => Some(false),
                    _ => None,
                })?)
            }
            Some(_) => {
                let mut column = StringViewBuilder::with_capacity(rows.len());
                let mut buffer = String::new();
                for row in rows {
                    let unreadable = || {
                        self.dbf.unreadable_text(&format!(
                            "row {}, column {}: the text",
                            row + 1,
                            field.name
                        ))
                    };
                    let text = self
                        .dbf
                        .text(&self.row(*row)[field.byte_range.clone()], &mut buffer)
                        .ok_or_else(unreadable)?;
                    column.append_option(Some(text).filter(|text| !text.is_empty()));
                }
                Arc::new(column.finish())
            }
            None => {
                let name = &field.name;
                return Err(self.dbf.file.error(format!("column {name} is a memo or binary, which cannot be read\nhelp: select the others")));
            }
        })
    }

    #[inline]
    fn parsed<'a, T, A: From<Vec<Option<T>>>>(
        &'a self,
        field: &DbfField,
        rows: &[u64],
        parse: impl Fn(&'a [u8]) -> Option<T>,
    ) -> Result<A> {
        let mut values = Vec::with_capacity(rows.len());
        for row in rows {
            let value = unpadded(&self.row(*row)[field.byte_range.clone()]).trim_ascii_start();
            let parsed = parse(value);
            // Blanks, stars, a question mark and a date of zeros all stand for NULL.
            if parsed.is_none() && !value.iter().all(|byte| b"*?0".contains(byte)) {
                let cause = format!(
                    "found {}, which does not fit the column's type",
                    excerpt(&String::from_utf8_lossy(value))
                );
                return Err(ParseError::mismatch(cause).column(&field.name).into_error(&format!(
                    "{} row {}",
                    self.dbf.file.name,
                    row + 1
                )));
            }
            values.push(parsed);
        }
        Ok(values.into())
    }
}

//! The sheets and cells of an Excel or OpenDocument workbook, which `calamine` reads.

use std::fmt::Display;
use std::io::{self, BufReader, Seek};
use std::sync::Arc;

use calamine::{Data, DataRef, Ods, Reader, SheetType, SheetVisible, Sheets, Xls, Xlsb, Xlsx};
use craton_storage::{BlockingFile, Format, StoredFile, choice_needed, copy_zip_members};
use craton_types::Warnings;
use datafusion::common::{DataFusionError, Result};

/// The names of sheets that describe the others, in lower case and without spaces.
const NOTES: [&str; 5] = ["readme", "notes", "about", "info", "metadata"];

type Input = BufReader<BlockingFile>;

/// A cell that is not blank. Its value is empty only if it has a formula whose result was not
/// saved.
pub struct Cell {
    pub row: u32,
    pub column: u32,
    pub value: Data,
}

impl Cell {
    /// The cell's reference, such as `B7`.
    pub fn name(&self) -> String {
        let digits = std::iter::successors(Some(self.column), |rest| (rest / 26).checked_sub(1));
        let mut letters: Vec<char> =
            digits.map(|rest| char::from(b'A' + (rest % 26) as u8)).collect();
        letters.reverse();
        format!("{}{}", String::from_iter(letters), u64::from(self.row) + 1)
    }
}

#[derive(PartialEq)]
enum Content {
    Nothing,
    Notes,
    Table,
}

pub struct Workbook {
    stored: Arc<StoredFile>,
    sheets: Sheets<Input>,
}

fn damaged(stored: &StoredFile, cause: impl Display) -> DataFusionError {
    let cause = cause.to_string();
    if cause.contains("password") {
        return stored.error("it is protected by a password\nhelp: save a copy without one");
    }
    stored.error(format!("it is cut off or damaged ({})", cause.replace(char::is_control, " ")))
}

/// The names in an archive, once every member has matched its checksum. `calamine` does not check
/// them, since it stops reading a member before its end.
fn checked_members(input: &mut Input, size: u64) -> io::Result<Vec<String>> {
    let mut names = Vec::new();
    copy_zip_members(input, size, |name| {
        names.push(name.unwrap_or_default().display().to_string());
        Ok(io::sink())
    })?;
    Ok(names)
}

impl Workbook {
    /// Opens a workbook. Its kind is taken from its first bytes, since programs often use the wrong
    /// extension.
    pub fn open(stored: &Arc<StoredFile>) -> Result<Self> {
        let mut file = BlockingFile::open(stored)?;
        let start = file.read_range(0..stored.size.min(2))?;
        let mut input = file.buffered();
        let sheets = match start[..] {
            [b'P', b'K'] => {
                let names = checked_members(&mut input, stored.size);
                let names = names.map_err(|cause| damaged(stored, cause))?;
                let has = |member: &str| names.iter().any(|name| name.ends_with(member));
                input.rewind()?;
                if has("mimetype") {
                    Ods::new(input).map(Sheets::Ods).map_err(calamine::Error::Ods)
                } else if has("workbook.bin") {
                    Xlsb::new(input).map(Sheets::Xlsb).map_err(calamine::Error::Xlsb)
                } else {
                    Xlsx::new(input).map(Sheets::Xlsx).map_err(calamine::Error::Xlsx)
                }
            }
            // A workbook with a password is kept in the old kind of container.
            [0xd0, 0xcf] => match Xlsx::new(BlockingFile::open(stored)?.buffered()) {
                Err(locked @ calamine::XlsxError::Password) => Err(locked.into()),
                _ => Xls::new(input).map(Sheets::Xls).map_err(calamine::Error::Xls),
            },
            _ => {
                return Err(stored.error(
                    "it is no workbook\nhelp: if it is delimited text, use read(..., format => 'csv')",
                ));
            }
        };
        Ok(Self {
            sheets: sheets.map_err(|cause| damaged(stored, cause))?,
            stored: Arc::clone(stored),
        })
    }

    /// The sheet that was `asked` for, or else the only one that holds a table.
    pub fn choose(&mut self, asked: Option<&str>, warnings: &Warnings) -> Result<String> {
        let sheets = self.sheets.sheets_metadata().iter();
        let sheets: Vec<_> = sheets.filter(|it| it.typ == SheetType::WorkSheet).cloned().collect();
        let names = || sheets.iter().map(|sheet| sheet.name.clone());
        if let Some(asked) = asked {
            let found = names().find(|name| name.to_lowercase() == asked.to_lowercase());
            // A layer that equals the file's stem has selected the file from an archive, and names
            // no sheet.
            if found.is_some() || asked != Format::stem(&self.stored.file_name) {
                return found.ok_or_else(|| {
                    choice_needed(&self.stored.name, names().collect(), Some(asked))
                });
            }
        }
        let mut tables = Vec::new();
        let mut others = Vec::new();
        for sheet in &sheets {
            match self.content(&sheet.name)? {
                Content::Nothing => {}
                Content::Table if sheet.visible == SheetVisible::Visible => {
                    tables.push(sheet.name.clone())
                }
                _ => others.push(sheet.name.clone()),
            }
        }
        if tables.is_empty() {
            tables = std::mem::take(&mut others);
        }
        if tables.len() > 1 {
            return Err(choice_needed(&self.stored.name, [tables, others].concat(), None));
        }
        let table =
            tables.pop().ok_or_else(|| self.stored.error("no sheet of it has any cells"))?;
        if let Some(other) = others.first() {
            warnings.push(format!(
                "{}: the sheet {table} is read, and not those that are hidden or hold notes: {}\n\
                 help: to choose a sheet, use read(..., layer => '{other}') or --layer",
                self.stored.name,
                others.join(", ")
            ));
        }
        Ok(table)
    }

    /// Classifies a sheet by its first cells. Notes are one column of text that starts with a
    /// sentence.
    fn content(&mut self, sheet: &str) -> Result<Content> {
        let mut cells = Vec::new();
        self.each_cell(sheet, |cell| {
            cells.push(cell);
            Ok(cells.len() < 100)
        })?;
        let Some(first) = cells.first() else { return Ok(Content::Nothing) };
        let is_prose = first.value.to_string().split_whitespace().count() > 2
            || NOTES.contains(&sheet.to_lowercase().replace(' ', "").as_str());
        let is_line =
            |cell: &Cell| cell.column == first.column && matches!(cell.value, Data::String(_));
        Ok(if is_prose && cells.iter().all(is_line) { Content::Notes } else { Content::Table })
    }

    /// Visits the cells of `sheet` in the order of its rows, for as long as `visit` gives true.
    pub fn each_cell(
        &mut self,
        sheet: &str,
        mut visit: impl FnMut(Cell) -> Result<bool>,
    ) -> Result<()> {
        let stored = &self.stored;
        let is_blank =
            |value: &Data| matches!(value, Data::String(text) if text.trim_ascii().is_empty());
        // Only XLSX can be streamed. The other kinds load the whole sheet.
        if let Sheets::Xlsx(workbook) = &mut self.sheets {
            let mut cells =
                workbook.worksheet_cells_reader(sheet).map_err(|it| damaged(stored, it))?;
            while let Some(cell) =
                cells.next_cell_with_formula_metadata().map_err(|it| damaged(stored, it))?
            {
                if cell.value == DataRef::Empty && cell.formula.is_none() {
                    continue;
                }
                let (row, column) = cell.pos;
                let value = Data::from(cell.value);
                if !is_blank(&value) && !visit(Cell { row, column, value })? {
                    break;
                }
            }
            return Ok(());
        }
        let range = self.sheets.worksheet_range(sheet).map_err(|it| damaged(stored, it))?;
        let (top, left) = range.start().unwrap_or_default();
        for (row, column, value) in range.used_cells().filter(|(.., value)| !is_blank(value)) {
            let row = top + row as u32;
            let column = left + column as u32;
            if !visit(Cell { row, column, value: value.clone() })? {
                break;
            }
        }
        Ok(())
    }
}

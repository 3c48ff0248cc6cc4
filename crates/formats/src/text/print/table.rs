//! Rows as aligned columns, or as a list of fields each where the columns would not fit.

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::util::display::{ArrayFormatter, FormatOptions};
use datafusion::common::Result;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

/// Column widths are measured on this many rows. Later rows are printed as they come, and may
/// overflow.
const MEASURED_ROWS: usize = 1000;
/// Fewer rows are measured if they have more bytes than this.
const MEASURED_BYTES: usize = 16 << 20;
/// The most that a cell is padded to, so that one long value does not widen every row.
const MAX_PADDED_WIDTH: usize = 200;

pub(super) struct TablePrinter {
    max_cell_width: usize,
    max_line_width: usize,
    /// The names of the columns, once it is known that they do not fit on a line.
    listed_names: Option<Vec<String>>,
    printed: usize,
    /// For each column, its width and whether it is aligned to the right.
    columns: Vec<(usize, bool)>,
    /// The header and first rows, until they are printed.
    held: Vec<Vec<String>>,
    rows: usize,
    /// The length of all the cells so far.
    bytes: usize,
}

impl TablePrinter {
    pub fn new(max_cell_width: Option<usize>, max_line_width: Option<usize>) -> Self {
        Self {
            max_cell_width: max_cell_width.unwrap_or(usize::MAX),
            max_line_width: max_line_width.unwrap_or(usize::MAX),
            listed_names: None,
            printed: 0,
            columns: Vec::new(),
            held: Vec::new(),
            rows: 0,
            bytes: 0,
        }
    }

    pub fn print(&mut self, batch: &RecordBatch, out: &mut Vec<u8>) -> Result<()> {
        let fields = batch.schema_ref().fields();
        if self.columns.is_empty() {
            self.columns = fields.iter().map(|field| (0, field.data_type().is_numeric())).collect();
            self.hold(fields.iter().map(|field| field.name().clone()).collect());
            // The output of EXPLAIN is useless when truncated.
            if fields.first().is_some_and(|field| field.name() == "plan_type") {
                self.max_cell_width = usize::MAX;
                self.max_line_width = usize::MAX;
            }
        }
        let options = FormatOptions::new().with_null("NULL");
        let formatters =
            batch.columns().iter().map(|column| ArrayFormatter::try_new(column, &options));
        let formatters = formatters.collect::<Result<Vec<_>, _>>()?;
        for row in 0..batch.num_rows() {
            let cells = formatters.iter().map(|formatter| formatter.value(row).try_to_string());
            let cells = cells.collect::<Result<Vec<_>, _>>()?;
            self.rows += 1;
            self.bytes += cells.iter().map(String::len).sum::<usize>();
            if self.rows == 1 || (self.rows <= MEASURED_ROWS && self.bytes <= MEASURED_BYTES) {
                self.hold(cells);
            } else {
                self.release(out);
                self.print_row(&cells, out);
            }
        }
        Ok(())
    }

    pub fn finish(mut self, out: &mut Vec<u8>) {
        self.release(out);
        let unit = if self.rows == 1 { "row" } else { "rows" };
        out.extend_from_slice(format!("({} {unit})\n", self.rows).as_bytes());
    }

    fn hold(&mut self, cells: Vec<String>) {
        for ((width, _), cell) in self.columns.iter_mut().zip(&cells) {
            let widest = lines(cell, self.max_cell_width).map(|line| line.width()).max();
            *width = widest.unwrap_or(0).min(MAX_PADDED_WIDTH).max(*width);
        }
        self.held.push(cells);
    }

    fn release(&mut self, out: &mut Vec<u8>) {
        let line_width: usize = self.columns.iter().map(|(width, _)| width + 3).sum();
        if self.held.len() > 1 && self.columns.len() > 1 && line_width - 2 > self.max_line_width {
            let names = self.held.remove(0);
            let cut =
                |name: &String| lines(name, self.max_line_width / 3).next().unwrap_or_default();
            self.listed_names = Some(names.iter().map(cut).collect());
        }
        for (index, cells) in std::mem::take(&mut self.held).iter().enumerate() {
            self.print_row(cells, out);
            if index == 0 && self.listed_names.is_none() {
                let rules: Vec<String> =
                    self.columns.iter().map(|(width, _)| "─".repeat(width + 2)).collect();
                out.extend_from_slice(format!("{}\n", rules.join("┼")).as_bytes());
            }
        }
    }

    /// Prints a row with a line for each column.
    fn list_row(&self, names: &[String], cells: &[String], out: &mut Vec<u8>) {
        let name_width = names.iter().map(|name| name.width()).max().unwrap_or(0);
        let room = self.max_line_width.saturating_sub(name_width + 5).max(8);
        out.extend_from_slice(format!("── row {} ──\n", self.printed).as_bytes());
        for (name, cell) in names.iter().zip(cells) {
            let mut label = name.as_str();
            for line in lines(cell, room).chain(cell.is_empty().then(String::new)) {
                let padding = " ".repeat(name_width - label.width());
                out.extend_from_slice(format!(" {label}{padding} │ {line}\n").as_bytes());
                label = "";
            }
        }
    }

    fn print_row(&mut self, cells: &[String], out: &mut Vec<u8>) {
        self.printed += 1;
        if let Some(names) = &self.listed_names {
            return self.list_row(names, cells, out);
        }
        let cells: Vec<Vec<String>> =
            cells.iter().map(|cell| lines(cell, self.max_cell_width).collect()).collect();
        for line in 0..cells.iter().map(Vec::len).max().unwrap_or(0).max(1) {
            let pad = |(cell, (width, is_right)): (&Vec<String>, &(usize, bool))| {
                let text = cell.get(line).map_or("", String::as_str);
                let padding = " ".repeat(width.saturating_sub(text.width()));
                if *is_right { padding + text } else { text.to_owned() + &padding }
            };
            let padded: Vec<String> = cells.iter().zip(&self.columns).map(pad).collect();
            out.extend_from_slice(format!(" {}\n", padded.join(" │ ").trim_end()).as_bytes());
        }
    }
}

/// A cell's lines, cut to `max_width`. Control characters are escaped, so data cannot steer a
/// terminal.
fn lines(cell: &str, max_width: usize) -> impl Iterator<Item = String> {
    cell.lines().map(move |line| {
        let mut shown = String::new();
        let mut width = 0;
        for character in line.chars() {
            if width >= max_width {
                shown.pop();
                shown.push('…');
                break;
            }
            if character.is_control() {
                shown.extend(character.escape_default())
            } else {
                shown.push(character)
            }
            width += character.width().unwrap_or(2);
        }
        shown
    })
}

//! `craton sql`.

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::time::Instant;

use clap::{ArgGroup, Args, ValueEnum};
use craton::{Session, Statement, TextFormat};

use crate::console::{self, Console};
use crate::error::CommandError;
use crate::file_options::{WriteFlags, parse_assignment};

/// On a terminal a table's cells are cut to this width, since one polygon can fill a screen.
const TERMINAL_CELL_WIDTH: usize = 60;

#[derive(Args)]
#[command(group = ArgGroup::new("input").required(true))]
#[command(mut_arg("write", |write| write.requires("output")))]
pub struct SqlCommand {
    /// One or more statements, separated by semicolons
    #[arg(group = "input", allow_hyphen_values = true)]
    query: Option<String>,

    /// Read the statements from a file, or from standard input if it is -
    #[arg(short, long, group = "input")]
    file: Option<PathBuf>,

    /// Give the parameter $NAME this text. It is never read as SQL
    #[arg(long, value_name = "NAME=VALUE", value_parser = parse_assignment)]
    param: Vec<(String, String)>,

    /// How to print results
    #[arg(long, value_enum, default_value_t = Format::Table, ignore_case = true)]
    format: Format,

    /// Write the last statement's result to this file or folder, whose extension picks the format, or to - for standard output
    #[arg(short, long, value_name = "PATH", conflicts_with = "format")]
    output: Option<String>,

    #[command(flatten)]
    write: WriteFlags,

    /// Print each statement's time on standard error
    #[arg(long)]
    timing: bool,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Format {
    Table,
    Csv,
    Json,
    Jsonl,
    Geojson,
}

impl Format {
    /// The format for standard output: on a terminal, a table's long cells are cut.
    pub fn for_stdout(self) -> TextFormat {
        self.with_cell_width(io::stdout().is_terminal().then_some(TERMINAL_CELL_WIDTH))
    }

    /// A table's cells are cut to `max_cell_width`, and its lines fit any terminal that it goes to.
    pub fn with_cell_width(self, max_cell_width: Option<usize>) -> TextFormat {
        match self {
            Self::Table => {
                let size = ::console::Term::stdout().size_checked();
                TextFormat::Table {
                    max_cell_width,
                    max_line_width: size.map(|(_, columns)| columns.into()),
                }
            }
            Self::Csv => TextFormat::Csv,
            Self::Json => TextFormat::Json,
            Self::Jsonl => TextFormat::JsonLines,
            Self::Geojson => TextFormat::GeoJson,
        }
    }
}

impl SqlCommand {
    pub async fn run(self, session: Session, mut console: Console) -> Result<(), CommandError> {
        let script = match &self.file {
            Some(path) => read_script(path)?,
            None => self.query.unwrap_or_default(),
        };
        let format = self.format.for_stdout();
        let values = self.param.into_iter().map(|(name, text)| (name, text.into())).collect();
        let mut statements = Statement::parse_all(&script)?.into_iter().peekable();
        while let Some(statement) = statements.next() {
            let start = Instant::now();
            let is_last = statements.peek().is_none();
            let output = if is_last { self.output.as_ref() } else { None };
            console.show_progress(if output.is_some() { "writing" } else { "" });
            let is_silent = statement.writes_standard_output();
            let query = session.execute(statement.bind_named(&values)?).await?;
            if let Some(path) = output {
                query.write(path, self.write.options()?).await?;
            } else if !is_silent {
                console.clear_progress();
                query.print(format, io::stdout()).await?;
            }
            console.print_warnings();
            if self.timing {
                console::print_elapsed(start);
            }
        }
        Ok(())
    }
}

/// The text of a file, or of standard input if `path` is `-`.
pub fn read_script(path: &Path) -> Result<String, CommandError> {
    let read_error = |cause| CommandError::Other(format!("{}: {cause}", path.display()));
    let source: Box<dyn io::Read> = if path == "-" {
        Box::new(io::stdin())
    } else {
        Box::new(std::fs::File::open(path).map_err(read_error)?)
    };
    // Editors on Windows start a file with a byte-order mark.
    let mut decoder = encoding_rs_io::DecodeReaderBytesBuilder::new();
    let script = io::read_to_string(decoder.strip_bom(true).utf8_passthru(true).build(source));
    // Only a line feed ends a `--` comment. In a file whose lines end with carriage returns alone,
    // the first comment would hide all the rest.
    script
        .map(|text| if text.contains('\n') { text } else { text.replace('\r', "\n") })
        .map_err(read_error)
}

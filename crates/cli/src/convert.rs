//! `craton convert`.

use std::path::PathBuf;

use clap::Args;
use craton::{Conversion, ConversionEvent, Crs, Selection, Session, WriteOptions};

use crate::console::{self, Console};
use crate::error::CommandError;
use crate::file_options::{ReadFlags, ServiceFlags, WriteFlags};

#[derive(Args)]
pub struct ConvertCommand {
    /// Files, folders, globs, URLs, layers of services, ee://ASSET, or - for standard input. NAME=SOURCE gives one a name in place of its stem
    #[arg(required = true, value_name = "SOURCE")]
    sources: Vec<String>,

    /// The file for all rows, whose extension picks the format, or - for standard output. With {stem} in it, one for each source. Or a postgresql:// address, with --write table=NAME
    target: String,

    /// Add a column that holds the name of each row's source [default name: source]
    #[arg(long, value_name = "NAME", num_args = 0..=1, require_equals = true, default_missing_value = "source")]
    source_column: Option<String>,

    /// Keep a copy of each remote source in this folder
    #[arg(long, value_name = "DIR")]
    keep_downloads: Option<PathBuf>,

    /// Transform the geometry to this CRS
    #[arg(long, value_name = "CRS")]
    to_crs: Option<String>,

    /// The format to write, as an extension, in place of the target's own [default for a pipe: csv]
    #[arg(long, value_name = "EXTENSION")]
    format: Option<String>,

    #[command(flatten)]
    selection: SelectionFlags,

    #[command(flatten)]
    read: ReadFlags,

    #[command(flatten)]
    service: ServiceFlags,

    #[command(flatten)]
    write: WriteFlags,
}

#[derive(Args)]
struct SelectionFlags {
    /// Keep only these columns, in this order, and the geometry
    #[arg(long, visible_alias = "columns", value_name = "NAMES", value_delimiter = ',')]
    select: Vec<String>,

    /// Leave out the geometry
    #[arg(long)]
    no_geometry: bool,

    /// Keep only the rows for which this SQL is true
    #[arg(long = "where", value_name = "CONDITION", allow_hyphen_values = true)]
    condition: Option<String>,

    /// Keep only the rows whose geometry intersects this box, in the sources' CRS
    #[arg(long, value_name = "XMIN,YMIN,XMAX,YMAX", allow_hyphen_values = true, value_parser = parse_bbox)]
    bbox: Option<[f64; 4]>,
}

fn parse_bbox(text: &str) -> Result<[f64; 4], &'static str> {
    let sides: Option<Vec<f64>> = text.split(',').map(|side| side.trim().parse().ok()).collect();
    sides
        .and_then(|sides| sides.try_into().ok())
        .ok_or("expected four numbers, with commas between")
}

impl From<SelectionFlags> for Selection {
    fn from(SelectionFlags { select, no_geometry, condition, bbox }: SelectionFlags) -> Self {
        let columns = select.iter().map(|name| name.trim().to_owned()).collect();
        Self { columns, drops_geometry: no_geometry, condition, bbox }
    }
}

impl ConvertCommand {
    pub async fn run(self, session: Session, mut console: Console) -> Result<(), CommandError> {
        let Self {
            sources,
            target,
            source_column,
            keep_downloads,
            to_crs,
            format,
            selection,
            read,
            service,
            write,
        } = self;
        let mut read = read.options()?;
        read.source_column = source_column.or(read.source_column);
        let to_crs =
            to_crs.as_deref().map(Crs::parse).transpose().map_err(craton::Error::from)?.flatten();
        let (mut write, sink_options) = if session.has_sink_for(&target) {
            (WriteOptions::default(), write.write)
        } else {
            (write.options()?, Vec::new())
        };
        format.iter().try_for_each(|format| write.set("format", format))?;
        let conversion = Conversion {
            sources,
            target,
            read,
            service: service.service,
            selection: selection.into(),
            write,
            sink_options,
            to_crs,
            keep_downloads,
        };
        let mut report = |event| match event {
            ConversionEvent::Started(target) => console.show_progress(&target),
            ConversionEvent::Wrote { target, rows } => console.note(
                "wrote",
                &format!("{target}, {rows} {}", if rows == 1 { "row" } else { "rows" }),
            ),
            ConversionEvent::Drifted(note) => console.note("note", &note),
            ConversionEvent::Failed(error) => {
                console.clear_progress();
                console::print_error(CommandError::Engine(error));
            }
        };
        let error_count = conversion.run(&session, &mut report).await?;
        console.print_warnings();
        match error_count {
            0 => Ok(()),
            _ => Err(CommandError::Other(format!("{error_count} of the sources failed"))),
        }
    }
}

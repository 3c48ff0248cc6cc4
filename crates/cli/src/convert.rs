//! `craton convert`.

use std::path::PathBuf;

use clap::Args;
use craton::{Conversion, ConversionEvent, Crs, Session};

use crate::console::{self, Console};
use crate::error::CommandError;
use crate::file_options::{ReadFlags, ServiceFlags, WriteFlags};

#[derive(Args)]
pub struct ConvertCommand {
    /// Files, folders, globs, URLs, layers of services or ee://ASSET. NAME=SOURCE gives one a name in place of its stem
    #[arg(required = true, value_name = "SOURCE")]
    sources: Vec<String>,

    /// The file for all rows, whose extension picks the format. With {stem} in it, one for each source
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

    #[command(flatten)]
    read: ReadFlags,

    #[command(flatten)]
    service: ServiceFlags,

    #[command(flatten)]
    write: WriteFlags,
}

impl ConvertCommand {
    pub async fn run(self, session: Session, mut console: Console) -> Result<(), CommandError> {
        let Self { sources, target, source_column, keep_downloads, to_crs, read, service, write } =
            self;
        let mut read = read.options()?;
        read.source_column = source_column.or(read.source_column);
        let to_crs =
            to_crs.as_deref().map(Crs::parse).transpose().map_err(craton::Error::from)?.flatten();
        let conversion = Conversion {
            sources,
            target,
            read,
            service: service.service,
            write: write.options()?,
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

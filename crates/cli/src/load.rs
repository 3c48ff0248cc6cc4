//! `craton load`.

use clap::Subcommand;
use craton::{BigQueryLoad, LoadEvent, Session, parse_size};

use crate::console::Console;
use crate::error::CommandError;
use crate::file_options::ReadFlags;

#[derive(Subcommand)]
pub enum LoadCommand {
    /// Load files into a BigQuery table. A rerun loads nothing twice
    Bigquery {
        /// A file, folder, glob or URL
        source: String,

        /// PROJECT.DATASET.TABLE, which is created if need be
        table: String,

        /// The project that runs the jobs [default: the table's]
        #[arg(long)]
        project: Option<String>,

        /// Add the files that it lacks to a table that has rows
        #[arg(long)]
        append: bool,

        /// About how much of the files goes in one job [default: 1GiB]
        #[arg(long, value_name = "SIZE", value_parser = parse_size)]
        batch_size: Option<usize>,

        /// The service's address, for a private endpoint or an emulator
        #[arg(long, value_name = "URL")]
        endpoint: Option<String>,

        #[command(flatten)]
        read: ReadFlags,
    },
}

impl LoadCommand {
    pub async fn run(self, session: Session, mut console: Console) -> Result<(), CommandError> {
        let Self::Bigquery { source, table, project, append, batch_size, endpoint, read } = self;
        let batch_bytes = batch_size.map(|bytes| bytes as u64);
        let load = BigQueryLoad {
            source,
            table,
            project,
            endpoint,
            appends: append,
            batch_bytes,
            read: read.options()?,
        };
        console.show_progress("loading");
        let mut report = |LoadEvent { batch: [number, count], job, rows, was_loaded }| {
            console.note(
                if was_loaded { "loaded before" } else { "loaded" },
                &format!("batch {number} of {count}, {rows} rows, job {job}"),
            );
            console.show_progress("loading");
        };
        session.load_bigquery(&load, &mut report).await?;
        console.print_warnings();
        Ok(())
    }
}

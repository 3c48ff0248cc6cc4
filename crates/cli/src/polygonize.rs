//! `craton polygonize`.

use std::collections::BTreeSet;

use clap::Args;
use craton::{Format, Job, Session};

use crate::console::{self, Console};
use crate::error::CommandError;
use crate::file_options::WriteFlags;

/// At most this many distinct errors are printed. `craton jobs` lists them all.
const MAX_ERRORS_SHOWN: usize = 10;

#[derive(Args)]
pub struct PolygonizeCommand {
    /// Rasters, or folders, globs or URLs of them
    #[arg(required = true, value_name = "RASTER")]
    rasters: Vec<String>,

    /// One file, whose extension picks the format, or else a folder
    #[arg(short, long, value_name = "TARGET")]
    output: String,

    /// The format of a folder's files [default: parquet]
    #[arg(long, value_parser = |name: &str| Format::named(name).ok_or("it is no known format"))]
    format: Option<Format>,

    /// The bands, as in 1,3 or 1-4 [default: all]
    #[arg(long)]
    bands: Option<String>,

    /// 4 joins pixels by their sides, and 8 by their corners too [default: 4]
    #[arg(long, value_name = "4|8")]
    connectivity: Option<String>,

    /// The side of a tile, in pixels
    #[arg(long, value_name = "N")]
    tile_size: Option<String>,

    /// Keep polygons cut where tiles meet
    #[arg(long)]
    no_stitch: bool,

    /// Cut larger rows into pieces [default: 64MiB, or BigQuery's limit]
    #[arg(long, value_name = "SIZE")]
    max_row_bytes: Option<String>,

    /// The variable of a NetCDF or HDF file
    #[arg(long, value_name = "NAME")]
    variable: Option<String>,

    /// The rasters' CRS, in place of their own
    #[arg(long)]
    crs: Option<String>,

    /// Make the rows fit for this database, and write their schema
    #[arg(long = "for", value_name = "bigquery")]
    warehouse: Option<String>,

    /// Do only this process's share of the job, counted from 0
    #[arg(long, value_name = "I/N", value_parser = parse_shard)]
    shard: Option<(usize, usize)>,

    /// Remove what the folder's job has made, and begin again
    #[arg(long, conflicts_with_all = ["shard", "append"])]
    restart: bool,

    /// Keep the folder's rows of other files and bands
    #[arg(long)]
    append: bool,

    #[command(flatten)]
    write: WriteFlags,
}

fn parse_shard(text: &str) -> Result<(usize, usize), &'static str> {
    let numbers = text
        .split_once('/')
        .and_then(|(index, count)| Some((index.parse().ok()?, count.parse().ok()?)));
    numbers.filter(|(index, count)| index < count).ok_or("expected I/N, with I from 0 to N - 1")
}

impl PolygonizeCommand {
    pub async fn run(self, session: Session, mut console: Console) -> Result<(), CommandError> {
        let mut job = Job {
            shard: self.shard,
            restarts: self.restart,
            appends: self.append,
            ..Job::default()
        };
        let options = [
            ("bands", self.bands),
            ("connectivity", self.connectivity),
            ("tile_size", self.tile_size),
            ("stitch", Some((!self.no_stitch).to_string())),
            ("max_row_bytes", self.max_row_bytes),
            ("variable", self.variable),
            ("crs", self.crs),
            ("target", self.warehouse),
        ];
        for (name, value) in options {
            value
                .iter()
                .try_for_each(|value| job.options.set(name, value))
                .map_err(craton::Error::from)?;
        }
        let mut write = self.write.options()?;
        write.format = self.format.or(write.format);
        console.show_progress("polygonizing");
        let summary = session.polygonize(&self.rasters, &self.output, write, &job).await?;
        console.print_warnings();
        let tiles = match (summary.tiles_done, summary.tiles_kept) {
            (0, 0) => String::new(),
            (done, kept) => format!(" from {done} tiles; {kept} were done before"),
        };
        console.note("wrote", &format!("{} rows{tiles}", summary.rows));
        let causes: BTreeSet<_> = summary.failures.iter().collect();
        causes.iter().take(MAX_ERRORS_SHOWN).for_each(console::print_error);
        match summary.failures.len() {
            0 => Ok(()),
            count => Err(CommandError::Other(format!(
                "{count} of the files and tiles failed\nhelp: craton jobs lists them, and a rerun tries only those"
            ))),
        }
    }
}

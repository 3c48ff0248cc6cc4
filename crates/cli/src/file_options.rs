//! The options of reading files and services and of writing files, as flags.

use clap::Args;
use craton::{ReadOptions, WriteOptions};

pub fn parse_assignment(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=')
        .map(|(name, value)| (name.to_owned(), value.to_owned()))
        .ok_or("expected NAME=VALUE")
}

#[derive(Args)]
pub struct ReadFlags {
    /// The layer to read, of a file that has several
    #[arg(long, value_name = "NAME")]
    layer: Option<String>,

    /// Make a column of each member of a nested property
    #[arg(long)]
    flatten: bool,

    /// Any option of read(...), such as crs=EPSG:27700 or on_error=skip
    #[arg(long, value_name = "NAME=VALUE", value_parser = parse_assignment)]
    read: Vec<(String, String)>,
}

impl ReadFlags {
    pub fn options(self) -> craton::Result<ReadOptions> {
        let mut options = ReadOptions::default();
        options.layer = self.layer;
        options.flatten = self.flatten;
        self.read.iter().try_for_each(|(name, value)| options.set(name, value))?;
        Ok(options)
    }
}

#[derive(Args)]
pub struct ServiceFlags {
    /// Any option of earth_engine(...), arcgis(...), ogc_features(...) or a postgresql:// source, such as project=my-project or table=roads
    #[arg(long, value_name = "NAME=VALUE", value_parser = parse_assignment)]
    pub service: Vec<(String, String)>,
}

#[derive(Args)]
pub struct WriteFlags {
    /// Any option of COPY, such as layout=hilbert or compression=zstd
    #[arg(long, value_name = "NAME=VALUE", value_parser = parse_assignment)]
    pub write: Vec<(String, String)>,
}

impl WriteFlags {
    pub fn options(&self) -> craton::Result<WriteOptions> {
        let mut options = WriteOptions::default();
        self.write.iter().try_for_each(|(name, value)| options.set(name, value))?;
        Ok(options)
    }
}

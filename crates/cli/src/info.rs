//! `craton info`.

use std::io::{self, Write};

use clap::Args;
use craton::{Crs, Info, RasterInfo, Session, TableInfo};

use crate::console::Console;
use crate::error::CommandError;
use crate::file_options::{ReadFlags, ServiceFlags};

#[derive(Args)]
pub struct InfoCommand {
    /// A file, folder, glob, URL, layer of a service or ee://ASSET
    source: String,

    #[command(flatten)]
    read: ReadFlags,

    #[command(flatten)]
    service: ServiceFlags,
}

impl InfoCommand {
    pub async fn run(self, session: Session, mut console: Console) -> Result<(), CommandError> {
        console.show_progress("reading");
        let info = session.info_with(&self.source, self.read.options()?, &self.service.service);
        let parts: Vec<String> = match info.await? {
            Info::Tables(tables) => tables.iter().map(describe_table).collect(),
            Info::Rasters(rasters) => rasters.iter().map(describe_raster).collect(),
        };
        console.print_warnings();
        match io::stdout().write_all(parts.join("\n").as_bytes()) {
            Err(cause) if cause.kind() != io::ErrorKind::BrokenPipe => {
                Err(CommandError::Other(cause.to_string()))
            }
            _ => Ok(()),
        }
    }
}

/// Replaces control characters. A name comes from a file, and could hold a terminal's escape sequences.
fn printable(name: &str) -> String {
    name.replace(char::is_control, "\u{fffd}")
}

fn describe_georeference(
    crs: Option<&Crs>,
    extent: Option<[f64; 4]>,
) -> impl Iterator<Item = String> {
    let crs =
        format!("  CRS: {}", crs.map_or("unknown".to_owned(), |crs| printable(&crs.to_string())));
    [crs].into_iter().chain(extent.map(|[west, south, east, north]| {
        format!("  extent: x {west} to {east}, y {south} to {north}")
    }))
}

fn describe_raster(
    RasterInfo { name, size: [width, height], bands, crs, extent }: &RasterInfo,
) -> String {
    let mut lines = vec![format!("{}: {width} by {height} pixels", printable(name))];
    lines.extend(describe_georeference(
        crs.as_ref(),
        Some([extent.min[0], extent.min[1], extent.max[0], extent.max[1]]),
    ));
    for (number, (data_type, nodata)) in (1..).zip(bands) {
        lines.push(format!(
            "  band {number}: {data_type}{}",
            nodata.map(|value| format!(", no data at {value:?}")).unwrap_or_default()
        ));
    }
    lines.join("\n") + "\n"
}

fn describe_table(table: &TableInfo) -> String {
    let mut lines: Vec<String> =
        table.layer.iter().map(|layer| format!("layer: {}", printable(layer))).collect();
    lines.extend((table.files > 1).then(|| format!("files: {}", table.files)));
    lines.extend([format!("rows: {}", table.rows), "columns:".to_owned()]);
    let width =
        table.columns.iter().map(|(name, _)| name.chars().count().min(60)).max().unwrap_or(0);
    lines.extend(
        table
            .columns
            .iter()
            .map(|(name, data_type)| printable(&format!("  {name:width$}  {data_type}"))),
    );
    for geometry in &table.geometries {
        lines.push(format!("{}: {}", printable(&geometry.name), geometry.kinds.join(", ")));
        lines.extend(describe_georeference(geometry.crs.as_ref(), geometry.extent));
    }
    lines.join("\n") + "\n"
}

//! `craton info`.

use std::io::{self, Write};

use clap::Args;
use craton::{Crs, Info, RasterInfo, Session, TableInfo};

use crate::Failure;
use crate::console::Console;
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
    pub async fn run(self, session: Session, mut console: Console) -> Result<(), Failure> {
        console.show_progress("reading");
        let info = session.info_with(&self.source, self.read.options()?, &self.service.service);
        let parts: Vec<String> = match info.await? {
            Info::Tables(tables) => tables.iter().map(describe).collect(),
            Info::Rasters(rasters) => rasters.iter().map(describe_raster).collect(),
        };
        console.warn();
        match io::stdout().write_all(parts.join("\n").as_bytes()) {
            Err(cause) if cause.kind() != io::ErrorKind::BrokenPipe => {
                Err(Failure::Other(cause.to_string()))
            }
            _ => Ok(()),
        }
    }
}

/// Names come from files, and must not steer a terminal.
fn shown(name: &str) -> String {
    name.replace(char::is_control, "\u{fffd}")
}

fn place(crs: Option<&Crs>, extent: Option<[f64; 4]>) -> impl Iterator<Item = String> {
    let crs = format!("  CRS: {}", crs.map_or("unknown".to_owned(), |crs| shown(&crs.to_string())));
    [crs].into_iter().chain(extent.map(|[west, south, east, north]| {
        format!("  extent: x {west} to {east}, y {south} to {north}")
    }))
}

fn describe_raster(
    RasterInfo { name, size: [width, height], bands, crs, extent }: &RasterInfo,
) -> String {
    let mut lines = vec![format!("{}: {width} by {height} pixels", shown(name))];
    lines.extend(place(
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

fn describe(table: &TableInfo) -> String {
    let mut lines: Vec<String> =
        table.layer.iter().map(|layer| format!("layer: {}", shown(layer))).collect();
    lines.extend((table.files > 1).then(|| format!("files: {}", table.files)));
    lines.extend([format!("rows: {}", table.rows), "columns:".to_owned()]);
    let width =
        table.columns.iter().map(|(name, _)| name.chars().count().min(60)).max().unwrap_or(0);
    lines.extend(
        table
            .columns
            .iter()
            .map(|(name, data_type)| shown(&format!("  {name:width$}  {data_type}"))),
    );
    for geometry in &table.geometries {
        lines.push(format!("{}: {}", shown(&geometry.name), geometry.kinds.join(", ")));
        lines.extend(place(geometry.crs.as_ref(), geometry.extent));
    }
    lines.join("\n") + "\n"
}

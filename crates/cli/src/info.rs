//! `craton info`.

use std::io::{self, Write};

use clap::Args;
use craton::{Session, TableInfo};

use crate::Failure;
use crate::console::Console;
use crate::file_options::ReadFlags;

#[derive(Args)]
pub struct InfoCommand {
    /// A file, folder, glob or URL
    source: String,

    #[command(flatten)]
    read: ReadFlags,
}

impl InfoCommand {
    pub async fn run(self, session: Session, mut console: Console) -> Result<(), Failure> {
        console.show_progress("reading");
        let tables = session.info(&self.source, self.read.options()?).await?;
        console.warn();
        let text = tables.iter().map(describe).collect::<Vec<_>>().join("\n");
        match io::stdout().write_all(text.as_bytes()) {
            Err(cause) if cause.kind() != io::ErrorKind::BrokenPipe => {
                Err(Failure::Other(cause.to_string()))
            }
            _ => Ok(()),
        }
    }
}

fn describe(table: &TableInfo) -> String {
    // Names come from files, and must not steer a terminal.
    let shown = |name: &str| name.replace(char::is_control, "\u{fffd}");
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
        lines.push(format!(
            "  CRS: {}",
            geometry.crs.as_ref().map_or("unknown".to_owned(), |crs| shown(&crs.to_string()))
        ));
        lines.extend(geometry.extent.map(|[west, south, east, north]| {
            format!("  extent: x {west} to {east}, y {south} to {north}")
        }));
    }
    lines.join("\n") + "\n"
}

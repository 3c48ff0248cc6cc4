//! `craton map`.

use std::path::{Path, PathBuf};
use std::time::Instant;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{ArgGroup, Args};
use craton::{Crs, Query, ReadOptions, Session, Statement};
use craton_map::{MapOptions, Palette, Scale};

use crate::console::{self, Console};
use crate::error::CommandError;
use crate::sql::read_script;

#[derive(Args)]
#[command(group = ArgGroup::new("input").required(true))]
pub struct MapCommand {
    /// SQL or a path. Each query is a layer, drawn over those before it
    #[arg(group = "input", value_name = "QUERY")]
    layers: Vec<String>,

    /// Read the SQL from a file, or from standard input if it is -
    #[arg(short, long, group = "input")]
    file: Option<PathBuf>,

    /// The PNG file to write
    #[arg(short, long, value_name = "PATH")]
    output: String,

    /// Colour by this column [default: for lines and polygons, the only column of numbers]
    #[arg(long, value_name = "COLUMN")]
    color: Option<String>,

    /// The colours of numbers and of density
    #[arg(long, value_parser = PossibleValuesParser::new(Palette::names()).try_map(|name| name.parse::<Palette>()))]
    palette: Option<Palette>,

    /// How numbers become colours [default: log if they are skewed]
    #[arg(long, value_parser = PossibleValuesParser::new(["linear", "log"]).map(|name| if name == "log" { Scale::Log } else { Scale::Linear }))]
    scale: Option<Scale>,

    /// The part to show, in the map's CRS [default: everything]
    #[arg(long, value_name = "WEST,SOUTH,EAST,NORTH", allow_hyphen_values = true, value_parser = parse_extent)]
    extent: Option<[f64; 4]>,

    /// Project the map to this CRS [default: the first layer's]
    #[arg(long, value_name = "CRS")]
    to_crs: Option<String>,

    /// The most pixels across
    #[arg(long, value_name = "PIXELS", default_value_t = 1200)]
    width: u32,

    /// The most pixels down, without the title and legend [default: 3/4 of the width]
    #[arg(long, value_name = "PIXELS")]
    height: Option<u32>,

    /// A line above the map
    #[arg(long)]
    title: Option<String>,

    /// Draw on a dark background
    #[arg(long)]
    dark: bool,

    /// Print the time that it took on standard error
    #[arg(long)]
    timing: bool,
}

fn parse_extent(text: &str) -> Result<[f64; 4], &'static str> {
    let numbers: Option<Vec<f64>> = text.split(',').map(|it| it.trim().parse().ok()).collect();
    numbers
        .and_then(|numbers| numbers.try_into().ok())
        .ok_or("expected four numbers with commas between")
}

impl MapCommand {
    pub async fn run(self, session: Session, mut console: Console) -> Result<(), CommandError> {
        let start = Instant::now();
        let output = &self.output;
        if !output.to_ascii_lowercase().ends_with(".png") {
            return Err(CommandError::Other(
                "a map can only be a PNG\nhelp: end its name with .png".into(),
            ));
        }
        let options = MapOptions {
            size: [
                self.width,
                self.height.unwrap_or((self.width / 4 * 3).max(*craton_map::SIDES.start())),
            ],
            extent: self.extent,
            crs: self.to_crs.as_deref().map(Crs::parse).transpose()?.flatten(),
            color_by: self.color,
            palette: self.palette,
            scale: self.scale,
            title: self.title,
            is_dark: self.dark,
        };
        console.show_progress("drawing");
        let mut queries = Vec::new();
        let script = self.file.as_deref().map(read_script).transpose()?;
        for layer in script.into_iter().chain(self.layers) {
            queries.extend(plan(&session, &layer).await?);
        }
        let map = craton_map::draw(queries, &options).await?;
        craton_storage::write_bytes(output, map.png, &session.access_policy()).await?;
        console.print_warnings();
        let noun = if map.geometries == 1 { "geometry" } else { "geometries" };
        console.note("wrote", &format!("a map of {} {noun}", map.geometries));
        if self.timing {
            console::print_elapsed(start);
        }
        Ok(())
    }
}

/// The queries to draw for one argument, which is a path or a script. A script's statements that
/// return no rows, such as `CREATE VIEW`, are run here.
async fn plan(session: &Session, layer: &str) -> craton::Result<Vec<Query>> {
    if !layer.contains(char::is_whitespace) || Path::new(layer).exists() {
        return Ok(vec![session.read(&[layer.to_owned()], ReadOptions::default()).await?]);
    }
    let mut queries = Vec::new();
    for statement in Statement::parse_all(layer)? {
        let query = session.execute(statement).await?;
        if !query.own_schema().fields().is_empty() {
            queries.push(query);
        }
    }
    Ok(queries)
}

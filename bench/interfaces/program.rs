//! Times one query through the Rust library, for `python -m bench.interfaces`.
//!
//! `interfaces sql sql=QUERY` runs SQL, and `interfaces FEATURE NAME=VALUE...` that feature's frame.
//! It prints what `craton sql --format jsonl --timing` would. The allocator is Rust's default.

use std::collections::HashMap;
use std::error::Error;
use std::time::Instant;

use craton::{
    Crs, Distance, Frame, Nearest, Relation, Session, SpatialJoin, TextFormat, WriteOptions,
};

/// The distance is in degrees, as in the SQL, and a frame takes those only where the CRS is unknown.
const NO_CRS: &str = "ST_SetSRID(geometry, 0)";
const POINT: &str = "ST_Point(lon, lat)";

type Result<T> = std::result::Result<T, Box<dyn Error>>;
/// The query's arguments, and the path of each of its tables.
type Given<'a> = HashMap<&'a str, &'a str>;

#[tokio::main]
async fn main() -> Result<()> {
    let words: Vec<String> = std::env::args().collect();
    let [_, feature, pairs @ ..] = &words[..] else { return Err("name a feature, or sql".into()) };
    let given: Given = pairs.iter().filter_map(|pair| pair.split_once('=')).collect();
    let session = Session::new()?;

    let start = Instant::now();
    let query = match feature.as_str() {
        "sql" => session.sql(given["sql"]).await?,
        feature => frame_for(feature, &session, &given).await?.query(),
    };
    let batches = match given.get("output") {
        Some(path) => query.write(path, WriteOptions::default()).await.map(|_| Vec::new())?,
        None => query.collect().await?,
    };
    eprintln!("time: {:.6} s", start.elapsed().as_secs_f64());

    if let Some(first) = batches.first() {
        let rows = Frame::from_batches(&session, first.schema(), &batches)?;
        rows.query().print(TextFormat::JsonLines, std::io::stdout()).await?;
    }
    Ok(())
}

/// The same steps as in `frames.py`.
async fn frame_for(feature: &str, session: &Session, given: &Given<'_>) -> Result<Frame> {
    let read = async |table: &str| Frame::read(session, given[table]).await;
    let points = async |table: &str| read(table).await?.assign(&[("geometry", POINT)]).await;
    let count = "count(*) AS n";
    Ok(match feature {
        "filter" => {
            let window = given["polygon_wkt"].into();
            let inside = points("points").await?.range_query(Relation::Within, window).await?;
            inside.aggregate(&[], &[count]).await?
        }
        "join" => {
            let zones = read("zones").await?;
            let join = SpatialJoin::on(Relation::Within);
            let pairs = points("points").await?.spatial_join(&zones, join).await?;
            pairs.aggregate(&["name"], &[count]).await?
        }
        "distance" => {
            let join = SpatialJoin::on(Relation::DWithin(Distance::Number(0.005)));
            let roads = read("roads").await?.assign(&[("geometry", NO_CRS)]).await?;
            let pairs = points("points").await?.spatial_join(&roads, join).await?;
            pairs.aggregate(&[], &[count]).await?
        }
        "nearest" => {
            let places = points("places").await?;
            let terms = Nearest::new(given["k"].parse()?);
            let pairs = points("points").await?.nearest(&places, terms).await?;
            pairs.aggregate(&[], &[count, "avg(distance) AS mean"]).await?
        }
        "reproject" => {
            let utm = Crs::from_srid(25832).ok_or("25832 is no SRID")?;
            let roads = read("roads").await?.to_crs(&utm).await?;
            roads.aggregate(&[], &["sum(ST_Length(geometry)) AS length"]).await?
        }
        "dissolve" => {
            let unions = read("polygons").await?.dissolve(&["name"], &[]).await?;
            unions.select(&["name AS part", "ST_Area(geometry) AS area"]).await?
        }
        "geojson" => {
            let totals = [
                count,
                "max(name) AS last_name",
                "sum(residents) AS residents",
                "avg(price) AS price",
                "sum(ST_NPoints(geometry)) AS vertices",
                "avg(ST_XMin(geometry)) AS west",
                "avg(ST_YMax(geometry)) AS north",
            ];
            read("parcels").await?.aggregate(&["land_use"], &totals).await?
        }
        "convert" => read("source").await?,
        "polygonize" => {
            let raster = given["raster"].into();
            let polygons = Frame::call(session, "polygonize", raster, Vec::new()).await?;
            let totals = [count, "sum(value) AS total", "sum(ST_Area(geometry)) AS area"];
            polygons.aggregate(&[], &totals).await?
        }
        "rows-arrow" => {
            let geometry = format!("{POINT} AS geometry");
            read("pings").await?.select(&["id", "vehicle", "note", &geometry]).await?
        }
        _ => return Err(format!("{feature} has no steps").into()),
    })
}

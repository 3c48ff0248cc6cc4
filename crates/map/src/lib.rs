//! Query results drawn as maps, in bounded memory.
//!
//! A map cannot be drawn before its extent is known, which is only after the last row. So one pass
//! surveys each layer: it counts points on a grid that grows with them, and holds other
//! shapes. Only a layer whose shapes are too many to hold is run again, and painted as it comes.

mod colors;
mod density;
mod frame;
mod grid;
mod layer;
mod legend;
mod painter;
mod survey;
mod text;

use std::sync::Arc;

pub use colors::{Palette, Scale};
use craton::{Crs, Query, Result};
use craton_geometry::Bounds;
use datafusion::common::{exec_datafusion_err, plan_datafusion_err};
use png::Compression;
use tiny_skia::{Pixmap, PixmapPaint, Transform};

use crate::colors::{Coloring, Theme};
use crate::frame::Frame;
use crate::legend::Key;
use crate::painter::{Painter, Style};
use crate::survey::Survey;

/// The least and the most pixels that a map may have on a side.
pub const SIDES: std::ops::RangeInclusive<u32> = 100..=8000;

const MANY_GEOMETRIES: u64 = 1_000_000;

/// How to draw a map.
#[derive(Debug, Clone)]
pub struct MapOptions {
    /// The most pixels across and down, before the title and legend. The map keeps its own shape.
    pub size: [u32; 2],
    /// The least x and y and the greatest x and y to show, in the map's CRS. By default, everything.
    pub extent: Option<[f64; 4]>,
    /// The map's CRS. By default it is the first that a layer has.
    pub crs: Option<Crs>,
    /// The column that colours the layers that have it.
    pub color_by: Option<String>,
    /// The colours of numbers and of density.
    pub palette: Option<Palette>,
    /// How numbers become colours. By default it is logarithmic if they are skewed.
    pub scale: Option<Scale>,
    /// A line above the map.
    pub title: Option<String>,
    /// Whether the background is dark.
    pub is_dark: bool,
}

/// A drawn map.
#[derive(Debug)]
pub struct Map {
    /// The picture.
    pub png: Vec<u8>,
    /// The number of geometries that are neither NULL nor empty.
    pub geometries: u64,
}

/// Runs each query and draws its rows, the later over the earlier.
pub async fn draw(queries: Vec<Query>, options: &MapOptions) -> Result<Map> {
    if !options.size.iter().all(|side| SIDES.contains(side)) {
        let (least, most) = SIDES.into_inner();
        return Err(plan_datafusion_err!("a map's sides must be {least} to {most} pixels").into());
    }
    let (layers, crs) = layer::plan(queries, options)?;
    let window = options.extent.map(frame::window).transpose()?;
    let mut surveys = Vec::new();
    for layer in &layers {
        surveys.push(Survey::of(layer, options.size, window).await?);
    }
    let seen = surveys.iter().fold(Bounds::EMPTY, |all, survey| all.union(&survey.bounds));
    if window.is_none() && seen.is_empty() {
        return Err(exec_datafusion_err!("there is nothing to draw: no row has a geometry").into());
    }
    let is_degrees = crs.is_some_and(|crs| crs.is_geographic());
    let frame = Frame::new(window.unwrap_or_else(|| frame::padded(seen)), is_degrees, options.size);

    let theme = Theme::new(options.is_dark);
    let mut canvas = frame.blank();
    let mut keys = Vec::new();
    let mut geometries = 0;
    canvas.fill(theme.paper);
    let is_layered = layers.len() > 1;
    for (place, (layer, survey)) in layers.iter().zip(surveys).enumerate() {
        geometries += survey.points.count() + survey.shapes;
        let coloring = Coloring::new(&survey.values, options, &theme);
        let style = Arc::new(Style {
            coloring,
            theme: theme.clone(),
            is_backdrop: is_layered && place == 0,
            is_overlay: place > 0,
            count: survey.shapes,
        });
        match survey.held {
            Some(held) => {
                let mut painter =
                    Painter::new(canvas, frame, Arc::clone(&style), layer.reader.clone());
                held.iter().try_for_each(|shapes| painter.paint(shapes))?;
                canvas = painter.finish();
            }
            None => {
                let style = Arc::clone(&style);
                let reader = layer.reader.clone();
                let start =
                    move || Painter::new(frame.blank(), frame, Arc::clone(&style), reader.clone());
                for painter in layer.query.clone().fold(start, Painter::paint_batch).await? {
                    let part = painter.finish();
                    let paint = PixmapPaint::default();
                    canvas.draw_pixmap(0, 0, part.as_ref(), &paint, Transform::identity(), None);
                }
            }
        }
        if survey.shapes > 0 {
            keys.extend(Key::of_shapes(layer.value_name.as_deref(), &style));
        }
        keys.extend(density::paint(survey.points, &mut canvas, frame, options, &style));
    }
    let page = legend::compose(&canvas, options.title.as_deref(), &keys, &theme);
    // Squeezing a noisy picture hard would take longer than drawing it.
    let is_noisy = geometries > MANY_GEOMETRIES;
    let png = encode(&page, if is_noisy { Compression::Fast } else { Compression::Balanced })
        .map_err(|cause| exec_datafusion_err!("cannot make a PNG: {cause}"))?;
    Ok(Map { png, geometries })
}

/// The page is opaque, so it is written without alpha.
fn encode(page: &Pixmap, compression: Compression) -> Result<Vec<u8>, png::EncodingError> {
    let colors: Vec<[u8; 3]> =
        page.pixels().iter().map(|it| [it.red(), it.green(), it.blue()]).collect();
    let mut bytes = Vec::new();
    let mut encoder = png::Encoder::new(&mut bytes, page.width(), page.height());
    encoder.set_color(png::ColorType::Rgb);
    encoder.set_compression(compression);
    let mut writer = encoder.write_header()?;
    writer.write_image_data(colors.as_flattened())?;
    writer.finish()?;
    Ok(bytes)
}

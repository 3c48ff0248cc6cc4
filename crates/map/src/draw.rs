//! Drawing a map: the first pass over each layer, then painting, the legend and the PNG.

use std::sync::Arc;

use craton::{Query, Result};
use craton_geometry::Bounds;
use datafusion::common::{exec_datafusion_err, plan_datafusion_err};
use png::Compression;
use tiny_skia::{Pixmap, PixmapPaint, Transform};

use crate::colors::{Coloring, Theme};
use crate::first_pass::FirstPass;
use crate::frame::{self, Frame};
use crate::legend::{self, Key};
use crate::options::{MapOptions, SIDES};
use crate::painter::{Painter, Style};
use crate::{density, layer};

const MANY_GEOMETRIES: u64 = 1_000_000;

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
    let mut first_passes = Vec::new();
    for layer in &layers {
        first_passes.push(FirstPass::of(layer, options.size, window).await?);
    }
    let seen =
        first_passes.iter().fold(Bounds::EMPTY, |all, first_pass| all.union(&first_pass.bounds));
    if window.is_none() && seen.is_empty() {
        return Err(exec_datafusion_err!("there is nothing to draw: no row has a geometry").into());
    }
    let is_degrees = crs.map_or(Ok(false), |crs| crs.try_is_geographic())?;
    let frame = Frame::new(window.unwrap_or_else(|| frame::padded(seen)), is_degrees, options.size);

    let theme = Theme::new(options.is_dark);
    let mut canvas = frame.blank();
    let mut keys = Vec::new();
    let mut geometries = 0;
    canvas.fill(theme.background);
    let is_layered = layers.len() > 1;
    for (index, (layer, first_pass)) in layers.iter().zip(first_passes).enumerate() {
        geometries += first_pass.points.count() + first_pass.shapes;
        let coloring = Coloring::new(&first_pass.values, options, &theme);
        let style = Arc::new(Style {
            coloring,
            theme: theme.clone(),
            is_backdrop: is_layered && index == 0,
            is_overlay: index > 0,
            count: first_pass.shapes,
        });
        match first_pass.held {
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
        if first_pass.shapes > 0 {
            keys.extend(Key::of_shapes(layer.value_name.as_deref(), &style));
        }
        keys.extend(density::paint(first_pass.points, &mut canvas, frame, options, &style));
    }
    let page = legend::compose(&canvas, options.title.as_deref(), &keys, &theme);
    // Compressing a noisy picture well would take longer than drawing it.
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

//! Writing DXF in its Release 12 form, which every CAD program opens. [GDAL](crate::ogr) reads it.
//!
//! A drawing has points and polylines on named layers, and no attributes, CRS or areas. Each item of
//! the file is two lines: a *group code* that says what it is, and a value.

use std::fmt::Write as _;
use std::sync::Arc;

use craton_geometry::{Coord, Coords, Geometry, Shape};
use craton_storage::{Format, StagedFile};
use craton_types::{Edges, Warnings};
use datafusion::arrow::array::{AsArray, RecordBatch};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::{Result, exec_datafusion_err, plan_datafusion_err, plan_err};

use crate::scan::main_geometry;
use crate::write::parts::{Encoder, PartRows};
use crate::write::{FormatWriter, WriterContext};

inventory::submit!(FormatWriter {
    formats: &[Format::Dxf],
    start: |context| Box::pin(async { Dxf::new(context).map(FormatWriter::encoding_with) }),
});

const START: &str =
    "0\nSECTION\n2\nHEADER\n9\n$ACADVER\n1\nAC1009\n0\nENDSEC\n0\nSECTION\n2\nENTITIES\n";
const END: &str = "0\nENDSEC\n0\nEOF\n";

/// The layer that every drawing has.
const DEFAULT_LAYER: &str = "0";
const MAX_LAYER_CHARS: usize = 255;

/// The flags of a polyline, and of a vertex.
const CLOSED: u8 = 1;
const POLYLINE_3D: u8 = 8;
const VERTEX_3D: u8 = 32;

struct Dxf {
    geometry: usize,
    /// The column that names each row's layer.
    layer_column: Option<usize>,
    /// The layer of the other rows, escaped.
    layer: String,
    warnings: Arc<Warnings>,
}

/// What a part's geometries have lost, which is reported once.
#[derive(Default)]
struct Losses {
    areas: bool,
    grouping: bool,
    measures: bool,
}

impl Dxf {
    fn new(WriterContext { target, schema, warnings }: &WriterContext<'_>) -> Result<Self> {
        let Some((geometry, geometry_type)) = main_geometry(schema)? else {
            return plan_err!("DXF needs a geometry column");
        };
        if geometry_type.edges == Edges::Spherical {
            return plan_err!(
                "DXF cannot hold a geography\nhelp: redraw it with ST_TessellateGeom, or cast it with ::geometry"
            );
        }
        if let Some(crs) = geometry_type.crs {
            warnings.push(format!("DXF does not say that the CRS is {crs}"));
        }
        let given = target.options.layer.as_deref();
        let layer_column = schema.fields().iter().position(|field| {
            let is_plain = field.data_type().is_string() || field.data_type().is_integer();
            given.is_none() && is_plain && field.name().eq_ignore_ascii_case("layer")
        });
        let others =
            (0..schema.fields().len()).filter(|it| *it != geometry && Some(*it) != layer_column);
        let others: Vec<&str> = others.map(|index| schema.field(index).name().as_str()).collect();
        if !others.is_empty() {
            warnings.push(format!(
                "DXF has no attributes, so these columns are left out: {}\n\
                 help: a column named layer puts each row on a layer of the drawing",
                others.join(", ")
            ));
        }
        let layer = layer_name(given.unwrap_or(DEFAULT_LAYER))
            .map_err(|cause| plan_datafusion_err!("{cause}"))?;
        Ok(Self { geometry, layer_column, layer, warnings: Arc::clone(warnings) })
    }

    fn push_rows(
        &self,
        batch: &RecordBatch,
        rows_before: u64,
        losses: &mut Losses,
        out: &mut String,
    ) -> Result<()> {
        let layers = self
            .layer_column
            .map(|index| cast(batch.column(index), &DataType::Utf8View))
            .transpose()?;
        let mut layers = layers.iter().flat_map(|layers| layers.as_string_view());
        for (row, wkb) in (rows_before + 1..).zip(batch.column(self.geometry).as_binary_view()) {
            let layer = layers.next().flatten().map(layer_name).transpose();
            let written = layer.and_then(|layer| {
                push_row(wkb, layer.as_ref().unwrap_or(&self.layer), losses, out)
            });
            written.map_err(|cause| exec_datafusion_err!("row {row}: {cause}"))?;
        }
        Ok(())
    }
}

/// A layer's name, with all but ASCII escaped. A line break would start an item of its own.
fn layer_name(name: &str) -> Result<String, String> {
    let is_refused = |letter: char| letter.is_control() || "<>/\\\":;?*|=`^".contains(letter);
    if name.contains(is_refused)
        || name.trim() != name
        || !(1..=MAX_LAYER_CHARS).contains(&name.chars().count())
    {
        return Err(format!(
            "{} cannot name a layer of DXF\nhelp: give 1 to {MAX_LAYER_CHARS} characters, with no space at either end \
             and none of < > / \\ \" : ; ? * | = ` ^",
            crate::error::excerpt(name)
        ));
    }
    let escaped = |unit: u16| match u8::try_from(unit) {
        Ok(byte) if byte.is_ascii() => char::from(byte).to_string(),
        _ => format!("\\U+{unit:04X}"),
    };
    Ok(name.encode_utf16().map(escaped).collect())
}

fn push_row(
    wkb: Option<&[u8]>,
    layer: &str,
    losses: &mut Losses,
    out: &mut String,
) -> Result<(), String> {
    let geometry = wkb.map(Geometry::reopen).transpose().map_err(|cause| cause.to_string())?;
    let parts = geometry.map(Geometry::parts).unwrap_or_default();
    if parts.is_empty() {
        return Err("DXF has no row without a position\nhelp: leave such rows out with WHERE NOT ST_IsEmpty(geometry)".to_owned());
    }
    losses.grouping |= parts.len() > 1;
    for part in parts {
        losses.measures |= part.dimensions().has_m();
        match part.shape() {
            Shape::Point(coords) => {
                let _ = write!(out, "0\nPOINT\n8\n{layer}\n");
                coords
                    .iter()
                    .try_for_each(|coord| push_position(coord, coords.dimensions().has_z(), out))?;
            }
            Shape::LineString(coords) => push_polyline(coords, 0, layer, out)?,
            Shape::Polygon(rings) => {
                losses.areas = true;
                for ring in rings.filter(|ring| !ring.is_empty()) {
                    push_polyline(ring.slice(0..ring.len() - 1), CLOSED, layer, out)?;
                }
            }
            Shape::Collection(_) => {}
        }
    }
    Ok(())
}

fn push_polyline(
    coords: Coords<'_>,
    flags: u8,
    layer: &str,
    out: &mut String,
) -> Result<(), String> {
    let has_z = coords.dimensions().has_z();
    let (flags, vertex_flags) = if has_z { (flags | POLYLINE_3D, VERTEX_3D) } else { (flags, 0) };
    let _ = write!(out, "0\nPOLYLINE\n8\n{layer}\n66\n1\n10\n0\n20\n0\n30\n0\n70\n{flags}\n");
    for coord in coords.iter() {
        let _ = write!(out, "0\nVERTEX\n8\n{layer}\n");
        push_position(coord, has_z, out)?;
        let _ = write!(out, "70\n{vertex_flags}\n");
    }
    let _ = write!(out, "0\nSEQEND\n8\n{layer}\n");
    Ok(())
}

fn push_position(coord: Coord, has_z: bool, out: &mut String) -> Result<(), String> {
    let items = [(10, coord.x), (20, coord.y), (30, coord.z)];
    for (code, ordinate) in items.into_iter().take(2 + usize::from(has_z)) {
        if !ordinate.is_finite() {
            return Err(format!("DXF cannot hold the ordinate {ordinate}"));
        }
        // This form has an exponent where plain digits would make too long a line.
        let _ = write!(out, "{code}\n{ordinate:?}\n");
    }
    Ok(())
}

impl Encoder for Dxf {
    type Part = String;

    async fn encode(&self, mut rows: PartRows) -> Result<String> {
        let mut text = String::new();
        let mut losses = Losses::default();
        while let Some((batch, rows_before)) = rows.next().await {
            self.push_rows(&batch, rows_before, &mut losses, &mut text)?;
        }
        for (is_lost, warning) in [
            (losses.areas, "DXF has no polygons, so each ring is written as a closed polyline"),
            (
                losses.grouping,
                "DXF has no geometries of several parts, so each part is an entity of its own",
            ),
            (losses.measures, "DXF has no place for M values, so they were left out"),
        ] {
            if is_lost {
                self.warnings.push(warning.to_owned());
            }
        }
        Ok(text)
    }

    fn assemble(
        &self,
        parts: impl Iterator<Item = Result<String>>,
        staged: &mut StagedFile,
    ) -> Result<()> {
        let out = staged.out()?;
        out.write_all(START.as_bytes())?;
        for part in parts {
            out.write_all(part?.as_bytes())?;
        }
        Ok(out.write_all(END.as_bytes())?)
    }
}

//! Writing one layer of a Mapbox Vector Tile, version 2.1. Layers joined end to end are a tile.

use craton_geometry::{Coords, Geometry, GeometryError, Result, Shape, measure};

use crate::HashMap;

/// The value of a feature's property.
#[derive(Debug, Clone, Copy)]
#[allow(missing_docs)]
pub enum Value<'a> {
    Text(&'a str),
    Float(f32),
    Double(f64),
    Unsigned(u64),
    Signed(i64),
    Boolean(bool),
}

/// A protocol buffer, or a packed list of numbers.
#[derive(Default)]
struct Message(Vec<u8>);

impl Message {
    fn varint(&mut self, mut value: u64) {
        while value >= 0x80 {
            self.0.push(value as u8 | 0x80);
            value >>= 7;
        }
        self.0.push(value as u8);
    }

    fn number(&mut self, field: u8, value: u64) {
        self.0.push(field << 3);
        self.varint(value);
    }

    fn fixed(&mut self, field: u8, bytes: &[u8]) {
        self.0.push(field << 3 | if bytes.len() == 4 { 5 } else { 1 });
        self.0.extend_from_slice(bytes);
    }

    fn bytes(&mut self, field: u8, bytes: &[u8]) {
        self.0.push(field << 3 | 2);
        self.varint(bytes.len() as u64);
        self.0.extend_from_slice(bytes);
    }
}

fn zigzag(value: i64) -> u64 {
    (value << 1 ^ value >> 63) as u64
}

/// A layer to which features are being added.
#[derive(Default)]
pub struct Layer {
    features: Message,
    values: Message,
    value_indices: HashMap<Vec<u8>, u64>,
}

impl Layer {
    /// Adds a feature unless `geometry`, which is in tile coordinates, draws nothing. Each property
    /// comes with the index of its name among the layer's keys.
    ///
    /// Ordinates are cut to whole numbers. Of a collection, the parts of highest dimension are kept.
    pub fn add<'a>(
        &mut self,
        id: Option<u64>,
        geometry: Geometry<'_>,
        properties: impl Iterator<Item = (usize, Value<'a>)>,
    ) -> Result<()> {
        let mut parts = geometry.parts();
        parts.retain(|part| !part.is_empty());
        let dimension = parts.iter().map(|part| part.dimension()).max().unwrap_or(0);
        parts.retain(|part| part.dimension() == dimension);
        let drawing = CommandWriter::draw(&parts)?;
        if drawing.0.is_empty() {
            return Ok(());
        }
        let mut feature = Message::default();
        let mut tags = Message::default();
        for (key, value) in properties {
            tags.varint(key as u64);
            tags.varint(self.index_of(value));
        }
        id.into_iter().for_each(|id| feature.number(1, id));
        if !tags.0.is_empty() {
            feature.bytes(2, &tags.0);
        }
        feature.number(3, dimension as u64 + 1);
        feature.bytes(4, &drawing.0);
        self.features.bytes(2, &feature.0);
        Ok(())
    }

    fn index_of(&mut self, value: Value<'_>) -> u64 {
        let mut message = Message::default();
        match value {
            Value::Text(text) => message.bytes(1, text.as_bytes()),
            Value::Float(number) => message.fixed(2, &number.to_le_bytes()),
            Value::Double(number) => message.fixed(3, &number.to_le_bytes()),
            Value::Unsigned(number) => message.number(5, number),
            Value::Signed(number @ 0..) => message.number(5, number as u64),
            Value::Signed(number) => message.number(6, zigzag(number)),
            Value::Boolean(truth) => message.number(7, truth.into()),
        }
        let next = self.value_indices.len() as u64;
        *self.value_indices.entry(message.0).or_insert_with_key(|encoded| {
            self.values.bytes(4, encoded);
            next
        })
    }

    /// The tile that holds only this layer. With no features, it has no bytes.
    pub fn finish(self, name: &str, extent: u32, keys: &[&str]) -> Vec<u8> {
        let mut tile = Message::default();
        let mut layer = Message::default();
        if !self.features.0.is_empty() {
            layer.bytes(1, name.as_bytes());
            layer.0.extend(self.features.0);
            keys.iter().for_each(|key| layer.bytes(3, key.as_bytes()));
            layer.0.extend(self.values.0);
            layer.number(5, extent.into());
            layer.number(15, 2);
            tile.bytes(3, &layer.0);
        }
        tile.0
    }
}

/// Writes the commands that draw one feature.
#[derive(Default)]
struct CommandWriter {
    commands: Message,
    position: [i64; 2],
}

impl CommandWriter {
    const MOVE_TO: u64 = 1;
    const LINE_TO: u64 = 2;
    const CLOSE_PATH: u64 = 7 | 1 << 3;

    fn draw(parts: &[Geometry<'_>]) -> Result<Message> {
        let mut pen = Self::default();
        let mut points = Vec::new();
        for part in parts {
            match part.shape() {
                Shape::Point(coords) => points.extend(pixels(coords)?),
                Shape::LineString(coords) => pen.path(&pixels(coords)?),
                Shape::Polygon(rings) => {
                    for (index, ring) in rings.enumerate() {
                        let mut corners = pixels(ring)?;
                        if corners.len() < 4 && index == 0 {
                            break;
                        } else if corners.len() < 4 {
                            continue;
                        }
                        // A reader tells shells from holes by the sign of their area alone.
                        if (measure::signed_area(ring) > 0.0) != (index == 0) {
                            corners.reverse();
                        }
                        pen.path(&corners[..corners.len() - 1]);
                        pen.commands.varint(Self::CLOSE_PATH);
                    }
                }
                Shape::Collection(_) => {}
            }
        }
        if !points.is_empty() {
            pen.command(Self::MOVE_TO, &points);
        }
        Ok(pen.commands)
    }

    fn path(&mut self, vertices: &[[i64; 2]]) {
        if vertices.len() > 1 {
            self.command(Self::MOVE_TO, &vertices[..1]);
            self.command(Self::LINE_TO, &vertices[1..]);
        }
    }

    fn command(&mut self, command: u64, positions: &[[i64; 2]]) {
        self.commands.varint(command | (positions.len() as u64) << 3);
        for &position in positions {
            (0..2).for_each(|axis| {
                self.commands.varint(zigzag(position[axis] - self.position[axis]))
            });
            self.position = position;
        }
    }
}

/// The positions as whole numbers, with none that repeats the one before.
fn pixels(coords: Coords<'_>) -> Result<Vec<[i64; 2]>> {
    // A step from one to the next must fit in 32 bits.
    const LIMIT: f64 = (1 << 30) as f64;
    if let Some([x, y]) = coords.positions().find(|xy| !xy.iter().all(|value| value.abs() < LIMIT))
    {
        return Err(GeometryError::new(format!(
            "({x} {y}) is too far out to be in tile coordinates\nhelp: convert it with ST_AsMVTGeom"
        )));
    }
    let mut pixels: Vec<_> = coords.positions().map(|xy| xy.map(|value| value as i64)).collect();
    pixels.dedup();
    Ok(pixels)
}

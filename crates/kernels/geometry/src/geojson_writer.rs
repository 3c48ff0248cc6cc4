//! Printing a GeoJSON geometry object.

use crate::{Coord, Coords, Geometry, GeometryError, Kind, Result, Shape, number};

/// Appends the GeoJSON of `geometry`, rounded as [`crate::wkt::write`] does.
///
/// GeoJSON has no place for M, which is left out, nor for NaN or infinity, which are an error.
pub fn write(geometry: Geometry<'_>, decimals: Option<usize>, out: &mut String) -> Result<()> {
    Printer { out, decimals, has_z: geometry.dimensions().has_z() }.object(geometry)
}

struct Printer<'a> {
    out: &'a mut String,
    decimals: Option<usize>,
    has_z: bool,
}

impl Printer<'_> {
    fn object(&mut self, geometry: Geometry<'_>) -> Result<()> {
        self.out.push_str("{\"type\":\"");
        self.out.push_str(geometry.kind().name());
        match geometry.shape() {
            Shape::Collection(members) if geometry.kind() == Kind::GeometryCollection => {
                self.out.push_str("\",\"geometries\":");
                self.array(members, Self::object)?;
            }
            _ => {
                self.out.push_str("\",\"coordinates\":");
                self.coordinates(geometry)?;
            }
        }
        self.out.push('}');
        Ok(())
    }

    fn coordinates(&mut self, geometry: Geometry<'_>) -> Result<()> {
        match geometry.shape() {
            Shape::Point(coords) => match coords.get(0) {
                Some(coord) => self.position(coord),
                None => self.sequence(coords),
            },
            Shape::LineString(coords) => self.sequence(coords),
            Shape::Polygon(rings) => self.array(rings, Self::sequence),
            Shape::Collection(members) => self.array(members, Self::coordinates),
        }
    }

    fn sequence(&mut self, coords: Coords<'_>) -> Result<()> {
        self.array(coords.iter(), Self::position)
    }

    fn position(&mut self, coord: Coord) -> Result<()> {
        let ordinates = [coord.x, coord.y, coord.z].into_iter().take(2 + usize::from(self.has_z));
        self.array(ordinates, |printer, ordinate| {
            if !ordinate.is_finite() {
                return Err(GeometryError::new(format!(
                    "GeoJSON cannot hold the ordinate {ordinate}"
                )));
            }
            number::write(ordinate, printer.decimals, printer.out);
            Ok(())
        })
    }

    fn array<T>(
        &mut self,
        items: impl Iterator<Item = T>,
        mut print: impl FnMut(&mut Self, T) -> Result<()>,
    ) -> Result<()> {
        self.out.push('[');
        for (index, item) in items.enumerate() {
            if index > 0 {
                self.out.push(',');
            }
            print(self, item)?;
        }
        self.out.push(']');
        Ok(())
    }
}

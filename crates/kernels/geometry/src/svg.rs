//! Printing SVG path data as PostGIS does, with y pointing down.

use crate::{Coords, Geometry, Kind, Shape, Xy, number};

/// Appends the attributes of each point and the path data of each line and polygon. With
/// `is_relative`, each vertex is given as a step from the one before.
pub fn write(geometry: Geometry<'_>, is_relative: bool, decimals: usize, out: &mut String) {
    Printer { out, is_relative, decimals }.geometry(geometry);
}

struct Printer<'a> {
    out: &'a mut String,
    is_relative: bool,
    decimals: usize,
}

impl Printer<'_> {
    fn geometry(&mut self, geometry: Geometry<'_>) {
        match geometry.shape() {
            Shape::Point(coords) => coords.positions().for_each(|position| self.point(position)),
            Shape::LineString(coords) => self.path(coords, false),
            Shape::Polygon(rings) => {
                self.join(rings, " ", |printer, ring| printer.path(ring, true))
            }
            Shape::Collection(members) => {
                let separator = match geometry.kind() {
                    Kind::MultiPoint => ",",
                    Kind::GeometryCollection => ";",
                    _ => " ",
                };
                self.join(members.filter(|member| !member.is_empty()), separator, Self::geometry);
            }
        }
    }

    fn join<T>(
        &mut self,
        items: impl Iterator<Item = T>,
        separator: &str,
        print: impl Fn(&mut Self, T),
    ) {
        for (index, item) in items.enumerate() {
            self.out.push_str(if index == 0 { "" } else { separator });
            print(self, item);
        }
    }

    fn point(&mut self, position: Xy) {
        let labels = if self.is_relative { ["x=\"", "\" y=\""] } else { ["cx=\"", "\" cy=\""] };
        self.pair(labels, position);
        self.out.push('"');
    }

    #[inline(always)]
    fn pair(&mut self, labels: [&str; 2], [x, y]: Xy) {
        for (label, ordinate) in labels.into_iter().zip([x, -y]) {
            self.out.push_str(label);
            number::write(ordinate, Some(self.decimals), self.out);
        }
    }

    fn path(&mut self, coords: Coords<'_>, is_ring: bool) {
        let [line_to, close] = if self.is_relative { [" l ", " z"] } else { [" L ", " Z"] };
        let scale = 10_f64.powi(self.decimals as i32);
        let mut pen = [0.0; 2];
        let count = coords.len().saturating_sub(is_ring.into());
        for (index, mut position) in coords.positions().take(count).enumerate() {
            if self.is_relative {
                // Steps between rounded positions, so that the rounding does not add up.
                let rounded = position.map(|ordinate| (ordinate * scale).round() / scale);
                position = [0, 1].map(|axis| rounded[axis] - pen[axis]);
                pen = [0, 1].map(|axis| pen[axis] + position[axis]);
            }
            self.pair([["M ", line_to, " "][index.min(2)], " "], position);
        }
        self.out.push_str(if is_ring && count > 0 { close } else { "" });
    }
}

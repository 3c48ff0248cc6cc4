//! Printing WKT as PostGIS does.

use crate::{Coords, Dimensions, Geometry, Kind, Shape, number};

/// Appends ISO WKT. Ordinates are rounded to `decimals` places, or with `None` read back exactly.
pub fn write(geometry: Geometry<'_>, decimals: Option<usize>, out: &mut String) {
    Printer { out, decimals, extended: false }.geometry(geometry);
}

/// Appends PostGIS's extended WKT: an `SRID=n;` prefix, and no tag but the `M` of `POINTM`.
pub fn write_extended(
    geometry: Geometry<'_>,
    srid: Option<i32>,
    decimals: Option<usize>,
    out: &mut String,
) {
    if let Some(srid) = srid {
        out.push_str(&format!("SRID={srid};"));
    }
    Printer { out, decimals, extended: true }.geometry(geometry);
}

struct Printer<'a> {
    out: &'a mut String,
    decimals: Option<usize>,
    extended: bool,
}

impl Printer<'_> {
    fn geometry(&mut self, geometry: Geometry<'_>) {
        self.out.push_str(geometry.kind().keyword());
        self.out.push_str(match (geometry.dimensions(), self.extended) {
            (Dimensions::Xym, true) => "M",
            (Dimensions::Xy, _) | (_, true) => "",
            (Dimensions::Xyz, false) => " Z ",
            (Dimensions::Xym, false) => " M ",
            (Dimensions::Xyzm, false) => " ZM ",
        });
        self.body(geometry);
    }

    fn body(&mut self, geometry: Geometry<'_>) {
        match geometry.shape() {
            Shape::Point(coords) | Shape::LineString(coords) => self.sequence(coords),
            Shape::Polygon(rings) => self.list(rings, Self::sequence),
            Shape::Collection(members) => {
                self.list(members, |printer, member| match (geometry.kind(), member.as_point()) {
                    (Kind::GeometryCollection, _) => printer.geometry(member),
                    (_, Some(point)) if printer.extended => {
                        printer.ordinates(point.ordinates(member.dimensions()));
                    }
                    _ => printer.body(member),
                })
            }
        }
    }

    fn sequence(&mut self, coords: Coords<'_>) {
        self.list(coords.iter(), |printer, coord| {
            printer.ordinates(coord.ordinates(coords.dimensions()));
        });
    }

    fn ordinates(&mut self, ordinates: impl Iterator<Item = f64>) {
        for ordinate in ordinates {
            number::write(ordinate, self.decimals, self.out);
            self.out.push(' ');
        }
        self.out.pop();
    }

    fn list<T>(&mut self, items: impl Iterator<Item = T>, mut print: impl FnMut(&mut Self, T)) {
        let mut separator = '(';
        for item in items {
            self.out.push(separator);
            print(self, item);
            separator = ',';
        }
        self.out.push_str(match separator {
            ',' => ")",
            _ if self.out.ends_with([' ', ',', '(']) => "EMPTY",
            _ => " EMPTY",
        });
    }
}

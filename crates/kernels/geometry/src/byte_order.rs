//! WKB in either byte order.

use std::str::FromStr;

use crate::error::excerpt;
use crate::{Geometry, GeometryError, Result, Shape};

/// The order of the bytes of WKB's numbers. It is read from `NDR` or `XDR`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum ByteOrder {
    #[default]
    LittleEndian,
    BigEndian,
}

impl FromStr for ByteOrder {
    type Err = GeometryError;

    fn from_str(text: &str) -> Result<Self> {
        match text.to_ascii_uppercase().as_str() {
            "NDR" => Ok(Self::LittleEndian),
            "XDR" => Ok(Self::BigEndian),
            _ => Err(GeometryError::new(format!(
                "a byte order is 'NDR' or 'XDR', not {}",
                excerpt(text)
            ))),
        }
    }
}

impl ByteOrder {
    /// `wkb`, which is `geometry` as little-endian ISO or extended WKB, in this order.
    pub fn apply(self, geometry: Geometry<'_>, mut wkb: Vec<u8>) -> Vec<u8> {
        if self == Self::BigEndian {
            let has_srid = wkb.len() > geometry.bytes().len();
            swap(geometry, has_srid, &mut &mut wkb[..]);
        }
        wkb
    }
}

/// Swaps the bytes of `geometry` at the start of `rest`, and moves past them.
fn swap(geometry: Geometry<'_>, has_srid: bool, rest: &mut &mut [u8]) {
    let mut numbers = |size: usize, bytes: usize| {
        let taken = rest.split_off_mut(..bytes).unwrap_or_default();
        // The byte-order mark is the only number of one byte.
        if size == 1 {
            taken.fill(0)
        } else {
            taken.chunks_exact_mut(size).for_each(<[u8]>::reverse)
        }
    };
    numbers(1, 1);
    numbers(4, if has_srid { 8 } else { 4 });
    match geometry.shape() {
        Shape::Point(_) => numbers(8, geometry.dimensions().stride()),
        Shape::LineString(coords) => {
            numbers(4, 4);
            numbers(8, coords.bytes().len());
        }
        Shape::Polygon(rings) => {
            numbers(4, 4);
            for ring in rings {
                numbers(4, 4);
                numbers(8, ring.bytes().len());
            }
        }
        Shape::Collection(members) => {
            numbers(4, 4);
            members.for_each(|member| swap(member, false, rest));
        }
    }
}

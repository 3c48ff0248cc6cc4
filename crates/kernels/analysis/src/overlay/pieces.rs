//! The pieces into which a layer cuts other geometries. They follow GeoPandas' `overlay` and `clip`.

use arrow_array::BinaryViewArray;
use arrow_array::builder::BinaryViewBuilder;
use craton_geometry::{Geometry, Kind, Result, Wkb, extract};

use super::shape::{Relation, Shape};
use super::{Layer, Overlayer, cover};

/// Which of points, lines and polygons are kept among the pieces.
#[derive(Debug, Clone, Copy)]
pub enum KeptDimensions {
    /// All of them.
    All,
    /// Those of the dimension of the geometry that was cut. A geometry collection keeps all.
    OwnDimension,
    /// Those whose dimension is true here.
    Dimensions([bool; 3]),
}

impl KeptDimensions {
    /// The dimensions that any geometry of `layer` has, or all if it has no geometry.
    pub fn dimensions_of(layer: &Layer) -> Result<Self> {
        let mut found = [false; 3];
        for bytes in layer.wkb().iter().flatten() {
            Geometry::reopen(bytes)?.for_each_part(&mut |part| {
                found[part.dimension()] |= !part.is_empty();
            });
        }
        Ok(if found.contains(&true) { Self::Dimensions(found) } else { Self::All })
    }

    fn for_pieces_of(self, geometry: Geometry<'_>) -> [bool; 3] {
        match self {
            Self::Dimensions(kept) => kept,
            Self::OwnDimension if geometry.kind() != Kind::GeometryCollection => {
                [0, 1, 2].map(|dimension| dimension == geometry.dimension())
            }
            _ => [true; 3],
        }
    }
}

/// Which pieces an overlay makes of each geometry.
#[derive(Debug, Clone, Copy)]
pub struct PieceKinds {
    /// What it shares with each row of the layer.
    pub intersections: bool,
    /// What is left of it outside all of them.
    pub remainder: bool,
    /// The dimensions to keep.
    pub keep: KeptDimensions,
}

/// Geometries that are not empty, each with the rows that it comes from.
#[derive(Default)]
pub struct Pieces {
    /// The row that was cut.
    pub rows: Vec<u32>,
    /// The row of the layer, for a piece that the two share.
    pub layer_rows: Vec<Option<u32>>,
    /// The pieces themselves.
    pub wkb: BinaryViewBuilder,
}

impl Pieces {
    /// Adds the parts of `piece` whose dimensions are `kept`, if there are any.
    fn push(
        &mut self,
        row: u32,
        layer_row: Option<u32>,
        piece: &Wkb,
        kept: [bool; 3],
    ) -> Result<()> {
        let piece = piece.view()?;
        if piece.kind() == Kind::GeometryCollection && kept.contains(&false) {
            let mut parts = piece.parts();
            parts.retain(|part| kept[part.dimension()] && !part.is_empty());
            let Some(simplest) = extract::simplest(&parts) else { return Ok(()) };
            return self.push(row, layer_row, &simplest, [true; 3]);
        }
        if kept[piece.dimension()] && !piece.is_empty() {
            self.rows.push(row);
            self.layer_rows.push(layer_row);
            self.wkb.append_value(piece.bytes());
        }
        Ok(())
    }
}

impl Overlayer<'_> {
    /// The pieces of [`valid`](super::valid) geometries that `kinds` asks for.
    pub fn overlay(&mut self, wkb: &BinaryViewArray, kinds: PieceKinds) -> Result<Pieces> {
        let mut pieces = Pieces::default();
        self.for_each(wkb, |row, shape, neighbours| {
            let kept = kinds.keep.for_pieces_of(shape.geometry());
            let mut has_remainder = kinds.remainder && may_give(shape, kept);
            let mut cutting = Vec::new();
            for neighbour in neighbours {
                let other = neighbour.shape;
                let may_share = kinds.intersections && may_give(other, kept);
                let may_cut = has_remainder && !(shape.is_area() && dimension(other) < 2);
                if !(may_share || may_cut) {
                    continue;
                }
                let relation = shape.relation(other)?;
                if may_share && (relation != Relation::Touching || kept[0] || kept[1]) {
                    let piece = shape.intersection(other, relation)?;
                    pieces.push(row, Some(neighbour.row), &piece, kept)?;
                }
                has_remainder &= relation != Relation::Inside;
                if may_cut && relation != Relation::Touching {
                    cutting.push(other);
                }
            }
            if has_remainder && let Some(remainder) = cover::outside(shape, &mut cutting)? {
                pieces.push(row, None, &remainder, kept)?;
            }
            Ok(())
        })?;
        Ok(pieces)
    }

    /// The part of each [`valid`](super::valid) geometry that lies in any row of the layer.
    pub fn clip(&mut self, wkb: &BinaryViewArray, keep: KeptDimensions) -> Result<Pieces> {
        let mut pieces = Pieces::default();
        self.for_each(wkb, |row, shape, neighbours| {
            let kept = keep.for_pieces_of(shape.geometry());
            let mut masks = Vec::new();
            for mask in neighbours.iter().map(|neighbour| neighbour.shape) {
                match shape.relation(mask)? {
                    Relation::Inside if !shape.takes_z_from(mask) => {
                        return pieces.push(row, None, &shape.geometry().into(), kept);
                    }
                    Relation::Touching if !(kept[0] || kept[1]) => {}
                    _ => masks.push(mask),
                }
            }
            if !masks.is_empty()
                && let Some(piece) = cover::inside(shape, &masks)?
            {
                pieces.push(row, None, &piece, kept)?;
            }
            Ok(())
        })?;
        Ok(pieces)
    }
}

fn dimension(shape: &Shape<'_>) -> usize {
    shape.geometry().dimension()
}

/// Whether any part of `shape` could have a dimension that is kept.
fn may_give(shape: &Shape<'_>, kept: [bool; 3]) -> bool {
    kept[..=dimension(shape)].contains(&true)
}

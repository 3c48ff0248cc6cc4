//! The DE-9IM matrix and the named predicates.

use std::ops::ControlFlow;

use craton_geometry::{Bounded, Geometry, Location, Predicate, Result, Xy};

use crate::arrangement::Arrangement;
use crate::geography::{Geography, bounds};
use crate::locate::Cover;

/// The rows and the columns of the matrix.
const INTERIOR: usize = 0;
const BOUNDARY: usize = 1;
const EXTERIOR: usize = 2;

fn index_of(cover: Cover) -> usize {
    match cover {
        Cover::Nothing => EXTERIOR,
        Cover::LineOrPoint | Cover::Area => INTERIOR,
        Cover::EdgeOfArea => BOUNDARY,
    }
}

/// Whether `predicate` holds between two geographies. To test one of them many times, keep it as a [`Geography`].
pub fn holds(predicate: Predicate, a: Geometry<'_>, b: Geometry<'_>) -> Result<bool> {
    let [first, second] = [bounds(&Bounded::new(a))?, bounds(&Bounded::new(b))?];
    Ok(match [a, b].map(Geometry::as_point) {
        _ if !first.is_empty() && !first.intersects(&second) => predicate == Predicate::Disjoint,
        [Some(_), Some(_)] => predicate.holds_for_points(true),
        _ => Geography::new(a)?.holds(predicate, &Geography::new(b)?),
    })
}

impl Geography {
    /// The DE-9IM matrix of the two, row by row. Their exteriors do not meet if together they cover the globe.
    pub fn relate(&self, other: &Self) -> String {
        let operands = [self, other];
        let arrangement = Arrangement::new(operands, None);
        let mut matrix = [[None; 3]; 3];
        let mut raise = |[row, column]: [usize; 2], dimension: u8| {
            matrix[row][column] = Some(dimension).max(matrix[row][column]);
        };
        let face = |is_inside: [bool; 2]| is_inside.map(|it| if it { INTERIOR } else { EXTERIOR });
        for section in arrangement.sections.iter().filter(|section| !section.is_point) {
            raise(section.covers.map(index_of), 1);
            section.sides.into_iter().for_each(|side| raise(face(side), 2));
        }
        if arrangement.sections.iter().all(|section| section.is_point) {
            raise(face(operands.map(|it| it.cover_at([0.0; 2]) == Cover::Area)), 2);
        }
        for node in arrangement.nodes.iter().filter(|node| node.covers != [Cover::Nothing; 2]) {
            let index = |operand: usize| match node.covers[operand] {
                Cover::LineOrPoint
                    if node.is_vertex && operands[operand].is_line_boundary(node.position) =>
                {
                    BOUNDARY
                }
                cover => index_of(cover),
            };
            raise([0, 1].map(index), 0);
        }
        let symbol = |cell: &Option<u8>| cell.map_or('F', |dimension| char::from(b'0' + dimension));
        matrix.as_flattened().iter().map(symbol).collect()
    }

    /// Whether `predicate` holds between this and `other`, with the meaning that it has in the plane.
    pub fn holds(&self, predicate: Predicate, other: &Self) -> bool {
        use Predicate::*;
        match predicate {
            Disjoint => !self.holds(Intersects, other),
            Within | WithinProperly | CoveredBy => other.holds(predicate.converse(), self),
            Equals if self.bounds.is_empty() && other.bounds.is_empty() => true,
            _ if !self.bounds.intersects(&other.bounds) => false,
            _ if let Some(point) = other.as_point() => self.holds_for_point(predicate, point),
            _ if let Some(point) = self.as_point() => {
                other.holds_for_point(predicate.converse(), point)
            }
            _ => (self.settle_without_arrangement(predicate, other))
                .unwrap_or_else(|| predicate.holds_in(&self.relate(other))),
        }
    }

    /// As [`Self::holds`], where the other is the point at a longitude and latitude.
    pub fn holds_for_point(&self, predicate: Predicate, position: Xy) -> bool {
        use Predicate::*;
        let location = self.locate(position);
        match predicate {
            Within | WithinProperly | CoveredBy | Equals => {
                location == Location::Interior
                    && self.vertices.iter().all(|vertex| *vertex == self.vertices[0])
                    && self.chains.iter().all(|chain| !chain.edges.is_empty())
            }
            _ => predicate.holds_at(location),
        }
    }

    fn as_point(&self) -> Option<Xy> {
        match self.vertices[..] {
            [start, end] if start == end && self.chains.len() == 1 => Some(start),
            _ => None,
        }
    }

    /// The answer, if it follows from whether any edges meet and from one vertex of each chain.
    fn settle_without_arrangement(&self, predicate: Predicate, other: &Self) -> Option<bool> {
        use Predicate::*;
        if self.vertices.is_empty() || other.vertices.is_empty() {
            return None;
        }
        let is_containment = matches!(predicate, Contains | ContainsProperly | Covers);
        if self.visit_contacts(other, |_| ControlFlow::Break(())).is_break() {
            let has_start_outside = || other.starts_in(self).any(|is_inside| !is_inside);
            return match predicate {
                Intersects => Some(true),
                _ => (is_containment && has_start_outside()).then_some(false),
            };
        }
        // No edges meet, so each chain lies wholly inside the other's polygons or wholly outside them.
        let has_start_in_other =
            || other.has_rings() && self.starts_in(other).any(|is_inside| is_inside);
        if is_containment {
            let holds_all = other.starts_in(self).all(|is_inside| is_inside);
            return (!holds_all || !has_start_in_other()).then_some(holds_all);
        }
        let intersect = other.starts_in(self).any(|is_inside| is_inside) || has_start_in_other();
        match predicate {
            Intersects => Some(intersect),
            _ => (!intersect).then_some(false),
        }
    }

    /// For each chain, whether its first vertex is in or on `other`.
    fn starts_in(&self, other: &Self) -> impl Iterator<Item = bool> {
        self.first_edges().map(|edge| other.cover_at(self.arc(edge.start).start) != Cover::Nothing)
    }
}

//! The rules of Simple Features, on the sphere.
//!
//! A shape that is drawn for a map is cut at the antimeridian and runs along a pole. Those seams are no boundary on the
//! sphere, so a polygon may meet itself, or another part, along the antimeridian and at a pole.

use std::fmt;

use craton_geometry::geodesy::ring::is_pole;
use craton_geometry::{Geometry, Kind, Result, Shape, Xy};

use crate::arc::{Arc, Meeting};
use crate::geography::{Contact, Edge, Geography};
use crate::position::{Map, key};

/// Why and where a geography is not valid. It is shown as GEOS shows it, as in `Self-intersection[1 1]`.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Defect {
    /// The rule that is broken, in GEOS's words.
    pub reason: &'static str,
    /// A longitude and latitude at or near the defect.
    pub position: Xy,
}

impl fmt::Display for Defect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [x, y] = self.position.map(|degrees| (degrees * 1e12).round() / 1e12 + 0.0);
        write!(f, "{}[{x} {y}]", self.reason)
    }
}

const TOO_FEW_POINTS: &str = "Too few points in geometry component";
const SELF_INTERSECTION: &str = "Self-intersection";

/// The first defect of `geometry`, or `None` if it is valid. What [`Geography::new`] refuses is an error.
pub fn defect(geometry: Geometry<'_>) -> Result<Option<Defect>> {
    defect_of_prepared(geometry, &Geography::new(geometry)?)
}

/// As [`defect`], where `geography` was made from `geometry`.
pub(crate) fn defect_of_prepared(
    geometry: Geometry<'_>,
    geography: &Geography,
) -> Result<Option<Defect>> {
    let mut arcs = geography.first_edges().map(|edge| geography.arc(edge.start));
    let too_few = |position| Defect { reason: TOO_FEW_POINTS, position };
    Ok(match (geometry.kind(), geometry.shape()) {
        (Kind::GeometryCollection, Shape::Collection(mut members)) => {
            members.find_map(|member| defect(member).transpose()).transpose()?
        }
        (Kind::Point | Kind::MultiPoint, _) => None,
        (Kind::LineString | Kind::MultiLineString, _) => {
            arcs.find(|arc| arc.is_point()).map(|arc| too_few(arc.start))
        }
        _ => {
            let short = geography.chains.iter().find(|ring| (1..3).contains(&ring.edges.len()));
            (short.map(|ring| too_few(geography.arc(ring.edges.start).start)))
                .or_else(|| {
                    geography.own_contacts().iter().find_map(|it| bad_contact(geography, it))
                })
                .or_else(|| crossing_on_seam(geography))
                .or_else(|| misplaced_ring(geography))
                .or_else(|| disconnection(geography))
        }
    })
}

fn is_on_seam(position: Xy) -> bool {
    position[0] == -180.0 || is_pole(position)
}

fn bad_contact(area: &Geography, &Contact { edges, meeting }: &Contact) -> Option<Defect> {
    let [a, b] = edges.map(|edge| area.arc(edge.start));
    let (reason, position) = match meeting {
        Meeting::Cross => (SELF_INTERSECTION, a.crossing(b)),
        Meeting::Overlap if a.meridian() == Some(-180.0) => return None,
        Meeting::Overlap => {
            (SELF_INTERSECTION, b.ends().into_iter().find(|end| a.holds(*end)).unwrap_or(a.start))
        }
        Meeting::Touch(at) if edges[0].chain == edges[1].chain && !is_on_seam(at) => {
            ("Ring Self-intersection", at)
        }
        Meeting::Touch(_) => return None,
    };
    Some(Defect { reason, position })
}

/// A ring may touch itself on a seam, but not cross itself there, which would move its inside to its other hand.
fn crossing_on_seam(area: &Geography) -> Option<Defect> {
    let mut encloses_left: Map<u32, bool> = Map::default();
    for &Contact { edges: edges @ [Edge { chain, .. }, other], meeting } in area.own_contacts() {
        let Meeting::Touch(position) = meeting else { continue };
        for arc in
            edges.into_iter().filter(|_| chain == other.chain).map(|edge| area.arc(edge.start))
        {
            for (end, is_forward) in [(arc.end, true), (arc.start, false)]
                .into_iter()
                .filter(|(end, _)| *end != position)
            {
                let [left, right] = area
                    .rings_beside(Arc::new(position, end))
                    .map(|rings| rings.0.contains(&chain));
                let is_on_left = left == is_forward;
                if left != right && *encloses_left.entry(chain).or_insert(is_on_left) != is_on_left
                {
                    return Some(Defect { reason: SELF_INTERSECTION, position });
                }
            }
        }
    }
    None
}

/// Looks beside each ring where it starts, and wherever it touches another, which are all the places at which it can
/// pass into another ring.
fn misplaced_ring(area: &Geography) -> Option<Defect> {
    let mut departures: Vec<Arc> = Vec::new();
    if area.chains.len() > 1 {
        departures.extend(area.first_edges().map(|edge| area.arc(edge.start)));
    }
    for Contact { edges, meeting } in area.own_contacts() {
        if let Meeting::Touch(at) = *meeting {
            let ends = edges.iter().flat_map(|edge| area.arc(edge.start).ends());
            departures.extend(ends.filter(|end| *end != at).map(|end| Arc::new(at, end)));
        }
    }
    departures.into_iter().find_map(|arc| {
        let beside = area.rings_beside(arc);
        let reason = beside.iter().find_map(|rings| {
            let polygons = || area.by_polygon(rings);
            if polygons().any(|rings| area.shell_of(rings[0]) != Some(rings[0])) {
                Some("Hole lies outside shell")
            } else if polygons().any(|rings| rings.len() > 2) {
                Some("Holes are nested")
            } else {
                (polygons().filter(|rings| rings.len() == 1).count() > 1).then_some("Nested shells")
            }
        });
        let bounds_nothing = !beside.iter().any(|rings| area.is_inside(rings));
        let reason = reason.or(bounds_nothing.then_some(SELF_INTERSECTION))?;
        Some(Defect { reason, position: arc.start })
    })
}

/// The interior of a polygon is in pieces if its rings and the points at which they touch form a cycle.
fn disconnection(area: &Geography) -> Option<Defect> {
    let mut parents: Vec<usize> = (0..area.chains.len()).collect();
    let root = |parents: &mut [usize], mut ring: usize| {
        while parents[ring] != ring {
            parents[ring] = parents[parents[ring]];
            ring = parents[ring];
        }
        ring
    };
    let mut rings_at: Map<_, Vec<usize>> = Map::default();
    for Contact { edges, meeting } in area.own_contacts() {
        let [first, second] = edges.map(|edge| area.shell_of(edge.chain));
        let Meeting::Touch(position) = *meeting else { continue };
        if first != second || is_on_seam(position) {
            continue;
        }
        let rings = rings_at.entry((first, key(position))).or_default();
        for ring in edges.map(|edge| edge.chain as usize) {
            if rings.contains(&ring) {
                continue;
            }
            if let Some(&other) = rings.first() {
                let roots = [ring, other].map(|ring| root(&mut parents, ring));
                if roots[0] == roots[1] {
                    return Some(Defect { reason: "Interior is disconnected", position });
                }
                parents[roots[0]] = roots[1];
            }
            rings.push(ring);
        }
    }
    None
}

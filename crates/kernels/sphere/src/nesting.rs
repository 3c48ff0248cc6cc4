//! Making polygons of the faces of an arrangement.

use craton_geometry::geodesy::world;
use craton_geometry::{Coord, Dimensions, GeometryError, Kind, Result, Wkb, Xy};

use crate::arrangement::Arrangement;
use crate::geography::Geography;
use crate::locate::Cover;
use crate::rings::{trace, written};
use crate::snap::snap;

/// Positions that no real edge passes within rounding of. Should one pass by one of them, the others outvote it.
const PROBES: [Xy; 3] = [
    [12.345_678_912_3, -61.765_432_198_7],
    [-137.192_837_465_5, -43.918_273_645_1],
    [83.564_738_291_9, -37.102_938_475_6],
];

/// Valid polygons that cover the faces for which `is_kept`, given whether they are in each geography.
///
/// Rounding a crossing can make edges cross that did not. Then the rings are snapped together by a few nanometres, and
/// their own arrangement takes the place of the first, until one needs no rounding.
pub(crate) fn polygons(
    arrangement: &Arrangement<'_>,
    is_kept: impl Fn([bool; 2]) -> bool,
) -> Result<Vec<Wkb>> {
    /// The tolerance of each round, in radians.
    const TOLERANCES: [f64; 8] = [0.0, 2e-15, 4e-15, 1e-14, 1e-13, 1e-12, 1e-11, 1e-10];
    let kept_probes = PROBES.map(|at| is_kept(arrangement.operands.map(|it| is_in_area(it, at))));
    let mut area = Area::new(trace(arrangement, &is_kept), kept_probes)?;
    let mut is_rounded = arrangement.has_crossings();
    for tolerance in TOLERANCES {
        if !is_rounded || area.geography.own_contacts().is_empty() {
            return area.polygons();
        }
        if tolerance > 0.0 {
            area = Area::new(snap(&area.geography, tolerance), kept_probes)?;
        }
        let nothing = Geography::empty();
        let arrangement = Arrangement::new([&area.geography, &nothing], None);
        let rings = trace(&arrangement, |[is_inside, _]| is_inside != area.is_inverted);
        is_rounded = arrangement.has_crossings();
        area = Area::new(rings, kept_probes)?;
    }
    Err(GeometryError::new("edges of the result are too close together to be told apart"))
}

fn is_in_area(geography: &Geography, position: Xy) -> bool {
    geography.cover_at(position) == Cover::Area
}

/// What an odd number of rings enclose, or all but that.
struct Area {
    rings: Vec<Vec<Xy>>,
    /// The rings as one polygon.
    geography: Geography,
    is_inverted: bool,
}

impl Area {
    /// The area that `rings` bound. The direction of a thin ring does not survive rounding, so the side that is inside
    /// is found from `kept_probes`, which says which of the [`PROBES`] are.
    fn new(rings: Vec<Vec<Xy>>, kept_probes: [bool; 3]) -> Result<Self> {
        let rings: Vec<_> = rings.into_iter().map(written).collect();
        let geography = Geography::new(polygon(rings.iter()).view()?)?;
        let votes = PROBES.iter().zip(kept_probes);
        let against = votes.filter(|(at, is_kept)| is_in_area(&geography, **at) != *is_kept);
        let is_inverted = against.count() >= 2;
        Ok(Self { rings, geography, is_inverted })
    }

    /// Sorts the rings, which must not cross, into shells and holes. If the area is inverted, the ring round the whole
    /// map is the outermost shell.
    fn polygons(mut self) -> Result<Vec<Wkb>> {
        let unclear =
            || GeometryError::new("the rings of the result enclose each other round a pole");
        let mut enclosing = vec![Vec::new(); self.rings.len()];
        for edge in self.geography.first_edges() {
            let [rings, _] = self.geography.rings_beside(self.geography.arc(edge.start));
            let others = rings.0.into_iter().filter(|ring| *ring != edge.chain);
            enclosing[edge.chain as usize] = others.map(|ring| ring as usize).collect();
        }
        if self.is_inverted {
            enclosing.iter_mut().for_each(|rings| rings.push(self.rings.len()));
            enclosing.push(Vec::new());
            self.rings.push(world().view()?.coords().into_iter().map(Coord::position).collect());
        }
        let mut holes = vec![Vec::new(); self.rings.len()];
        for (ring, outer) in enclosing.iter().enumerate().filter(|(_, outer)| !outer.is_empty()) {
            let is_parent = |other: &&usize| enclosing[**other].len() + 1 == outer.len();
            let parent = outer.iter().find(is_parent).ok_or_else(unclear)?;
            if outer.len() % 2 == 1 {
                holes[*parent].push(ring);
            }
        }
        let shells = (0..self.rings.len()).filter(|ring| enclosing[*ring].len() % 2 == 0);
        let with_holes = |shell: usize| {
            polygon([&shell].into_iter().chain(&holes[shell]).map(|ring| &self.rings[*ring]))
        };
        Ok(shells.map(with_holes).collect())
    }
}

fn polygon<'a>(rings: impl Iterator<Item = &'a Vec<Xy>> + Clone) -> Wkb {
    Wkb::build(Dimensions::Xy, |writer| {
        writer.header(Kind::Polygon);
        writer.count(rings.clone().count());
        rings.for_each(|ring| writer.path(ring.iter().map(|[x, y]| Coord::xy(*x, *y))));
    })
}

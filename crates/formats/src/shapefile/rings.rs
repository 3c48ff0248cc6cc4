//! Polygons from Esri's flat list of rings, in which shells run clockwise and holes the other way.

use craton_geometry::{
    Bounded, Bounds, Coords, Indexes, Kind, Location, Operand, Wkb, WkbWriter, measure,
};
use craton_index::ThreadPool;
use craton_index::rtree::{PackedRTree, QueryBox, SearchBuffers};

/// Writes a polygon, or a multipolygon if there are several shells.
///
/// A hole goes to the smallest shell that holds it, whatever their order. One that no shell holds
/// is a shell that was wound wrongly.
pub(crate) fn write_polygons(rings: &[Coords<'_>], out: &mut WkbWriter<'_>) {
    if rings.len() < 2 {
        return write_polygon(rings.iter(), out);
    }
    let owners = owners(rings);
    let mut order: Vec<usize> = (0..rings.len()).collect();
    order.sort_by_key(|ring| (owners[*ring], owners[*ring] != *ring));
    let polygons = order.chunk_by(|a, b| owners[*a] == owners[*b]);
    if polygons.clone().count() > 1 {
        out.header(Kind::MultiPolygon);
        out.count(polygons.clone().count());
    }
    polygons.for_each(|polygon| write_polygon(polygon.iter().map(|ring| &rings[*ring]), out));
}

/// Writes a shell and its holes, and closes each that is open.
pub(super) fn write_polygon<'a>(
    rings: impl ExactSizeIterator<Item = &'a Coords<'a>>,
    out: &mut WkbWriter<'_>,
) {
    out.header(Kind::Polygon);
    out.count(rings.len());
    for ring in rings {
        if ring.is_closed() {
            out.sequence(*ring)
        } else {
            out.path(ring.iter().chain(ring.get(0)))
        }
    }
}

/// For each ring, the index of its polygon's shell.
fn owners(rings: &[Coords<'_>]) -> Vec<usize> {
    let areas: Vec<f64> = rings.iter().map(|ring| measure::signed_area(*ring)).collect();
    let mut owners: Vec<usize> = (0..rings.len()).collect();
    let is_hole = |ring: &usize| areas[*ring] > 0.0;
    if !owners.iter().any(is_hole) {
        return owners;
    }
    let boxes: Vec<Bounds> = rings.iter().map(|ring| ring.bounds()).collect();
    let shell_box = |ring: usize| if is_hole(&ring) { Bounds::EMPTY } else { boxes[ring] };
    let tree = PackedRTree::new(
        &(0..rings.len()).map(shell_box).map(|it| [it.min, it.max]).collect::<Vec<_>>(),
        ThreadPool::SERIAL,
    );
    let mut search = SearchBuffers::default();
    let mut candidates = Vec::new();
    for hole in (0..rings.len()).filter(is_hole) {
        tree.search(
            &mut [QueryBox { envelope: [boxes[hole].min; 2], squared_radius: 0.0 }],
            usize::MAX,
            &mut search,
        );
        let shells = search.hits().iter().map(|found| found.row as usize);
        candidates.extend(
            shells.filter(|shell| boxes[*shell].covers(&boxes[hole])).map(|shell| (shell, hole)),
        );
    }
    // Shells go from largest to smallest, so the smallest that holds a hole takes it last. Each
    // shell is indexed once for all its holes.
    candidates.sort_by(|a, b| areas[a.0].total_cmp(&areas[b.0]).then(a.cmp(b)));
    for pairs in candidates.chunk_by(|a, b| a.0 == b.0) {
        let shell = pairs[0].0;
        let mut indexes = Indexes::default();
        let polygon = Wkb::build(rings[shell].dimensions(), |out| {
            write_polygon(rings[shell..=shell].iter(), out)
        });
        let Ok(bounded) = polygon.view().map(Bounded::new) else { continue };
        if !bounded.is_finite {
            continue;
        }
        let mut area = Operand { bounded, indexes: &mut indexes };
        for &(_, hole) in pairs {
            let positions = rings[hole].positions().filter(|[x, y]| (x + y).is_finite());
            if positions.map(|position| area.locate(position)).find(|at| *at != Location::Boundary)
                != Some(Location::Exterior)
            {
                owners[hole] = shell;
            }
        }
    }
    owners
}

//! The spatial weights graph: k nearest neighbours, distance band, or queen or rook contiguity.

use std::hash::BuildHasher;
use std::ops::Range;
use std::sync::Arc;

use arrow_array::{BinaryViewArray, Float64Array};
use craton_geometry::geodesy::Surface;
use craton_geometry::{Bounded, Geometry, Predicate, Result, topology};
use craton_index::{
    DistanceIndex, DistanceMatcher, DistanceProbes, Matcher, Metric, Neighbour, Pairs, Probes,
};

use super::Sites;
use crate::Resources;
use crate::edges::{self, Edge};
use crate::resources::TUNING;

/// The sites whose neighbours one thread finds at a time.
const BLOCK: usize = 512;

/// The rule that picks a site's neighbours. A site is never its own neighbour.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Neighbourhood {
    /// The k sites whose centroids are nearest to its own, or all if there are fewer.
    Nearest(usize),
    /// The sites whose centroids are at most this far from its own.
    Within(f64),
    /// The sites that share any point with it.
    Queen,
    /// The sites that share a line or an area with it.
    Rook,
}

/// The neighbours of each site.
pub(super) struct Graph(Vec<Block>);

/// The neighbours of up to [`BLOCK`] sites, one list after another.
struct Block {
    /// Where each site's list starts, and then where the last one ends.
    starts: Vec<usize>,
    others: Vec<u32>,
    /// The distance to each of `others`, if they were measured.
    distances: Vec<f64>,
}

impl Graph {
    /// The graph in which each site's neighbours are in ascending order.
    pub fn new(sites: &Sites, rule: Neighbourhood, resources: Resources<'_>) -> Result<Self> {
        match rule {
            Neighbourhood::Nearest(k) => Self::nearest(sites, k, false, resources),
            Neighbourhood::Within(distance) => Self::within(sites, distance, resources),
            Neighbourhood::Queen => Self::contiguous(sites, false, resources),
            Neighbourhood::Rook => Self::contiguous(sites, true, resources),
        }
    }

    /// The `k` nearest of each site. If `is_measured`, they have distances, and the nearest is first.
    pub fn nearest(
        sites: &Sites,
        k: usize,
        is_measured: bool,
        resources: Resources<'_>,
    ) -> Result<Self> {
        let k = k.min(sites.count().saturating_sub(1));
        let link_bytes = size_of::<u32>() + if is_measured { size_of::<f64>() } else { 0 };
        (resources.claim)(sites.count().saturating_mul(k).saturating_mul(link_bytes))?;
        let points = Points::of(sites)?;
        let wkb = points.probes(0..sites.count()).to_wkb();
        // Ties in the order of the sites would favour one direction, or the lowest values at one place.
        let hasher = foldhash::fast::FixedState::default();
        let ties = (0..sites.count()).map(|site| hasher.hash_one(site)).collect();
        let rows = resources.index(&wkb)?;
        let index = DistanceIndex::nearest(rows, wkb, points.metric.clone(), Some(k + 1), ties)?;
        let index = Arc::new(index);
        Self::of_blocks(sites, resources, |block| {
            let mut others = vec![0; block.len() * k];
            let mut distances = vec![0.0; if is_measured { others.len() } else { 0 }];
            let record = |probe: usize, nearest: &[Neighbour]| {
                let list = probe * k..(probe + 1) * k;
                let nearest = nearest.iter().filter(|it| it.row as usize != block.start + probe);
                for (slot, neighbour) in list.clone().zip(nearest) {
                    others[slot] = neighbour.row;
                    if is_measured {
                        distances[slot] = neighbour.distance;
                    }
                }
                if !is_measured {
                    others[list].sort_unstable();
                }
            };
            let distance_probes = DistanceProbes::from(points.probes(block.clone()));
            let probes: Vec<usize> = (0..block.len()).collect();
            let mut matcher = DistanceMatcher::new(Arc::clone(&index), TUNING.memory_limit);
            matcher.find_nearest(&distance_probes, &probes, k + 1, is_measured, record)?;
            Ok(Block {
                starts: (0..=block.len()).map(|site| site * k).collect(),
                others,
                distances,
            })
        })
    }

    fn within(sites: &Sites, distance: f64, resources: Resources<'_>) -> Result<Self> {
        let points = Points::of(sites)?;
        let wkb = points.probes(0..sites.count()).to_wkb();
        let index =
            DistanceIndex::within(resources.index(&wkb)?, wkb, points.metric.clone(), None)?;
        let index = Arc::new(index);
        Self::of_blocks(sites, resources, |block| {
            let distance_probes = DistanceProbes::from(points.probes(block.clone()));
            let radii = vec![distance; block.len()];
            let mut matcher = DistanceMatcher::new(Arc::clone(&index), TUNING.memory_limit);
            let search = |start, pairs: &mut Pairs| {
                matcher.find_within(&distance_probes, &radii, start, pairs)
            };
            Block::of_pairs(block, resources, search, |_, _| Ok(true))
        })
    }

    fn contiguous(sites: &Sites, needs_line: bool, resources: Resources<'_>) -> Result<Self> {
        (resources.claim)(sites.wkb.total_buffer_bytes_used())?;
        let wkb: BinaryViewArray = Probes::Wkb(sites.wkb.clone()).take(&sites.rows).to_wkb();
        let index = resources.index(&wkb)?;
        index.prepare_for(&Probes::Wkb(wkb.clone()));
        let mut shapes = Vec::new();
        if needs_line {
            for bytes in wkb.iter().flatten() {
                shapes.push(Bounded::new(Geometry::reopen(bytes)?));
            }
        }
        Self::of_blocks(sites, resources, |block| {
            let probes = Probes::Wkb(wkb.slice(block.start, block.len()));
            let mut matcher = Matcher::new(Arc::clone(&index), Predicate::Intersects, TUNING);
            let search = |start, pairs: &mut Pairs| matcher.find_pairs(&probes, start, pairs);
            let mut edges = Vec::new();
            Block::of_pairs(block, resources, search, |site, other| {
                Ok(!needs_line || share_line(&shapes[site], &shapes[other], &mut edges)?)
            })
        })
    }

    fn of_blocks(
        sites: &Sites,
        resources: Resources<'_>,
        find: impl Fn(Range<usize>) -> Result<Block> + Sync,
    ) -> Result<Self> {
        let count = sites.count();
        let starts: Vec<usize> = (0..count).step_by(BLOCK).collect();
        let blocks = resources.pool.map(&starts, |start| {
            (resources.claim)(0)?;
            find(*start..count.min(start + BLOCK))
        });
        blocks.into_iter().collect::<Result<_>>().map(Self)
    }

    fn list(&self, site: usize) -> (&Block, Range<usize>) {
        let block = &self.0[site / BLOCK];
        let slot = site % BLOCK;
        (block, block.starts[slot]..block.starts[slot + 1])
    }

    pub fn neighbours(&self, site: usize) -> &[u32] {
        let (block, list) = self.list(site);
        &block.others[list]
    }

    /// The distances to a site's neighbours, which must have been measured.
    pub fn distances(&self, site: usize) -> &[f64] {
        let (block, list) = self.list(site);
        &block.distances[list]
    }
}

impl Block {
    /// The pairs of different sites that `search` finds and that `are_neighbours`. It is called as
    /// [`Matcher::find_pairs`] is, with probes that are numbered from the start of `sites`.
    fn of_pairs(
        sites: Range<usize>,
        resources: Resources<'_>,
        mut search: impl FnMut(usize, &mut Pairs) -> Result<usize>,
        mut are_neighbours: impl FnMut(usize, usize) -> Result<bool>,
    ) -> Result<Self> {
        let mut block = Self { starts: vec![0], others: Vec::new(), distances: Vec::new() };
        let mut pairs = Pairs::default();
        let mut links = Vec::new();
        let mut start = 0;
        while start < sites.len() {
            pairs.clear();
            links.clear();
            let end = search(start, &mut pairs)?;
            (resources.claim)(pairs.len() * size_of::<u32>())?;
            for (&probe, &other) in pairs.probing.iter().zip(&pairs.indexed) {
                let site = sites.start + probe as usize;
                if site != other as usize && are_neighbours(site, other as usize)? {
                    links.push(u64::from(probe) << 32 | u64::from(other));
                }
            }
            links.sort_unstable();
            let before = block.others.len();
            let list_end = |probe| links.partition_point(|link| (link >> 32) as usize <= probe);
            block.starts.extend((start..end).map(|probe| before + list_end(probe)));
            block.others.extend(links.iter().map(|link| *link as u32));
            start = end;
        }
        Ok(block)
    }
}

/// The sites' centroids as an index takes them: in longitude and latitude if they are measured on the ground.
struct Points {
    x: Float64Array,
    y: Float64Array,
    metric: Metric,
}

impl Points {
    fn of(sites: &Sites) -> Result<Self> {
        let mut centroids = sites.centroids.clone();
        let mut metric = Metric::Planar;
        if let Some(surface) = sites.metric.surface() {
            if let Some(projection) = &surface.projection {
                projection.unproject(&mut centroids)?;
            }
            metric = Metric::Geodetic(Surface::of_geography(surface.ellipsoid));
        }
        let axis =
            |axis: usize| Float64Array::from_iter_values(centroids.iter().map(|at| at[axis]));
        Ok(Self { x: axis(0), y: axis(1), metric })
    }

    fn probes(&self, sites: Range<usize>) -> Probes {
        let start = sites.start;
        let count = sites.len();
        Probes::Points(self.x.slice(start, count), self.y.slice(start, count))
    }
}

/// Whether two geometries that intersect share more than points. `near` is scratch space.
fn share_line(a: &Bounded<'_>, b: &Bounded<'_>, near: &mut Vec<Edge>) -> Result<bool> {
    let only_touch_along = |axis: usize| {
        a.bounds.max[axis] == b.bounds.min[axis] || b.bounds.max[axis] == a.bounds.min[axis]
    };
    if only_touch_along(0) && only_touch_along(1) {
        return Ok(false);
    }
    near.clear();
    edges::append_near(a.geometry, &b.bounds, near);
    let own_count = near.len();
    edges::append_near(b.geometry, &a.bounds, near);
    let (own, others) = near.split_at_mut(own_count);
    own.sort_unstable_by_key(Edge::key);
    if others.iter().any(|edge| own.binary_search_by_key(&edge.key(), Edge::key).is_ok()) {
        return Ok(true);
    }
    // These entries of the DE-9IM matrix are the dimensions in which interiors and boundaries meet.
    let matrix = topology::relate(a.geometry, b.geometry)?;
    Ok([0, 1, 3, 4].iter().any(|entry| matches!(matrix.as_bytes()[*entry], b'1' | b'2')))
}

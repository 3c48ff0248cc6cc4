//! k-means by Lloyd's iteration, seeded by farthest-first traversal (Gonzalez), so the result is
//! deterministic. The triangle inequality prunes the centres that each sample is compared with.

use std::collections::BinaryHeap;

use craton_geometry::{Bounded, Bounds, Geometry, GeometryError, Result, interrupt, measure};

use crate::box_index::BoxIndex;
use crate::within_distance;

const MOST_ITERATIONS: usize = 1000;

type Xyz = [f64; 3];

struct Sample {
    position: Xyz,
    weight: f64,
}

/// The cluster of each geometry, from 0, or `None` for an empty one.
///
/// There are `count` clusters, or fewer if there are fewer distinct positions, or more if that is
/// needed to keep each within `most_radius` of its mean. A point counts with its Z, and its M is its
/// weight. Any other geometry counts as its centroid.
pub fn by_means(
    geometries: &[Geometry<'_>],
    count: usize,
    most_radius: Option<f64>,
) -> Result<Vec<Option<u32>>> {
    let samples =
        geometries.iter().map(|geometry| sample(*geometry)).collect::<Result<Vec<_>>>()?;
    let is_present: Vec<_> = samples.iter().map(Option::is_some).collect();
    let samples: Vec<_> = samples.into_iter().flatten().collect();
    let mut means = Means::seeded(&samples, count);
    means.settle();
    while most_radius.is_some_and(|radius| means.split_wider_than(radius)) {
        means.settle();
    }
    let mut clusters = means.clusters.into_iter();
    Ok(is_present.into_iter().map(|is_present| is_present.then(|| clusters.next())?).collect())
}

fn sample(geometry: Geometry<'_>) -> Result<Option<Sample>> {
    Bounded::new(geometry).check_finite()?;
    let Some([x, y]) = measure::centroid(geometry) else { return Ok(None) };
    let point = geometry.as_point();
    let position = [x, y, point.map_or(0.0, |point| point.z)];
    let weight = match point {
        Some(point) if geometry.dimensions().has_m() => point.m,
        _ => 1.0,
    };
    // Within these, no sum of weighted positions or of squares overflows.
    if !position.iter().all(|ordinate| ordinate.abs() <= 1e100) {
        return Err(GeometryError::new("a coordinate is NaN or beyond 1e100"));
    }
    if !(weight > 0.0 && weight <= 1e100) {
        return Err(GeometryError::new(format!(
            "a point's M is its weight, and must be above 0 and at most 1e100, not {weight:?}\n\
             help: to weigh all points alike, drop M with ST_Force2D"
        )));
    }
    Ok(Some(Sample { position, weight }))
}

fn squared_gap(a: Xyz, b: Xyz) -> f64 {
    (0..3).map(|axis| (a[axis] - b[axis]) * (a[axis] - b[axis])).sum()
}

fn box_of([x, y, _]: Xyz) -> Bounds {
    Bounds::of_point([x, y])
}

fn index(positions: impl Iterator<Item = Xyz>) -> BoxIndex {
    BoxIndex::new(&positions.map(box_of).collect::<Vec<_>>())
}

struct Means<'a> {
    samples: &'a [Sample],
    centres: Vec<Xyz>,
    /// The index in `centres` of each sample's cluster.
    clusters: Vec<u32>,
}

impl<'a> Means<'a> {
    fn seeded(samples: &'a [Sample], count: usize) -> Self {
        let mut means = Self { samples, centres: Vec::new(), clusters: vec![0; samples.len()] };
        let Some(first) = samples.first() else { return means };
        let tree = index(samples.iter().map(|sample| sample.position));
        let mut found = Vec::new();
        let mut gaps: Vec<_> =
            samples.iter().map(|sample| squared_gap(sample.position, first.position)).collect();
        means.centres.push(first.position);
        // The bits of doubles that are not negative sort as the doubles do. A key may be stale.
        let mut farthest: BinaryHeap<_> = gaps.iter().map(|gap| gap.to_bits()).zip(0..).collect();
        while means.centres.len() < count
            && let Some((key @ 1.., seed)) = farthest.pop()
        {
            let gap: f64 = gaps[seed];
            let position = samples[seed].position;
            if key != gap.to_bits() {
                farthest.push((gap.to_bits(), seed));
                continue;
            }
            tree.search(&within_distance(box_of(position), gap.sqrt()), &mut found);
            for near in found.drain(..).map(|near| near as usize) {
                let gap = squared_gap(samples[near].position, position);
                if gap < gaps[near] {
                    gaps[near] = gap;
                    means.clusters[near] = means.centres.len() as u32;
                }
            }
            means.centres.push(position);
        }
        means
    }

    fn settle(&mut self) {
        self.move_centres();
        for _ in 0..MOST_ITERATIONS {
            if !self.reassign() {
                break;
            }
            self.move_centres();
        }
    }

    /// Sums offsets from the old centres, so that a cluster of equal positions has a radius of 0.
    fn move_centres(&mut self) {
        let mut sums = vec![([0.0; 3], 0.0); self.centres.len()];
        for (Sample { position, weight }, cluster) in self.samples.iter().zip(&self.clusters) {
            let (offset, total) = &mut sums[*cluster as usize];
            let centre = self.centres[*cluster as usize];
            (0..3).for_each(|axis| offset[axis] += (position[axis] - centre[axis]) * weight);
            *total += weight;
        }
        for (centre, (offset, total)) in self.centres.iter_mut().zip(sums) {
            if total > 0.0 {
                (0..3).for_each(|axis| centre[axis] += offset[axis] / total);
            }
        }
    }

    /// For each cluster, its squared radius and the position of the sample that is that far out.
    fn outermost(&self) -> Vec<(f64, Xyz)> {
        let mut outermost: Vec<_> = self.centres.iter().map(|centre| (0.0, *centre)).collect();
        for (sample, cluster) in self.samples.iter().zip(&self.clusters) {
            let gap = squared_gap(sample.position, self.centres[*cluster as usize]);
            if gap > outermost[*cluster as usize].0 {
                outermost[*cluster as usize] = (gap, sample.position);
            }
        }
        outermost
    }

    /// Moves each sample to its nearest centre, and tells whether any moved.
    ///
    /// A centre can be nearer than a sample's own only if it is within twice as far of that one.
    fn reassign(&mut self) -> bool {
        let tree = index(self.centres.iter().copied());
        let mut found = Vec::new();
        let rivals_of = |(own, (radius, _)): (u32, (f64, Xyz))| {
            let centre = self.centres[own as usize];
            tree.search(&within_distance(box_of(centre), 2.0 * radius.sqrt()), &mut found);
            let others = found.drain(..).filter(|other| *other != own);
            let mut rivals: Vec<_> = others
                .map(|other| (squared_gap(centre, self.centres[other as usize]), other))
                .collect();
            rivals.sort_by(|a, b| a.0.total_cmp(&b.0));
            rivals
        };
        let rivals: Vec<_> = (0..).zip(self.outermost()).map(rivals_of).collect();
        let mut has_moved = false;
        for (sample, cluster) in self.samples.iter().zip(&mut self.clusters) {
            interrupt::check();
            let own_gap = squared_gap(sample.position, self.centres[*cluster as usize]);
            let mut least = own_gap;
            let near =
                rivals[*cluster as usize].iter().take_while(|(apart, _)| *apart < 4.0 * own_gap);
            for (_, rival) in near {
                let gap = squared_gap(sample.position, self.centres[*rival as usize]);
                if gap < least {
                    least = gap;
                    *cluster = *rival;
                    has_moved = true;
                }
            }
        }
        has_moved
    }

    /// Adds a centre at the edge of each cluster that is too wide, and tells whether any was.
    fn split_wider_than(&mut self, most_radius: f64) -> bool {
        let too_wide = self.outermost().into_iter().filter(|(gap, _)| gap.sqrt() > most_radius);
        let count = self.centres.len();
        self.centres.extend(too_wide.map(|(_, position)| position));
        self.centres.len() > count && self.reassign()
    }
}

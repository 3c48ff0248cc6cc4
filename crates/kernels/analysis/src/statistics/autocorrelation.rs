//! Spatial autocorrelation: Getis-Ord Gi*, and local and global Moran's I.
//!
//! A statistic that is not defined, as where all values are equal, is `None`.

use std::f64::consts::SQRT_2;

use craton_geometry::{Result, interrupt};

use super::graph::Graph;
use super::{Neighbourhood, Sites};
use crate::Resources;

/// The Getis-Ord Gi* of one site.
#[derive(Debug, Clone, Copy)]
pub struct GetisOrd {
    /// How many neighbours it has.
    pub neighbours: usize,
    /// The share of the sum of all values that it and its neighbours have.
    pub gi_star: Option<f64>,
    /// It is high in a hot spot, and low in a cold one.
    pub z_score: Option<f64>,
}

/// Local Moran's I of one site.
#[derive(Debug, Clone, Copy)]
pub struct LocalMoran {
    /// How many neighbours it has.
    pub neighbours: usize,
    /// It is positive where the site is like its neighbours.
    pub moran_i: Option<f64>,
    /// `H` or `L` for whether its value is above the mean, and the same for its neighbours' mean.
    pub quadrant: Option<&'static str>,
    /// The standard score of `moran_i`.
    pub z_score: Option<f64>,
}

/// Moran's I of all sites.
#[derive(Debug, Clone, Copy)]
pub struct GlobalMoran {
    /// How many sites there are.
    pub count: usize,
    /// It is positive where like values cluster.
    pub moran_i: Option<f64>,
    /// Its mean if values were placed at random.
    pub expected: Option<f64>,
    /// The standard score of `moran_i`.
    pub z_score: Option<f64>,
}

/// The two-sided probability of a standard score under the normal distribution.
pub fn p_value(z_score: f64) -> f64 {
    libm::erfc(z_score.abs() / SQRT_2)
}

/// The sites' values as deviations from their mean, with the graph of their neighbours.
struct Deviations {
    graph: Graph,
    z: Vec<f64>,
    /// The number of sites.
    n: f64,
    mean: f64,
    variance: f64,
}

impl Deviations {
    fn new(sites: &Sites, rule: Neighbourhood, resources: Resources<'_>) -> Result<Self> {
        let n = sites.count() as f64;
        // Summing from one of the values keeps the mean of equal values exact, so they do not seem to vary.
        let first = sites.values.first().copied().unwrap_or_default();
        let mean = first + sites.values.iter().map(|value| value - first).sum::<f64>() / n;
        let z: Vec<f64> = sites.values.iter().map(|value| value - mean).collect();
        let variance = z.iter().map(|z| z * z).sum::<f64>() / n;
        Ok(Self { graph: Graph::new(sites, rule, resources)?, z, n, mean, variance })
    }

    /// A site's number of neighbours, and the sum of their deviations.
    fn lag(&self, site: usize) -> (usize, f64) {
        let neighbours = self.graph.neighbours(site);
        (neighbours.len(), neighbours.iter().map(|other| self.z[*other as usize]).sum())
    }
}

fn defined(number: f64) -> Option<f64> {
    number.is_finite().then_some(number)
}

/// Gi* for each row, with binary weights of which a site's own is 1 (Ord and Getis, 1995).
pub fn getis_ord(
    sites: &Sites,
    rule: Neighbourhood,
    resources: Resources<'_>,
) -> Result<Vec<Option<GetisOrd>>> {
    let all = Deviations::new(sites, rule, resources)?;
    let Deviations { n, mean, variance, .. } = all;
    Ok(sites.by_row(|site| {
        let (neighbours, lag) = all.lag(site);
        let weights = neighbours as f64 + 1.0;
        let sum = all.z[site] + lag;
        let gi_star = defined((sum + weights * mean) / (n * mean));
        let z_score = defined(sum / (variance * weights * (n - weights) / (n - 1.0)).sqrt());
        Some(GetisOrd { neighbours, gi_star, z_score })
    }))
}

/// Local Moran's I for each row, with row-standardized weights (Anselin, 1995). Its moments are those of
/// conditional randomization, in which a site's own value stays in place (Sokal, Oden and Thomson, 1998).
pub fn local_moran(
    sites: &Sites,
    rule: Neighbourhood,
    resources: Resources<'_>,
) -> Result<Vec<Option<LocalMoran>>> {
    let all = Deviations::new(sites, rule, resources)?;
    let Deviations { n, variance, .. } = all;
    Ok(sites.by_row(|site| {
        let (neighbours, lag) = all.lag(site);
        let z = all.z[site];
        let mean_lag = lag / neighbours as f64;
        let moran_i = defined((n - 1.0) / n * z * mean_lag / variance);
        let quadrant = match (z > 0.0, mean_lag > 0.0) {
            (true, true) => "HH",
            (true, false) => "HL",
            (false, true) => "LH",
            (false, false) => "LL",
        };
        let expected_lag = -z / (n - 1.0);
        let lag_variance = n / (n - 2.0)
            * (1.0 / neighbours as f64 - 1.0 / (n - 1.0))
            * (variance - z * z / (n - 1.0));
        let z_score = defined(z / z.abs() * (mean_lag - expected_lag) / lag_variance.sqrt());
        Some(LocalMoran { neighbours, moran_i, quadrant: moran_i.map(|_| quadrant), z_score })
    }))
}

/// Moran's I, with row-standardized weights. Its variance is that under randomization, in terms of the
/// sums of weights that Cliff and Ord (1981) call S0, S1 and S2.
pub fn global_moran(
    sites: &Sites,
    rule: Neighbourhood,
    resources: Resources<'_>,
) -> Result<GlobalMoran> {
    let all = Deviations::new(sites, rule, resources)?;
    let Deviations { n, variance, .. } = all;
    let mut products = 0.0;
    let mut s0 = 0.0;
    let mut s1 = 0.0;
    // The sum of the weights from and to each site.
    let mut margins = vec![0.0; sites.count()];
    for site in 0..sites.count() {
        interrupt::check();
        let (neighbours, lag) = all.lag(site);
        if neighbours == 0 {
            continue;
        }
        (resources.claim)(0)?;
        let weight = 1.0 / neighbours as f64;
        products += all.z[site] * lag * weight;
        s0 += 1.0;
        margins[site] += 1.0;
        for other in all.graph.neighbours(site).iter().map(|other| *other as usize) {
            let theirs = all.graph.neighbours(other);
            let is_mutual = theirs.binary_search(&(site as u32)).is_ok();
            s1 += weight * (weight + if is_mutual { 1.0 / theirs.len() as f64 } else { 0.0 });
            margins[other] += weight;
        }
    }
    let s2: f64 = margins.iter().map(|margin| margin * margin).sum();
    let kurtosis = all.z.iter().map(|z| (z * z / variance).powi(2)).sum::<f64>() / n;
    let moran_i = products / (s0 * variance);
    let expected = -1.0 / (n - 1.0);
    let second_moment = (n * ((n * n - 3.0 * n + 3.0) * s1 - n * s2 + 3.0 * s0 * s0)
        - kurtosis * ((n * n - n) * s1 - 2.0 * n * s2 + 6.0 * s0 * s0))
        / ((n - 1.0) * (n - 2.0) * (n - 3.0) * s0 * s0);
    // If all sites are neighbours, no placing of the values changes I, and its variance is only rounding.
    let count = sites.count();
    let is_complete = (0..count).all(|site| all.graph.neighbours(site).len() + 1 == count);
    let deviation =
        if is_complete { None } else { defined((second_moment - expected * expected).sqrt()) };
    Ok(GlobalMoran {
        count,
        moran_i: defined(moran_i),
        expected: (count > 1).then_some(expected),
        z_score: deviation.and_then(|deviation| defined((moran_i - expected) / deviation)),
    })
}

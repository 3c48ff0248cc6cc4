//! Spatial statistics: hot spots, autocorrelation and outliers.
//!
//! The rows that have a geometry and a value are [`Sites`]. A [`Neighbourhood`] says which are
//! neighbours, and each statistic is a pass or two over that graph. Significance is analytical and not
//! by permutation, so a result is the same on every run.

mod autocorrelation;
mod graph;
mod outliers;
mod sites;

pub use autocorrelation::{
    GetisOrd, GlobalMoran, LocalMoran, getis_ord, global_moran, local_moran, p_value,
};
pub use graph::Neighbourhood;
pub use outliers::local_outlier_factors;
pub use sites::Sites;

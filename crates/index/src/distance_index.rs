//! The indexed side of a distance or nearest-neighbour join.

use std::sync::Arc;

use craton_geometry::Result;

use crate::box_tree::{BoxTree, Corners};
use crate::geometry_index::{Class, GeometryIndex, Strategy};
use crate::metric::{Metric, NOWHERE, leading};

pub(crate) enum Tree {
    Plane(BoxTree<2>),
    Globe(BoxTree<3>),
}

/// A [`GeometryIndex`] with a tree of its rows under one metric. Threads may share it.
pub struct DistanceIndex {
    pub(crate) rows: Arc<GeometryIndex>,
    pub(crate) metric: Metric,
    pub(crate) tree: Tree,
    pub(crate) radii: Option<Vec<f64>>,
    pub(crate) tie_breaks: Vec<u64>,
    /// Whether each box in the tree is just its row's point.
    pub(crate) holds_only_points: bool,
}

impl DistanceIndex {
    /// Indexes `rows`. With `radii`, each row has a distance of its own to match within, and a
    /// negative one matches nothing. Of equally near rows, that with the least of `tie_breaks`, or
    /// else the first, is the nearer.
    pub fn new(
        rows: Arc<GeometryIndex>,
        metric: Metric,
        radii: Option<Vec<f64>>,
        tie_breaks: Vec<u64>,
    ) -> Result<Self> {
        let is_brute_force = rows.strategy == Strategy::BruteForce;
        let corners = |row: usize| -> Result<Corners<3>> {
            let radius = radii.as_ref().map(|radii| radii[row]);
            if matches!(rows.classes[row], Class::Null | Class::Empty)
                || radius.is_some_and(|radius| radius < 0.0)
            {
                return Ok(NOWHERE);
            }
            let [min, max] = metric.corners(&rows.get(row as u32)?)?;
            Ok(match radius.map(|radius| metric.reach(radius)).or(is_brute_force.then_some(0.0)) {
                None => [min, max],
                Some(_) if is_brute_force => [NOWHERE[1], NOWHERE[0]],
                Some(reach) => {
                    [min.map(|at| (at - reach).next_down()), max.map(|at| (at + reach).next_up())]
                }
            })
        };
        let tree = match metric {
            Metric::Planar => Tree::Plane(tree_of((0..rows.len()).map(corners), rows.threads)?),
            _ => Tree::Globe(tree_of((0..rows.len()).map(corners), rows.threads)?),
        };
        let are_points = rows
            .classes
            .iter()
            .all(|class| matches!(class, Class::Point | Class::Null | Class::Empty));
        let holds_only_points = are_points && radii.is_none() && !is_brute_force;
        Ok(Self { rows, metric, tree, radii, tie_breaks, holds_only_points })
    }

    /// The number by which `row` is ranked among equally near ones.
    #[inline]
    pub fn tie_break(&self, row: u32) -> u64 {
        self.tie_breaks.get(row as usize).copied().unwrap_or_default()
    }
}

fn tree_of<const D: usize>(
    boxes: impl Iterator<Item = Result<Corners<3>>>,
    threads: usize,
) -> Result<BoxTree<D>> {
    Ok(BoxTree::new(
        &boxes.map(|corners| corners.map(leading)).collect::<Result<Vec<_>>>()?,
        threads,
    ))
}

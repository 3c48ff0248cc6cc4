//! A bounding volume hierarchy of capsules, for geometries that their boxes fit badly.
//!
//! The box of a long diagonal line meets nearly every other box, so an R-tree gives nearly every pair
//! as a candidate. Here pieces of geometry are grouped by *both* ends of their axes, so the pieces of
//! one node run side by side and share a slender capsule. Each node also has its box.

mod capsule;

use craton_geometry::{Bounded, Bounds, Result, interrupt};

use self::capsule::Capsule;
pub(crate) use self::capsule::{Piece, cover};
use crate::ThreadPool;
use crate::rtree::{FAN_OUT, PackedRTree, Pruned, QueryBox, Step, arrange};

pub(crate) struct CapsuleTree {
    boxes: PackedRTree<2>,
    /// For each level of `boxes`, the capsule of each child of its nodes.
    capsules: Vec<Vec<Capsule>>,
    /// The row of each piece.
    rows: Vec<u32>,
    pub extent: Bounds,
}

impl CapsuleTree {
    /// Indexes the shape of each row, widened by the row's `margin`. A row that has no shape, or
    /// whose margin is negative, is left out. `extent` covers the shapes.
    pub fn new<'a>(
        shapes: impl Iterator<Item = Result<Option<Bounded<'a>>>>,
        margin: impl Fn(usize) -> f64,
        extent: Bounds,
        pool: &ThreadPool,
    ) -> Result<Self> {
        let mut pieces = Vec::new();
        let mut rows = Vec::new();
        for (row, shape) in shapes.enumerate().filter(|(row, _)| margin(*row) >= 0.0) {
            interrupt::check();
            if let Some(shape) = shape? {
                cover(&shape, margin(row), &mut pieces);
                rows.resize(pieces.len(), row as u32);
            }
        }
        let ends = |(number, piece): (u32, &Piece)| {
            let [[ax, ay], [bx, by]] = piece.capsule.axis;
            ([ax, ay, bx, by], number)
        };
        let mut items: Vec<_> = (0..).zip(&pieces).map(ends).collect();
        arrange(&mut items, pool.under_lock());
        let order: Vec<u32> = items.into_iter().map(|(_, number)| number).collect();

        let leaves: Vec<_> = order.iter().map(|piece| pieces[*piece as usize].capsule).collect();
        let mut capsules = vec![leaves];
        let mut group = FAN_OUT;
        while group < order.len() {
            capsules.push(capsules[0].chunks(group).map(enclosing).collect());
            group *= FAN_OUT;
        }
        let envelopes: Vec<_> = pieces.iter().map(|it| [it.bounds.min, it.bounds.max]).collect();
        let boxes = PackedRTree::in_order(&envelopes, order);
        Ok(Self { boxes, capsules, rows, extent })
    }

    pub fn memory_size(&self) -> usize {
        let capsules: usize = self.capsules.iter().map(|level| size_of_val(&level[..])).sum();
        self.boxes.memory_size() + capsules + size_of_val(&self.rows[..])
    }

    /// As [`PackedRTree::visit`], for the rows that may meet `piece`. A row may come more than once.
    pub fn visit(
        &self,
        piece: &Piece,
        pruned: &mut Pruned,
        visit: &mut impl FnMut(u32) -> Result<Step>,
    ) -> Result<bool> {
        let query =
            QueryBox { envelope: [piece.bounds.min, piece.bounds.max], squared_radius: 0.0 };
        let enters =
            |level: usize, child: usize| self.capsules[level][child].may_meet(&piece.capsule);
        self.boxes.visit(&query, pruned, &enters, &mut |number| visit(self.rows[number as usize]))
    }
}

/// A capsule that holds all of `members`, on the mean of their axes.
fn enclosing(members: &[Capsule]) -> Capsule {
    let mean = |end: usize, axis: usize| {
        members.iter().map(|member| member.axis[end][axis]).sum::<f64>() / members.len() as f64
    };
    let discs = members.iter().flat_map(|member| member.axis.map(|end| (end, member.radius)));
    Capsule::around([0, 1].map(|end| [mean(end, 0), mean(end, 1)]), discs)
}

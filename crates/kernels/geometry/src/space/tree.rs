//! A bounding volume hierarchy, and the branch-and-bound search of two of them for their best pair.

use super::Xyz;
use crate::interrupt;

/// The least and the greatest corner of a box.
pub(crate) type Envelope = [Xyz; 2];

/// The box of a segment.
pub(crate) fn envelope_of([a, b]: [Xyz; 2]) -> Envelope {
    [[0, 1, 2].map(|axis| a[axis].min(b[axis])), [0, 1, 2].map(|axis| a[axis].max(b[axis]))]
}

pub(super) fn union(a: Envelope, b: Envelope) -> Envelope {
    [envelope_of([a[0], b[0]])[0], envelope_of([a[1], b[1]])[1]]
}

/// The square of the least distance between two boxes.
pub(crate) fn squared_gap(a: &Envelope, b: &Envelope) -> f64 {
    let gap = |axis: usize| (a[0][axis] - b[1][axis]).max(b[0][axis] - a[1][axis]).max(0.0);
    (0..3).map(|axis| gap(axis).powi(2)).sum()
}

/// The square of the greatest distance between two boxes.
pub(super) fn squared_span(a: &Envelope, b: &Envelope) -> f64 {
    let span = |axis: usize| (a[1][axis] - b[0][axis]).max(b[1][axis] - a[0][axis]);
    (0..3).map(|axis| span(axis).powi(2)).sum()
}

/// A binary tree of boxes with one item in each leaf. A node is followed by its first subtree and
/// then its second, so a tree of `n` items is a slice of `2n - 1` nodes.
pub(crate) struct Tree(Vec<Node>);

/// A box, and in a leaf the index of its item.
type Node = (Envelope, usize);

impl Tree {
    /// Indexes the items that have these boxes, which must be finite.
    pub fn new(boxes: impl Iterator<Item = Envelope>) -> Self {
        let mut leaves: Vec<Node> = boxes.zip(0..).collect();
        let mut nodes = Vec::with_capacity(2 * leaves.len());
        if !leaves.is_empty() {
            build(&mut leaves, &mut nodes);
        }
        Self(nodes)
    }

    /// Calls `visit` with each pair of items whose boxes have a `bound` below the limit.
    ///
    /// The limit starts as `limit`, and is then what `visit` last returned. The bound of two boxes
    /// must be at most that of any boxes inside them.
    pub fn search(
        &self,
        other: &Self,
        mut limit: f64,
        bound: impl Fn(&Envelope, &Envelope) -> f64,
        mut visit: impl FnMut(usize, usize) -> f64,
    ) {
        let mut pending = Vec::new();
        if !self.0.is_empty() && !other.0.is_empty() {
            pending.push((bound(&self.0[0].0, &other.0[0].0), &self.0[..], &other.0[..]));
        }
        while let Some((least, a, b)) = pending.pop() {
            interrupt::check();
            if least >= limit {
                continue;
            }
            if let ([(_, a)], [(_, b)]) = (a, b) {
                limit = visit(*a, *b);
                continue;
            }
            let is_a_split = b.len() == 1 || (a.len() > 1 && size(a) >= size(b));
            let pairs =
                if is_a_split { subtrees(a).map(|a| (a, b)) } else { subtrees(b).map(|b| (a, b)) };
            let [first, second] = pairs.map(|(a, b)| (bound(&a[0].0, &b[0].0), a, b));
            // The more promising pair is taken next.
            pending.extend(if first.0 <= second.0 { [second, first] } else { [first, second] });
        }
    }
}

fn size(tree: &[Node]) -> f64 {
    squared_span(&tree[0].0, &tree[0].0)
}

fn subtrees(tree: &[Node]) -> [&[Node]; 2] {
    let first_items = tree.len().div_ceil(2) / 2;
    tree[1..].split_at(2 * first_items - 1).into()
}

/// Appends the tree of `leaves`, halving them along their longest axis.
fn build(leaves: &mut [Node], nodes: &mut Vec<Node>) {
    let corners @ [low, high] = leaves.iter().map(|leaf| leaf.0).fold(leaves[0].0, union);
    nodes.push((corners, leaves[0].1));
    if leaves.len() == 1 {
        return;
    }
    let width = |axis: usize| high[axis] - low[axis];
    let axis =
        (1..3).fold(0, |widest, axis| if width(axis) > width(widest) { axis } else { widest });
    let centre = |([low, high], _): &Node| low[axis] + high[axis];
    let half = leaves.len() / 2;
    leaves.select_nth_unstable_by(half, |a, b| centre(a).total_cmp(&centre(b)));
    let (first, second) = leaves.split_at_mut(half);
    build(first, nodes);
    build(second, nodes);
}

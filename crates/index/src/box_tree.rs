//! A static R-tree in flat buffers, in the plane or in space.
//!
//! It is packed from the top by halving along the widest axis, so nodes hardly overlap however the
//! boxes are clustered. A node holds its children's boxes axis by axis, to be tested all at once.

use multiversion::multiversion;

use crate::prefetch::prefetch;

const FAN_OUT: usize = 8;
/// This many visits of nodes are made together, so that their memory is asked for together.
const BLOCK: usize = 256;

/// The least and the greatest corner of a box. It is empty if they are the wrong way round.
pub type Corners<const D: usize> = [[f64; D]; 2];

/// A search for all boxes within some distance of one.
#[derive(Debug, Clone, Copy)]
pub struct Window<const D: usize> {
    /// The box.
    pub corners: Corners<D>,
    /// The square of the distance. With 0, boxes must meet; below 0, none is found.
    pub squared_reach: f64,
}

type Lanes = [f64; FAN_OUT];

#[derive(Clone, Copy)]
#[repr(C, align(64))]
struct Node<const D: usize> {
    min: [Lanes; D],
    max: [Lanes; D],
}

impl<const D: usize> Node<D> {
    fn new(children: impl Iterator<Item = Corners<D>>) -> Self {
        let mut node =
            Self { min: [[f64::INFINITY; FAN_OUT]; D], max: [[f64::NEG_INFINITY; FAN_OUT]; D] };
        for (lane, [min, max]) in children.enumerate() {
            for axis in 0..D {
                (node.min[axis][lane], node.max[axis][lane]) = (min[axis], max[axis]);
            }
        }
        node
    }

    fn corners(&self) -> Corners<D> {
        let min = self.min.map(|lanes| lanes.into_iter().fold(f64::INFINITY, f64::min));
        [min, self.max.map(|lanes| lanes.into_iter().fold(f64::NEG_INFINITY, f64::max))]
    }

    /// The square of the distance from each child to a box. Of points, only `min` is read.
    #[inline(always)]
    fn squared_gaps(&self, [min, max]: &Corners<D>, are_points: bool) -> Lanes {
        let own_max = if are_points { &self.min } else { &self.max };
        let mut squares = [0.0; FAN_OUT];
        for axis in 0..D {
            for (lane, square) in squares.iter_mut().enumerate() {
                let (above, below) =
                    (self.min[axis][lane] - max[axis], min[axis] - own_max[axis][lane]);
                let gap = if above > 0.0 { above } else { 0.0 };
                let gap = if below > gap { below } else { gap };
                *square += gap * gap;
            }
        }
        squares
    }

    #[inline(always)]
    fn prefetch(&self, are_points: bool) {
        self.min.iter().for_each(|lanes| prefetch(Some(lanes)));
        if !are_points {
            self.max.iter().for_each(|lanes| prefetch(Some(lanes)));
        }
    }
}

/// Finds rows by their boxes. It never changes, so threads may share it.
pub struct BoxTree<const D: usize> {
    /// From the leaves up to the root. Child `j` of node `i` is item `8 i + j` of the level below.
    levels: Vec<Vec<Node<D>>>,
    /// The row of each box in the leaves.
    rows: Vec<u32>,
    holds_only_points: bool,
}

/// A row that a search has found.
#[derive(Debug, Clone, Copy)]
pub struct Found {
    /// Which of the windows it is near.
    pub window: u32,
    /// The row.
    pub row: u32,
    /// The square of the distance between the window's box and the row's.
    pub squared_gap: f64,
}

/// The buffers of a search, kept from one to the next.
#[derive(Default)]
pub struct Search {
    /// For each level, the windows that reach its nodes.
    frontiers: Vec<Vec<Found>>,
    stack: Vec<Visit>,
    /// What the last search found, in the order of its windows.
    pub found: Vec<Found>,
}

#[derive(Clone, Copy, Default)]
struct Visit {
    squared_gap: f64,
    level: u32,
    node: u32,
}

impl<const D: usize> BoxTree<D> {
    /// Indexes the boxes that are not empty, each under its place in `boxes`.
    pub fn new(boxes: &[Corners<D>]) -> Self {
        let is_present = |[min, max]: &Corners<D>| (0..D).all(|axis| min[axis] <= max[axis]);
        let centre =
            |[min, max]: &Corners<D>| std::array::from_fn(|axis| min[axis] / 2.0 + max[axis] / 2.0);
        let present = (0u32..).zip(boxes).filter(|(_, corners)| is_present(corners));
        let mut items: Vec<([f64; D], u32)> =
            present.map(|(row, corners)| (centre(corners), row)).collect();
        arrange(&mut items);
        let rows: Vec<u32> = items.into_iter().map(|(_, row)| row).collect();

        let leaf = |rows: &[u32]| Node::new(rows.iter().map(|row| boxes[*row as usize]));
        let mut levels = vec![rows.chunks(FAN_OUT).map(leaf).collect::<Vec<_>>()];
        while let Some(below) = levels.last().filter(|level| level.len() > 1) {
            levels.push(
                below
                    .chunks(FAN_OUT)
                    .map(|nodes| Node::new(nodes.iter().map(Node::corners)))
                    .collect(),
            );
        }
        let holds_only_points =
            boxes.iter().all(|corners| corners[0] == corners[1] || !is_present(corners));
        Self { levels, rows, holds_only_points }
    }

    /// Bytes held.
    pub fn memory_size(&self) -> usize {
        self.levels.iter().map(|level| size_of_val(&level[..])).sum::<usize>()
            + size_of_val(&self.rows[..])
    }

    /// The number of boxes that the nodes of `level` hold.
    fn width(&self, level: usize) -> usize {
        level.checked_sub(1).map_or(self.rows.len(), |below| self.levels[below].len())
    }

    /// Finds the rows within reach of each window. Returns false, having found only some, if there
    /// are more than `limit`.
    pub fn search(&self, windows: &[Window<D>], limit: usize, search: &mut Search) -> bool {
        search.found.clear();
        search.frontiers.resize(self.levels.len(), Vec::new());
        let (below, [roots]) = search.frontiers.split_at_mut(self.levels.len() - 1) else {
            return true;
        };
        roots.clear();
        if !self.rows.is_empty() {
            roots.extend((0..windows.len() as u32).map(|window| Found {
                window,
                row: 0,
                squared_gap: 0.0,
            }));
        }
        let is_whole = self.descend(roots, below, windows, limit, &mut search.found);
        search.found.iter_mut().for_each(|found| found.row = self.rows[found.row as usize]);
        is_whole
    }

    fn descend(
        &self,
        visits: &[Found],
        below: &mut [Vec<Found>],
        windows: &[Window<D>],
        limit: usize,
        found: &mut Vec<Found>,
    ) -> bool {
        let level = below.len();
        visits.chunks(BLOCK).all(|block| match below.split_last_mut() {
            None => {
                expand(self, level, block, windows, found);
                found.len() <= limit
            }
            Some((next, rest)) => {
                next.clear();
                expand(self, level, block, windows, next);
                self.descend(next, rest, windows, limit, found)
            }
        })
    }

    /// Offers rows to `visit`, roughly nearest first, with the squares of their boxes' distances.
    /// `visit` returns the square of the distance beyond which it wants no more.
    #[inline]
    pub fn nearest(
        &self,
        corners: &Corners<D>,
        search: &mut Search,
        visit: impl FnMut(u32, f64) -> f64,
    ) {
        if !self.rows.is_empty() {
            search.stack.resize(FAN_OUT * (self.levels.len() + 1), Visit::default());
            walk_outwards(self, corners, &mut search.stack, visit);
        }
    }
}

/// Appends the children of each visited node that its window reaches.
#[multiversion(targets("x86_64+avx512f+avx512vl+avx512bw+avx512dq", "x86_64+avx2"))]
fn expand<const D: usize>(
    tree: &BoxTree<D>,
    level: usize,
    visits: &[Found],
    windows: &[Window<D>],
    out: &mut Vec<Found>,
) {
    let (nodes, width, are_points) =
        (&tree.levels[level], tree.width(level), level == 0 && tree.holds_only_points);
    if size_of_val(&nodes[..]) > 64 << 10 {
        visits.iter().for_each(|visit| nodes[visit.row as usize].prefetch(are_points));
    }
    let mut count = out.len();
    for &Found { window, row: node, .. } in visits {
        let Window { corners, squared_reach } = &windows[window as usize];
        let gaps = nodes[node as usize].squared_gaps(corners, are_points);
        let mut lanes = (0..FAN_OUT)
            .fold(0, |lanes, lane| lanes | u32::from(gaps[lane] <= *squared_reach) << lane);
        lanes &= (1 << (width - node as usize * FAN_OUT).min(FAN_OUT)) - 1;
        if out.len() < count + FAN_OUT {
            out.resize(count + 8 * FAN_OUT, Found { window, row: 0, squared_gap: 0.0 });
        }
        // Two children are written whether or not they are wanted, so that most nodes cost no branch.
        let (slots, total) = (&mut out[count..][..FAN_OUT], lanes.count_ones() as usize);
        for slot in &mut slots[..total.max(2)] {
            let lane = lanes.trailing_zeros() as usize % FAN_OUT;
            *slot =
                Found { window, row: node * FAN_OUT as u32 + lane as u32, squared_gap: gaps[lane] };
            lanes &= lanes.wrapping_sub(1);
        }
        count += total;
    }
    out.truncate(count);
}

#[multiversion(targets("x86_64+avx512f+avx512vl+avx512bw+avx512dq", "x86_64+avx2"))]
fn walk_outwards<const D: usize, F: FnMut(u32, f64) -> f64>(
    tree: &BoxTree<D>,
    corners: &Corners<D>,
    stack: &mut [Visit],
    mut visit: F,
) {
    let mut limit = f64::INFINITY;
    stack[0] = Visit { squared_gap: 0.0, level: tree.levels.len() as u32 - 1, node: 0 };
    let mut depth = 1;
    while depth > 0 {
        depth -= 1;
        let Visit { squared_gap, level, node } = stack[depth];
        if squared_gap > limit {
            continue;
        }
        let (level, first) = (level as usize, node as usize * FAN_OUT);
        let gaps = tree.levels[level][node as usize]
            .squared_gaps(corners, level == 0 && tree.holds_only_points);
        let count = (tree.width(level) - first).min(FAN_OUT);
        // Each child's rank is counted, which sorts them without a branch. A lane's number in the
        // low bits of its key breaks ties, and puts the empty lanes last.
        let keys: [u64; FAN_OUT] =
            std::array::from_fn(|lane| gaps[lane].to_bits() & !7 | lane as u64);
        let mut ranks = [0_u64; FAN_OUT];
        for other in keys {
            (0..FAN_OUT).for_each(|lane| ranks[lane] += u64::from(other < keys[lane]));
        }
        let mut order = [0_u8; FAN_OUT];
        (0..FAN_OUT).for_each(|lane| order[ranks[lane] as usize % FAN_OUT] = lane as u8);
        // Keys round the gaps, so the cut is made with a little room and checked again later.
        let last_key = limit.to_bits() | 7;
        let wanted = keys.iter().filter(|key| **key <= last_key).count().min(count);
        if level == 0 {
            for lane in order[..wanted].iter().map(|lane| usize::from(*lane) % FAN_OUT) {
                if gaps[lane] <= limit {
                    limit = visit(tree.rows[first + lane], gaps[lane]);
                }
            }
            continue;
        }
        for (rank, lane) in order.into_iter().map(|lane| usize::from(lane) % FAN_OUT).enumerate() {
            // Those not wanted land above the top of the stack.
            let place = depth + wanted.wrapping_sub(rank + 1) % FAN_OUT;
            stack[place] = Visit {
                squared_gap: gaps[lane],
                level: level as u32 - 1,
                node: (first + lane) as u32,
            };
        }
        depth += wanted;
    }
}

/// Orders centres so that each aligned run of a power of [`FAN_OUT`] of them is compact.
fn arrange<const D: usize>(items: &mut [([f64; D], u32)]) {
    if items.len() <= FAN_OUT {
        return;
    }
    let unit = FAN_OUT.pow((items.len() - 1).ilog(FAN_OUT));
    let middle = unit * (items.len().div_ceil(unit) / 2);
    let spread = |axis: usize| {
        let sample = items.iter().step_by(items.len() / 32 + 1).map(|item| item.0[axis]);
        let (min, max) = sample
            .fold((f64::INFINITY, f64::NEG_INFINITY), |(min, max), at| (min.min(at), max.max(at)));
        max - min
    };
    let spreads: [f64; D] = std::array::from_fn(spread);
    let axis = (0..D).max_by(|a, b| spreads[*a].total_cmp(&spreads[*b])).unwrap_or(0);
    items.select_nth_unstable_by(middle, |a, b| a.0[axis].total_cmp(&b.0[axis]));
    let (low, high) = items.split_at_mut(middle);
    arrange(low);
    arrange(high);
}

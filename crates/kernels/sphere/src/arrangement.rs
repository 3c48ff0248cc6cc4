//! The arrangement of two geographies: their edges, cut exactly wherever any two meet.
//!
//! Each section between two nodes, the face on each side of it, and each node, lies wholly in the interior, the boundary or
//! the exterior of each geography. Predicates and overlay both read their answers from that.

use std::cmp::Ordering;
use std::ops::{ControlFlow, Range};

use craton_geometry::{Bounds, Xy};
use smallvec::SmallVec;

use crate::arc::{Arc, Meeting};
use crate::geography::{Chain, Contact, Edge, Geography};
use crate::locate::{Cover, RingSet, SIDES};
use crate::orientation::compare_crossings;
use crate::position::{Map, key};

/// A stretch of one chain that nothing meets but at its ends. Where edges coincide, there is one section for them all.
#[derive(Debug, Clone)]
pub(crate) struct Section {
    /// The nodes at its start and its end.
    pub ends: [usize; 2],
    /// Which geography it is from.
    pub operand: usize,
    /// The edges that it follows: some whole ones, or part of one.
    pub edges: Range<u32>,
    /// Whether it is a point, and has no sides.
    pub is_point: bool,
    /// What of each geography lies along it.
    pub covers: [Cover; 2],
    /// For its left and its right, whether that is in the polygons of each geography.
    pub sides: [[bool; 2]; 2],
}

#[derive(Debug, Clone)]
pub(crate) struct Node {
    /// Where it is, rounded if it is not a vertex.
    pub position: Xy,
    pub is_vertex: bool,
    /// What of each geography lies on it.
    pub covers: [Cover; 2],
    /// A node at the same point that stands for this one, or else its own index.
    same_as: usize,
}

pub(crate) struct Arrangement<'a> {
    pub operands: [&'a Geography; 2],
    pub sections: Vec<Section>,
    /// Those that no section ends at are covered by nothing.
    pub nodes: Vec<Node>,
    vertex_nodes: Map<[u64; 2], usize>,
    crossing_nodes: Map<[OperandEdge; 2], usize>,
}

/// An edge, with the index of the geography that it is from.
type OperandEdge = (usize, Edge);

/// An edge, another that meets it, and how.
type Incidence = (OperandEdge, OperandEdge, Meeting);

/// A point at which another edge meets the one being followed, between the ends of that.
#[derive(Clone, Copy)]
struct Cut {
    /// Where it is, unless it is a crossing.
    vertex: Option<Xy>,
    by: OperandEdge,
    /// Whether the other edge leaves to the left and to the right.
    leaves: [bool; 2],
    /// Whether the other edge starts or stops running along.
    is_end_of_overlap: bool,
}

impl<'a> Arrangement<'a> {
    /// With a `window`, the chains whose boxes miss it are left out.
    pub fn new(operands: [&'a Geography; 2], window: Option<&Bounds>) -> Self {
        let mut incidences: Vec<Incidence> = Vec::new();
        let mut add = |[first, second]: [usize; 2], Contact { edges: [a, b], meeting }| {
            incidences
                .extend([((first, a), (second, b), meeting), ((second, b), (first, a), meeting)]);
            ControlFlow::Continue(())
        };
        let _ = operands[0].visit_contacts(operands[1], |contact| add([0, 1], contact));
        for (operand, geography) in operands.iter().enumerate() {
            geography.own_contacts().iter().for_each(|contact| _ = add([operand; 2], *contact));
        }
        incidences.sort_unstable_by_key(|(edge, other, _)| (*edge, *other));

        let mut arrangement = Self {
            operands,
            sections: Vec::new(),
            nodes: Vec::new(),
            vertex_nodes: Map::default(),
            crossing_nodes: Map::default(),
        };
        let mut rest = &incidences[..];
        for (operand, geography) in operands.iter().enumerate() {
            for (chain, Chain { edges, .. }) in (0..).zip(&geography.chains) {
                let is_of_chain =
                    |((of, edge), ..): &Incidence| (*of, edge.chain) == (operand, chain);
                let own;
                (own, rest) = rest.split_at(rest.partition_point(is_of_chain));
                let is_near =
                    |window: &Bounds| geography.bounds_of(edges.clone()).intersects(window);
                if !edges.is_empty() && (!own.is_empty() || window.is_none_or(is_near)) {
                    arrangement.add_chain(operand, chain, own);
                }
            }
        }
        arrangement.merge_nodes();
        arrangement
    }

    /// Whether any node had to be rounded.
    pub fn has_crossings(&self) -> bool {
        !self.crossing_nodes.is_empty()
    }

    /// The vertices of a section, from its start to its end.
    pub fn vertices(&self, section: &Section) -> impl DoubleEndedIterator<Item = Xy> {
        let Range { start, end } = section.edges;
        let inner = &self.operands[section.operand].vertices[start as usize + 1..end as usize];
        let [first, last] = section.ends.map(|node| self.nodes[node].position);
        [first].into_iter().chain(inner.iter().copied()).chain([last])
    }

    /// The edges that a section follows away from its start, and away from its end.
    pub fn departures(&self, section: &Section) -> [Arc; 2] {
        let geography = self.operands[section.operand];
        [geography.arc(section.edges.start), geography.arc(section.edges.end - 1).reversed()]
    }

    fn arc(&self, (operand, edge): OperandEdge) -> Arc {
        self.operands[operand].arc(edge.start)
    }

    fn is_of_ring(&self, (operand, edge): OperandEdge) -> bool {
        self.operands[operand].shell_of(edge.chain).is_some()
    }

    fn add_chain(&mut self, operand: usize, chain: u32, incidences: &[Incidence]) {
        let Range { start: mut next, end } = self.operands[operand].chains[chain as usize].edges;
        let first = self.operands[operand].arc(next);
        if first.is_point() {
            let covers = self.operands.map(|geography| geography.cover_at(first.start));
            let ends = [self.vertex_node(first.start); 2];
            let sides = [covers.map(|cover| cover == Cover::Area); 2];
            let edges = next..end;
            return self.sections.push(Section {
                ends,
                operand,
                edges,
                is_point: true,
                covers,
                sides,
            });
        }
        for incidences in incidences.chunk_by(|a, b| a.0 == b.0) {
            let edge = incidences[0].0;
            self.add_clear_edges((operand, Edge { start: next, chain }), edge.1.start);
            self.add_met_edge(edge, incidences);
            next = edge.1.start + 1;
        }
        self.add_clear_edges((operand, Edge { start: next, chain }), end);
    }

    /// Adds the edges from `first` up to `end`, which nothing meets, as one section.
    fn add_clear_edges(&mut self, first @ (operand, edge): OperandEdge, end: u32) {
        if edge.start < end {
            let geography = self.operands[operand];
            let ends =
                [edge.start, end].map(|at| self.vertex_node(geography.vertices[at as usize]));
            let beside = self.operands.map(|geography| geography.rings_beside(self.arc(first)));
            self.add_section(first, end, ends, &beside, &[]);
        }
    }

    /// Adds the stretches of an edge between the points at which others meet it.
    fn add_met_edge(&mut self, edge: OperandEdge, incidences: &[Incidence]) {
        let arc = self.arc(edge);
        let (cuts, mut along) = self.cuts(arc, incidences);
        // Of edges that coincide, the first line's has the section, or else the first ring's.
        let rank = |this: &Self, edge: OperandEdge| (this.is_of_ring(edge), edge);
        let is_first = |this: &Self, along: &[OperandEdge]| {
            along.iter().all(|other| rank(this, edge) < rank(this, *other))
        };
        if cuts.is_empty() && !is_first(self, &along) {
            return;
        }
        let mut beside = self.operands.map(|geography| geography.rings_beside(arc));
        let mut start = self.vertex_node(arc.start);
        let groups: SmallVec<[&[Cut]; 4]> =
            cuts.chunk_by(|a, b| self.compare(arc, a, b).is_eq()).collect();
        for group in groups.into_iter().chain([&[][..]]) {
            let end = if group.is_empty() {
                self.vertex_node(arc.end)
            } else {
                self.cut_node(edge, group)
            };
            if is_first(self, &along) {
                self.add_section(edge, edge.1.start + 1, [start, end], &beside, &along);
            }
            for &Cut { by, leaves, is_end_of_overlap, .. } in group {
                for side in (0..2).filter(|side| leaves[*side] && self.is_of_ring(by)) {
                    beside[by.0][side].toggle(by.1.chain);
                }
                match along.iter().position(|other| *other == by) {
                    Some(index) => _ = along.swap_remove(index),
                    None => along.extend(is_end_of_overlap.then_some(by)),
                }
            }
            start = end;
        }
    }

    /// The cuts of an arc in order, and the edges that run along it from its start.
    fn cuts(&self, arc: Arc, incidences: &[Incidence]) -> (Vec<Cut>, SmallVec<[OperandEdge; 2]>) {
        let mut cuts = Vec::new();
        let mut along = SmallVec::new();
        for &(_, by, meeting) in incidences {
            let other = self.arc(by);
            let cut = Cut { vertex: None, by, leaves: [false; 2], is_end_of_overlap: false };
            match meeting {
                Meeting::Cross => cuts.push(Cut { leaves: [true; 2], ..cut }),
                Meeting::Touch(at) if arc.ends().contains(&at) => {}
                Meeting::Touch(at) => {
                    let leaves =
                        SIDES.map(|side| other.ends().iter().any(|end| arc.side(*end) == side));
                    cuts.push(Cut { vertex: Some(at), leaves, ..cut });
                }
                Meeting::Overlap => {
                    let other =
                        if other.heading() == arc.heading() { other } else { other.reversed() };
                    along.extend((!arc.spans(other.start)).then_some(by));
                    let inner_ends = other.ends().into_iter().filter(|end| arc.spans(*end));
                    cuts.extend(inner_ends.map(|at| Cut {
                        vertex: Some(at),
                        is_end_of_overlap: true,
                        ..cut
                    }));
                }
            }
        }
        cuts.sort_by(|a, b| self.compare(arc, a, b));
        (cuts, along)
    }

    /// Orders two cuts of `arc`, exactly.
    fn compare(&self, arc: Arc, a: &Cut, b: &Cut) -> Ordering {
        let [first, second] = [a, b].map(|cut| self.arc(cut.by));
        match (a.vertex, b.vertex) {
            (Some(a), Some(b)) => arc.compare(a, b),
            (Some(vertex), None) => match second.side(vertex) {
                Ordering::Equal => Ordering::Equal,
                side if side == second.side(arc.start) => Ordering::Less,
                _ => Ordering::Greater,
            },
            (None, Some(_)) => self.compare(arc, b, a).reverse(),
            (None, None) if first == second || first == second.reversed() => Ordering::Equal,
            (None, None) => compare_crossings(arc.ends(), first.ends(), second.ends()),
        }
    }

    /// `beside` has each geography's rings on the two sides, and `along` the other edges that coincide with the section.
    fn add_section(
        &mut self,
        first @ (operand, edge): OperandEdge,
        end: u32,
        ends: [usize; 2],
        beside: &[[RingSet; 2]; 2],
        along: &[OperandEdge],
    ) {
        let sides =
            [0, 1].map(|side| [0, 1].map(|of| self.operands[of].is_inside(&beside[of][side])));
        let covers = [0, 1].map(|of| {
            let edges = along.iter().chain([&first]).filter(|edge| edge.0 == of);
            match ([sides[0][of], sides[1][of]], edges.map(|edge| self.is_of_ring(*edge)).max()) {
                ([true, true], _) => Cover::Area,
                ([false, false], None) => Cover::Nothing,
                ([false, false], Some(false)) => Cover::LineOrPoint,
                _ => Cover::EdgeOfArea,
            }
        });
        let edges = edge.start..end;
        self.sections.push(Section { ends, operand, edges, is_point: false, covers, sides });
    }

    fn vertex_node(&mut self, position: Xy) -> usize {
        let nodes = &mut self.nodes;
        *self.vertex_nodes.entry(key(position)).or_insert_with(|| push_node(nodes, position, true))
    }

    /// The node of some cuts at one point of `edge`. They are known by other names from other edges, so those are joined.
    fn cut_node(&mut self, edge: OperandEdge, cuts: &[Cut]) -> usize {
        let mut joined = None;
        for cut in cuts {
            let node = match cut.vertex {
                Some(position) => self.vertex_node(position),
                None => {
                    let [ours, theirs] = [edge, cut.by].map(|edge| self.arc(edge));
                    let nodes = &mut self.nodes;
                    let entry = self.crossing_nodes.entry([edge.min(cut.by), edge.max(cut.by)]);
                    *entry.or_insert_with(|| push_node(nodes, ours.crossing(theirs), false))
                }
            };
            let [old, new] = [joined.unwrap_or(node), node].map(|node| self.representative(node));
            let [kept, dropped] = if self.nodes[new].is_vertex { [new, old] } else { [old, new] };
            self.nodes[dropped].same_as = kept;
            joined = Some(kept);
        }
        joined.unwrap_or_default()
    }

    fn representative(&self, mut node: usize) -> usize {
        while self.nodes[node].same_as != node {
            node = self.nodes[node].same_as;
        }
        node
    }

    fn merge_nodes(&mut self) {
        for index in 0..self.sections.len() {
            let Section { ends, covers, .. } = self.sections[index];
            let ends = ends.map(|node| self.representative(node));
            self.sections[index].ends = ends;
            for node in ends {
                let known = &mut self.nodes[node].covers;
                *known = [0, 1].map(|operand| known[operand].max(covers[operand]));
            }
        }
    }
}

fn push_node(nodes: &mut Vec<Node>, position: Xy, is_vertex: bool) -> usize {
    let index = nodes.len();
    nodes.push(Node { position, is_vertex, covers: Default::default(), same_as: index });
    index
}

//! One pass over an input, after which the extent of any cell's rows can be bounded.

use craton_geometry::Bounds;
use craton_index::rtree::Envelope;
use craton_index::{EMPTY_ENVELOPE, Position};
use datafusion::arrow::array::RecordBatch;
use datafusion::common::Result;
use prost::Message;

use super::{Locator, to_boxes, to_numbers};
use crate::join::spill::{Sample, centre, is_nowhere, union};

const SAMPLE_SIZE: usize = 4096;
/// So many of the largest boxes are listed, so that they do not widen every cell.
const LISTED: usize = 512;

/// What one partition of an input holds. A box is six numbers.
#[derive(Clone, Message)]
pub struct Survey {
    /// The boxes of one row in every `2^doublings`.
    #[prost(double, repeated, tag = 1)]
    pub(super) sample: Vec<f64>,
    #[prost(uint32, tag = 2)]
    pub(super) doublings: u32,
    /// The box of all centres.
    #[prost(double, repeated, tag = 3)]
    pub(super) centres: Vec<f64>,
    /// The largest boxes.
    #[prost(double, repeated, tag = 4)]
    pub(super) listed: Vec<f64>,
    /// How far any other box reaches from its centre, along each axis.
    #[prost(double, repeated, tag = 5)]
    pub(super) reach: Vec<f64>,
}

impl Survey {
    /// A box that holds all rows of `surveys`.
    pub fn extent(surveys: &[Self]) -> Bounds {
        let boxes = surveys.iter().flat_map(|survey| {
            let moved = |corner: Position, sign: f64| {
                [0, 1].map(|axis| corner[axis] + sign * survey.reach[axis])
            };
            let usual = (to_boxes(&survey.centres).iter().filter(|all| !is_nowhere(all)))
                .map(move |[min, max]| Bounds { min: moved(*min, -1.0), max: moved(*max, 1.0) });
            let listed = to_boxes(&survey.listed).iter();
            usual.chain(
                listed.map(|[min, max]| Bounds { min: [min[0], min[1]], max: [max[0], max[1]] }),
            )
        });
        boxes.fold(Bounds::EMPTY, |all, own| all.union(&own))
    }
}

/// Makes a [`Survey`].
pub struct Surveyor {
    locator: Locator,
    sample: Sample,
    centres: Envelope<3>,
    listed: Vec<Envelope<3>>,
    reach: Position,
}

fn reach_of(corners: &Envelope<3>) -> Position {
    let middle = centre(corners);
    [0, 1, 2].map(|axis| (middle[axis] - corners[0][axis]).max(corners[1][axis] - middle[axis]))
}

impl Surveyor {
    /// One that has seen no rows.
    pub fn new(locator: Locator) -> Self {
        Self {
            locator,
            sample: Sample::new(SAMPLE_SIZE),
            centres: EMPTY_ENVELOPE,
            listed: Vec::new(),
            reach: [0.0; 3],
        }
    }

    /// Takes in more rows.
    pub fn add(&mut self, batch: &RecordBatch) -> Result<()> {
        for corners in self.locator.boxes(batch)?.into_iter().filter(|corners| !is_nowhere(corners))
        {
            self.sample.offer(corners);
            self.centres = union(&self.centres, &[centre(&corners); 2]);
            if reach_of(&corners).iter().zip(&self.reach).any(|(own, usual)| own > usual) {
                self.listed.push(corners);
            }
        }
        if self.listed.len() > LISTED {
            let size = |corners: &Envelope<3>| reach_of(corners).into_iter().fold(0.0, f64::max);
            self.listed.select_nth_unstable_by(LISTED, |a, b| size(b).total_cmp(&size(a)));
            for own in self.listed.drain(LISTED..).map(|corners| reach_of(&corners)) {
                self.reach = [0, 1, 2].map(|axis| self.reach[axis].max(own[axis]));
            }
        }
        Ok(())
    }

    /// What it has seen.
    pub fn finish(self) -> Survey {
        Survey {
            sample: to_numbers(&self.sample.boxes),
            doublings: self.sample.doublings,
            centres: to_numbers(&[self.centres]),
            listed: to_numbers(&self.listed),
            reach: self.reach.to_vec(),
        }
    }
}

//! A bounded sample of an input's boxes.

use craton_index::rtree::Envelope;

use super::routing::is_nowhere;

/// Every so many rows' boxes. The step doubles whenever the sample is full.
pub(in crate::join) struct Sample {
    pub boxes: Vec<Envelope<3>>,
    pub doublings: u32,
    most: usize,
    seen: usize,
}

impl Sample {
    pub fn new(most: usize) -> Self {
        Self { boxes: Vec::new(), doublings: 0, most, seen: 0 }
    }

    pub fn offer(&mut self, corners: Envelope<3>) {
        self.seen += 1;
        if is_nowhere(&corners) || self.seen.trailing_zeros() < self.doublings {
            return;
        }
        if self.boxes.len() == self.most {
            self.boxes = self.boxes.iter().step_by(2).copied().collect();
            self.doublings += 1;
        }
        self.boxes.push(corners);
    }
}

//! A summary of an input, made in one pass, from which the extent of any cell's rows can be
//! bounded.

use craton_geometry::Bounds;
use craton_index::rtree::Envelope;
use craton_index::{EMPTY_ENVELOPE, Position, SystematicSample};
use datafusion::arrow::array::RecordBatch;
use datafusion::common::Result;
use prost::Message;

use super::{EnvelopeReader, to_envelopes, to_numbers};
use crate::join::routing::{centre, is_empty_envelope, union};

const SAMPLE_SIZE: usize = 4096;
/// This many of the largest envelopes are listed one by one, so that they do not widen every cell.
const LARGEST_COUNT: usize = 512;

/// A summary of one partition of an input. Each envelope is stored as six numbers.
#[derive(Clone, Message)]
pub struct PartitionSample {
    /// The envelopes of one row in every `2^interval_log2`.
    #[prost(double, repeated, tag = 1)]
    pub(super) envelopes: Vec<f64>,
    #[prost(uint32, tag = 2)]
    pub(super) interval_log2: u32,
    /// The envelope of the centres of all rows.
    #[prost(double, repeated, tag = 3)]
    pub(super) centres: Vec<f64>,
    /// The largest envelopes.
    #[prost(double, repeated, tag = 4)]
    pub(super) largest: Vec<f64>,
    /// Along each axis, the greatest distance from centre to edge of any envelope that is not
    /// listed.
    #[prost(double, repeated, tag = 5)]
    pub(super) half_size: Vec<f64>,
}

impl PartitionSample {
    /// A box in the plane that holds all the rows that `samples` summarize.
    pub fn extent(samples: &[Self]) -> Bounds {
        let envelopes = samples.iter().flat_map(|sample| {
            let moved = |corner: Position, sign: f64| {
                [0, 1].map(|axis| corner[axis] + sign * sample.half_size[axis])
            };
            let usual = (to_envelopes(&sample.centres)
                .iter()
                .filter(|all| !is_empty_envelope(all)))
            .map(move |[min, max]| Bounds { min: moved(*min, -1.0), max: moved(*max, 1.0) });
            let largest = to_envelopes(&sample.largest).iter();
            usual.chain(
                largest.map(|[min, max]| Bounds { min: [min[0], min[1]], max: [max[0], max[1]] }),
            )
        });
        envelopes.fold(Bounds::EMPTY, |all, own| all.union(&own))
    }
}

/// Makes a [`PartitionSample`].
pub struct PartitionSampler {
    reader: EnvelopeReader,
    sample: SystematicSample<Envelope<3>>,
    centres: Envelope<3>,
    largest: Vec<Envelope<3>>,
    half_size: Position,
}

fn half_size_of(envelope: &Envelope<3>) -> Position {
    let middle = centre(envelope);
    [0, 1, 2].map(|axis| (middle[axis] - envelope[0][axis]).max(envelope[1][axis] - middle[axis]))
}

impl PartitionSampler {
    /// An empty sampler.
    pub fn new(reader: EnvelopeReader) -> Self {
        Self {
            reader,
            sample: SystematicSample::new(SAMPLE_SIZE),
            centres: EMPTY_ENVELOPE,
            largest: Vec::new(),
            half_size: [0.0; 3],
        }
    }

    /// Adds a batch of rows.
    pub fn add(&mut self, batch: &RecordBatch) -> Result<()> {
        for envelope in self
            .reader
            .envelopes(batch)?
            .into_iter()
            .filter(|envelope| !is_empty_envelope(envelope))
        {
            self.sample.offer(envelope);
            self.centres = union(&self.centres, &[centre(&envelope); 2]);
            if half_size_of(&envelope).iter().zip(&self.half_size).any(|(own, usual)| own > usual) {
                self.largest.push(envelope);
            }
        }
        if self.largest.len() > LARGEST_COUNT {
            let size =
                |envelope: &Envelope<3>| half_size_of(envelope).into_iter().fold(0.0, f64::max);
            self.largest.select_nth_unstable_by(LARGEST_COUNT, |a, b| size(b).total_cmp(&size(a)));
            for own in self.largest.drain(LARGEST_COUNT..).map(|envelope| half_size_of(&envelope)) {
                self.half_size = [0, 1, 2].map(|axis| self.half_size[axis].max(own[axis]));
            }
        }
        Ok(())
    }

    /// The summary of all the rows that were added.
    pub fn finish(self) -> PartitionSample {
        PartitionSample {
            interval_log2: self.sample.interval_log2(),
            envelopes: to_numbers(&self.sample.into_items()),
            centres: to_numbers(&[self.centres]),
            largest: to_numbers(&self.largest),
            half_size: self.half_size.to_vec(),
        }
    }
}

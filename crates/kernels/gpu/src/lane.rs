//! One thread's stream of points through the GPU.

use std::collections::VecDeque;
use std::sync::Arc;

use craton_index::Probes;

use crate::flight::{Flight, Stages};
use crate::{Fault, ResidentIndex, Verdicts};

/// With two flights under way, the card has the next at hand when it finishes one.
const MAX_UNDER_WAY: usize = 2;

/// Takes batches of points, and gives their verdicts in the same order, some batches later.
///
/// Batches are gathered into flights. While the caller decodes the points of one flight, the card
/// works on those before it, so the caller waits only if the card is the slower. A lane holds at
/// most three flights, each of 8 MiB on the card and as much on the host. After a [`Fault`] it must
/// be dropped, and the batches that have had no verdicts must be matched by other means.
#[derive(Debug)]
pub struct Lane {
    index: Arc<ResidentIndex>,
    boarding: Option<Flight>,
    under_way: VecDeque<Flight>,
    landed: VecDeque<Verdicts>,
}

impl Lane {
    /// The most rows in a flight, and so in a batch. Moving them takes far longer than submitting.
    pub const CAPACITY: usize = 1 << 19;

    /// A lane with no batches. It takes no memory until it has some.
    pub fn new(index: Arc<ResidentIndex>) -> Self {
        Self { index, boarding: None, under_way: VecDeque::new(), landed: VecDeque::new() }
    }

    /// Adds a batch of at most [`Self::CAPACITY`] rows.
    pub fn push(&mut self, probes: &Probes) -> Result<(), Fault> {
        assert!(probes.len() <= Self::CAPACITY, "a batch must fit in a flight");
        if self.boarding_rows() + probes.len() > Self::CAPACITY {
            self.launch()?;
        }
        let Self { index, boarding, .. } = self;
        let flight = match boarding.take() {
            Some(flight) => flight,
            None => index.take_flight()?,
        };
        index.gpu.guarded_lightly(|| boarding.insert(flight).board(&index.encoder, probes))
    }

    /// The rows that have been added but not yet sent.
    pub fn boarding_rows(&self) -> usize {
        self.boarding.as_ref().map_or(0, Flight::rows)
    }

    /// Sends the batches that have been added, without waiting for the flight to fill.
    pub fn launch(&mut self) -> Result<(), Fault> {
        if let Some(mut flight) = self.boarding.take() {
            let gpu = &self.index.gpu;
            gpu.guarded(|| flight.launch(gpu, Stages::Both, 1))?;
            self.under_way.push_back(flight);
        }
        self.land_all_but(MAX_UNDER_WAY)
    }

    /// Waits until every batch has its verdicts.
    pub fn finish(&mut self) -> Result<(), Fault> {
        self.launch()?;
        self.land_all_but(0)
    }

    /// The verdicts on the next batch, if they have come.
    pub fn pop(&mut self) -> Option<Verdicts> {
        self.landed.pop_front()
    }

    fn land_all_but(&mut self, latest: usize) -> Result<(), Fault> {
        let gpu = &self.index.gpu;
        for mut flight in self.under_way.drain(..self.under_way.len().saturating_sub(latest)) {
            self.landed.extend(gpu.guarded(|| flight.land(gpu))?);
            self.index.put_back(flight);
        }
        Ok(())
    }
}

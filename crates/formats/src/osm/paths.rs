//! The paths of ways: lists of nodes, and then of their locations.

use std::ops::Range;

use super::block::{Scale, WayNodes};
use super::rings::Location;
use super::wire::{Decoded, Deltas};

/// Stands for a location that is not known. No valid location has these bits.
const MISSING: Location = Location(u64::MAX);

/// The nodes of several ways, which are looked up together.
#[derive(Default)]
pub(super) struct Paths {
    pub locations: Vec<Location>,
    /// The id of each node whose location is to be looked up, with its index in `locations`.
    pub wanted: Vec<(i64, u32)>,
    /// Where each path ends in `locations`.
    ends: Vec<usize>,
}

impl Paths {
    pub fn clear(&mut self) {
        self.locations.clear();
        self.wanted.clear();
        self.ends.clear();
    }

    /// The number of paths.
    pub fn count(&self) -> usize {
        self.ends.len()
    }

    /// Adds a way of a block that has this `scale`.
    pub fn push(&mut self, way: WayNodes<'_>, scale: &Scale) -> Decoded<()> {
        if way.latitudes.is_empty() {
            return self.push_ids(way.ids);
        }
        let mut latitudes = Deltas::new(way.latitudes);
        let mut longitudes = Deltas::new(way.longitudes);
        while !(latitudes.is_empty() && longitudes.is_empty()) {
            let location = scale.location(longitudes.take()?, latitudes.take()?);
            self.locations.push(location.unwrap_or(MISSING));
        }
        self.ends.push(self.locations.len());
        Ok(())
    }

    /// Adds a path from the packed list of its nodes' ids.
    pub fn push_ids(&mut self, ids: &[u8]) -> Decoded<()> {
        let mut ids = Deltas::new(ids);
        while !ids.is_empty() {
            self.wanted.push((ids.take()?, self.locations.len() as u32));
            self.locations.push(MISSING);
        }
        self.ends.push(self.locations.len());
        Ok(())
    }

    /// Adds a path whose locations are known.
    pub fn push_located(&mut self, locations: impl Iterator<Item = Location>) {
        self.locations.extend(locations);
        self.ends.push(self.locations.len());
    }

    fn start(&self, path: usize) -> usize {
        path.checked_sub(1).map_or(0, |previous| self.ends[previous])
    }

    pub fn get(&self, path: usize) -> &[Location] {
        &self.locations[self.start(path)..self.ends[path]]
    }

    /// Whether every node of these paths has a location.
    pub fn are_located(&self, paths: &Range<usize>) -> bool {
        !self.locations[self.start(paths.start)..self.start(paths.end)].contains(&MISSING)
    }
}

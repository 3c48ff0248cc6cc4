//! What a first pass over a file keeps: the location of each node, and the nodes of each way.

use std::ops::Range;
use std::sync::Arc;

use craton_storage::join_task;
use datafusion::common::Result;
use datafusion::common::runtime::SpawnedTask;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryPool, MemoryReservation};
use futures::{StreamExt, TryStreamExt, stream};

use super::block::{Block, Body, Kind};
use super::file::PbfFile;
use super::id_map::{Entry, Run, Runs};
use super::paths::Paths;
use super::rings::Location;
use super::scratch::Scratch;
use super::wire::Decoded;

/// A way's value is the position of its record in the scratch, shifted left by this many bits. Those
/// bits hold the record's length, or are all set if it is too long for them.
const LENGTH_BITS: u32 = 16;
const LONG: u64 = (1 << LENGTH_BITS) - 1;
/// A record starts with its whole length in 4 bytes, and a byte that says whether locations follow,
/// or else the packed ids of nodes.
const RECORD_HEADER_BYTES: usize = 5;

pub(super) struct Index {
    scratch: Arc<Scratch>,
    nodes: Run,
    ways: Run,
    _pages: MemoryReservation,
}

impl Index {
    /// Reads the objects of `kinds` from all blocks, on `threads` threads. Ways are needed only to
    /// assemble relations.
    pub async fn build(
        file: Arc<PbfFile>,
        kinds: &'static [Kind],
        pool: Arc<dyn MemoryPool>,
        threads: usize,
    ) -> Result<Self> {
        let scratch = Arc::new(Scratch::new(&pool));
        let pages = MemoryConsumer::new("the index of OpenStreetMap's nodes").register(&pool);
        let start = {
            let file = Arc::clone(&file);
            let scratch = Arc::clone(&scratch);
            move |block: Range<u64>| {
                let file = Arc::clone(&file);
                let scratch = Arc::clone(&scratch);
                let work = async move { index_block(&file, &block, kinds, &scratch) };
                join_task(SpawnedTask::spawn(work))
            }
        };
        // More tasks than threads are started, so that no thread waits for the next to be spawned.
        let mut blocks = stream::iter(file.blocks.clone()).map(start).buffered(2 * threads).boxed();
        let mut nodes = Runs::default();
        let mut ways = Runs::default();
        while let Some([node_run, way_run]) = blocks.try_next().await? {
            pages.try_grow(node_run.memory_size() + way_run.memory_size())?;
            nodes.push(node_run);
            ways.push(way_run);
        }
        let nodes = nodes.merge(&scratch).await?;
        let ways = ways.merge(&scratch).await?;
        Ok(Self { scratch, nodes, ways, _pages: pages })
    }

    /// Fills in the locations of the nodes of `paths` that the file has.
    pub fn locate(&self, paths: &mut Paths) -> Result<()> {
        let Paths { wanted, locations, .. } = paths;
        self.nodes.look_up(wanted, &self.scratch, |slot, bits| {
            locations[slot as usize] = Location(bits);
        })
    }

    /// Adds the way of each of `ids` to `paths`. If the file lacks any, it adds none and gives
    /// `false`. The inner error is damage in a way.
    pub fn add_ways(&self, ids: &mut [(i64, u32)], paths: &mut Paths) -> Result<Decoded<bool>> {
        let mut places = Vec::with_capacity(ids.len());
        self.ways.look_up(ids, &self.scratch, |_, place| places.push(place))?;
        if places.len() < ids.len() {
            return Ok(Ok(false));
        }
        let mut record = Vec::new();
        for place in places {
            let position = place >> LENGTH_BITS;
            self.scratch.read(position, (place & LONG) as usize, &mut record)?;
            if place & LONG == LONG {
                let length = u32::from_le_bytes([record[0], record[1], record[2], record[3]]);
                self.scratch.read(position, length as usize, &mut record)?;
            }
            let (header, nodes) = record.split_at(RECORD_HEADER_BYTES);
            if header[RECORD_HEADER_BYTES - 1] == 1 {
                let locations = nodes.as_chunks().0.iter();
                paths.push_located(locations.map(|bits| Location(u64::from_le_bytes(*bits))));
            } else if let Err(damage) = paths.push_ids(nodes) {
                return Ok(Err(damage));
            }
        }
        Ok(Ok(true))
    }
}

/// Stores the nodes and the ways of one block, and gives the run of each.
fn index_block(
    file: &PbfFile,
    block: &Range<u64>,
    kinds: &[Kind],
    scratch: &Scratch,
) -> Result<[Run; 2]> {
    let found = Found::in_block(&file.read(block)?, kinds);
    let mut found = found.map_err(|damage| file.damaged(block.start, damage))?;
    let position = scratch.append(&found.records)?;
    found.ways.iter_mut().for_each(|(_, place)| *place += position << LENGTH_BITS);
    Ok([Run::write(&mut found.nodes, scratch)?, Run::write(&mut found.ways, scratch)?])
}

/// The entries of one block. The ways' positions count from the start of `records`.
#[derive(Default)]
struct Found {
    nodes: Vec<Entry>,
    ways: Vec<Entry>,
    records: Vec<u8>,
}

impl Found {
    fn in_block(bytes: &[u8], kinds: &[Kind]) -> Decoded<Self> {
        let block = Block::parse(bytes)?;
        let mut found = Self::default();
        let mut paths = Paths::default();
        let mut objects = block.objects(kinds, false);
        while let Some(object) = objects.take()? {
            match object.body {
                Body::Node(Some(location)) => found.nodes.push((object.id, location.0)),
                Body::Way(way) if way.latitudes.is_empty() => {
                    found.add_way(object.id, false, way.ids);
                }
                Body::Way(way) => {
                    paths.clear();
                    paths.push(way, &block.scale)?;
                    let bits = paths.locations.iter().flat_map(|location| location.0.to_le_bytes());
                    found.add_way(object.id, true, &bits.collect::<Vec<_>>());
                }
                Body::Node(None) | Body::Relation(_) => {}
            }
        }
        Ok(found)
    }

    fn add_way(&mut self, id: i64, has_locations: bool, nodes: &[u8]) {
        let length = RECORD_HEADER_BYTES + nodes.len();
        let position = self.records.len() as u64;
        self.ways.push((id, position << LENGTH_BITS | LONG.min(length as u64)));
        self.records.extend_from_slice(&(length as u32).to_le_bytes());
        self.records.push(has_locations.into());
        self.records.extend_from_slice(nodes);
    }
}

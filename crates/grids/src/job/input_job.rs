//! The part of a job that is one input: its tiles, and then the seams of each band.

use std::sync::Arc;
use std::time::{Duration, Instant};

use craton_storage::markers::UNFINISHED_MARKER;
use craton_types::{Progress, QueryContext};
use datafusion::common::Result;
use futures::{StreamExt, TryFutureExt, TryStreamExt, stream};

use super::JobSummary;
use super::ledger::entry_name;
use super::on_workers::Dispatch;
use super::pieces::{Piece, Pieces, spawned};
use super::record::{Entry, Unit};

/// The ledger is written at most this often, so a crash costs about this much work.
const SAVE_EVERY: Duration = Duration::from_secs(1);

pub(super) struct InputJob {
    pieces: Arc<Pieces>,
    /// Present if the pieces are made on a cluster. The ledger is always kept here.
    dispatch: Option<Dispatch>,
    fingerprint: String,
    progress: Arc<Progress>,
}

impl InputJob {
    pub fn new(pieces: Pieces, dispatch: Option<Dispatch>, fingerprint: &str) -> Arc<Self> {
        let progress = QueryContext::of(pieces.shared.context.session_config()).progress();
        progress.expect(pieces.source.tiling.count() as usize + 1);
        Arc::new(Self {
            pieces: Arc::new(pieces),
            dispatch,
            fingerprint: fingerprint.to_owned(),
            progress,
        })
    }

    async fn make(self: Arc<Self>, piece: Piece) -> Result<Vec<(usize, Unit)>> {
        let _permit = self.pieces.shared.permits.acquire().await;
        let units = match &self.dispatch {
            Some(dispatch) if !piece.is_empty() => dispatch.send(piece, &self.pieces).await,
            _ => spawned(Arc::clone(&self.pieces).make(piece)).await,
        }?;
        units.iter().try_for_each(|(_, unit)| unit.check_disk())?;
        Ok(units)
    }

    pub async fn run(self: Arc<Self>) -> Result<JobSummary> {
        let tiles = self.pieces.source.tiling.count();
        let folder = &self.pieces.shared.folder;
        let mut entries = self.checked_entries().await?;
        let mut summary = JobSummary {
            tiles_kept: entries.iter().map(|(_, entry)| entry.tiles.len() as u64).sum(),
            ..JobSummary::default()
        };
        let missing = |tile| {
            entries
                .iter()
                .filter(|(_, entry)| !entry.tiles.contains_key(&tile))
                .map(|(band, _)| *band)
                .collect::<Vec<_>>()
        };
        let work: Vec<_> = (0..tiles).map(|tile| (tile, missing(tile))).collect();
        let this = Arc::clone(&self);
        let threads = self.pieces.shared.at_once;
        let start = move |(tile, bands)| {
            Arc::clone(&this).make(Piece::Tile { tile, bands }).map_ok(move |units| (tile, units))
        };
        let mut running = stream::iter(work).map(start).buffer_unordered(2 * threads).boxed();
        let mut saved = Instant::now();
        while let Some((tile, units)) = running.try_next().await? {
            for (band, unit) in units {
                summary.add(&unit, 1);
                entries
                    .iter_mut()
                    .filter(|(own, _)| *own == band)
                    .for_each(|(_, entry)| _ = entry.tiles.insert(tile, unit.clone()));
            }
            self.progress.advance();
            if saved.elapsed() > SAVE_EVERY {
                self.save(&entries).await?;
                saved = Instant::now();
            }
        }
        if summary.tiles_done > 0 || !summary.failures.is_empty() {
            self.save(&entries).await?;
        }
        for (band, entry) in &mut entries {
            let seam_files: Vec<_> = entry
                .tiles
                .values()
                .map(|unit| {
                    unit.seam.clone().map(|(name, _)| format!("{}/{name}", self.pieces.key))
                })
                .collect();
            if entry.has_all_tiles(tiles) && entry.seams.is_none() {
                let seams = Piece::Seams { band: *band, files: seam_files.clone() };
                for (_, unit) in Arc::clone(&self).make(seams).await? {
                    summary.add(entry.seams.insert(unit), 0);
                }
                folder.save(&entry_name(&self.pieces.key, *band), entry).await?;
                if entry.is_done(tiles) {
                    for name in seam_files.iter().flatten() {
                        folder.delete(name).await?;
                    }
                }
            }
        }
        self.progress.advance();
        Ok(summary)
    }

    /// Each band's entry, holding only what is really there. Files that no entry names are removed.
    async fn checked_entries(&self) -> Result<Vec<(usize, Entry)>> {
        let folder = &self.pieces.shared.folder;
        let mut entries = Vec::new();
        let sizes = if self.pieces.source.bands.is_empty() {
            Default::default()
        } else {
            folder.list(&self.pieces.key).await?
        };
        for &band in &self.pieces.source.bands {
            let mut entry = folder.entry(&self.pieces.key, band, &self.fingerprint).await?;
            let lacks_revision = entry.revision.is_none();
            entry.revise(self.pieces.source.revision(band));
            entry.check_against(&sizes, self.pieces.source.tiling.count());
            let is_done = entry.is_done(self.pieces.source.tiling.count());
            if !is_done {
                folder.put(UNFINISHED_MARKER, Vec::new()).await?;
            }
            if !is_done || lacks_revision {
                folder.save(&entry_name(&self.pieces.key, band), &entry).await?;
            }
            let unstitched = entry.seams.is_none().then(|| entry.tiles.values());
            let seam_files = unstitched.into_iter().flatten().flat_map(|unit| &unit.seam);
            let named: std::collections::HashSet<&String> = entry
                .units()
                .flat_map(|unit| &unit.files)
                .chain(seam_files)
                .map(|(name, _)| name)
                .collect();
            let prefix = format!("b{band}-");
            let stale: Vec<&String> = sizes
                .keys()
                .filter(|name| {
                    name.trim_start_matches(['_', '.']).starts_with(&prefix)
                        && !named.contains(name)
                })
                .collect();
            for name in stale {
                folder.delete(&format!("{}/{name}", self.pieces.key)).await?;
            }
            entries.push((band, entry));
        }
        Ok(entries)
    }

    async fn save(&self, entries: &[(usize, Entry)]) -> Result<()> {
        for (band, entry) in entries {
            self.pieces.shared.folder.save(&entry_name(&self.pieces.key, *band), entry).await?;
        }
        Ok(())
    }
}

impl JobSummary {
    fn add(&mut self, unit: &Unit, tiles: u64) {
        match &unit.error {
            Some(cause) => self.failures.push(cause.clone()),
            None => (self.rows, self.tiles_done) = (self.rows + unit.rows, self.tiles_done + tiles),
        }
    }
}

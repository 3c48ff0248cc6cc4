//! Running the pieces of a job on a cluster's workers.

use std::sync::Arc;

use craton_formats::TargetAddress;
use craton_storage::{SourceAddress, SourceFile};
use craton_types::worker_task::{TaskKind, WorkerTask, submit};
use craton_types::workers::Workers;
use datafusion::common::{Result, internal_datafusion_err};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use serde::{Deserialize, Serialize};

use super::TILE_SIDE;
use super::pieces::{Piece, Pieces, Shared};
use super::record::Unit;
use crate::polygonize::{PolygonizeOptions, Polygonizer, open_all};

/// Sends the pieces of one input.
pub(super) struct Dispatch {
    pub workers: Arc<dyn Workers>,
    pub source: SourceFile,
}

impl Dispatch {
    pub async fn send(&self, piece: Piece, pieces: &Pieces) -> Result<Vec<(usize, Unit)>> {
        let Shared { target, polygonizer, context, .. } = &*pieces.shared;
        let task = PieceTask {
            source: SourceAddress::new(&self.source)?,
            options: polygonizer.options.clone(),
            value_type: polygonizer.value_type.to_string(),
            target: TargetAddress::new(target)?,
            key: pieces.key.clone(),
            piece,
        };
        Ok(submit(&task, None, &*self.workers, context).await?.concat())
    }
}

#[derive(Serialize, Deserialize)]
struct PieceTask {
    source: SourceAddress,
    options: PolygonizeOptions,
    /// The one type that holds the values of all the job's inputs.
    value_type: String,
    target: TargetAddress,
    key: String,
    piece: Piece,
}

inventory::submit!(TaskKind::of::<PieceTask>());

impl WorkerTask for PieceTask {
    const NAME: &'static str = "polygonize piece";

    type Outcome = Vec<(usize, Unit)>;

    async fn run(
        &self,
        _: Option<SendableRecordBatchStream>,
        _: usize,
        context: Arc<TaskContext>,
    ) -> Result<Self::Outcome> {
        let opened =
            open_all(&[self.source.clone().find().await?], &self.options, TILE_SIDE).await.pop();
        let source =
            opened.ok_or_else(|| internal_datafusion_err!("an input was not opened"))??;
        let polygonizer =
            Polygonizer::of_type(&source, self.value_type.parse()?, self.options.clone());
        let shared = Shared::new(self.target.find().await?, polygonizer, context, 1)?;
        let pieces = Pieces { shared, key: self.key.clone(), source: Arc::new(source) };
        Ok(Arc::new(pieces).make(self.piece.clone()).await)
    }
}

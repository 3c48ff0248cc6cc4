//! What goes into an [`super::Offload`], and what comes out.

use craton_index::Probes;
use datafusion::arrow::array::RecordBatch;
use datafusion::common::Result;
use futures::stream::BoxStream;

use super::GpuResults;

pub(crate) type Batches = BoxStream<'static, Result<RecordBatch>>;

/// A batch and its geometries, with the GPU's results for them if it gave any.
pub(crate) struct Located {
    pub batch: RecordBatch,
    pub probes: Probes,
    pub gpu_results: Option<GpuResults>,
}

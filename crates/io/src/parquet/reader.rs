//! Fetching a Parquet file's bytes for DataFusion's scan.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use datafusion::common::{Result, internal_datafusion_err};
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::ParquetFileReaderFactory;
use datafusion::datasource::physical_plan::parquet::DefaultParquetFileReaderFactory;
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use futures::FutureExt;
use futures::future::{BoxFuture, ready};
use object_store::ObjectStore;
use parquet::arrow::arrow_reader::ArrowReaderOptions;
use parquet::arrow::async_reader::AsyncFileReader;
use parquet::file::metadata::ParquetMetaData;

/// Makes readers that reuse the footers read during planning.
#[derive(Debug)]
pub(super) struct ReaderFactory(pub Arc<dyn ObjectStore>);

impl ParquetFileReaderFactory for ReaderFactory {
    fn create_reader(
        &self,
        partition: usize,
        file: PartitionedFile,
        size_hint: Option<usize>,
        metrics: &ExecutionPlanMetricsSet,
    ) -> Result<Box<dyn AsyncFileReader + Send>> {
        let footer = file.extension::<Arc<ParquetMetaData>>().cloned();
        let footer =
            footer.ok_or_else(|| internal_datafusion_err!("a Parquet file has lost its footer"))?;
        let factory = DefaultParquetFileReaderFactory::new(Arc::clone(&self.0));
        Ok(Box::new(Reader {
            footer,
            bytes: factory.create_reader(partition, file, size_hint, metrics)?,
        }))
    }
}

struct Reader {
    footer: Arc<ParquetMetaData>,
    bytes: Box<dyn AsyncFileReader + Send>,
}

type Fetch<'a, T> = BoxFuture<'a, parquet::errors::Result<T>>;

impl AsyncFileReader for Reader {
    fn get_bytes(&mut self, range: Range<u64>) -> Fetch<'_, Bytes> {
        self.bytes.get_bytes(range)
    }

    fn get_byte_ranges(&mut self, ranges: Vec<Range<u64>>) -> Fetch<'_, Vec<Bytes>> {
        self.bytes.get_byte_ranges(ranges)
    }

    fn get_metadata<'a>(
        &'a mut self,
        _: Option<&'a ArrowReaderOptions>,
    ) -> Fetch<'a, Arc<ParquetMetaData>> {
        ready(Ok(Arc::clone(&self.footer))).boxed()
    }
}

//! Writing Arrow IPC, with geometry described both as GeoArrow and as GeoParquet does.

use std::sync::Arc;

use craton_storage::{Format, StagedFile};
use craton_types::geoarrow;
use datafusion::arrow::array::{RecordBatch, RecordBatchWriter};
use datafusion::arrow::datatypes::{Schema, SchemaRef};
use datafusion::arrow::ipc::writer::{FileWriter, StreamWriter};
use datafusion::common::Result;

use crate::geo_metadata::GEO_KEY;
use crate::write::coercion::{Coercion, without_views};
use crate::write::parts::{Encoder, PartRows};
use crate::write::{WriterContext, geo};

pub(super) struct ArrowIpc {
    coercion: Coercion,
    schema: SchemaRef,
    is_stream: bool,
}

impl ArrowIpc {
    pub fn new(context: &WriterContext<'_>) -> Result<Self> {
        let coercion =
            Coercion::new(context, "Arrow", |_, data_type| Some(without_views(data_type)))?;
        let mut fields = coercion.schema.fields().to_vec();
        let columns = geo::columns(context)?;
        for column in &columns {
            let field = geoarrow::with_full_crs(context.schema.field(column.index))?;
            fields[column.index] =
                Arc::new(field.with_data_type(fields[column.index].data_type().clone()));
        }
        let metadata =
            geo::metadata(&columns, &[], geo::Version::V1_1).map(|geo| (GEO_KEY.to_owned(), geo));
        let schema = Arc::new(Schema::new_with_metadata(fields, metadata.into_iter().collect()));
        Ok(Self { coercion, schema, is_stream: context.target.format == Format::ArrowStream })
    }
}

impl Encoder for ArrowIpc {
    type Part = Vec<RecordBatch>;

    async fn encode(&self, mut rows: PartRows) -> Result<Self::Part> {
        let mut batches = Vec::new();
        while let Some((batch, _)) = rows.next().await {
            batches.push(self.coercion.apply(&batch)?);
        }
        Ok(batches)
    }

    fn assemble(
        &self,
        parts: impl Iterator<Item = Result<Self::Part>>,
        staged: &mut StagedFile,
    ) -> Result<()> {
        if self.is_stream {
            write_all(StreamWriter::try_new(staged.out()?, &self.schema)?, parts)
        } else {
            write_all(FileWriter::try_new(staged.out()?, &self.schema)?, parts)
        }
    }
}

fn write_all(
    mut writer: impl RecordBatchWriter,
    parts: impl Iterator<Item = Result<Vec<RecordBatch>>>,
) -> Result<()> {
    for part in parts {
        part?.iter().try_for_each(|batch| writer.write(batch))?;
    }
    Ok(writer.close()?)
}

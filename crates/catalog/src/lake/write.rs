//! Writing a transaction's data files and delete files.

use std::collections::HashMap;
use std::fs::File;
use std::sync::Arc;

use craton_formats::scan::Batches;
use craton_formats::{OWN_FIELD_ID, OpenParquet, Target, WriteOptions};
use craton_storage::{Location, run_blocking};
use craton_types::{AccessPolicy, geoarrow};
use datafusion::arrow::array::{ArrayRef, Int64Array, RecordBatch, StringViewArray};
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::Result;
use datafusion::execution::TaskContext;
use futures::channel::mpsc;
use futures::{SinkExt, StreamExt, TryStreamExt, future, stream};

use super::columns::{FIELD_ID, StoredColumn, field_id};
use super::conform::Conformer;
use super::files::{Files, UncommittedFile};
use super::parts::{Data, DataFile, Origin, POSITION_COLUMN, Part};
use super::statistics::FileStatistics;
use super::uuid;

/// A file ends after about this many rows. Deleting a row writes the list of all that its file has lost.
const FILE_ROWS: usize = 4 << 20;
/// Small row groups let a spatial filter skip more.
const GROUP_ROWS: &str = "65536";
const DELETE_BATCH_ROWS: usize = 8192;
/// The field ids of a delete file's columns, which DuckLake shares with Iceberg.
const FILE_PATH_ID: i64 = 2_147_483_646;
const POSITION_ID: i64 = 2_147_483_645;

const FOR_FILES: Conformer = Conformer { with_ids: true };

/// A file that no snapshot names yet.
pub(super) struct NewFile {
    /// Its name in its table's folder.
    pub name: String,
    pub parquet: OpenParquet,
    pub statistics: FileStatistics,
    pub guard: UncommittedFile,
}

/// A batch of a table's rows in the stored form: in the types of its files, and with field ids.
pub(super) fn stored_batch(batch: &RecordBatch, columns: &[StoredColumn]) -> Result<RecordBatch> {
    let exported = geoarrow::export(batch)?;
    let mut fields = Vec::new();
    let mut arrays = Vec::new();
    for (position, column) in columns.iter().enumerate() {
        column.check_supported(true)?;
        let mut field = column.field(true);
        if column.is_geometry() {
            field.metadata_mut().extend(exported.schema_ref().field(position).metadata().clone());
        }
        fields.push(field);
        arrays.push(FOR_FILES.convert(exported.column(position), None, column)?);
    }
    Ok(RecordBatch::try_new(Arc::new(Schema::new(fields)), arrays)?)
}

/// A batch in the stored form, with the columns that its table has now. SQL sees those as `own`.
pub(super) fn with_columns(
    batch: &RecordBatch,
    own: &SchemaRef,
    columns: &[StoredColumn],
) -> Result<RecordBatch> {
    let schema = stored_batch(&RecordBatch::new_empty(Arc::clone(own)), columns)?.schema();
    let values = |column: &StoredColumn| match batch
        .schema_ref()
        .fields()
        .iter()
        .position(|it| field_id(it) == Some(column.id))
    {
        Some(position) => Ok(Arc::clone(batch.column(position))),
        None => FOR_FILES.repeat(None, column, batch.num_rows()),
    };
    Ok(RecordBatch::try_new(schema, columns.iter().map(values).collect::<Result<_>>()?)?)
}

/// Writes files into one table's folder.
pub(super) struct FileWriter<'a> {
    pub files: &'a Files,
    pub folder: &'a str,
    pub context: &'a TaskContext,
}

impl FileWriter<'_> {
    /// Writes batches in the stored form. A file ends at an empty batch, or when it is large.
    pub async fn write_data(
        &self,
        batches: Batches,
        columns: &[StoredColumn],
    ) -> Result<Vec<Part>> {
        let mut batches = batches.fuse();
        let mut parts = Vec::new();
        while let Some(first) = batches.try_next().await? {
            if first.num_rows() == 0 {
                continue;
            }
            let schema = first.schema();
            let mut statistics = FileStatistics::default();
            let (mut sender, receiver) = mpsc::channel(1);
            let feed = async {
                let mut rows = 0;
                let mut next = Some(Ok(first));
                // An error is passed on, so that the writer abandons its file.
                while let Some(batch) = next.take() {
                    let batch =
                        batch.and_then(|batch| statistics.add(&batch, columns).map(|()| batch));
                    let length = batch.as_ref().map(RecordBatch::num_rows).ok();
                    if length == Some(0) || sender.send(batch).await.is_err() {
                        break;
                    }
                    rows += length.unwrap_or(FILE_ROWS);
                    if rows < FILE_ROWS {
                        next = batches.next().await;
                    }
                }
                sender.close_channel();
            };
            let name = format!("ducklake-{}.parquet", uuid());
            let ((), file) = future::join(feed, self.write(name, &schema, receiver.boxed())).await;
            let file = NewFile { statistics, ..file? };
            let data = DataFile {
                address: format!("{}{}", self.folder, file.name),
                fields: file.parquet.fields().to_vec(),
                parquet: file.parquet.clone(),
                constants: HashMap::new(),
            };
            parts.push(Part::new(Data::File(Arc::new(data)), Origin::New(Arc::new(file))));
        }
        Ok(parts)
    }

    /// Writes the list of the rows that are deleted from `file`.
    pub async fn write_deletes(&self, file: &DataFile, positions: Vec<u64>) -> Result<NewFile> {
        let field = |name, data_type, id: i64| {
            let id = HashMap::from([(FIELD_ID.to_owned(), id.to_string())]);
            Field::new(name, data_type, true).with_metadata(id)
        };
        let schema = Arc::new(Schema::new(vec![
            field("file_path", DataType::Utf8View, FILE_PATH_ID),
            field(POSITION_COLUMN, DataType::Int64, POSITION_ID),
        ]));
        let path = file.address.strip_prefix(self.folder).unwrap_or(&file.address).to_owned();
        let own_schema = Arc::clone(&schema);
        let batch = move |positions: Vec<u64>| {
            let paths =
                StringViewArray::from_iter_values(std::iter::repeat_n(&path, positions.len()));
            let positions = Int64Array::from_iter_values(positions.into_iter().map(|it| it as i64));
            let arrays: Vec<ArrayRef> = vec![Arc::new(paths), Arc::new(positions)];
            Ok(RecordBatch::try_new(Arc::clone(&own_schema), arrays)?)
        };
        let batches = stream::iter(positions).chunks(DELETE_BATCH_ROWS).map(batch).boxed();
        self.write(format!("ducklake-{}-delete.parquet", uuid()), &schema, batches).await
    }

    async fn write(&self, name: String, schema: &Schema, batches: Batches) -> Result<NewFile> {
        let address = format!("{}{name}", self.folder);
        let location = self.files.locate(&address).await?;
        if let Location::Local(_) = &location {
            let made = std::fs::create_dir_all(self.folder);
            made.map_err(|cause| location.error(format!("cannot write it: {cause}")))?;
        }
        let guard = UncommittedFile::new(location.clone());
        let mut options = WriteOptions::default();
        options.set("geometry", "native")?;
        options.set("row_group_rows", GROUP_ROWS)?;
        let target = Target::new(&address, options, &AccessPolicy::UNRESTRICTED).await?;
        let with_id = |field: &Arc<Field>| {
            let mut field = Field::clone(field);
            let id = field.metadata().get(FIELD_ID).cloned();
            field.metadata_mut().extend(id.map(|id| (OWN_FIELD_ID.to_owned(), id)));
            field
        };
        let schema = Schema::new(schema.fields().iter().map(with_id).collect::<Vec<_>>());
        target.write_batches(Arc::new(schema), batches, self.context).await?;
        if let Location::Local(path) = &location {
            // The file and its folders must survive a loss of power before the catalog names it.
            let depth = address
                .strip_prefix(&self.files.root)
                .map_or(2, |rest| rest.split('/').count() + 2);
            let paths: Vec<_> = path.ancestors().take(depth).map(ToOwned::to_owned).collect();
            run_blocking(move || {
                Ok(paths.iter().try_for_each(|path| File::open(path)?.sync_all())?)
            })
            .await?;
        }
        let parquet = self.files.open(&address).await?;
        Ok(NewFile { name, parquet, statistics: FileStatistics::default(), guard })
    }
}

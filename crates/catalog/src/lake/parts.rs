//! The parts that hold a table's rows: its files, and its rows that are not in a file.

use std::collections::HashMap;
use std::sync::Arc;

use craton_formats::OpenParquet;
use craton_storage::CONCURRENT_OPENS;
use datafusion::arrow::array::{AsArray, RecordBatch};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Int64Type};
use datafusion::common::{Result, exec_err};
use futures::{StreamExt, TryStreamExt, stream};
use percent_encoding::percent_decode_str;
use rusqlite::Connection;

use super::columns::{FIELD_ID, field_id};
use super::files::{Files, resolve};
use super::inlined::{self, InlinedRows};
use super::write::NewFile;
use super::{Fallible, IS_LIVE, has_table, query};

/// The column in which a file that spans several snapshots has the snapshot of each row.
const SNAPSHOT_COLUMN: &str = "_ducklake_internal_snapshot_id";
/// The column of a delete file that has the positions of the deleted rows.
pub(super) const POSITION_COLUMN: &str = "pos";

/// Some of a table's rows, of which some may have been deleted.
#[derive(Clone)]
pub(super) struct Part {
    pub data: Data,
    pub origin: Origin,
    /// The positions of the rows that are deleted, in ascending order.
    pub deleted: Arc<Vec<u64>>,
}

/// The values of a part. Their fields have the ids of their columns.
#[derive(Clone)]
pub(super) enum Data {
    File(Arc<DataFile>),
    Batch(RecordBatch),
}

pub(super) struct DataFile {
    pub address: String,
    pub parquet: OpenParquet,
    pub fields: Vec<FieldRef>,
    /// The columns whose values are in the names of the file's folders, by their ids.
    pub constants: HashMap<i64, Option<String>>,
}

/// Where the catalog has a part, or will have it.
#[derive(Clone)]
pub(super) enum Origin {
    File {
        id: i64,
        /// The deleted positions that are in the catalog itself, and in no delete file.
        inlined_deletes: Arc<Vec<u64>>,
    },
    Inlined(Arc<InlinedRows>),
    /// A file that this transaction wrote.
    New(Arc<NewFile>),
    /// Rows that this transaction added, which are too few for a file yet.
    Pending,
}

impl Part {
    pub fn new(data: Data, origin: Origin) -> Self {
        Self { data, origin, deleted: Arc::default() }
    }

    /// The number of its rows, the deleted ones included.
    pub fn stored_rows(&self) -> u64 {
        match &self.data {
            Data::File(file) => file.parquet.rows(),
            Data::Batch(batch) => batch.num_rows() as u64,
        }
    }

    pub fn live_rows(&self) -> u64 {
        self.stored_rows() - self.deleted.len() as u64
    }

    pub fn fields(&self) -> &[FieldRef] {
        match &self.data {
            Data::File(file) => &file.fields,
            Data::Batch(batch) => batch.schema_ref().fields(),
        }
    }

    /// The position among its fields of the column that has this id.
    pub fn position_of(&self, id: i64) -> Option<usize> {
        self.fields().iter().position(|field| field_id(field) == Some(id))
    }

    /// The part with the rows at `positions` deleted too.
    pub fn without(&self, positions: Vec<u64>) -> Self {
        let rows = self.stored_rows();
        let mut deleted = positions;
        deleted.extend(self.deleted.iter());
        deleted.retain(|position| *position < rows);
        deleted.sort();
        deleted.dedup();
        Self { deleted: Arc::new(deleted), ..self.clone() }
    }
}

/// What the catalog says of one data file.
pub(super) struct FileRecord {
    id: i64,
    address: String,
    rows: i64,
    /// Whether it also has rows of later snapshots, as a file that DuckDB merged from others may.
    is_partial: bool,
    /// For a file without field ids, the columns that its names stand for.
    mapping: Option<Vec<NameMapping>>,
    delete_files: Vec<String>,
    inlined_deletes: Vec<u64>,
}

struct NameMapping {
    id: i64,
    parent: Option<i64>,
    name: String,
    column: i64,
    is_partition: bool,
}

/// The data files of a table in a snapshot, in the order of their rows.
pub(super) fn list_files(
    connection: &Connection,
    snapshot: i64,
    table: i64,
    folder: &str,
) -> Fallible<Vec<FileRecord>> {
    let mut delete_files: HashMap<i64, Vec<String>> = HashMap::new();
    let sql = format!(
        "SELECT data_file_id, path, path_is_relative FROM ducklake_delete_file
         WHERE {IS_LIVE} AND table_id = ?2"
    );
    query(connection, &sql, [snapshot, table], |row| {
        delete_files.entry(row.get(0)?).or_default().push(resolve(
            folder,
            row.get(1)?,
            row.get(2)?,
        ));
        Ok(())
    })?;
    let mut inlined_deletes: HashMap<i64, Vec<u64>> = HashMap::new();
    let deletes = format!("ducklake_inlined_delete_{table}");
    if has_table(connection, &deletes)? {
        let sql =
            format!("SELECT file_id, row_id FROM {deletes} WHERE begin_snapshot <= ? ORDER BY 2");
        query(connection, &sql, [snapshot], |row| {
            inlined_deletes.entry(row.get(0)?).or_default().push(row.get::<_, i64>(1)? as u64);
            Ok(())
        })?;
    }
    let sql = format!(
        "SELECT data_file_id, path, path_is_relative, record_count, coalesce(partial_max > ?1, 0), mapping_id
         FROM ducklake_data_file WHERE {IS_LIVE} AND table_id = ?2 ORDER BY file_order, data_file_id"
    );
    query(connection, &sql, [snapshot, table], |row| {
        let id = row.get(0)?;
        let mapping = row.get::<_, Option<i64>>(5)?.map(|id| load_mapping(connection, id));
        Ok(FileRecord {
            id,
            address: resolve(folder, row.get(1)?, row.get(2)?),
            rows: row.get(3)?,
            is_partial: row.get(4)?,
            mapping: mapping.transpose()?,
            delete_files: delete_files.remove(&id).unwrap_or_default(),
            inlined_deletes: inlined_deletes.remove(&id).unwrap_or_default(),
        })
    })
}

fn load_mapping(connection: &Connection, id: i64) -> Fallible<Vec<NameMapping>> {
    let sql =
        "SELECT column_id, parent_column, source_name, target_field_id, coalesce(is_partition, 0)
               FROM ducklake_name_mapping WHERE mapping_id = ?";
    query(connection, sql, [id], |row| {
        Ok(NameMapping {
            id: row.get(0)?,
            parent: row.get(1)?,
            name: row.get(2)?,
            column: row.get(3)?,
            is_partition: row.get(4)?,
        })
    })
}

/// Opens a table's files, and puts after them the rows that the catalog holds itself.
pub(super) async fn open_all(
    files: &Files,
    records: Vec<FileRecord>,
    inlined: Vec<(inlined::InlinedRows, RecordBatch)>,
    snapshot: i64,
) -> Result<Vec<Part>> {
    let opening: Vec<_> = records.into_iter().map(|record| open(files, record, snapshot)).collect();
    let mut parts: Vec<Part> =
        stream::iter(opening).buffered(CONCURRENT_OPENS).try_collect().await?;
    for (rows, batch) in inlined {
        parts.push(Part::new(Data::Batch(batch), Origin::Inlined(Arc::new(rows))));
    }
    Ok(parts)
}

async fn open(files: &Files, record: FileRecord, snapshot: i64) -> Result<Part> {
    let file = record.open_data(files).await?;
    let mut deleted = record.inlined_deletes.clone();
    if record.is_partial {
        let snapshots = integers(&file.parquet, SNAPSHOT_COLUMN).await?.unwrap_or_default();
        deleted.extend((0..).zip(snapshots).filter(|(_, own)| *own > snapshot).map(|(row, _)| row));
    }
    for address in &record.delete_files {
        let delete_file = files.open(address).await?;
        let Some(positions) = integers(&delete_file, POSITION_COLUMN).await? else {
            return exec_err!("{}: it is no delete file", delete_file.name());
        };
        let snapshots = integers(&delete_file, SNAPSHOT_COLUMN).await?.unwrap_or_default();
        let is_earlier = |row: &usize| snapshots.get(*row).is_none_or(|own| *own <= snapshot);
        deleted.extend((0..positions.len()).filter(is_earlier).map(|row| positions[row] as u64));
    }
    let origin = Origin::File { id: record.id, inlined_deletes: Arc::new(record.inlined_deletes) };
    Ok(Part::new(Data::File(Arc::new(file)), origin).without(deleted))
}

impl FileRecord {
    /// Opens the data file alone.
    pub async fn open_data(&self, files: &Files) -> Result<DataFile> {
        let parquet = files.open(&self.address).await?;
        if parquet.rows() as i64 != self.rows {
            let rows = parquet.rows();
            return exec_err!(
                "{}: it has {rows} rows, where the database lists {}",
                parquet.name(),
                self.rows
            );
        }
        let mut fields = parquet.fields().to_vec();
        let mut constants = HashMap::new();
        if let Some(mapping) = &self.mapping {
            fields =
                fields.iter().map(|field| with_ids(field, field.name(), mapping, None)).collect();
            for entry in mapping.iter().filter(|entry| entry.is_partition) {
                constants.insert(entry.column, partition_value(&self.address, &entry.name));
            }
        } else if fields.iter().all(|field| field_id(field).is_none()) {
            return exec_err!("{}: its columns have no field ids", parquet.name());
        }
        Ok(DataFile { address: self.address.clone(), parquet, fields, constants })
    }
}

/// The value in a folder of `address` that is named `name=value`.
fn partition_value(address: &str, name: &str) -> Option<String> {
    let value =
        address.rsplit('/').skip(1).find_map(|part| part.strip_prefix(name)?.strip_prefix('='))?;
    let is_null = ["NULL", "__HIVE_DEFAULT_PARTITION__"].contains(&value);
    (!is_null).then(|| percent_decode_str(value).decode_utf8_lossy().into_owned())
}

/// `field` and its members with the ids that `mapping` has for their names.
fn with_ids(field: &Field, name: &str, mapping: &[NameMapping], parent: Option<i64>) -> FieldRef {
    let mut siblings = mapping.iter().filter(|entry| entry.parent == parent);
    // Writers differ in what they call the one member of a list.
    let Some(entry) = siblings.find(|entry| name.is_empty() || entry.name == name) else {
        return Arc::new(field.clone().with_metadata(HashMap::new()));
    };
    let member = |member: &FieldRef| with_ids(member, member.name(), mapping, Some(entry.id));
    let data_type = match field.data_type() {
        DataType::Struct(members) => DataType::Struct(members.iter().map(member).collect()),
        DataType::List(item) | DataType::LargeList(item) | DataType::FixedSizeList(item, _) => {
            DataType::List(with_ids(item, "", mapping, Some(entry.id)))
        }
        other => other.clone(),
    };
    let id = HashMap::from([(FIELD_ID.to_owned(), entry.column.to_string())]);
    Arc::new(field.clone().with_data_type(data_type).with_metadata(id))
}

/// All the values of a file's column of integers, if it has one of that name.
async fn integers(file: &OpenParquet, name: &str) -> Result<Option<Vec<i64>>> {
    let Some((position, _)) = file.fields().find(name) else { return Ok(None) };
    let mut batches = file.read_column(position)?;
    let mut values = Vec::new();
    while let Some(batch) = batches.try_next().await? {
        values
            .extend(cast(batch.column(0), &DataType::Int64)?.as_primitive::<Int64Type>().values());
    }
    Ok(Some(values))
}

//! The rows of a table in a database: those of a snapshot, with a transaction's changes on top.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use craton_formats::scan::Batches;
use craton_geometry::Bounds;
use craton_types::Crs;
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::compute::concat_batches;
use datafusion::arrow::datatypes::{Schema, SchemaRef};
use datafusion::common::{Result, internal_err, plan_err};
use datafusion::execution::TaskContext;
use datafusion::logical_expr::LogicalPlan;
use futures::{StreamExt, TryStreamExt, stream};
use tokio::sync::OnceCell;

use super::columns::{StoredColumn, field_id};
use super::files::{Files, folder_name};
use super::parts::{self, Data, FileRecord, Origin, Part};
use super::scan::{self, POSITION_BITS};
use super::snapshot::{Snapshot, check_exists};
use super::write::{FileWriter, stored_batch};
use super::{CatalogFile, Database, inlined, tags, uuid};
use crate::definition::Definition;
use crate::namespace::Name;
use crate::row_set::RowSet;
use crate::table::{Deleted, Rows, without_rows};

/// A transaction holds back up to this many bytes of a table's new rows, so that its many small
/// statements make one file.
const PENDING_BYTES: usize = 16 << 20;
/// Batches that are held back are joined while they have no more rows than this.
const PENDING_BATCH_ROWS: usize = 256;
/// A table with several files of fewer bytes than this is worth compacting.
const SMALL_FILE_BYTES: u64 = 8 << 20;

/// Which table of which database, and where its files go.
pub(super) struct TablePlace {
    pub catalog: Arc<CatalogFile>,
    pub files: Arc<Files>,
    /// Its id, unless this transaction creates it.
    pub id: Option<i64>,
    pub snapshot: i64,
    pub uuid: String,
    /// The address of its folder.
    pub folder: String,
}

#[derive(Clone)]
pub(crate) struct StoredRows {
    pub(super) place: Arc<TablePlace>,
    pub(super) columns: Arc<Vec<StoredColumn>>,
    /// The highest id that a column of the table has ever had.
    last_column_id: i64,
    /// The columns as SQL sees them.
    schema: SchemaRef,
    /// The parts in the snapshot, which are opened on first use.
    committed: Arc<OnceCell<Vec<Part>>>,
    /// Whether the transaction has deleted all of those.
    pub(super) is_cleared: bool,
    /// The committed parts from which it has deleted rows, by their indices.
    pub(super) shrunk: BTreeMap<usize, Part>,
    pub(super) added: Vec<Part>,
}

impl StoredRows {
    /// A table that a transaction on `base` creates, with no columns yet.
    pub fn new(database: &Database, base: &Snapshot, name: &Name) -> Self {
        let uuid = uuid();
        let files = Arc::clone(&database.files);
        let schema_folder = match base.schemas.get(&name.schema) {
            Some(schema) => schema.folder.clone(),
            None => format!("{}{}", files.root, folder_name(&name.schema, "schema")),
        };
        let folder = schema_folder + &folder_name(&name.name, &uuid);
        let catalog = Arc::clone(&database.catalog);
        let place = TablePlace { catalog, files, id: None, snapshot: base.id, uuid, folder };
        Self::committed(place, Vec::new(), 0, Arc::new(Schema::empty()))
    }

    pub(super) fn committed(
        place: TablePlace,
        columns: Vec<StoredColumn>,
        last_column_id: i64,
        schema: SchemaRef,
    ) -> Self {
        Self {
            place: Arc::new(place),
            columns: Arc::new(columns),
            last_column_id,
            schema,
            committed: Arc::default(),
            is_cleared: false,
            shrunk: BTreeMap::new(),
            added: Vec::new(),
        }
    }

    pub(super) fn with_schema(self, schema: SchemaRef) -> Self {
        Self { schema, ..self }
    }

    /// The CRS that the table's first file names for the column at `position`.
    pub(super) async fn crs_of_first_file(&self, position: usize) -> Result<Option<Crs>> {
        let (records, _) = self.list().await?;
        let Some(first) = records.first() else { return Ok(None) };
        let file = first.open_data(&self.place.files).await?;
        let id = Some(self.columns[position].id);
        let own = file.fields.iter().position(|field| field_id(field) == id);
        Ok(own.and_then(|own| file.parquet.named_crs(own)))
    }

    async fn list(&self) -> Result<(Vec<FileRecord>, Vec<(inlined::InlinedRows, RecordBatch)>)> {
        let Some(table) = self.place.id else { return Ok(Default::default()) };
        let snapshot = self.place.snapshot;
        let folder = self.place.folder.clone();
        let listing = self.place.catalog.read(move |connection| {
            check_exists(connection, snapshot)?;
            let files = parts::list_files(connection, snapshot, table, &folder)?;
            Ok((files, inlined::load(connection, snapshot, table)?))
        });
        listing.await
    }

    /// The committed parts that are left, as the transaction sees them.
    async fn committed_parts(&self) -> Result<Vec<Part>> {
        if self.is_cleared {
            return Ok(Vec::new());
        }
        let open = || async {
            let (records, inlined) = self.list().await?;
            parts::open_all(&self.place.files, records, inlined, self.place.snapshot).await
        };
        let parts = self.committed.get_or_try_init(open).await?.iter().enumerate();
        Ok(parts.map(|(index, part)| self.shrunk.get(&index).unwrap_or(part).clone()).collect())
    }

    async fn parts(&self) -> Result<Vec<Part>> {
        Ok([self.committed_parts().await?, self.added.clone()].concat())
    }

    pub(super) fn writer<'a>(&'a self, context: &'a TaskContext) -> FileWriter<'a> {
        FileWriter { files: &self.place.files, folder: &self.place.folder, context }
    }

    fn pending_bytes(&self) -> usize {
        let bytes = |part: &Part| match &part.data {
            Data::Batch(batch) => batch.get_array_memory_size(),
            Data::File(_) => 0,
        };
        self.added.iter().map(bytes).sum()
    }

    fn hold_back(&mut self, mut batch: RecordBatch) -> Result<()> {
        if let Some(Part { data: Data::Batch(last), deleted, .. }) = self.added.last()
            && deleted.is_empty()
            && last.schema_ref() == batch.schema_ref()
            && last.num_rows() + batch.num_rows() <= PENDING_BATCH_ROWS
        {
            batch = concat_batches(batch.schema_ref(), [last, &batch])?;
            self.added.pop();
        }
        self.added.push(Part::new(Data::Batch(batch), Origin::Pending));
        Ok(())
    }

    async fn without(&self, numbers: &RowSet) -> Result<Self> {
        let mut rows = self.clone();
        if numbers.is_empty() {
            return Ok(rows);
        }
        let committed = self.committed_parts().await?;
        for (index, part) in committed.iter().chain(&self.added).enumerate() {
            let first = (index as u64) << POSITION_BITS;
            let positions = numbers.offsets_in(first..first + part.stored_rows());
            if positions.is_empty() {
                continue;
            }
            match index.checked_sub(committed.len()) {
                Some(added) => rows.added[added] = part.without(positions),
                None => drop(rows.shrunk.insert(index, part.without(positions))),
            }
        }
        Ok(rows)
    }

    /// Writes to files the rows that were held back.
    pub(super) async fn flush(&mut self, context: &TaskContext) -> Result<()> {
        let mut held = Vec::new();
        let is_pending = |part: &mut Part| matches!(part.origin, Origin::Pending);
        for part in self.added.extract_if(.., is_pending).collect::<Vec<_>>() {
            let Data::Batch(batch) = &part.data else { continue };
            let live = without_rows(batch.clone(), 0..part.stored_rows(), &part.deleted)?;
            if live.num_rows() > 0 {
                held.push(super::write::with_columns(&live, &self.schema, &self.columns));
            }
        }
        let batches = stream::iter(held).boxed();
        let files = self.writer(context).write_data(batches, &self.columns).await?;
        self.added.extend(files);
        Ok(())
    }
}

impl fmt::Debug for StoredRows {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "table {}", self.place.uuid)
    }
}

#[async_trait]
impl Rows for StoredRows {
    async fn scan(&self, name: &str, is_numbered: bool) -> Result<LogicalPlan> {
        scan::plan(name, &self.schema, Arc::clone(&self.columns), self.parts().await?, is_numbered)
    }

    async fn change(
        &self,
        added: Batches,
        deleted: Deleted<'_>,
        context: &TaskContext,
    ) -> Result<Arc<dyn Rows>> {
        let columns = Arc::clone(&self.columns);
        let mut added = added.map(move |batch| stored_batch(&batch?, &columns)).fuse().boxed();
        let mut held = Vec::new();
        let mut bytes = 0;
        while bytes <= PENDING_BYTES
            && let Some(batch) = added.try_next().await?
        {
            bytes += batch.get_array_memory_size();
            held.push(batch);
        }
        let mut files = Vec::new();
        if bytes > PENDING_BYTES {
            let all = stream::iter(std::mem::take(&mut held).into_iter().map(Ok)).chain(added);
            files = self.writer(context).write_data(all.boxed(), &self.columns).await?;
        }
        let mut rows = self.without(&deleted()).await?;
        for batch in held.into_iter().filter(|batch| batch.num_rows() > 0) {
            rows.hold_back(batch)?;
        }
        if !files.is_empty() || rows.pending_bytes() > PENDING_BYTES {
            rows.flush(context).await?;
        }
        rows.added.extend(files);
        Ok(Arc::new(rows))
    }

    fn clear(&self) -> Arc<dyn Rows> {
        Arc::new(Self {
            is_cleared: true,
            shrunk: BTreeMap::new(),
            added: Vec::new(),
            ..self.clone()
        })
    }

    fn reshape(&self, definition: &mut Definition) -> Result<Arc<dyn Rows>> {
        let mut rows = self.clone();
        let mut columns: Vec<StoredColumn> = Vec::new();
        for column in &mut definition.columns {
            if let Some(other) =
                columns.iter().find(|it| it.name.eq_ignore_ascii_case(column.name()))
            {
                return plan_err!(
                    "in a database, the columns {} and {} have the same name\nhelp: rename one",
                    other.name,
                    column.name()
                );
            }
            let mut stored = match column.id {
                None => StoredColumn::new(
                    column.name(),
                    column.field.data_type(),
                    &mut rows.last_column_id,
                )?,
                Some(id) => match self.columns.iter().find(|stored| stored.id == id) {
                    Some(stored) => stored.clone(),
                    None => return internal_err!("the table has no column with the id {id}"),
                },
            };
            column.id = Some(stored.id);
            column.field.set_data_type(tags::type_read_back(&stored, column.field.data_type()));
            column.name().clone_into(&mut stored.name);
            stored.is_nullable = column.field.is_nullable();
            if stored.default.as_ref().map(tags::default_sql) != column.default {
                stored.default =
                    column.default.as_ref().and_then(|sql| tags::literal_default(sql, &stored));
            }
            columns.push(stored);
        }
        definition.metadata.clear();
        rows.columns = Arc::new(columns);
        rows.schema = definition.schema();
        Ok(Arc::new(rows))
    }

    async fn count(&self) -> Result<u64> {
        Ok(self.parts().await?.iter().map(Part::live_rows).sum())
    }

    async fn extent(&self, position: usize) -> Result<Option<Bounds>> {
        let mut extent = Bounds::EMPTY;
        for part in self.parts().await?.iter().filter(|part| part.live_rows() > 0) {
            let Some(own) = part.position_of(self.columns[position].id) else { continue };
            let Data::File(file) = &part.data else { return Ok(None) };
            let Some(bounds) = file.parquet.extent(own) else { return Ok(None) };
            extent = extent.union(&bounds);
        }
        Ok(Some(extent))
    }

    async fn is_fragmented(&self) -> Result<bool> {
        let parts = self.parts().await?;
        let is_small = |part: &&Part| match &part.data {
            Data::File(file) => file.parquet.bytes() < SMALL_FILE_BYTES,
            Data::Batch(_) => true,
        };
        Ok(parts.iter().filter(is_small).count() > 1
            || parts.iter().any(|part| !part.deleted.is_empty()))
    }
}

//! Beginning and committing a folder of files, which replaces the old one or is appended to it.

use std::sync::Arc;

use craton_storage::parts::DIGITS;
use craton_storage::staged_folder::StagedFolder;
use craton_storage::{Format, Listing, Location, SourceFile, StoredFile};
use craton_types::geoarrow;
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::{Field, Schema, SchemaRef};
use datafusion::common::{Result, plan_err};
use datafusion::execution::SessionStateBuilder;

use super::conform::Conformer;
use super::partitions::partition_keys;
use super::{Files, Target};
use crate::hive::{self, PartitionKey};
use crate::options::ReadOptions;
use crate::scan::with_coverings;

/// A folder whose new files are being written.
pub(super) struct FolderWrite {
    /// The target to write those files to.
    pub files: Target,
    staged: StagedFolder,
    /// The partition keys, if the folder has yet to declare them.
    undeclared: Vec<PartitionKey>,
    has_old_files: bool,
}

impl FolderWrite {
    /// Stages `target` for rows of `schema`. An append is checked against the files that are there.
    pub async fn begin(target: &Target, schema: &Schema) -> Result<Self> {
        let keys = partition_keys(schema, &target.options)?;
        let staged = if target.options.appends {
            StagedFolder::appending(&target.location).await?
        } else {
            StagedFolder::new(&target.location).await?
        };
        let stem = Some((staged.prefix.clone(), DIGITS));
        let mut files = Target { location: staged.location.clone(), stem, ..target.clone() };
        files.options.partition_by = keys.iter().map(|key| key.name.clone()).collect();
        let mut write = Self { files, staged, undeclared: keys, has_old_files: false };
        if target.options.appends
            && let Err(error) = write.follow_old_files(&target.location, schema).await
        {
            write.staged.abandon().await;
            return Err(error);
        }
        Ok(write)
    }

    /// Has the new files laid out like those in `folder`, or fails if they cannot be.
    async fn follow_old_files(&mut self, folder: &Location, schema: &Schema) -> Result<()> {
        let old = Listing::files_in(folder).await?;
        // The largest file is the surest to show every column.
        let Some(model) = old.iter().max_by_key(|source| source.file.size) else {
            if hive::declared_in(folder).await?.is_some() && matches!(folder, Location::Local(_)) {
                self.undeclared.clear();
            }
            return Ok(());
        };
        self.has_old_files = true;
        self.check_layout(&old, folder)?;
        let (mut fields, has_covering) = columns_of(model).await?;
        let options = &mut self.files.options;
        if self.files.format == Format::Parquet {
            options.covering.get_or_insert(has_covering);
        }
        let declared = hive::declared_in(folder).await?.unwrap_or_default();
        let keys = std::mem::take(&mut self.undeclared);
        let is_stored = |key: &PartitionKey| fields.iter().any(|field| *field.name() == key.name);
        options.writes_partition_columns = keys.iter().any(is_stored);
        let in_paths: Vec<_> = keys.iter().filter(|key| !is_stored(key)).collect();
        for key in in_paths {
            fields.push(declared.iter().find(|old| old.name == key.name).unwrap_or(key).field());
        }
        let columns = Arc::new(Schema::new(fields));
        Conformer::new(schema, &columns, &self.files)?;
        self.files.old_columns = Some(columns);
        Ok(())
    }

    /// Refuses old files of another format, or in other partitions, than the new ones.
    fn check_layout(&self, old: &[SourceFile], folder: &Location) -> Result<()> {
        let Target { name, format, options, .. } = &self.files;
        let outer_keys = hive::key_names(&folder.join("file").name()).len();
        for source in old {
            let found = Format::of_path(&source.file.file_name);
            if found != Some(*format) {
                let extension = format.extension();
                return plan_err!(
                    "{name} holds {}, so .{extension} files cannot be added\nhelp: give the option format",
                    source.file.file_name
                );
            }
            let keys = hive::key_names(source.name());
            let keys = keys.get(outer_keys..).unwrap_or_default();
            if keys.is_empty() && !options.partition_by.is_empty() {
                return plan_err!("{name} is not partitioned\nhelp: leave out partition_by");
            }
            if keys != options.partition_by {
                let keys = keys.join(", ");
                return plan_err!(
                    "{name} is partitioned by {keys}\nhelp: add partition_by '{keys}'"
                );
            }
        }
        Ok(())
    }

    /// Commits the files if they were `written`. If `may_have_strays`, other attempts may have left more.
    pub async fn finish(self, written: Result<Files>, may_have_strays: bool) -> Result<Files> {
        let prepare = async {
            let files = written?;
            if may_have_strays || !self.files.options.partition_by.is_empty() {
                self.staged
                    .keep_only(&files.iter().map(|(name, _)| name.as_str()).collect())
                    .await?;
            }
            if !self.undeclared.is_empty() {
                hive::declare(&self.staged.location, self.undeclared.clone()).await?;
            }
            Result::<_>::Ok(files)
        };
        match prepare.await {
            Ok(files) if !self.has_old_files || files.iter().any(|(_, rows)| *rows > 0) => {
                self.staged.commit().await.map(|()| files)
            }
            nothing_to_commit => {
                self.staged.abandon().await;
                nothing_to_commit
            }
        }
    }
}

/// The columns that a file holds, with geometry as GeoArrow, and whether it has a covering too.
async fn columns_of(source: &SourceFile) -> Result<(Vec<Field>, bool)> {
    // Under a name with no folders, it has no partition columns.
    let mut file = StoredFile::clone(&source.file);
    file.name = file.file_name.clone();
    let alone = SourceFile { file: Arc::new(file), ..source.clone() };
    let listing = Listing::by_format(&[alone]).remove(0);
    let state = SessionStateBuilder::new().build();
    let plan = crate::open::open_table(&listing, &ReadOptions::default(), &state).await?;
    let schema: SchemaRef = Arc::clone(plan.schema().inner());
    let exported = geoarrow::export(&RecordBatch::new_empty(schema))?.schema();
    let fields = exported.fields().iter().map(|field| Field::clone(field)).collect();
    Ok((fields, with_coverings(&plan)?.is_some()))
}

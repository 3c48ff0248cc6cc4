//! Planning a table: surveying its files, and describing the scan to DataFusion.

use std::num::NonZero;
use std::sync::Arc;

use async_trait::async_trait;
use craton_functions::expr;
use datafusion::arrow::datatypes::{DataType, SchemaRef};
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::runtime::SpawnedTask;
use datafusion::common::stats::Precision;
use datafusion::common::{DataFusionError, Result, Statistics, TableReference, plan_err};
use datafusion::datasource::physical_plan::FileScanConfigBuilder;
use datafusion::datasource::source::DataSourceExec;
use datafusion::datasource::{TableType, provider_as_source};
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, LogicalPlanBuilder};
use datafusion::physical_plan::ExecutionPlan;
use futures::{StreamExt, TryStreamExt, stream};
use object_store::{ObjectMeta, ObjectStore};

use super::columns::{ColumnType, Columns, GEOMETRY, Origin};
use super::file::TextFile;
use super::layout::{Layout, Surveyed};
use super::pieces::{Framed, Pieces};
use super::source::TextSource;
use super::survey::Survey;
use crate::options::{Inference, ReadOptions};

/// How much text is handled at a time, in bytes.
#[derive(Debug, Clone, Copy)]
pub struct Sizes {
    /// One work item.
    pub window: usize,
    /// The sample of a table, shared among its files. An input no larger is surveyed whole.
    pub sample: usize,
}

impl Sizes {
    pub const DEFAULT: Self = Self { window: 2 << 20, sample: 4 << 20 };
}

/// The files of a table, and how to read them.
pub struct Input<'a> {
    pub name: &'a str,
    pub store_url: ObjectStoreUrl,
    pub store: Arc<dyn ObjectStore>,
    pub files: Vec<ObjectMeta>,
    pub options: &'a ReadOptions,
    pub sizes: Sizes,
}

impl Input<'_> {
    /// The path as the user wrote it if that names the file, and otherwise the file's full path.
    fn name_of(&self, file: &ObjectMeta) -> String {
        if self.files.len() == 1 && file.location.filename().is_some_and(|f| self.name.ends_with(f))
        {
            return self.name.to_owned();
        }
        format!("{}{}", self.store_url.as_str().trim_start_matches("file://"), file.location)
    }
}

pub async fn plan<L: Layout>(input: Input<'_>) -> Result<LogicalPlan> {
    let name = TableReference::bare(input.name);
    let table = TextTable::<L>::survey(input).await?;
    let columns = Arc::clone(&table.columns);
    let scan = LogicalPlanBuilder::scan(name, provider_as_source(Arc::new(table)), None)?;
    let Some(point) = columns.point else { return scan.build() };

    let scanned: Vec<_> = scan.schema().columns().into_iter().map(Expr::Column).collect();
    let [x, y] =
        point.map(|index| scanned[index].clone().cast_to(&DataType::Float64, scan.schema()));
    let geometry = expr::point(x?, y?, columns.crs.as_ref());
    let geometry = geometry.alias_qualified(scan.schema().qualified_field(0).0.cloned(), GEOMETRY);
    let shown = scanned.into_iter().zip(&columns.list).filter_map(|(expr, column)| {
        (!matches!(column.origin, Origin::Ordinate(_))).then_some(expr)
    });
    scan.project(shown.chain([geometry]))?.build()
}

#[derive(Debug)]
struct TextTable<L> {
    store_url: ObjectStoreUrl,
    files: Vec<Arc<Framed<L>>>,
    columns: Arc<Columns>,
    schema: SchemaRef,
    statistics: Statistics,
    every_column_used: bool,
    window_bytes: usize,
}

impl<L: Layout> TextTable<L> {
    async fn survey(input: Input<'_>) -> Result<Self> {
        if input.files.is_empty() {
            return plan_err!("no file matches {}", input.name);
        }
        let Input { options, sizes, .. } = input;
        let opening = input.files.iter().map(|meta| open::<L>(&input, meta)).collect::<Vec<_>>();
        let files: Vec<_> = stream::iter(opening).buffered(parallelism()).try_collect().await?;

        let total_bytes: u64 = files.iter().map(|framed| framed.file.text_length()).sum();
        let is_sample = options.inference < L::WHOLE_FROM && total_bytes > sizes.sample as u64;
        let share = (sizes.sample / files.len().max(4)).max(sizes.sample / 64);
        let surveys = survey_files(&files, if is_sample { share } else { sizes.window }, is_sample);
        let surveyed: Vec<_> = (files.iter().zip(surveys.await?))
            .map(|(framed, survey)| Surveyed {
                name: &framed.file.name,
                layout: &framed.layout,
                survey,
            })
            .collect();

        let columns = L::columns(&surveyed, options)?;
        let is_untyped = columns.list.iter().any(|column| column.column_type == ColumnType::Unseen);
        if is_sample && is_untyped && options.inference >= Inference::UntilTyped {
            let options = &ReadOptions { inference: Inference::AllRows, ..options.clone() };
            return Box::pin(Self::survey(Input { options, ..input })).await;
        }
        let schema = Arc::new(columns.schema());
        let statistics = estimate(&columns, &schema, &surveyed, total_bytes);
        Ok(Self {
            store_url: input.store_url,
            files,
            columns: Arc::new(columns),
            schema,
            statistics,
            every_column_used: options.every_column_used && is_sample,
            window_bytes: sizes.window,
        })
    }
}

fn parallelism() -> usize {
    std::thread::available_parallelism().map_or(1, NonZero::get)
}

async fn open<L: Layout>(input: &Input<'_>, meta: &ObjectMeta) -> Result<Arc<Framed<L>>> {
    let store = Arc::clone(&input.store);
    let file =
        TextFile::open(input.name_of(meta), meta.clone(), store, input.options.encoding).await?;
    let layout = file.detect(input.options).await?;
    Ok(Arc::new(Framed { file, layout }))
}

/// A survey of each file: of its first piece if `is_sample`, and otherwise of all of it.
async fn survey_files<L: Layout>(
    files: &[Arc<Framed<L>>],
    window_bytes: usize,
    is_sample: bool,
) -> Result<Vec<Survey>> {
    let limit = if is_sample { 1 } else { usize::MAX };
    let mut items = Vec::new();
    for (file, framed) in files.iter().enumerate() {
        let pieces = Pieces::new(Arc::clone(framed), window_bytes);
        items.extend(
            pieces.item_starts().take(limit).map(|start| (file, Arc::clone(&pieces), start)),
        );
    }
    let mut tasks = stream::iter(items)
        .map(move |(file, pieces, start)| async move {
            (file, SpawnedTask::spawn(survey_item(pieces, start, is_sample)).join_unwind().await)
        })
        .buffered(2 * parallelism())
        .boxed();
    let mut surveys = vec![Survey::default(); files.len()];
    while let Some((file, survey)) = tasks.next().await {
        surveys[file].merge(&survey.map_err(|e| DataFusionError::ExecutionJoin(Box::new(e)))??);
    }
    Ok(surveys)
}

async fn survey_item<L: Layout>(
    pieces: Arc<Pieces<L>>,
    start: u64,
    is_sample: bool,
) -> Result<Survey> {
    let framed = Arc::clone(&pieces.framed);
    let (mut pieces, mut survey) = (pieces.open(start), Survey::default());
    while let Some(piece) = pieces.try_next().await? {
        match framed.layout.survey(&piece) {
            Ok(found) => survey.merge(&found),
            Err(fault) => return Err(framed.locate(fault, piece.offset).await),
        }
        survey.text_bytes += piece.text.len() as u64;
        if is_sample {
            survey.is_partial = !piece.is_last;
            break;
        }
    }
    Ok(survey)
}

/// The sample's rows and bytes, scaled to the size of the files.
fn estimate<L>(
    columns: &Columns,
    schema: &SchemaRef,
    files: &[Surveyed<'_, L>],
    total_bytes: u64,
) -> Statistics {
    let Survey { rows, text_bytes, is_partial, .. } =
        Survey::of_all(files.iter().map(|f| &f.survey));
    let scale = if is_partial { total_bytes as f64 / text_bytes.max(1) as f64 } else { 1.0 };
    let scaled = |amount: u64| Precision::Inexact((amount as f64 * scale) as usize);
    let mut statistics = Statistics::new_unknown(schema);
    for (column, statistics) in columns.list.iter().zip(&mut statistics.column_statistics) {
        statistics.byte_size = scaled(column.sample_bytes(rows));
    }
    let bytes = columns.list.iter().map(|column| column.sample_bytes(rows)).sum();
    statistics.with_num_rows(scaled(rows)).with_total_byte_size(scaled(bytes))
}

#[async_trait]
impl<L: Layout> TableProvider for TextTable<L> {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn statistics(&self) -> Option<Statistics> {
        Some(self.statistics.clone())
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&Vec<usize>>,
        _filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let files = self.files.iter().map(|file| Pieces::new(Arc::clone(file), self.window_bytes));
        let columns = Arc::clone(&self.columns);
        let source = TextSource::new(files.collect(), columns, self.every_column_used);
        // Whoever asks for a few rows expects the first ones.
        let is_preview = limit.is_some_and(|limit| limit <= state.config().batch_size());
        let partitions = if is_preview { 1 } else { state.config().target_partitions() };
        let groups = source.file_groups(partitions);
        let mut statistics = self.statistics.clone();
        if let Some(projection) = projection {
            let sizes = projection.iter().map(|&i| statistics.column_statistics[i].byte_size);
            statistics.total_byte_size =
                sizes.fold(Precision::Inexact(0), |sum, size| sum.add(&size));
        }
        let config = FileScanConfigBuilder::new(self.store_url.clone(), Arc::new(source))
            .with_file_groups(groups)
            .with_statistics(statistics)
            .with_projection_indices(projection.cloned())?
            .with_limit(limit)
            .build();
        Ok(DataSourceExec::from_data_source(config))
    }
}

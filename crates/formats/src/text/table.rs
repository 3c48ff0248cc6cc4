//! A table of text files: inferring its schema, and scanning its chunks.

use std::num::NonZero;
use std::sync::Arc;

use craton_functions::expr;
use craton_storage::{CONCURRENT_OPENS, Format, SourceFile, join_task};
use craton_types::{Inference, Warnings};
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::{DataType, Field, SchemaRef};
use datafusion::common::runtime::SpawnedTask;
use datafusion::common::stats::Precision;
use datafusion::common::{Result, Statistics, plan_err};
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, lit, when};
use futures::{Stream, StreamExt, TryStreamExt, stream};

use super::batch::Projection;
use super::chunks::{Chunker, FramedFile, TextChunk};
use super::columns::{ColumnBinding, ColumnType, Columns, GEOMETRY};
use super::degrees::HEMISPHERE_NAMES;
use super::file::TextFile;
use super::inference::InferredSchema;
use super::layout::{InferredFile, Layout};
use super::{rejects, sheet};
use crate::input::Input;
use crate::rejects::Rejects;
use crate::scan::{self, ItemReader, Request, Table, WorkItem};

/// How much text is handled at a time, in bytes.
#[derive(Debug, Clone, Copy)]
pub struct Sizes {
    /// The size of a split, which is one work item.
    pub split: usize,
    /// The size of a table's sample, shared among its files. An input no larger than this is read
    /// whole.
    pub sample: usize,
}

impl Sizes {
    pub const DEFAULT: Self = Self { split: 2 << 20, sample: 4 << 20 };
}

/// The files of `input`, with their layouts.
pub async fn open_all<L: Layout>(input: &Input<'_>) -> Result<Vec<Arc<FramedFile<L>>>> {
    let opening = input.sources.iter().map(|source| open::<L>(input, source)).collect::<Vec<_>>();
    stream::iter(opening).buffered(CONCURRENT_OPENS).try_collect().await
}

/// A plan that reads `files`, which are those of `input`.
pub async fn plan<L: Layout>(
    files: Vec<Arc<FramedFile<L>>>,
    input: &Input<'_>,
    sizes: Sizes,
) -> Result<LogicalPlan> {
    let (mut files, ref input) = without_lists_of_rejects(files, input);
    let mut list = None;
    if input.options.skips_bad_rows {
        (files, list) = rejects::mark_bad_records(files, input, sizes.split).await?;
    }
    // Skipping bad rows and converting a sheet both read the whole file anyway.
    let is_whole = input.options.skips_bad_rows || input.format == Format::Spreadsheet;
    let inference = if is_whole { Inference::AllRows } else { input.options.inference };
    let mut table = TextTable::infer(files, input, inference, sizes).await?;
    table.rejects = list.map(Arc::new);
    let columns = Arc::clone(&table.columns);
    let scan = scan::plan(Arc::new(table), input)?;
    let Some(point) = columns.point else { return scan.build() };

    let mut scanned: Vec<_> = scan.schema().columns().into_iter().map(Expr::Column).collect();
    let [x, y] =
        point.map(|index| scanned[index].clone().cast_to(&DataType::Float64, scan.schema()));
    let mut x = x?;
    let mut y = y?;
    if let Some(east) = &columns.hemispheres[0] {
        x = in_hemisphere(x, &scanned[east.index], 0)?;
    }
    if let Some(north) = &columns.hemispheres[1] {
        y = in_hemisphere(y, &scanned[north.index], 1)?;
    }
    for warning in columns.hemispheres.iter().flatten().filter_map(|it| it.warning.as_ref()) {
        input.warnings.push(format!("{}, {warning}", input.name));
    }
    let geometry = expr::point(x, y, columns.crs.as_ref());
    let geometry = geometry.alias_qualified(scan.schema().qualified_field(0).0.cloned(), GEOMETRY);
    let path_columns = scanned.split_off(columns.list.len());
    let shown = scanned.into_iter().zip(&columns.list).filter_map(|(expr, column)| {
        (!matches!(column.binding, ColumnBinding::Ordinate(_))).then_some(expr)
    });
    scan.project(shown.chain([geometry]).chain(path_columns))?.build()
}

/// The ordinate, made negative where the column `letter` names the negative side of its `axis`.
fn in_hemisphere(ordinate: Expr, letter: &Expr, axis: usize) -> Result<Expr> {
    let letters: Vec<Expr> = HEMISPHERE_NAMES[axis][1].iter().map(|name| lit(*name)).collect();
    let is_negated = letter.clone().in_list(letters, false).and(ordinate.clone().gt(lit(0.0)));
    when(is_negated, -ordinate.clone()).otherwise(ordinate)
}

/// Leaves out the lists of bad rows that a glob or a folder has found among data.
fn without_lists_of_rejects<'a, L: Layout>(
    files: Vec<Arc<FramedFile<L>>>,
    input: &Input<'a>,
) -> (Vec<Arc<FramedFile<L>>>, Input<'a>) {
    let has_data = files.iter().any(|framed| !framed.layout.lists_rejects());
    let (lists, data): (Vec<_>, Vec<_>) = (files.into_iter().zip(input.sources.iter().cloned()))
        .partition(|(framed, _)| has_data && framed.layout.lists_rejects());
    for (_, list) in lists {
        input.warnings.push(format!(
            "{} is left out, since it lists the bad rows of other files\nhelp: read it by itself",
            list.name()
        ));
    }
    let (files, sources) = data.into_iter().unzip();
    (files, Input { sources, ..input.clone() })
}

struct TextTable<L: Layout> {
    files: Vec<Arc<Chunker<L>>>,
    columns: Arc<Columns>,
    schema: SchemaRef,
    statistics: Statistics,
    every_column_used: bool,
    /// Whether the columns come from a sample that the user has not chosen to rely on.
    is_sampled: bool,
    /// The warning, if any, for a query that reads each column.
    column_warnings: Vec<Option<String>>,
    warnings: Arc<Warnings>,
    rejects: Option<Arc<Rejects>>,
}

impl<L: Layout> std::fmt::Debug for TextTable<L> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_list().entries(self.files.iter().map(|chunks| &chunks.framed)).finish()
    }
}

impl<L: Layout> TextTable<L> {
    async fn infer(
        files: Vec<Arc<FramedFile<L>>>,
        input: &Input<'_>,
        inference: Inference,
        sizes: Sizes,
    ) -> Result<Self> {
        let total_bytes: u64 = files.iter().map(|framed| framed.file.text_length()).sum();
        let is_sample = inference < L::READS_ALL_FROM && total_bytes > sizes.sample as u64;
        let share = (sizes.sample / files.len().max(4)).max(sizes.sample / 64);
        let schemas = infer_files(&files, if is_sample { share } else { sizes.split }, is_sample);
        let mut schemas = schemas.await?;
        let resolve = |(framed, inferred): (&Arc<FramedFile<L>>, &mut InferredSchema)| {
            let layout = framed.layout.resolve(inferred, input.options);
            Arc::new(FramedFile {
                file: framed.file.clone(),
                layout,
                rejected: framed.rejected.clone(),
            })
        };
        let resolved: Vec<_> = files.iter().zip(&mut schemas).map(resolve).collect();
        let absent = keep_as_text(&mut schemas, &input.options.text_columns);
        let inferred_files: Vec<_> = (resolved.iter().zip(&schemas))
            .map(|(framed, inferred)| InferredFile {
                name: &framed.file.stored.name,
                layout: &framed.layout,
                inferred,
            })
            .collect();

        let columns = L::columns(&inferred_files, input.options)?;
        let is_untyped =
            columns.list.iter().any(|column| column.column_type == ColumnType::Untyped);
        if is_sample && (absent.is_some() || (is_untyped && inference >= Inference::UntilTyped)) {
            return Box::pin(Self::infer(files, input, Inference::AllRows, sizes)).await;
        }
        if let Some(name) = absent {
            let names: Vec<_> = columns.names.iter().collect();
            return plan_err!(
                "{} has no column {name}, which as_text names\nhelp: the columns are {}",
                input.name,
                names.join(", ")
            );
        }
        for file in &inferred_files {
            for warning in file.layout.warnings(file.inferred, input.options) {
                input.warnings.push(format!("{}: {warning}", file.name));
            }
        }
        let schema = Arc::new(columns.schema());
        let inferred = InferredSchema::of_all(&schemas);
        let column_warnings = columns.warnings(&inferred).into_iter();
        Ok(Self {
            statistics: estimate(&columns, &schema, &inferred, total_bytes),
            files: resolved.into_iter().map(|file| Chunker::new(file, sizes.split)).collect(),
            column_warnings: column_warnings
                .map(|warning| Some(format!("{}, {}", input.name, warning?)))
                .collect(),
            columns: Arc::new(columns),
            schema,
            every_column_used: input.options.every_column_used && is_sample,
            is_sampled: inferred.is_partial && !input.options.relies_on_sample,
            warnings: Arc::clone(&input.warnings),
            rejects: None,
        })
    }
}

/// Forces the columns with these `names`, in any letter case, to be text. Gives a name that no file
/// has, if there is one. The name `*` stands for every column, and `#3` for the third.
fn keep_as_text<'a>(schemas: &mut [InferredSchema], names: &'a [String]) -> Option<&'a String> {
    let mut absent = None;
    for name in names {
        let wanted = name.strip_prefix('#').and_then(|number| number.parse::<usize>().ok());
        let columns =
            schemas.iter_mut().flat_map(|it| it.names.iter().zip(&mut it.profiles).zip(1..));
        let named = columns.filter(|((own, _), number)| {
            name == "*" || wanted == Some(*number) || own.to_lowercase() == name.to_lowercase()
        });
        if named.map(|((_, profile), _)| profile.make_text()).count() == 0 {
            absent = Some(name);
        }
    }
    absent
}

pub fn parallelism() -> usize {
    std::thread::available_parallelism().map_or(1, NonZero::get)
}

async fn open<L: Layout>(input: &Input<'_>, source: &SourceFile) -> Result<Arc<FramedFile<L>>> {
    let format =
        input.options.format.or(Format::of_path(&source.file.file_name)).unwrap_or(input.format);
    let file = if format == Format::Spreadsheet {
        let layer = input.options.layer.clone();
        let warnings = Arc::clone(&input.warnings);
        let text = sheet::as_text(&source.file, layer, warnings).await?;
        TextFile::open(Arc::new(text), format, None).await?
    } else {
        TextFile::open(Arc::clone(&source.file), format, input.options.encoding).await?
    };
    let layout = file.detect(input.options).await?;
    L::without_footer(Arc::new(FramedFile { file, layout, rejected: Vec::new() }), input.options)
        .await
}

/// Infers each file's schema: from its first chunk if `is_sample`, and otherwise from all of it.
async fn infer_files<L: Layout>(
    files: &[Arc<FramedFile<L>>],
    split_bytes: usize,
    is_sample: bool,
) -> Result<Vec<InferredSchema>> {
    let limit = if is_sample { 1 } else { usize::MAX };
    let mut items = Vec::new();
    for (file, framed) in files.iter().enumerate() {
        let chunks = Chunker::new(Arc::clone(framed), split_bytes);
        items.extend(
            chunks.item_starts().take(limit).map(|start| (file, Arc::clone(&chunks), start)),
        );
    }
    let mut tasks = stream::iter(items)
        .map(move |(file, chunks, start)| async move {
            (file, join_task(SpawnedTask::spawn(infer_item(chunks, start, is_sample))).await)
        })
        .buffered(2 * parallelism())
        .boxed();
    let mut schemas = vec![InferredSchema::default(); files.len()];
    while let Some((file, inferred)) = tasks.next().await {
        schemas[file].merge(&inferred?);
    }
    Ok(schemas)
}

async fn infer_item<L: Layout>(
    chunks: Arc<Chunker<L>>,
    start: u64,
    is_sample: bool,
) -> Result<InferredSchema> {
    let framed = Arc::clone(&chunks.framed);
    let mut chunks = chunks.open(start);
    let mut inferred = InferredSchema::default();
    while let Some(chunk) = chunks.try_next().await? {
        match framed.layout.infer(&chunk) {
            Ok(found) => inferred.merge(&found),
            Err(error) => return Err(framed.locate(error, chunk.offset).await),
        }
        inferred.text_bytes += chunk.text.len() as u64;
        if is_sample {
            inferred.is_partial = !chunk.is_last;
            break;
        }
    }
    Ok(inferred)
}

/// The sample's rows and bytes, scaled to the size of the files.
fn estimate(
    columns: &Columns,
    schema: &SchemaRef,
    inferred: &InferredSchema,
    total_bytes: u64,
) -> Statistics {
    let InferredSchema { rows, text_bytes, is_partial, .. } = *inferred;
    let scale = if is_partial { total_bytes as f64 / text_bytes.max(1) as f64 } else { 1.0 };
    let scaled = |amount: u64| Precision::Inexact((amount as f64 * scale) as usize);
    let mut statistics = Statistics::new_unknown(schema);
    for (column, statistics) in columns.list.iter().zip(&mut statistics.column_statistics) {
        statistics.byte_size = scaled(column.sample_bytes(rows));
    }
    statistics.with_num_rows(scaled(rows))
}

impl<L: Layout> Table for TextTable<L> {
    fn format(&self) -> &str {
        L::FORMAT
    }

    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn statistics(&self) -> Statistics {
        self.statistics.clone()
    }

    fn is_sampled(&self, _: &Field) -> bool {
        self.is_sampled
    }

    fn rejects(&self) -> Option<Arc<Rejects>> {
        self.rejects.clone()
    }

    fn work_items(&self, column_indices: &[usize], _: usize) -> Vec<WorkItem> {
        for warning in
            column_indices.iter().filter_map(|index| self.column_warnings[*index].clone())
        {
            self.warnings.push(warning);
        }
        let mut items = Vec::new();
        for (file, chunks) in self.files.iter().enumerate() {
            let ends = chunks.item_starts().skip(1).chain([chunks.framed.file.stored.size]);
            items.extend(
                chunks
                    .item_starts()
                    .zip(ends)
                    .map(|(start, end)| WorkItem { file, range: start..end }),
            );
        }
        items
    }

    fn reader(
        self: Arc<Self>,
        Request { column_indices, batch_rows, .. }: Request<'_>,
    ) -> Result<ItemReader> {
        let columns = Arc::clone(&self.columns);
        let projection =
            Arc::new(Projection::new(columns, column_indices, self.every_column_used, batch_rows)?);
        Ok(Box::new(move |WorkItem { file, range }| {
            let chunks = Arc::clone(&self.files[file]);
            let projection = Arc::clone(&projection);
            let framed = Arc::clone(&chunks.framed);
            let parse = move |chunk| batches(Arc::clone(&framed), chunk, Arc::clone(&projection));
            Ok(chunks.open(range.start).map_ok(parse).try_flatten().boxed())
        }))
    }
}

/// The rows of a chunk, parsed one batch at a time.
fn batches<L: Layout>(
    framed: Arc<FramedFile<L>>,
    chunk: TextChunk,
    projection: Arc<Projection>,
) -> impl Stream<Item = Result<RecordBatch>> {
    stream::try_unfold(((framed, chunk, projection), Some(0)), |(context, position)| async move {
        let (framed, chunk, projection) = &context;
        let Some(position) = position else { return Ok(None) };
        if position == 0 {
            L::check_footer(framed, chunk).await?;
        }
        let mut batch = projection.new_batch();
        match framed.layout.decode(chunk, position, projection, &mut batch) {
            Ok(_) if batch.rows == 0 => Ok(None),
            Ok(next) => Ok(Some((projection.finish(batch)?, (context, next)))),
            Err(error) => Err(framed.locate(error, chunk.offset).await),
        }
    })
}

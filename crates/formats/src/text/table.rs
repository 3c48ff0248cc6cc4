//! A table of text files: surveying them, and reading their pieces.

use std::num::NonZero;
use std::sync::Arc;

use craton_functions::expr;
use craton_storage::{CONCURRENT_OPENS, Format, SourceFile};
use craton_types::Warnings;
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::{DataType, Field, SchemaRef};
use datafusion::common::runtime::SpawnedTask;
use datafusion::common::stats::Precision;
use datafusion::common::{DataFusionError, Result, Statistics, plan_err};
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, lit, when};
use futures::{Stream, StreamExt, TryStreamExt, stream};

use super::batch::Projection;
use super::columns::{ColumnType, Columns, GEOMETRY, Origin};
use super::degrees::HEMISPHERE_NAMES;
use super::file::TextFile;
use super::layout::{Layout, Surveyed};
use super::pieces::{Framed, Piece, Pieces};
use super::survey::Survey;
use super::{rejects, sheet};
use crate::input::Input;
use crate::options::Inference;
use crate::rejects::Rejects;
use crate::scan::{self, ItemReader, Request, Table, WorkItem};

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

/// The files of `input`, with their layouts.
pub async fn open_all<L: Layout>(input: &Input<'_>) -> Result<Vec<Arc<Framed<L>>>> {
    let opening = input.sources.iter().map(|source| open::<L>(input, source)).collect::<Vec<_>>();
    stream::iter(opening).buffered(CONCURRENT_OPENS).try_collect().await
}

/// A plan that reads `files`, which are those of `input`.
pub async fn plan<L: Layout>(
    files: Vec<Arc<Framed<L>>>,
    input: &Input<'_>,
    sizes: Sizes,
) -> Result<LogicalPlan> {
    let (mut files, ref input) = without_lists_of_rejects(files, input);
    let mut list = None;
    if input.options.skips_bad_rows {
        (files, list) = rejects::set_aside(files, input, sizes.window).await?;
    }
    // A sheet has been read whole already.
    let is_whole = input.options.skips_bad_rows || input.format == Format::Spreadsheet;
    let inference = if is_whole { Inference::AllRows } else { input.options.inference };
    let mut table = TextTable::survey(files, input, inference, sizes).await?;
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
    let labels = scanned.split_off(columns.list.len());
    let shown = scanned.into_iter().zip(&columns.list).filter_map(|(expr, column)| {
        (!matches!(column.origin, Origin::Ordinate(_))).then_some(expr)
    });
    scan.project(shown.chain([geometry]).chain(labels))?.build()
}

/// The ordinate, made negative where the column `letter` names the negative side of its `axis`.
fn in_hemisphere(ordinate: Expr, letter: &Expr, axis: usize) -> Result<Expr> {
    let letters: Vec<Expr> = HEMISPHERE_NAMES[axis][1].iter().map(|name| lit(*name)).collect();
    let is_negated = letter.clone().in_list(letters, false).and(ordinate.clone().gt(lit(0.0)));
    when(is_negated, -ordinate.clone()).otherwise(ordinate)
}

/// Leaves out the lists of bad rows that a glob or a folder has found among data.
fn without_lists_of_rejects<'a, L: Layout>(
    files: Vec<Arc<Framed<L>>>,
    input: &Input<'a>,
) -> (Vec<Arc<Framed<L>>>, Input<'a>) {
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
    files: Vec<Arc<Pieces<L>>>,
    columns: Arc<Columns>,
    schema: SchemaRef,
    statistics: Statistics,
    every_column_used: bool,
    /// Whether the columns come from a sample that the user has not chosen to rely on.
    is_sampled: bool,
    /// The warning, if any, for a query that reads each column.
    notes: Vec<Option<String>>,
    warnings: Arc<Warnings>,
    rejects: Option<Arc<Rejects>>,
}

impl<L: Layout> std::fmt::Debug for TextTable<L> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_list().entries(self.files.iter().map(|pieces| &pieces.framed)).finish()
    }
}

impl<L: Layout> TextTable<L> {
    async fn survey(
        files: Vec<Arc<Framed<L>>>,
        input: &Input<'_>,
        inference: Inference,
        sizes: Sizes,
    ) -> Result<Self> {
        let total_bytes: u64 = files.iter().map(|framed| framed.file.text_length()).sum();
        let is_sample = inference < L::WHOLE_FROM && total_bytes > sizes.sample as u64;
        let share = (sizes.sample / files.len().max(4)).max(sizes.sample / 64);
        let surveys = survey_files(&files, if is_sample { share } else { sizes.window }, is_sample);
        let mut surveys = surveys.await?;
        let settle = |(framed, survey): (&Arc<Framed<L>>, &mut Survey)| {
            let layout = framed.layout.settle(survey, input.options);
            Arc::new(Framed {
                file: framed.file.clone(),
                layout,
                rejected: framed.rejected.clone(),
            })
        };
        let settled: Vec<_> = files.iter().zip(&mut surveys).map(settle).collect();
        let absent = keep_as_text(&mut surveys, &input.options.text_columns);
        let surveyed: Vec<_> = (settled.iter().zip(&surveys))
            .map(|(framed, survey)| Surveyed {
                name: &framed.file.stored.name,
                layout: &framed.layout,
                survey,
            })
            .collect();

        let columns = L::columns(&surveyed, input.options)?;
        let is_untyped = columns.list.iter().any(|column| column.column_type == ColumnType::Unseen);
        if is_sample && (absent.is_some() || (is_untyped && inference >= Inference::UntilTyped)) {
            return Box::pin(Self::survey(files, input, Inference::AllRows, sizes)).await;
        }
        if let Some(name) = absent {
            let names: Vec<_> = columns.names.iter().collect();
            return plan_err!(
                "{} has no column {name}, which as_text names\nhelp: the columns are {}",
                input.name,
                names.join(", ")
            );
        }
        for file in &surveyed {
            for note in file.layout.notes(file.survey, input.options) {
                input.warnings.push(format!("{}: {note}", file.name));
            }
        }
        let schema = Arc::new(columns.schema());
        let survey = Survey::of_all(&surveys);
        let notes = columns.notes(&survey).into_iter();
        Ok(Self {
            statistics: estimate(&columns, &schema, &survey, total_bytes),
            files: settled.into_iter().map(|file| Pieces::new(file, sizes.window)).collect(),
            notes: notes.map(|note| Some(format!("{}, {}", input.name, note?))).collect(),
            columns: Arc::new(columns),
            schema,
            every_column_used: input.options.every_column_used && is_sample,
            is_sampled: survey.is_partial && !input.options.relies_on_sample,
            warnings: Arc::clone(&input.warnings),
            rejects: None,
        })
    }
}

/// Makes text of the columns with these `names` in any letter case, and gives one that no file has.
/// The name `*` stands for every column, and `#3` for the third.
fn keep_as_text<'a>(surveys: &mut [Survey], names: &'a [String]) -> Option<&'a String> {
    let mut absent = None;
    for name in names {
        let wanted = name.strip_prefix('#').and_then(|place| place.parse::<usize>().ok());
        let columns = surveys.iter_mut().flat_map(|it| it.names.iter().zip(&mut it.seen).zip(1..));
        let named = columns.filter(|((own, _), place)| {
            name == "*" || wanted == Some(*place) || own.to_lowercase() == name.to_lowercase()
        });
        if named.map(|((_, seen), _)| seen.make_text()).count() == 0 {
            absent = Some(name);
        }
    }
    absent
}

pub fn parallelism() -> usize {
    std::thread::available_parallelism().map_or(1, NonZero::get)
}

async fn open<L: Layout>(input: &Input<'_>, source: &SourceFile) -> Result<Arc<Framed<L>>> {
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
    L::without_footer(Arc::new(Framed { file, layout, rejected: Vec::new() }), input.options).await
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
    let mut pieces = pieces.open(start);
    let mut survey = Survey::default();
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
fn estimate(
    columns: &Columns,
    schema: &SchemaRef,
    survey: &Survey,
    total_bytes: u64,
) -> Statistics {
    let Survey { rows, text_bytes, is_partial, .. } = *survey;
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

    fn work_items(&self, places: &[usize], _: usize) -> Vec<WorkItem> {
        for note in places.iter().filter_map(|place| self.notes[*place].clone()) {
            self.warnings.push(note);
        }
        let mut items = Vec::new();
        for (file, pieces) in self.files.iter().enumerate() {
            let ends = pieces.item_starts().skip(1).chain([pieces.framed.file.stored.size]);
            items.extend(
                pieces
                    .item_starts()
                    .zip(ends)
                    .map(|(start, end)| WorkItem { file, range: start..end }),
            );
        }
        items
    }

    fn reader(
        self: Arc<Self>,
        Request { places, batch_rows, .. }: Request<'_>,
    ) -> Result<ItemReader> {
        let columns = Arc::clone(&self.columns);
        let projection =
            Arc::new(Projection::new(columns, places, self.every_column_used, batch_rows)?);
        Ok(Box::new(move |WorkItem { file, range }| {
            let pieces = Arc::clone(&self.files[file]);
            let projection = Arc::clone(&projection);
            let framed = Arc::clone(&pieces.framed);
            let parse = move |piece| batches(Arc::clone(&framed), piece, Arc::clone(&projection));
            Ok(pieces.open(range.start).map_ok(parse).try_flatten().boxed())
        }))
    }
}

/// The rows of a piece, parsed one batch at a time.
fn batches<L: Layout>(
    framed: Arc<Framed<L>>,
    piece: Piece,
    projection: Arc<Projection>,
) -> impl Stream<Item = Result<RecordBatch>> {
    stream::try_unfold(((framed, piece, projection), Some(0)), |(context, position)| async move {
        let (framed, piece, projection) = &context;
        let Some(position) = position else { return Ok(None) };
        if position == 0 {
            L::check_footer(framed, piece).await?;
        }
        let mut batch = projection.new_batch();
        match framed.layout.decode(piece, position, projection, &mut batch) {
            Ok(_) if batch.rows == 0 => Ok(None),
            Ok(next) => Ok(Some((projection.finish(batch)?, (context, next)))),
            Err(fault) => Err(framed.locate(fault, piece.offset).await),
        }
    })
}

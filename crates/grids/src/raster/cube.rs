//! NetCDF and HDF files as tables.
//!
//! The largest variable gives the table its dimensions. A variable that has only some of them, as a
//! coordinate does, is repeated along the others.

use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

use craton_formats::typed::{BatchIterator, TypedFile};
use craton_formats::{FileColumn, Input, ReadOptions, free_name};
use craton_gdal::Dataset;
use craton_storage::{StoredFile, run_blocking};
use craton_types::Crs;
use datafusion::arrow::array::{ArrayRef, AsArray, Float64Array, Int64Array};
use datafusion::arrow::compute::{SortOptions, sort};
use datafusion::arrow::datatypes::{DataType, Float64Type};
use datafusion::common::{Result, ScalarValue};

use super::cells::{BLOCK_SIDE, POSITION, in_batches, point_x};
use super::cf::{
    Contents, MAX_KEPT_VALUES, Ordinate, Position, UNREADABLE, Values, Variable, open_arrays,
};

#[derive(Debug)]
enum ColumnSource {
    /// The index along a dimension that has no variable.
    Index(usize),
    /// A variable, with the indices of its dimensions among the table's.
    Read(Box<Variable>, Vec<usize>),
    /// All the values along one dimension, or the one value of a scalar.
    Kept(ArrayRef, Option<usize>),
    /// One ordinate of the geometry, and whether it is longitude.
    Position(Ordinate, bool),
}

pub(super) struct Cube {
    stored: Arc<StoredFile>,
    pub crs: Option<Crs>,
    lengths: Vec<usize>,
    /// The lengths of a work item.
    block: Vec<usize>,
    columns: Vec<FileColumn>,
    sources: Vec<ColumnSource>,
    /// An open handle that no work item is using. It keeps the library's cache of chunks.
    idle: Mutex<Option<Dataset>>,
}

impl std::fmt::Debug for Cube {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.stored.fmt(f)
    }
}

/// The variables of a table.
struct Selection<'a> {
    largest: &'a Variable,
    /// The name of each column, and its variable. The dimensions come first, and may have none.
    columns: Vec<(&'a str, Option<&'a Variable>)>,
    /// The names of those that do not fit it, though nobody chose among them.
    left_out: Vec<&'a str>,
}

impl<'a> Selection<'a> {
    fn new(file: &'a Contents<'_>, asked: Option<&[String]>) -> Result<Self> {
        for name in asked.into_iter().flatten() {
            file.named(name)?;
        }
        let is_wanted = |variable: &Variable| match asked {
            Some(names) => names.iter().any(|name| variable.is_named(name)),
            None => !file.is_ancillary(variable),
        };
        let rank = |it: &&Variable| (it.shape.len(), it.cells(), it.axis.is_none());
        let largest = file.variables.iter().rev().filter(|it| is_wanted(it)).max_by_key(rank);
        let largest =
            largest.ok_or_else(|| file.stored.error("it has no variable that can be read"))?;
        let fits = |variable: &Variable| variable.dimensions_in(largest).is_some();

        let around = file.around(largest);
        let mut columns = Vec::new();
        for (name, _) in &largest.shape {
            let is_own = |it: &&Variable| it.name() == name && it.is_coordinate() && fits(it);
            columns.push((name.as_str(), around.iter().copied().find(is_own)));
        }
        let mut left_out = Vec::new();
        for variable in file.variables.iter().filter(|variable| !variable.is_coordinate()) {
            let is_taken = if variable.shape.is_empty() {
                let is_listed = largest.coordinates.iter().any(|name| variable.is_named(name));
                (is_listed && !file.is_ancillary(variable))
                    || (is_wanted(variable) && (asked.is_some() || largest.shape.is_empty()))
            } else {
                fits(variable) && (is_wanted(variable) || variable.axis.is_some())
            };
            if is_taken {
                columns.push((variable.name(), Some(variable)));
            } else if is_wanted(variable) && asked.is_some() {
                let names = format!("{} and {}", largest.name(), variable.name());
                return Err(file.stored.error(format!("{names} have different dimensions")));
            } else if is_wanted(variable) {
                left_out.push(variable.name());
            }
        }
        Ok(Self { largest, columns, left_out })
    }
}

impl Cube {
    pub async fn open(stored: Arc<StoredFile>, input: &Input<'_>) -> Result<Self> {
        let stored = Arc::new(stored.localized().await?);
        let options = input.options.clone();
        let (cube, warnings) = run_blocking(move || Self::open_now(stored, &options)).await?;
        for warning in warnings {
            input.warnings.push(warning);
        }
        Ok(cube)
    }

    /// The table, and warnings of what it leaves out.
    fn open_now(stored: Arc<StoredFile>, options: &ReadOptions) -> Result<(Self, Vec<String>)> {
        let mut file = Contents::open(&stored)?;
        if options.raw {
            file.variables.iter_mut().for_each(Variable::make_raw);
        }
        let Selection { largest, columns: chosen, left_out } =
            Selection::new(&file, options.variables.as_deref())?;
        let mut warnings = Vec::new();
        if let Some(example) = left_out.first() {
            warnings.push(format!(
                "variables with other dimensions are left out: {}\n\
                 help: read them apart, as in read(..., variables => '{example}')",
                left_out.join(", ")
            ));
        }
        if options.variables.is_none() {
            let warning = |name| format!("variable {name} is left out: it {UNREADABLE}");
            warnings.extend(file.unreadable.iter().map(warning));
        }

        let mut columns = Vec::<FileColumn>::new();
        let mut sources = Vec::new();
        for (dimension, (name, variable)) in chosen.into_iter().enumerate() {
            let name = free_name(name, |name| {
                name == "geometry" || columns.iter().any(|column| column.field.name() == name)
            });
            let (data_type, source) = match variable {
                Some(variable) => source_of(&file, variable.clone(), largest)?,
                None => (DataType::Int64, ColumnSource::Index(dimension)),
            };
            columns.push(FileColumn::plain(&name, data_type));
            sources.push(source);
        }
        let mut crs = None;
        if let Some(position) = Position::for_table(&file, largest, options.crs.as_ref())? {
            crs = position.crs;
            let is_geographic = crs.as_ref().is_some_and(Crs::is_geographic);
            for (axis, ordinate) in position.ordinates.into_iter().enumerate() {
                columns.push(FileColumn::plain(POSITION[axis], DataType::Float64));
                sources.push(ColumnSource::Position(ordinate, is_geographic && axis == 0));
            }
        }
        let lengths: Vec<usize> = largest.shape.iter().map(|(_, length)| *length).collect();
        let cube = Self {
            stored: Arc::clone(&stored),
            crs,
            block: block_of(&lengths),
            lengths,
            columns,
            sources,
            idle: Mutex::default(),
        };
        Ok((cube, warnings))
    }

    /// The range of each dimension in a work item.
    fn block_ranges(&self, mut part: u64) -> Vec<Range<usize>> {
        let mut ranges = vec![0..0; self.lengths.len()];
        for ((range, length), step) in ranges.iter_mut().zip(&self.lengths).zip(&self.block).rev() {
            let count = length.div_ceil(*step) as u64;
            let start = (part % count) as usize * step;
            *range = start..(start + step).min(*length);
            part /= count;
        }
        ranges
    }

    /// A column's values in `ranges`. `None` if that needs `dataset`, and there is none.
    fn values(
        &self,
        column: usize,
        ranges: &[Range<usize>],
        dataset: Option<&Dataset>,
    ) -> Result<Option<Values>> {
        let (array, along): (ArrayRef, _) = match (&self.sources[column], dataset) {
            (ColumnSource::Index(along), _) => {
                let indexes = ranges[*along].clone().map(|at| at as i64);
                (Arc::new(Int64Array::from_iter_values(indexes)), vec![*along])
            }
            (ColumnSource::Kept(value, None), _) => (Arc::clone(value), Vec::new()),
            (ColumnSource::Kept(values, Some(along)), _) => {
                (values.slice(ranges[*along].start, ranges[*along].len()), vec![*along])
            }
            (ColumnSource::Read(..), None) => return Ok(None),
            (ColumnSource::Read(variable, along), Some(dataset)) => {
                let own: Vec<_> =
                    along.iter().map(|dimension| ranges[*dimension].clone()).collect();
                (variable.read(&self.stored, dataset, &own)?, along.clone())
            }
            (ColumnSource::Position(ordinate, is_longitude), _) => {
                let Some(values) = ordinate.values(&self.stored, dataset, ranges)? else {
                    return Ok(None);
                };
                let numbers = values.array.as_primitive::<Float64Type>();
                let ordinates: Float64Array = numbers.unary(|at| point_x(at, *is_longitude));
                (Arc::new(ordinates), values.along)
            }
        };
        Ok(Some(Values { array, along }))
    }
}

/// The type and the source of the column of `variable`, in the table of `largest`.
fn source_of(
    file: &Contents<'_>,
    mut variable: Variable,
    largest: &Variable,
) -> Result<(DataType, ColumnSource)> {
    let along = variable.dimensions_in(largest).unwrap_or_default();
    if along.len() > 1 || !(1..=MAX_KEPT_VALUES).contains(&variable.cells()) {
        return Ok((variable.data_type(), ColumnSource::Read(Box::new(variable), along)));
    }
    variable.fit_calendar(file)?;
    let values = variable.read(file.stored, &file.dataset, &variable.whole())?;
    Ok((variable.data_type(), ColumnSource::Kept(values, along.first().copied())))
}

/// Squares of the last two dimensions, and as much of the others as fills a work item.
fn block_of(lengths: &[usize]) -> Vec<usize> {
    let side = BLOCK_SIDE as usize;
    let mut block = vec![1; lengths.len()];
    let mut room = side * side;
    for (index, (step, length)) in block.iter_mut().zip(lengths).rev().enumerate() {
        *step = (*length).min(if index == 0 && lengths.len() > 1 { side } else { room }).max(1);
        room /= *step;
    }
    block
}

impl TypedFile for Cube {
    const FORMAT: &str = "cube";

    fn stored(&self) -> &Arc<StoredFile> {
        &self.stored
    }

    fn columns(&self) -> &[FileColumn] {
        &self.columns
    }

    fn rows(&self) -> Option<u64> {
        self.lengths.iter().try_fold(1_u64, |rows, length| rows.checked_mul(*length as u64))
    }

    fn parts(&self) -> Vec<Range<u64>> {
        let counts = self
            .lengths
            .iter()
            .zip(&self.block)
            .map(|(length, step)| length.div_ceil(*step) as u64);
        (0..counts.fold(1, u64::saturating_mul)).map(|part| part..part + 1).collect()
    }

    fn ranges(&self, part: &Range<u64>) -> Vec<(&str, [ScalarValue; 2])> {
        let ranges = self.block_ranges(part.start);
        let range_of = |index: usize| {
            let values = self.values(index, &ranges, None).ok()??.array;
            let sorted = sort(&values, Some(SortOptions::default()))
                .ok()
                .filter(|sorted| sorted.null_count() == 0)?;
            let [min, max] =
                [0, sorted.len() - 1].map(|end| ScalarValue::try_from_array(&sorted, end).ok());
            Some((self.columns[index].field.name().as_str(), [min?, max?]))
        };
        (0..self.columns.len()).filter_map(range_of).collect()
    }

    fn read(
        self: Arc<Self>,
        part: Range<u64>,
        columns: &[usize],
        batch_rows: usize,
    ) -> Result<BatchIterator> {
        let idle = || self.idle.lock().unwrap_or_else(PoisonError::into_inner);
        let ranges = self.block_ranges(part.start);
        let dataset = idle().take();
        let dataset = dataset.map_or_else(|| open_arrays(&self.stored), Ok)?;
        let mut arrays = Vec::new();
        for &index in columns {
            if let Some(values) = self.values(index, &ranges, Some(&dataset))? {
                arrays.push((&self.columns[index], values.broadcast(&ranges)?));
            }
        }
        // The handles of a thousand files must not all stay open.
        let is_last = ranges.iter().zip(&self.lengths).all(|(range, length)| range.end == *length);
        *idle() = (!is_last && self.rows().is_some_and(|rows| rows > 1 << 24)).then_some(dataset);
        in_batches(arrays, ranges.iter().map(Range::len).product(), batch_rows)
    }
}

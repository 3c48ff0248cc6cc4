//! Skipping the row groups whose statistics show that no row can pass the scan's filters.

use std::collections::HashSet;
use std::sync::{Arc, Mutex, PoisonError};

use datafusion::arrow::array::{ArrayRef, BooleanArray, Float64Array, UInt64Array};
use datafusion::arrow::compute::cast;
use datafusion::common::pruning::PruningStatistics;
use datafusion::common::{Column, ScalarValue};
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_expr::{PhysicalExprRef, conjunction, split_conjunction};
use datafusion::physical_expr_common::physical_expr::{
    snapshot_generation, snapshot_physical_expr,
};
use datafusion::physical_optimizer::pruning::{PruningPredicate, PruningPredicateBuilder};
use parquet::arrow::arrow_reader::statistics::StatisticsConverter;
use parquet::file::metadata::RowGroupMetaData;

use super::Table;
use super::file::ParquetFile;
use super::window::Window;

/// Beyond this many floating-point columns in the filters, their statistics are not used.
const MAX_FLOAT_COLUMNS: usize = 4;

/// Prunes for one partition. Some filters tighten as the query runs, and it follows them.
pub(super) struct Pruner {
    table: Arc<Table>,
    filter: PhysicalExprRef,
    tests: Mutex<Option<Tests>>,
}

/// What one state of the filters demands.
struct Tests {
    generation: u64,
    windows: Vec<Window>,
    ranges: Option<PruningPredicate>,
    float_columns: Vec<String>,
}

impl Pruner {
    pub fn new(table: Arc<Table>, filters: Vec<PhysicalExprRef>) -> Self {
        Self { table, filter: conjunction(filters), tests: Mutex::default() }
    }

    /// False only if no row of the row group can pass.
    pub fn may_match(&self, file: &ParquetFile, group: usize) -> bool {
        let (mut held, generation) = (
            self.tests.lock().unwrap_or_else(PoisonError::into_inner),
            snapshot_generation(&self.filter),
        );
        held.take_if(|tests| tests.generation != generation);
        let (tests, group) =
            (held.get_or_insert_with(|| self.tests(generation)), &file.groups()[group]);
        let statistics = GroupStatistics {
            table: &self.table,
            file,
            group,
            float_columns: &tests.float_columns,
        };
        let in_range = |ranges: &PruningPredicate| {
            ranges.prune(&statistics).map_or(true, |cases| cases.contains(&true))
        };
        tests.windows.iter().all(|window| window.may_meet(file, group))
            && tests.ranges.as_ref().is_none_or(in_range)
    }

    fn tests(&self, generation: u64) -> Tests {
        let schema = &self.table.merged.schema;
        let filter = snapshot_physical_expr(Arc::clone(&self.filter))
            .unwrap_or_else(|_| Arc::clone(&self.filter));
        let windows = split_conjunction(&filter)
            .into_iter()
            .filter_map(|filter| Window::of(filter, schema))
            .collect();
        let columns = collect_columns(&filter).into_iter().map(|column| column.name().to_owned());
        let is_float = |name: &String| {
            schema.field_with_name(name).is_ok_and(|field| field.data_type().is_floating())
        };
        let float_columns = columns.filter(is_float).take(MAX_FLOAT_COLUMNS).collect();
        let ranges = PruningPredicateBuilder::new()
            .with_file_schema(Arc::clone(schema))
            .try_build(filter)
            .ok();
        Tests {
            generation,
            windows,
            ranges: ranges.filter(|ranges| !ranges.always_true()),
            float_columns,
        }
    }
}

/// One row group's statistics, as several cases.
///
/// Statistics leave out NaN, which SQL ranks above every number, or below if its sign is set. So
/// each floating-point column is in turn within its range, all NaN and all negative NaN.
struct GroupStatistics<'a> {
    table: &'a Table,
    file: &'a ParquetFile,
    group: &'a RowGroupMetaData,
    float_columns: &'a [String],
}

impl GroupStatistics<'_> {
    /// Statistics are used only where the file stores the column in the table's own type.
    fn converter(&self, column: &Column) -> Option<StatisticsConverter<'_>> {
        let converter = StatisticsConverter::try_new(
            &column.name,
            self.file.schema(),
            self.file.metadata.parquet_schema(),
        )
        .ok()?;
        let is_same = converter.arrow_field().data_type()
            == self.table.merged.schema.field_with_name(&column.name).ok()?.data_type();
        is_same.then(|| converter.with_missing_null_counts_as_zero(false))
    }

    fn in_each_case(&self, column: &Column, value: &ArrayRef) -> Option<ArrayRef> {
        let value = ScalarValue::try_from_array(value, 0).ok()?;
        let data_type = value.data_type();
        if !data_type.is_floating() {
            return value.to_array_of_size(self.num_containers()).ok();
        }
        let place = self.float_columns.iter().position(|name| *name == column.name)?;
        let ScalarValue::Float64(Some(number)) =
            value.cast_to(&datafusion::arrow::datatypes::DataType::Float64).ok()?
        else {
            return None;
        };
        let case =
            |case: usize| [number, f64::NAN, -f64::NAN][case / 3_usize.pow(place as u32) % 3];
        (!number.is_nan()).then(|| {
            cast(&Float64Array::from_iter_values((0..self.num_containers()).map(case)), &data_type)
                .ok()
        })?
    }
}

impl PruningStatistics for GroupStatistics<'_> {
    fn num_containers(&self) -> usize {
        3_usize.pow(self.float_columns.len() as u32)
    }

    fn min_values(&self, column: &Column) -> Option<ArrayRef> {
        self.in_each_case(column, &self.converter(column)?.row_group_mins([self.group]).ok()?)
    }

    fn max_values(&self, column: &Column) -> Option<ArrayRef> {
        self.in_each_case(column, &self.converter(column)?.row_group_maxes([self.group]).ok()?)
    }

    fn null_counts(&self, column: &Column) -> Option<ArrayRef> {
        let counts: ArrayRef =
            Arc::new(self.converter(column)?.row_group_null_counts([self.group]).ok()?);
        self.in_each_case(column, &counts)
    }

    fn row_counts(&self) -> Option<ArrayRef> {
        Some(Arc::new(UInt64Array::from_value(self.group.num_rows() as u64, self.num_containers())))
    }

    fn contained(&self, _: &Column, _: &HashSet<ScalarValue>) -> Option<BooleanArray> {
        None
    }
}

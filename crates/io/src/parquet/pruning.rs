//! Skipping the row groups whose statistics show that no row can pass the scan's filters.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, BooleanArray, Float64Array, UInt64Array};
use datafusion::arrow::compute::cast;
use datafusion::common::pruning::PruningStatistics;
use datafusion::common::{Column, ScalarValue};
use parquet::arrow::arrow_reader::statistics::StatisticsConverter;
use parquet::file::metadata::RowGroupMetaData;
use parquet::file::statistics::Statistics;

use super::Table;
use super::file::ParquetFile;
use crate::scan::{Pruner, Stored, Window};

/// False only if no row of the row group can pass.
pub(super) fn may_match(pruner: &Pruner, table: &Table, file: &ParquetFile, group: usize) -> bool {
    let group = &file.groups()[group];
    let statistics =
        |floats: &[String]| GroupStatistics { table, file, group, float_columns: floats.to_vec() };
    pruner.may_match(|window| may_meet(window, file, group), statistics)
}

/// False if what the footer says of `group` puts all of it outside the window.
fn may_meet(window: &Window, file: &ParquetFile, group: &RowGroupMetaData) -> bool {
    let chunk =
        |path: &[&str]| group.columns().iter().find(|chunk| chunk.column_path().parts() == path);
    let range = |path: &[&str]| match chunk(path)?.statistics()? {
        Statistics::Double(range) => Some([*range.min_opt()?, *range.max_opt()?]),
        // Covering boxes of floats are not always rounded outwards.
        Statistics::Float(range) => {
            Some([range.min_opt()?.next_down().into(), range.max_opt()?.next_up().into()])
        }
        _ => None,
    };
    (0..2).all(|axis| match &window.stored {
        Stored::Xy(names) => window.meets(axis, range(&[&names[axis]])),
        Stored::Wkb(name) => {
            let own = chunk(&[name]).and_then(|chunk| chunk.geo_statistics()?.bounding_box());
            let own = own.map(|it| {
                if axis == 0 {
                    [it.get_xmin(), it.get_xmax()]
                } else {
                    [it.get_ymin(), it.get_ymax()]
                }
            });
            let covering = file.geo.covering(name, axis);
            let covering = covering.and_then(|[min, max]| Some([range(&min)?[0], range(&max)?[1]]));
            [own, covering, file.geo.extent(name, axis)]
                .into_iter()
                .all(|range| window.meets(axis, range))
        }
    })
}

/// One row group's statistics, as several cases.
///
/// Statistics leave out NaN, which SQL ranks above every number, or below if its sign is set. So
/// each floating-point column is in turn within its range, all NaN and all negative NaN.
struct GroupStatistics<'a> {
    table: &'a Table,
    file: &'a ParquetFile,
    group: &'a RowGroupMetaData,
    float_columns: Vec<String>,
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

//! Skipping the row groups whose statistics show that no row can pass the scan's filters.

use std::collections::HashSet;
use std::sync::Arc;

use craton_geometry::Bounds;
use datafusion::arrow::array::{ArrayRef, BooleanArray, Float64Array, UInt64Array};
use datafusion::arrow::compute::cast;
use datafusion::common::pruning::PruningStatistics;
use datafusion::common::{Column, ScalarValue};
use parquet::arrow::arrow_reader::statistics::StatisticsConverter;
use parquet::basic::Type as Physical;
use parquet::file::metadata::{ColumnChunkMetaData, RowGroupMetaData};
use parquet::file::statistics::Statistics;

use super::file::ParquetFile;
use super::members::StructMembers;
use super::nan_cases::NanCases;
use crate::scan::{BboxFilter, GeometryStorage, Pruner};

/// Whether some row of the row group may pass the filters.
pub(super) fn may_match(
    pruner: &Pruner,
    table: &StructMembers,
    file: &ParquetFile,
    group: usize,
) -> bool {
    let group = &file.groups()[group];
    let statistics = |floats: &[String]| GroupStatistics {
        table,
        file,
        group,
        cases: NanCases::new(floats, table, &file.geo),
    };
    pruner.may_match(|bbox_filter| may_meet(bbox_filter, file, group), statistics)
}

fn chunk_at<'a>(group: &'a RowGroupMetaData, path: &[&str]) -> Option<&'a ColumnChunkMetaData> {
    group.columns().iter().find(|chunk| chunk.column_path().parts() == path)
}

/// The least and the greatest value of a floating-point column.
fn float_range(chunk: &ColumnChunkMetaData) -> Option<[f64; 2]> {
    match chunk.statistics()? {
        Statistics::Double(range) => Some([*range.min_opt()?, *range.max_opt()?]),
        // Covering boxes of floats are not always rounded outwards.
        Statistics::Float(range) => {
            Some([range.min_opt()?.next_down().into(), range.max_opt()?.next_up().into()])
        }
        _ => None,
    }
}

/// Whether the row group's bounding box, by what the footer says, may intersect the filter's.
fn may_meet(bbox_filter: &BboxFilter, file: &ParquetFile, group: &RowGroupMetaData) -> bool {
    match &bbox_filter.stored {
        GeometryStorage::Xy(names) => {
            bbox_filter.meets(|axis| chunk_at(group, &[&names[axis]]).and_then(float_range))
        }
        // A polygon that lies outside its ring is not within the box of its vertices.
        GeometryStorage::Wkb(name)
            if file.geo.is_oriented(name) && !file.geo.has_only_points(name) =>
        {
            true
        }
        GeometryStorage::Wkb(name) => {
            bbox_filter.meets(|axis| native_range(group, name, axis))
                && bbox_filter.meets(|axis| covered_range(file, group, name, axis))
                // Programs that know nothing of GeoParquet copy a file's box to files of other rows.
                && (!file.is_own() || bbox_filter.meets(|axis| file.geo.extent(name, axis)))
        }
    }
}

/// A box that holds every vertex of a geometry column in the row group, if the footer gives one.
pub(super) fn bounds_of(
    file: &ParquetFile,
    group: &RowGroupMetaData,
    name: &str,
) -> Option<Bounds> {
    // Craton's covering has a value for every row that is neither NULL nor EMPTY.
    let lows =
        file.geo.covering(name, 0).and_then(|[lows, _]| chunk_at(group, &lows)?.statistics());
    if file.is_own() && lows.is_some_and(|lows| lows.min_bytes_opt().is_none()) {
        return Some(Bounds::EMPTY);
    }
    // A range that wraps around the antimeridian, or holds NaN, is of no use.
    let is_plain = |[min, max]: &[f64; 2]| min <= max;
    let range = |axis| {
        let native = native_range(group, name, axis).filter(is_plain);
        native.or_else(|| covered_range(file, group, name, axis).filter(is_plain))
    };
    let [[west, east], [south, north]] = [range(0)?, range(1)?];
    Some(Bounds { min: [west, south], max: [east, north] })
}

/// The range of a geometry column along `axis`, from Parquet's own geospatial statistics.
fn native_range(group: &RowGroupMetaData, name: &str, axis: usize) -> Option<[f64; 2]> {
    let own = chunk_at(group, &[name])?.geo_statistics()?.bounding_box()?;
    Some([[own.get_xmin(), own.get_xmax()], [own.get_ymin(), own.get_ymax()]][axis])
}

/// The range of a geometry column along `axis`, from its covering column, if that is valid for
/// every row.
fn covered_range(
    file: &ParquetFile,
    group: &RowGroupMetaData,
    name: &str,
    axis: usize,
) -> Option<[f64; 2]> {
    let [lows, highs] = file.geo.covering(name, axis)?.map(|path| chunk_at(group, &path));
    let ends = [float_range(lows?)?, float_range(highs?)?];
    let nulls = |chunk: Option<&ColumnChunkMetaData>| chunk?.statistics()?.null_count_opt();
    // Rows that were appended from a table without the covering have no box.
    let lacks_boxes = nulls(lows).unwrap_or(0) > nulls(chunk_at(group, &[name])).unwrap_or(0);
    let wraps = axis == 0 && !file.geo.has_only_points(name) && may_wrap(ends);
    (file.is_own() || !(lacks_boxes || wraps)).then_some([ends[0][0], ends[1][1]])
}

/// Whether a box may cross the antimeridian, given the ranges of the boxes' `xmin` and `xmax`.
///
/// Such a box has its `xmin` east of its `xmax`: in the other hemisphere, or over half a turn away.
fn may_wrap([[least_min, greatest_min], [least_max, greatest_max]]: [[f64; 2]; 2]) -> bool {
    let is_proved = greatest_min > greatest_max || least_min > least_max;
    let may_be_longitudes = least_min >= -181.0 && greatest_max <= 361.0;
    let spans_hemispheres = greatest_min > 0.0 && least_max < 0.0;
    is_proved || (may_be_longitudes && (spans_hemispheres || greatest_min - least_max > 180.0))
}

/// Whether a chunk's min and max statistics follow its type's own sort order. The deprecated fields
/// compare everything as signed, and so put `Åre` before `Aarhus`.
fn is_ordered(chunk: &ColumnChunkMetaData) -> bool {
    let is_number = matches!(
        chunk.column_type(),
        Physical::INT32 | Physical::INT64 | Physical::FLOAT | Physical::DOUBLE
    );
    (is_number && chunk.column_descr().sort_order().is_signed())
        || chunk.statistics().is_some_and(|statistics| !statistics.is_min_max_deprecated())
}

/// One row group's statistics, presented to DataFusion as a container for each of its `cases`.
struct GroupStatistics<'a> {
    table: &'a StructMembers,
    file: &'a ParquetFile,
    group: &'a RowGroupMetaData,
    cases: NanCases,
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
            == self.table.schema.field_with_name(&column.name).ok()?.data_type();
        is_same.then(|| converter.with_missing_null_counts_as_zero(false))
    }

    /// The least value of a column if `end` is 0, and the greatest if it is 1.
    fn end(&self, column: &Column, end: usize) -> Option<ArrayRef> {
        if let Some([root, member]) = self.table.paths.get(&column.name) {
            let value = float_range(chunk_at(self.group, &[root, member])?)?[end];
            let data_type = self.table.schema.field_with_name(&column.name).ok()?.data_type();
            return self
                .cases
                .spread(column, &cast(&Float64Array::from(vec![value]), data_type).ok()?);
        }
        chunk_at(self.group, &[&column.name]).filter(|chunk| is_ordered(chunk))?;
        let converter = self.converter(column)?;
        let value = if end == 0 {
            converter.row_group_mins([self.group])
        } else {
            converter.row_group_maxes([self.group])
        };
        self.cases.spread(column, &value.ok()?)
    }
}

impl PruningStatistics for GroupStatistics<'_> {
    fn num_containers(&self) -> usize {
        self.cases.count()
    }

    fn min_values(&self, column: &Column) -> Option<ArrayRef> {
        self.end(column, 0)
    }

    fn max_values(&self, column: &Column) -> Option<ArrayRef> {
        self.end(column, 1)
    }

    fn null_counts(&self, column: &Column) -> Option<ArrayRef> {
        let counts: ArrayRef =
            Arc::new(self.converter(column)?.row_group_null_counts([self.group]).ok()?);
        self.cases.spread(column, &counts)
    }

    fn row_counts(&self) -> Option<ArrayRef> {
        Some(Arc::new(UInt64Array::from_value(self.group.num_rows() as u64, self.num_containers())))
    }

    fn contained(&self, _: &Column, _: &HashSet<ScalarValue>) -> Option<BooleanArray> {
        None
    }
}

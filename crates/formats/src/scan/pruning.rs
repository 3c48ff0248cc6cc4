//! Pruning the parts of a file by a scan's filters.

use std::sync::{Arc, Mutex, PoisonError};

use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::pruning::PruningStatistics;
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_expr::{PhysicalExprRef, conjunction, split_conjunction};
use datafusion::physical_expr_common::physical_expr::{
    snapshot_generation, snapshot_physical_expr,
};
use datafusion::physical_optimizer::pruning::{PruningPredicate, PruningPredicateBuilder};

use super::bbox_filter::BboxFilter;

/// Decides which parts one partition may skip. It follows dynamic filters, which tighten as the
/// query runs.
pub(crate) struct Pruner {
    schema: SchemaRef,
    filter: PhysicalExprRef,
    predicates: Mutex<Option<Predicates>>,
}

/// The pruning predicates for one generation of the filters.
struct Predicates {
    generation: u64,
    bbox_filters: Vec<BboxFilter>,
    ranges: Option<PruningPredicate>,
    float_columns: Vec<String>,
}

impl Pruner {
    pub fn new(schema: SchemaRef, filters: Vec<PhysicalExprRef>) -> Self {
        Self { schema, filter: conjunction(filters), predicates: Mutex::default() }
    }

    /// Whether some row of a part of a file may pass the filters. `meets` says whether the part may
    /// intersect a [`BboxFilter`]. `statistics` gives the part's statistics, given the
    /// floating-point columns that are tested.
    pub fn may_match<S: PruningStatistics>(
        &self,
        meets: impl Fn(&BboxFilter) -> bool,
        statistics: impl FnOnce(&[String]) -> S,
    ) -> bool {
        let mut held = self.predicates.lock().unwrap_or_else(PoisonError::into_inner);
        let generation = snapshot_generation(&self.filter);
        held.take_if(|predicates| predicates.generation != generation);
        let predicates = held.get_or_insert_with(|| self.predicates(generation));
        let in_range = |ranges: &PruningPredicate| {
            ranges
                .prune(&statistics(&predicates.float_columns))
                .map_or(true, |cases| cases.contains(&true))
        };
        predicates.bbox_filters.iter().all(meets) && predicates.ranges.as_ref().is_none_or(in_range)
    }

    fn predicates(&self, generation: u64) -> Predicates {
        let schema = &self.schema;
        let filter = snapshot_physical_expr(Arc::clone(&self.filter))
            .unwrap_or_else(|_| Arc::clone(&self.filter));
        let bbox_filters = split_conjunction(&filter)
            .into_iter()
            .filter_map(|filter| BboxFilter::of(filter, schema))
            .collect();
        let columns = collect_columns(&filter).into_iter().map(|column| column.name().to_owned());
        let is_float = |name: &String| {
            schema.field_with_name(name).is_ok_and(|field| field.data_type().is_floating())
        };
        let float_columns = columns.filter(is_float).collect();
        let ranges = PruningPredicateBuilder::new()
            .with_file_schema(Arc::clone(schema))
            .try_build(filter)
            .ok();
        Predicates {
            generation,
            bbox_filters,
            ranges: ranges.filter(|ranges| !ranges.always_true()),
            float_columns,
        }
    }
}

//! What a scan's filters demand of the parts of a file.

use std::sync::{Arc, Mutex, PoisonError};

use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::pruning::PruningStatistics;
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_expr::{PhysicalExprRef, conjunction, split_conjunction};
use datafusion::physical_expr_common::physical_expr::{
    snapshot_generation, snapshot_physical_expr,
};
use datafusion::physical_optimizer::pruning::{PruningPredicate, PruningPredicateBuilder};

use super::window::Window;

/// Beyond this many floating-point columns in the filters, their statistics are not used.
const MAX_FLOAT_COLUMNS: usize = 4;

/// Prunes for one partition. Some filters tighten as the query runs, and it follows them.
pub(crate) struct Pruner {
    schema: SchemaRef,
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
    pub fn new(schema: SchemaRef, filters: Vec<PhysicalExprRef>) -> Self {
        Self { schema, filter: conjunction(filters), tests: Mutex::default() }
    }

    /// False only if no row of some part of a file can pass. `meets` says whether the part may
    /// reach a window. `statistics` describes it, given the floating-point columns that are tested.
    pub fn may_match<S: PruningStatistics>(
        &self,
        meets: impl Fn(&Window) -> bool,
        statistics: impl FnOnce(&[String]) -> S,
    ) -> bool {
        let mut held = self.tests.lock().unwrap_or_else(PoisonError::into_inner);
        let generation = snapshot_generation(&self.filter);
        held.take_if(|tests| tests.generation != generation);
        let tests = held.get_or_insert_with(|| self.tests(generation));
        let in_range = |ranges: &PruningPredicate| {
            ranges
                .prune(&statistics(&tests.float_columns))
                .map_or(true, |cases| cases.contains(&true))
        };
        tests.windows.iter().all(meets) && tests.ranges.as_ref().is_none_or(in_range)
    }

    fn tests(&self, generation: u64) -> Tests {
        let schema = &self.schema;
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

//! A dynamic filter that tells the probe side's scans the extent of the build side, so that they
//! can skip the rest.

use std::sync::Arc;

use craton_functions::PredicateUdf;
use craton_functions::condition::Relation;
use craton_geometry::{Bounds, Predicate, construct};
use craton_index::Metric;
use craton_types::{Edges, GeometryType};
use datafusion::arrow::array::BinaryViewArray;
use datafusion::arrow::datatypes::{DataType, Field};
use datafusion::common::{JoinSide, Result, ScalarValue};
use datafusion::physical_expr::ScalarFunctionExpr;
use datafusion::physical_expr::expressions::{DynamicFilterPhysicalExpr, Literal, lit};
use datafusion::physical_expr::utils::collect_columns;

use super::spec::{JoinSpec, PreservedRows};

/// A filter on the right input that is true until the left has been read. A scan may use it to
/// skip data, but need not.
pub(super) fn new(spec: &JoinSpec) -> Option<Arc<DynamicFilterPhysicalExpr>> {
    let needs_unmatched = matches!(
        spec.preserved_rows(JoinSide::Right),
        Some(PreservedRows::Unmatched | PreservedRows::All)
    );
    let has_bounded_radius = match &spec.relation {
        // Empty geometries are equal, and lie nowhere.
        Relation::Topological(predicate) => *predicate != Predicate::Equals,
        Relation::Within(metric, _) => {
            metric.is_planar() && spec.right.radius.as_ref().is_none_or(|it| it.is::<Literal>())
        }
        Relation::Spherical(_) | Relation::Nearest(..) => false,
    };
    let columns =
        spec.right.geometry.iter().flat_map(collect_columns).map(|column| Arc::new(column) as _);
    (has_bounded_radius && !needs_unmatched)
        .then(|| Arc::new(DynamicFilterPhysicalExpr::new(columns.collect(), lit(true))))
}

/// Narrows `filter` to the rows that come near enough to the left input to match.
pub(super) fn narrow(
    filter: &DynamicFilterPhysicalExpr,
    spec: &JoinSpec,
    left: Bounds,
) -> Result<()> {
    let constant = spec.right.radius.as_ref().and_then(|radius| radius.downcast_ref::<Literal>());
    let radius = match constant.map(|radius| radius.value().cast_to(&DataType::Float64)) {
        None => 0.0,
        Some(Ok(ScalarValue::Float64(Some(radius)))) => radius,
        Some(_) => return Ok(()),
    };
    let Bounds { min, max } = left.widened(Metric::Planar.search_radius(radius));
    if radius.is_nan() || !min.iter().chain(&max).all(|at| at.is_finite()) {
        return Ok(());
    }
    let query_box = GeometryType::default()
        .wrap(BinaryViewArray::from_iter_values([construct::rectangle(min, max).0]));
    let args = [lit(ScalarValue::try_from_array(&query_box, 0)?)]
        .into_iter()
        .chain(spec.right.geometry.clone());
    let meets = Arc::new(
        PredicateUdf::new(Predicate::Intersects, Edges::Planar, spec.right.geometry.len() == 2)
            .into(),
    );
    let result = Arc::new(Field::new("", DataType::Boolean, true));
    filter.update(Arc::new(ScalarFunctionExpr::new(
        "st_intersects",
        meets,
        args.collect(),
        result,
        Arc::default(),
    )))
}

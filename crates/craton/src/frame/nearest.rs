//! Joining each row to its nearest rows of another frame.

use std::sync::Arc;

use craton_functions::{Crs, Edges};
use datafusion::arrow::datatypes::DataType;
use datafusion::common::{JoinType, Result, plan_datafusion_err, plan_err};
use datafusion::execution::FunctionRegistry;
use datafusion::functions_window::expr_fn::row_number;
use datafusion::logical_expr::{
    Expr, ExprFunctionExt, LogicalPlanBuilder, ScalarUDF, cast, ident, lit, when,
};

use super::join::{LEFT, RIGHT, column, joined_columns};
use super::{Distance, Frame, How, name_taken};

/// Columns of the plan's own, which the result lacks.
const ROW: &str = "__nearest_row";
const DISTANCE: &str = "__nearest_distance";
const RANK: &str = "__nearest_rank";

/// The terms of [`Frame::nearest`].
#[derive(Debug, Clone)]
pub struct Nearest {
    /// How many neighbours each row gets, if there are so many.
    pub k: usize,
    /// Whether a row without neighbours is left out, as by [`How::Inner`], or kept, as by [`How::Left`].
    pub how: How,
    /// How far away a neighbour may be. A bare number is in the units of the distance column.
    pub max_distance: Option<Distance>,
    /// The name of the column that says how far away each is: in metres on longitude and latitude,
    /// and otherwise in the units of the CRS.
    pub distance_column: Option<String>,
    /// The name of the column that numbers a row's neighbours from 1. For `k` above 1 it costs a sort.
    pub rank_column: Option<String>,
    /// As in [`SpatialJoin`](super::SpatialJoin).
    pub suffixes: [String; 2],
}

impl Nearest {
    /// The `k` nearest at any distance, with the columns `distance` and `rank`.
    pub fn new(k: usize) -> Self {
        Self {
            k,
            how: How::Inner,
            max_distance: None,
            distance_column: Some("distance".to_owned()),
            rank_column: Some("rank".to_owned()),
            suffixes: [LEFT, RIGHT].map(str::to_owned),
        }
    }
}

impl Frame {
    /// Pairs each row with the nearest rows of `right`, as `ST_KNN` does, in no fixed order.
    /// The result has this frame's geometry.
    pub async fn nearest(&self, right: &Self, terms: Nearest) -> crate::Result<Self> {
        let (geometries, both) = self.geometries_with(right)?;
        let chosen_geometry = Some(geometries[0].clone());
        let is_degrees =
            both.edges == Edges::Planar && both.crs.as_ref().is_some_and(Crs::is_geographic);
        let function = |name| self.session.datafusion().udf(name);
        let planner = NearestPlanner {
            terms,
            geometries,
            knn: function("st_knn")?,
            measure: function(if is_degrees { "st_distancespheroid" } else { "st_distance" })?,
            dwithin: function("st_dwithin")?,
        };
        let joined = self.build([self, right], move |[left, right]| planner.plan(left, right));
        Ok(Self { chosen_geometry, ..joined.await? })
    }
}

struct NearestPlanner {
    terms: Nearest,
    geometries: [String; 2],
    knn: Arc<ScalarUDF>,
    measure: Arc<ScalarUDF>,
    dwithin: Arc<ScalarUDF>,
}

impl NearestPlanner {
    fn plan(
        &self,
        mut left: LogicalPlanBuilder,
        right: LogicalPlanBuilder,
    ) -> Result<LogicalPlanBuilder> {
        let Nearest { k, how, max_distance, distance_column, rank_column, suffixes } = &self.terms;
        let join_type = match how {
            How::Inner => JoinType::Inner,
            How::Left => JoinType::Left,
            _ => return plan_err!("a join to the nearest rows is inner or left"),
        };
        let k = i64::try_from(*k).ok().filter(|k| *k > 0);
        let k = k.ok_or_else(|| plan_datafusion_err!("k must be at least 1"))?;
        left = left.alias(LEFT)?;
        if k > 1 {
            left = left.window([row_number().alias(ROW)])?;
        }
        let condition = self.call(&self.knn, Some(lit(k)));
        let mut joined = left.join_on(right.alias(RIGHT)?.build()?, join_type, [condition])?;
        let left_out = [Vec::new(), vec![self.geometries[1].clone()]];
        let columns = joined_columns(joined.schema(), &left_out, suffixes, &self.geometries[0])?;

        let all = joined.schema().columns().into_iter().map(Expr::from);
        joined = joined.project(all.chain([self.call(&self.measure, None).alias(DISTANCE)]))?;
        let mut rank = lit(1_i64);
        if k > 1 {
            let window = ranking(&joined, &self.geometries[1])?;
            (joined, rank) = (joined.window([window])?, cast(ident(RANK), DataType::Int64));
        }
        let is_neighbour = match max_distance.clone() {
            None => ident(DISTANCE).is_not_null(),
            Some(Distance::Number(limit)) => ident(DISTANCE).lt_eq(lit(limit)),
            Some(Distance::WithUnit(limit)) => self.call(&self.dwithin, Some(lit(limit))),
        };
        // A left join keeps the first pair of a row whose neighbours are all too far, and blanks it.
        joined = match (max_distance, how) {
            (None, _) => joined,
            (_, How::Inner) => joined.filter(is_neighbour.clone())?,
            _ => joined.filter(is_neighbour.clone().or(rank.clone().eq(lit(1_i64))))?,
        };
        let blanked = |value: Expr| match how {
            How::Left => when(is_neighbour.clone(), value).end(),
            _ => Ok(value),
        };

        let mut output = Vec::new();
        for (name, source) in &columns {
            let is_right = source.relation.as_ref().is_some_and(|side| side.table() == RIGHT);
            let value = Expr::from(source.clone());
            output.push(
                if is_right && max_distance.is_some() { blanked(value)? } else { value }
                    .alias(name),
            );
        }
        for (name, value) in [(distance_column, ident(DISTANCE)), (rank_column, rank)] {
            let Some(name) = name else { continue };
            if columns.iter().any(|(taken, _)| taken == name) {
                return Err(name_taken(name));
            }
            output.push(blanked(value)?.alias(name));
        }
        joined.project(output)
    }

    /// A call on the two geometries.
    fn call(&self, function: &ScalarUDF, third: Option<Expr>) -> Expr {
        let operands = [column(LEFT, &self.geometries[0]), column(RIGHT, &self.geometries[1])];
        function.call(operands.into_iter().chain(third).collect())
    }
}

/// Numbers each row's neighbours. Those that are equally near go by what they hold, so that every
/// run gives the same.
fn ranking(joined: &LogicalPlanBuilder, right_geometry: &str) -> Result<Expr> {
    let contents = (joined.schema().iter())
        .filter(|(table, field)| {
            table.is_some_and(|table| table.table() == RIGHT) && !field.data_type().is_nested()
        })
        .map(Expr::from);
    let shape = craton_functions::expr::as_binary(column(RIGHT, right_geometry));
    let keys = [ident(DISTANCE)].into_iter().chain(contents).chain([shape]);
    let order = keys.map(|key| key.sort(true, false)).collect();
    Ok(row_number().partition_by(vec![ident(ROW)]).order_by(order).build()?.alias(RANK))
}

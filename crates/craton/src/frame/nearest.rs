//! Joining each row to its nearest rows of another frame.

use craton_query::NearestMeasure;
use datafusion::common::{Column, JoinType, Result, plan_datafusion_err, plan_err};
use datafusion::execution::FunctionRegistry;
use datafusion::logical_expr::{Expr, LogicalPlanBuilder, lit, when};

use super::join::{LEFT, RIGHT, column, joined_columns};
use super::{Distance, Frame, How, columns_of, name_taken};
use crate::distance::check_bare_distance;

/// The options of [`Frame::nearest`].
#[derive(Debug, Clone)]
pub struct Nearest {
    /// How many neighbours each row gets, if there are so many.
    pub k: usize,
    /// Whether a row without neighbours is left out, as by [`How::Inner`], or kept, as by [`How::Left`].
    pub how: How,
    /// How far away a neighbour may be. A bare number is in the units of the distance column, and is
    /// refused on longitude and latitude.
    pub max_distance: Option<Distance>,
    /// The name of the column that says how far away each is: in metres on longitude and latitude,
    /// and otherwise in the units of the CRS.
    pub distance_column: Option<String>,
    /// The name of the column that numbers a row's neighbours from 1.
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
        let (geometries, geometry_type) = self.geometries_with(right)?;
        let call = |function, third| -> Result<Expr> {
            let operands = vec![column(LEFT, &geometries[0]), column(RIGHT, &geometries[1]), third];
            Ok(self.session.datafusion().udf(function)?.call(operands))
        };
        let k = i64::try_from(terms.k).ok().filter(|k| *k > 0);
        let condition =
            call("st_knn", lit(k.ok_or_else(|| plan_datafusion_err!("k must be at least 1"))?))?;
        let distance = NearestMeasure::Distance.new_column_name();
        let rank = NearestMeasure::Rank.new_column_name();
        let is_within_radius = match &terms.max_distance {
            None => None,
            Some(Distance::Number(limit)) => {
                check_bare_distance(*limit, &geometry_type)?;
                Some(column(RIGHT, &distance).lt_eq(lit(*limit)))
            }
            Some(Distance::WithUnit(limit)) => Some(call("st_dwithin", lit(limit))?),
        };
        let chosen_geometry = Some(geometries[0].clone());
        let planner =
            NearestPlanner { terms, geometries, condition, is_within_radius, distance, rank };
        let joined = self.build([self, right], move |[left, right]| planner.plan(left, right));
        Ok(Self { chosen_geometry, ..joined.await? })
    }
}

struct NearestPlanner {
    terms: Nearest,
    geometries: [String; 2],
    condition: Expr,
    is_within_radius: Option<Expr>,
    /// The names of the placeholders that the join fills in.
    distance: String,
    rank: String,
}

impl NearestPlanner {
    fn plan(
        &self,
        left: LogicalPlanBuilder,
        right: LogicalPlanBuilder,
    ) -> Result<LogicalPlanBuilder> {
        let Nearest { how, distance_column, rank_column, suffixes, .. } = &self.terms;
        let join_type = match how {
            How::Inner => JoinType::Inner,
            How::Left => JoinType::Left,
            _ => return plan_err!("a join to the nearest rows is inner or left"),
        };
        let placeholders = [
            NearestMeasure::Distance.placeholder().alias(&self.distance),
            NearestMeasure::Rank.placeholder().alias(&self.rank),
        ];
        let own = columns_of(right.schema()).map(|(_, column)| column);
        let own: Vec<_> = own.chain(placeholders).collect();
        let right = right.project(own)?.alias(RIGHT)?.build()?;
        let mut joined = left.alias(LEFT)?.join_on(right, join_type, [self.condition.clone()])?;

        let hidden = [&self.geometries[1], &self.distance, &self.rank].map(String::clone);
        let left_out = [Vec::new(), hidden.into()];
        let mut columns =
            joined_columns(joined.schema(), &left_out, suffixes, &self.geometries[0])?;
        for (name, placeholder) in [(distance_column, &self.distance), (rank_column, &self.rank)] {
            let Some(name) = name else { continue };
            if columns.iter().any(|(taken, _)| taken == name) {
                return Err(name_taken(name));
            }
            columns.push((name.clone(), Column::new(Some(RIGHT), placeholder)));
        }

        // A left join keeps the first pair of a row whose neighbours are all too far, and blanks it.
        let blanks_unless = if *how == How::Left { self.is_within_radius.as_ref() } else { None };
        if let Some(is_within_radius) = self.is_within_radius.clone() {
            let is_first = column(RIGHT, &self.rank).gt(lit(1_i64)).is_not_true();
            joined = joined.filter(if *how == How::Left {
                is_within_radius.or(is_first)
            } else {
                is_within_radius
            })?;
        }
        let output = |(name, source): (String, Column)| {
            let is_right = source.relation.as_ref().is_some_and(|side| side.table() == RIGHT);
            Ok(match blanks_unless {
                Some(is_within_radius) if is_right => {
                    when(is_within_radius.clone(), source.into()).end()?.alias(name)
                }
                _ => Expr::from(source).alias(name),
            })
        };
        joined.project(columns.into_iter().map(output).collect::<Result<Vec<_>>>()?)
    }
}

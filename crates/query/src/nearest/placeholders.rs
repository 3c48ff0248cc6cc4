//! Columns that a nearest-neighbour join fills in.
//!
//! The search knows each neighbour's distance and rank. To compute them afterwards would mean
//! measuring again and sorting. So the select list of the neighbours' table may end with
//! placeholders, and the join outputs its own values for them. A placeholder is recognized by the
//! type of the function that defines it, never by its name.

use datafusion::arrow::datatypes::DataType;
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::{
    ColumnarValue, Expr, LogicalPlan, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
    Volatility,
};

use crate::plans::unique_number;

/// What a nearest-neighbour join can report of each neighbour.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum NearestMeasure {
    /// A `DOUBLE`: the distance by which the neighbour was chosen.
    Distance,
    /// A `BIGINT`: 1 for a row's nearest neighbour, 2 for the next, and so on.
    Rank,
}

impl NearestMeasure {
    /// A new name for the column of this measure's placeholder.
    pub fn new_column_name(self) -> String {
        format!("__{}_{}", self.name(), unique_number())
    }

    /// The expression that defines a placeholder for this measure.
    pub fn placeholder(self) -> Expr {
        let signature = Signature::nullary(Volatility::Immutable);
        ScalarUDF::from(Placeholder { measure: self, signature }).call(Vec::new())
    }

    /// The positions of the placeholders for distance and rank among the columns of `neighbours`.
    pub(super) fn positions_in(neighbours: &LogicalPlan) -> [Option<usize>; 2] {
        [Self::Distance, Self::Rank].map(|measure| measure.position_in(neighbours))
    }

    fn position_in(self, neighbours: &LogicalPlan) -> Option<usize> {
        let is_placeholder = |expr: &Expr| {
            let Expr::Alias(aliased) = expr else { return false };
            let Expr::ScalarFunction(call) = &*aliased.expr else { return false };
            call.func.inner().downcast_ref::<Placeholder>().is_some_and(|it| it.measure == self)
        };
        match neighbours {
            LogicalPlan::SubqueryAlias(aliased) => self.position_in(&aliased.input),
            LogicalPlan::Projection(projection) => projection.expr.iter().position(is_placeholder),
            _ => None,
        }
    }

    fn name(self) -> &'static str {
        match self {
            Self::Distance => "nearest_distance",
            Self::Rank => "nearest_rank",
        }
    }

    fn zero(self) -> ScalarValue {
        match self {
            Self::Distance => 0.0_f64.into(),
            Self::Rank => 0_i64.into(),
        }
    }
}

/// The optimizer folds a call to zero. By then the join's condition refers to the call's column.
#[derive(Debug, PartialEq, Eq, Hash)]
struct Placeholder {
    measure: NearestMeasure,
    signature: Signature,
}

impl ScalarUDFImpl for Placeholder {
    fn name(&self) -> &str {
        self.measure.name()
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(self.measure.zero().data_type())
    }

    fn invoke_with_args(&self, _: ScalarFunctionArgs) -> Result<ColumnarValue> {
        Ok(ColumnarValue::Scalar(self.measure.zero()))
    }
}

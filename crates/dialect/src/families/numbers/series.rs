//! The bounds of `generate_series` and `range`, which DataFusion takes only as 64-bit integers.

use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::catalog::{TableFunction, TableFunctionArgs, TableFunctionImpl, TableProvider};
use datafusion::common::{Result, ScalarValue, not_impl_err};
use datafusion::logical_expr::{Expr, lit};

use super::casts::convert;
use super::exact::{Exact, map_exact};

/// Makes `function` take whole numbers of any type, if it is one of the two.
pub(super) fn correct(function: &mut Arc<TableFunction>) {
    if matches!(function.name(), "generate_series" | "range") {
        let series = Arc::new(Series(Arc::clone(function)));
        *function = Arc::new(TableFunction::new(function.name().to_owned(), series));
    }
}

#[derive(Debug)]
struct Series(Arc<TableFunction>);

impl Series {
    fn widen(&self, bound: &Expr) -> Result<Expr> {
        let Some(number) = bound.as_literal().filter(|value| value.data_type().is_numeric()) else {
            return Ok(bound.clone());
        };
        let given = number.to_array()?;
        let whole = convert(&given, &DataType::Int64)?;
        let exact = |array| map_exact::<_, Option<Vec<Exact>>>(array, |_, x| Some(x));
        if exact(&given)?.zip(exact(&whole)?).is_some_and(|(a, b)| !a[0].equals(b[0])) {
            return not_impl_err!(
                "{} with the fraction {number}\n\
                 help: count in whole numbers and scale them, as in SELECT n * 0.25 FROM generate_series(0, 4) n(n)",
                self.0.name()
            );
        }
        Ok(lit(ScalarValue::try_from_array(&whole, 0)?))
    }
}

impl TableFunctionImpl for Series {
    fn call_with_args(&self, args: TableFunctionArgs) -> Result<Arc<dyn TableProvider>> {
        let bounds =
            args.exprs().iter().map(|bound| self.widen(bound)).collect::<Result<Vec<_>>>()?;
        self.0.create_table_provider_with_args(TableFunctionArgs::new(&bounds, args.session()))
    }
}

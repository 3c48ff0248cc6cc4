//! `(start, end) OVERLAPS (start, end)`, where either end may be a length.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, BooleanArray};
use datafusion::arrow::datatypes::DataType;
use datafusion::common::{Result, plan_err};
use datafusion::logical_expr::{BinaryExpr, Expr, Operator};

use super::kernel::{Call, Kernel};
use super::moment::Kind;
use super::operands::{Operand, Planner, Purpose};

pub(super) static OVERLAPS: Kernel = Kernel::new("overlaps", |_| Some(DataType::Boolean), overlaps);

impl Planner<'_> {
    pub fn overlaps(&self, mut bounds: [Expr; 4]) -> Result<Expr> {
        for end in [1, 3] {
            if self.operand(&bounds[end]) == Operand::Temporal(Kind::Interval) {
                let start = bounds[end - 1].clone();
                let length = bounds[end].clone();
                bounds[end] =
                    self.arithmetic(BinaryExpr::new(start.into(), Operator::Plus, length.into()))?;
            }
        }
        self.unify(bounds.iter_mut().collect(), Purpose::Comparison)?;
        if bounds.iter().any(|it| self.operand(it).kind().is_none_or(|kind| kind == Kind::Interval))
        {
            return plan_err!("OVERLAPS takes dates, times or timestamps");
        }
        Ok(OVERLAPS.call(bounds))
    }
}

fn overlaps(call: &Call) -> Result<ArrayRef> {
    let periods = |first: usize| -> Result<Vec<_>> {
        let starts = call.ticks(first)?.0;
        let ends = call.ticks(first + 1)?.0;
        Ok(starts.iter().zip(&ends).map(period).collect())
    };
    let pairs = periods(0)?.into_iter().zip(periods(2)?);
    let answers = pairs.map(|(first, second)| {
        let first = first?;
        let second = second?;
        let earlier = first.min(second);
        let later = first.max(second);
        let is_known = earlier.1.is_some() && later.1.is_some();
        let starts_within = later.0 != earlier.0 && later.0 < earlier.1?;
        if starts_within { Some(true) } else { is_known.then_some(later.0 == earlier.0) }
    });
    Ok(Arc::new(answers.collect::<BooleanArray>()))
}

/// The earlier bound and the later. If only one is known, it comes first.
fn period(bounds: (Option<i64>, Option<i64>)) -> Option<(i64, Option<i64>)> {
    match bounds {
        (Some(first), Some(second)) => Some((first.min(second), Some(first.max(second)))),
        (first, second) => Some((first.or(second)?, None)),
    }
}

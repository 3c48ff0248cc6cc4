//! DataFusion's aggregates of numbers, with other accumulators where its own lose the answer.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, FieldRef, Float32Type, Float64Type};
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::utils::AggregateOrderSensitivity;
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, Documentation, GroupsAccumulator, ReversedUDAF,
    SetMonotonicity, Signature, StatisticsArgs,
};

use super::extremes::Extremes;
use super::moments::{self, ByGroup, Moments, Overall, Statistic};
use super::percentile::Percentile;
use super::sliding::Sliding;
use super::sum::{self, GroupSums, Sum};

/// Wraps `function` if it is one of those that need it, and adds the names that SQL has for it.
pub(super) fn correct(function: &mut Arc<AggregateUDF>) {
    let inner = match function.name() {
        "var" => AggregateUDF::clone(function).with_aliases(["variance"]),
        // A worker finds `count` by its name, and must not take its window for sorted either.
        "count" | "min" | "max" | "percentile_cont" => AggregateUDF::clone(function),
        name if Statistic::named(name).is_some() => AggregateUDF::clone(function),
        "bool_and" => {
            *function = Arc::new(AggregateUDF::clone(function).with_aliases(["every"]));
            return;
        }
        _ => return,
    };
    *function = Arc::new(CorrectedAggregate { inner, allows_top_k: true }.into());
}

/// A `min`, `max` or `count` about whose order DataFusion assumes nothing. DataFusion then neither
/// fuses it with `ORDER BY ... LIMIT`, which would misplace NaN, nor drops a sort above its window.
pub(super) fn unordered(function: &AggregateUDF) -> Arc<AggregateUDF> {
    Arc::new(CorrectedAggregate { inner: function.clone(), allows_top_k: false }.into())
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct CorrectedAggregate {
    inner: AggregateUDF,
    allows_top_k: bool,
}

/// The accumulator that replaces DataFusion's.
enum Method {
    ExactSum,
    /// Moments for a sliding frame, and otherwise DataFusion's, which only adds.
    FloatSum(Statistic),
    Moments(Statistic),
    Percentile,
    Extreme {
        is_max: bool,
    },
    Unchanged,
}

impl CorrectedAggregate {
    fn method(&self, args: &[FieldRef], result: &DataType, is_distinct: bool) -> Method {
        let are_doubles = args.iter().all(|arg| *arg.data_type() == DataType::Float64);
        match (self.name(), Statistic::named(self.name())) {
            ("sum", _) if matches!(result, DataType::Int64 | DataType::Decimal128(..)) => {
                Method::ExactSum
            }
            (name @ ("min" | "max"), _) => Method::Extreme { is_max: name == "max" },
            ("count", _) => Method::Unchanged,
            _ if is_distinct || !are_doubles => Method::Unchanged,
            ("sum" | "avg", Some(statistic)) => Method::FloatSum(statistic),
            (_, Some(statistic)) => Method::Moments(statistic),
            (_, None) => Method::Percentile,
        }
    }

    fn method_for(&self, args: &AccumulatorArgs) -> Method {
        self.method(args.expr_fields, args.return_type(), args.is_distinct)
    }
}

impl AggregateUDFImpl for CorrectedAggregate {
    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        Ok(match self.inner.return_type(types)? {
            DataType::UInt64 if self.name() == "sum" => DataType::Int64,
            other => other,
        })
    }

    fn state_fields(&self, args: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        match self.method(args.input_fields, args.return_type(), args.is_distinct) {
            Method::ExactSum => Ok(vec![sum::state_field(args.name, args.is_distinct)]),
            Method::Moments(_) => Ok(moments::state_fields(args.name)),
            _ => self.inner.state_fields(args),
        }
    }

    fn accumulator(&self, args: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        Ok(match self.method_for(&args) {
            Method::ExactSum => Box::new(Sum::new(args.return_type(), args.is_distinct)),
            Method::Moments(statistic) => Box::new(Overall(statistic, Moments::default())),
            Method::Percentile => {
                Box::new(Percentile::new(self.inner.accumulator(args.clone())?, &args)?)
            }
            _ => self.inner.accumulator(args)?,
        })
    }

    fn create_sliding_accumulator(&self, args: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        match self.method_for(&args) {
            Method::ExactSum | Method::Percentile => self.accumulator(args),
            Method::FloatSum(statistic) | Method::Moments(statistic) => {
                Ok(Box::new(Sliding::new(statistic)))
            }
            _ => self.inner.create_sliding_accumulator(args),
        }
    }

    fn groups_accumulator_supported(&self, args: AccumulatorArgs) -> bool {
        matches!(self.method_for(&args), Method::Moments(_))
            || self.inner.groups_accumulator_supported(args)
    }

    fn create_groups_accumulator(
        &self,
        args: AccumulatorArgs,
    ) -> Result<Box<dyn GroupsAccumulator>> {
        Ok(match (self.method_for(&args), args.return_type()) {
            (Method::ExactSum, result) => Box::new(GroupSums::new(result)),
            (Method::Moments(statistic), _) => Box::new(ByGroup(statistic, Vec::new())),
            (Method::Percentile, _) => Box::new(Percentile::new(
                self.inner.create_groups_accumulator(args.clone())?,
                &args,
            )?),
            (Method::Extreme { is_max }, DataType::Float64) => {
                Box::new(Extremes::<Float64Type>::new(is_max))
            }
            (Method::Extreme { is_max }, DataType::Float32) => {
                Box::new(Extremes::<Float32Type>::new(is_max))
            }
            _ => self.inner.create_groups_accumulator(args)?,
        })
    }

    fn value_from_stats(&self, args: &StatisticsArgs) -> Option<ScalarValue> {
        if self.name() == "sum" { None } else { self.inner.value_from_stats(args) }
    }

    fn name(&self) -> &str {
        self.inner.name()
    }

    fn aliases(&self) -> &[String] {
        self.inner.aliases()
    }

    fn signature(&self) -> &Signature {
        self.inner.signature()
    }

    fn coerce_types(&self, types: &[DataType]) -> Result<Vec<DataType>> {
        self.inner.coerce_types(types)
    }

    fn order_sensitivity(&self) -> AggregateOrderSensitivity {
        // Otherwise the keys of an ORDER BY would be passed as further arguments.
        if Statistic::named(self.name()).is_some() {
            return AggregateOrderSensitivity::Insensitive;
        }
        self.inner.order_sensitivity()
    }

    fn reverse_expr(&self) -> ReversedUDAF {
        self.inner.reverse_udf()
    }

    fn is_descending(&self) -> Option<bool> {
        if self.allows_top_k { self.inner.is_descending() } else { None }
    }

    /// DataFusion would assume that a window's values are sorted, ignoring NULLs and partitions.
    fn set_monotonicity(&self, _: &DataType) -> SetMonotonicity {
        SetMonotonicity::NotMonotonic
    }

    fn is_nullable(&self) -> bool {
        self.inner.is_nullable()
    }

    fn default_value(&self, data_type: &DataType) -> Result<ScalarValue> {
        self.inner.default_value(data_type)
    }

    fn supports_within_group_clause(&self) -> bool {
        self.inner.supports_within_group_clause()
    }

    fn documentation(&self) -> Option<&Documentation> {
        self.inner.documentation()
    }
}

//! The functions that expressions of time are planned into.
//!
//! A kernel does no coercion: the planner gives it operands of the types that it expects, and the
//! session's zone as a constant, so that a cluster's workers need no settings.

use std::collections::HashMap;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use datafusion::arrow::array::{
    ArrayRef, ArrowPrimitiveType, AsArray, Int64Array, PrimitiveArray, StringViewArray,
    UInt64Array, new_null_array,
};
use datafusion::arrow::compute::{CastOptions, cast_with_options, interleave, take, try_binary};
use datafusion::arrow::datatypes::{
    DataType, Field, FieldRef, Int64Type, IntervalMonthDayNanoType,
};
use datafusion::arrow::error::ArrowError;
use datafusion::common::{Result, ScalarValue, exec_datafusion_err, plan_datafusion_err};
use datafusion::error::DataFusionError;
use datafusion::logical_expr::preimage::PreimageResult;
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::logical_expr::{
    ColumnarValue, Expr, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
    Volatility,
};

use super::interval;
use super::moment::{Kind, Unit};
use super::zone::Zone;

pub(super) type Intervals = PrimitiveArray<IntervalMonthDayNanoType>;

/// Given a call and the type of its first argument, the range of that argument which gives a
/// certain result.
type Preimage = fn(&Call, &DataType, &ScalarValue) -> Option<[ScalarValue; 2]>;

/// A function of whole arrays, which is NULL wherever an operand is.
#[derive(Debug)]
pub(super) struct Kernel {
    pub name: &'static str,
    pub returns: fn(&[DataType]) -> Option<DataType>,
    /// The indices of the arguments, such as a unit or a zone, that `run` reads as constant text.
    /// If one is a column, `run` is called for each of its distinct values.
    pub options: &'static [usize],
    /// Whether the second argument is the name of a type, which `returns` then gets in its place. A
    /// NULL of that type would not do: DataFusion takes literals that differ only in zone as equal.
    pub has_target: bool,
    /// It may give a date, a time or a timestamp as integer ticks.
    pub run: fn(&Call) -> Result<ArrayRef>,
    pub preimage: Option<Preimage>,
}

impl Kernel {
    pub const fn new(
        name: &'static str,
        returns: fn(&[DataType]) -> Option<DataType>,
        run: fn(&Call) -> Result<ArrayRef>,
    ) -> Self {
        Self { name, returns, options: &[], has_target: false, run, preimage: None }
    }

    pub const fn with_options(self, options: &'static [usize]) -> Self {
        Self { options, ..self }
    }

    pub const fn with_target(self) -> Self {
        Self { has_target: true, ..self }
    }

    pub const fn with_preimage(self, preimage: Preimage) -> Self {
        Self { preimage: Some(preimage), ..self }
    }

    pub fn function(&'static self) -> ScalarUDF {
        Function { kernel: self, signature: Signature::variadic_any(Volatility::Immutable) }.into()
    }

    pub fn call(&'static self, args: impl IntoIterator<Item = Expr>) -> Expr {
        self.function().call(args.into_iter().collect())
    }

    /// The result for constant arguments.
    pub fn evaluate(&self, args: Vec<ScalarValue>) -> Result<ScalarValue> {
        let values = self.apply(args.into_iter().map(ColumnarValue::Scalar).collect(), 1)?;
        ScalarValue::try_from_array(&values, 0)
    }

    pub fn apply(&self, args: Vec<ColumnarValue>, rows: usize) -> Result<ArrayRef> {
        let types: Vec<_> = args.iter().map(ColumnarValue::data_type).collect();
        let second = match args.get(1) {
            Some(ColumnarValue::Scalar(value)) => Some(value),
            _ => None,
        };
        let result = self.result_type(types, second)?;
        self.invoke(&Call { args, rows, result })
    }

    fn result_type(
        &self,
        mut types: Vec<DataType>,
        second: Option<&ScalarValue>,
    ) -> Result<DataType> {
        if self.has_target {
            types.truncate(1);
            types.extend(second.and_then(|name| name.try_as_str()??.parse().ok()));
        }
        (self.returns)(&types)
            .ok_or_else(|| plan_datafusion_err!("{} does not take these arguments", self.name))
    }

    fn invoke(&self, call: &Call) -> Result<ArrayRef> {
        for &argument in self.options {
            match call.arg(argument)? {
                ColumnarValue::Array(_) => return self.invoke_for_each_option(call, argument),
                ColumnarValue::Scalar(option) if option.is_null() => {
                    return Ok(new_null_array(&call.result, call.rows));
                }
                ColumnarValue::Scalar(_) => {}
            }
        }
        from_ticks(&(self.run)(call)?, &call.result)
    }

    fn invoke_for_each_option(&self, call: &Call, argument: usize) -> Result<ArrayRef> {
        let options = call.texts(argument)?;
        let mut groups: HashMap<Option<&str>, Vec<u64>> = HashMap::new();
        for (row, option) in options.iter().enumerate() {
            groups.entry(option).or_default().push(row as u64);
        }
        let mut results = vec![new_null_array(&call.result, 0)];
        let mut sources = vec![(0, 0); call.rows];
        for (option, rows) in groups {
            for (position, row) in rows.iter().enumerate() {
                sources[*row as usize] = (results.len(), position);
            }
            let rows = UInt64Array::from(rows);
            let narrow = |arg: &ColumnarValue| match arg {
                ColumnarValue::Array(array) => take(array, &rows, None).map(ColumnarValue::Array),
                constant => Ok(constant.clone()),
            };
            let mut args = call.args.iter().map(narrow).collect::<Result<Vec<_>, _>>()?;
            args[argument] = ColumnarValue::Scalar(option.into());
            results.push(self.invoke(&Call {
                args,
                rows: rows.len(),
                result: call.result.clone(),
            })?);
        }
        Ok(interleave(&results.iter().map(AsRef::as_ref).collect::<Vec<_>>(), &sources)?)
    }
}

/// The arguments of one call of a kernel.
pub(super) struct Call {
    args: Vec<ColumnarValue>,
    pub rows: usize,
    pub result: DataType,
}

impl Call {
    fn arg(&self, argument: usize) -> Result<&ColumnarValue> {
        self.args.get(argument).ok_or_else(|| exec_datafusion_err!("an argument is missing"))
    }

    pub fn data_type(&self, argument: usize) -> Result<DataType> {
        Ok(self.arg(argument)?.data_type())
    }

    pub fn kind(&self, argument: usize) -> Result<Kind> {
        Kind::of(&self.data_type(argument)?)
            .ok_or_else(|| exec_datafusion_err!("expected a date, a time or an interval"))
    }

    pub fn array(&self, argument: usize, data_type: &DataType) -> Result<ArrayRef> {
        exact_cast(&self.arg(argument)?.to_array(self.rows)?, data_type)
    }

    pub fn values<T: ArrowPrimitiveType>(&self, argument: usize) -> Result<PrimitiveArray<T>> {
        self.values_as(argument, &T::DATA_TYPE)
    }

    pub fn values_as<T: ArrowPrimitiveType>(
        &self,
        argument: usize,
        data_type: &DataType,
    ) -> Result<PrimitiveArray<T>> {
        Ok(self.array(argument, data_type)?.as_primitive().clone())
    }

    pub fn texts(&self, argument: usize) -> Result<StringViewArray> {
        Ok(self.array(argument, &DataType::Utf8View)?.as_string_view().clone())
    }

    pub fn ticks(&self, argument: usize) -> Result<(Int64Array, Unit)> {
        Ok((self.values(argument)?, Unit::of(&self.data_type(argument)?)))
    }

    /// An interval, a duration or a time of day, as an interval.
    pub fn intervals(&self, argument: usize) -> Result<Intervals> {
        let is_time = self.kind(argument)? == Kind::Time;
        if !is_time && !matches!(self.data_type(argument)?, DataType::Duration(_)) {
            return self.values(argument);
        }
        let (ticks, unit) = self.ticks(argument)?;
        let per_day = if is_time { i64::MAX } else { Unit::Day.nanos() / unit.nanos() };
        map(&ticks, Kind::Interval, |ticks| {
            let nanos = (ticks % per_day).checked_mul(unit.nanos())?;
            Some(interval::Interval::new(0, i32::try_from(ticks / per_day).ok()?, nanos))
        })
    }

    pub fn option(&self, argument: usize) -> Result<&str> {
        let text = match self.arg(argument)? {
            ColumnarValue::Scalar(value) => value.try_as_str().flatten(),
            ColumnarValue::Array(_) => None,
        };
        text.ok_or_else(|| exec_datafusion_err!("expected constant text"))
    }

    /// The session's zone, which is the last argument.
    pub fn session_zone(&self) -> Result<Zone> {
        Zone::of_label(self.option(self.args.len().saturating_sub(1))?)
    }

    /// The zone in which an argument is read: the session's for an instant, and otherwise none.
    pub fn zone_of(&self, argument: usize) -> Result<Zone> {
        if self.kind(argument)? == Kind::Instant { self.session_zone() } else { Ok(Zone::UTC) }
    }
}

fn exact_cast(array: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    Ok(cast_with_options(array, to, &CastOptions { safe: false, ..Default::default() })?)
}

/// Gives integer ticks their type. Any other array is cast to it.
pub(super) fn from_ticks(ticks: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    if matches!(to, DataType::Time32(_)) {
        return exact_cast(&exact_cast(ticks, &DataType::Int32)?, to);
    }
    exact_cast(ticks, to)
}

/// The argument that names the type of a kernel's result.
pub(super) fn target(data_type: &DataType) -> ScalarValue {
    data_type.to_string().into()
}

/// The ticks of a constant date, time or timestamp.
pub(super) fn ticks_of(value: &ScalarValue) -> Option<i64> {
    let ticks = exact_cast(&value.to_array().ok()?, &DataType::Int64).ok()?;
    ticks.as_primitive::<Int64Type>().iter().next()?
}

pub(super) fn out_of_range(kind: Kind) -> DataFusionError {
    exec_datafusion_err!("{} out of range", kind.name())
}

/// Applies `f` to each value. It gives `None` for a result that is out of the range of `kind`.
pub(super) fn map<A: ArrowPrimitiveType, R: ArrowPrimitiveType>(
    values: &PrimitiveArray<A>,
    kind: Kind,
    f: impl Fn(A::Native) -> Option<R::Native>,
) -> Result<PrimitiveArray<R>> {
    values.try_unary(|value| f(value).ok_or(())).map_err(|()| out_of_range(kind))
}

/// Does as [`map`] for pairs of values.
pub(super) fn zip<A: ArrowPrimitiveType, B: ArrowPrimitiveType, R: ArrowPrimitiveType>(
    left: &PrimitiveArray<A>,
    right: &PrimitiveArray<B>,
    kind: Kind,
    f: impl Fn(A::Native, B::Native) -> Option<R::Native>,
) -> Result<PrimitiveArray<R>> {
    let failed = || ArrowError::ArithmeticOverflow(String::new());
    try_binary(left, right, |left, right| f(left, right).ok_or_else(failed))
        .map_err(|_| out_of_range(kind))
}

/// A kernel's result. Naming the type here settles that of [`map`] and [`zip`].
pub(super) fn done<T: ArrowPrimitiveType>(values: Result<PrimitiveArray<T>>) -> Result<ArrayRef> {
    Ok(Arc::new(values?))
}

#[derive(Debug)]
struct Function {
    kernel: &'static Kernel,
    signature: Signature,
}

impl PartialEq for Function {
    fn eq(&self, other: &Self) -> bool {
        self.kernel.name == other.kernel.name
    }
}

impl Eq for Function {}

impl Hash for Function {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.kernel.name.hash(state);
    }
}

pub(super) fn is_kernel(function: &ScalarUDF) -> bool {
    function.inner().downcast_ref::<Function>().is_some()
}

impl ScalarUDFImpl for Function {
    fn name(&self) -> &str {
        self.kernel.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        self.kernel.result_type(types.to_vec(), None)
    }

    fn return_field_from_args(&self, args: ReturnFieldArgs) -> Result<FieldRef> {
        let types = args.arg_fields.iter().map(|field| field.data_type().clone()).collect();
        let result =
            self.kernel.result_type(types, args.scalar_arguments.get(1).copied().flatten())?;
        Ok(Arc::new(Field::new(self.name(), result, true)))
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let is_constant = call.args.iter().all(|arg| matches!(arg, ColumnarValue::Scalar(_)));
        let rows = if is_constant { 1 } else { call.number_rows };
        let result = call.return_type().clone();
        let values = self.kernel.invoke(&Call { args: call.args, rows, result })?;
        if is_constant {
            return ScalarValue::try_from_array(&values, 0).map(ColumnarValue::Scalar);
        }
        Ok(ColumnarValue::Array(values))
    }

    fn preimage(
        &self,
        args: &[Expr],
        result: &Expr,
        context: &SimplifyContext,
    ) -> Result<PreimageResult> {
        let range = || {
            let preimage = self.kernel.preimage?;
            let (operand, constants) = args.split_first()?;
            let operand_type = context.get_data_type(operand).ok()?;
            let mut args = vec![ColumnarValue::Scalar((&operand_type).try_into().ok()?)];
            for constant in constants {
                args.push(ColumnarValue::Scalar(constant.as_literal()?.clone()));
            }
            let result = result.as_literal()?;
            let call = Call { args, rows: 1, result: result.data_type() };
            let [start, end] = preimage(&call, &operand_type, result)?;
            let range =
                datafusion::logical_expr::interval_arithmetic::Interval::try_new(start, end);
            Some(PreimageResult::Range { expr: operand.clone(), interval: Box::new(range.ok()?) })
        };
        Ok(range().unwrap_or(PreimageResult::None))
    }
}

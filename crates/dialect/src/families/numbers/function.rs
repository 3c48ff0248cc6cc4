//! Declaring a scalar function of numbers.

use std::hash::{Hash, Hasher};
use std::ops::RangeInclusive;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, new_empty_array};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::{DFSchema, Result, ScalarValue, plan_err};
use datafusion::logical_expr::expr::ScalarFunction;
use datafusion::logical_expr::{
    ColumnarValue, Expr, ExprSchemable, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF,
    ScalarUDFImpl, Signature, Volatility,
};

use crate::kernel::plain;

/// A function that takes its arguments as they are and converts them itself. So it is still right
/// where DataFusion widens a column after the call was planned, as it does above a `UNION`.
#[derive(Debug)]
pub(super) struct Function {
    pub name: &'static str,
    pub aliases: &'static [&'static str],
    pub arity: RangeInclusive<usize>,
    /// Whether arguments other than numbers and text are refused.
    pub takes_only_numbers: bool,
    pub returns: fn(&[DataType]) -> DataType,
    /// Each argument has one value for each row, or a single value for all of them.
    pub run: Kernel,
}

type Kernel = fn(&[ArrayRef]) -> Result<ArrayRef>;

impl Function {
    /// A function of `arity` numbers that gives a double.
    pub const fn new(name: &'static str, arity: usize, run: Kernel) -> Self {
        let returns = |_: &[DataType]| DataType::Float64;
        Self { name, aliases: &[], arity: arity..=arity, takes_only_numbers: true, returns, run }
    }

    pub fn udf(&'static self) -> Arc<ScalarUDF> {
        let signature = Signature::variadic_any(Volatility::Immutable);
        let aliases = self.aliases.iter().map(ToString::to_string).collect();
        Arc::new(Udf { function: self, signature, aliases }.into())
    }

    pub fn call(&'static self, args: impl Into<Vec<Expr>>) -> Expr {
        Expr::ScalarFunction(ScalarFunction::new_udf(self.udf(), args.into()))
    }
}

impl PartialEq for Function {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Eq for Function {}

impl Hash for Function {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}

/// Whether `expr` calls a [`Function`], and not a user's function that has the same name.
pub(super) fn is_own_call(expr: &Expr) -> bool {
    matches!(expr, Expr::ScalarFunction(call) if call.func.inner().is::<Udf>())
}

/// The type of a call. DataFusion's own method formats the name of each nested call, which takes
/// quadratic time for a long sum.
pub(crate) fn type_of_call(expr: &Expr, schema: &DFSchema) -> Result<DataType> {
    if let Expr::ScalarFunction(call) = expr
        && let Some(udf) = call.func.inner().downcast_ref::<Udf>()
    {
        let types = call.args.iter().map(|arg| type_of_call(arg, schema));
        return udf.return_type(&types.collect::<Result<Vec<_>>>()?);
    }
    expr.get_type(schema)
}

#[derive(Debug, PartialEq, Eq)]
struct Udf {
    function: &'static Function,
    signature: Signature,
    aliases: Vec<String>,
}

/// The function decides the rest, which is slow to hash.
impl Hash for Udf {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.function.hash(state);
    }
}

impl ScalarUDFImpl for Udf {
    fn name(&self) -> &str {
        self.function.name
    }

    fn aliases(&self) -> &[String] {
        &self.aliases
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn is_strict(&self) -> bool {
        self.function.takes_only_numbers
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        // Planning a long sum spends its time here.
        craton_types::interrupt::check();
        let Function { name, arity, takes_only_numbers, returns, .. } = self.function;
        if !arity.contains(&types.len()) {
            return plan_err!("{name} does not take {} arguments", types.len());
        }
        let types: Vec<_> = types.iter().map(plain).cloned().collect();
        let is_number = |of: &&DataType| of.is_numeric() || of.is_string() || of.is_null();
        match types.iter().find(|of| *takes_only_numbers && !is_number(of)) {
            Some(other) => plan_err!("{name} takes numbers, not {other}"),
            None => Ok(returns(&types)),
        }
    }

    fn return_field_from_args(&self, call: ReturnFieldArgs) -> Result<FieldRef> {
        let fields = call.arg_fields;
        let types: Vec<_> = fields.iter().map(|field| field.data_type().clone()).collect();
        let is_nullable = !self.is_strict() || fields.iter().any(|field| field.is_nullable());
        Ok(Arc::new(Field::new(self.name(), self.return_type(&types)?, is_nullable)))
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let is_constant = call.args.iter().all(|arg| matches!(arg, ColumnarValue::Scalar(_)));
        if call.number_rows == 0 {
            let empty = new_empty_array(call.return_type());
            return Ok(ColumnarValue::Array(empty));
        }
        let arrays = call.args.into_iter().map(|arg| {
            let array = arg.into_array(1)?;
            Ok(match array.data_type() {
                DataType::Dictionary(_, values) => cast(&array, values)?,
                _ => array,
            })
        });
        let result = (self.function.run)(&arrays.collect::<Result<Vec<_>>>()?)?;
        if is_constant {
            return Ok(ColumnarValue::Scalar(ScalarValue::try_from_array(&result, 0)?));
        }
        Ok(ColumnarValue::Array(result))
    }
}

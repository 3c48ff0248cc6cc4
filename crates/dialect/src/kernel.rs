//! Declaring a function of texts or arrays by its types and the code that computes it.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use craton_types::interrupt;
use datafusion::arrow::array::{Array, ArrayRef, AsArray, StringViewBuilder};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Int64Type};
use datafusion::common::config::ConfigOptions;
use datafusion::common::{Result, ScalarValue, internal_err, plan_datafusion_err};
use datafusion::execution::SessionStateBuilder;
use datafusion::logical_expr::simplify::{ExprSimplifyResult, SimplifyContext};
use datafusion::logical_expr::{
    ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};

/// The type of text that kernels take and give.
pub(crate) const TEXT: DataType = DataType::Utf8View;
/// The type of bytes that kernels take.
pub(crate) const BYTES: DataType = DataType::BinaryView;
/// The type of integer that kernels take.
pub(crate) const INTEGER: DataType = DataType::Int64;

/// The types that a call's arguments are cast to, and that of its result.
pub(crate) type Types = Option<(Vec<DataType>, DataType)>;

/// An immutable scalar function.
#[derive(Debug)]
pub(crate) struct Kernel {
    /// How it is called, such as `left(text, integer)`. This begins with its name.
    usage: &'static str,
    name: &'static str,
    /// Gives `None` for arguments that the function does not take.
    types: fn(&[DataType]) -> Types,
    /// The result is cast to the declared type.
    run: fn(&Args) -> Result<ArrayRef>,
    shortcut: fn(&[Expr]) -> Option<Expr>,
}

impl Kernel {
    pub const fn new(
        usage: &'static str,
        types: fn(&[DataType]) -> Types,
        run: fn(&Args) -> Result<ArrayRef>,
    ) -> Self {
        let mut length = 0;
        while length < usage.len() && usage.as_bytes()[length] != b'(' {
            length += 1;
        }
        Self { usage, name: usage.split_at(length).0, types, run, shortcut: |_| None }
    }

    /// A function that only carries syntax until its arguments' types are known. A type family then
    /// replaces the call. A call that no family takes is refused with `usage`.
    pub const fn placeholder(usage: &'static str) -> Self {
        Self::new(usage, |_| None, |_| internal_err!("a placeholder was not planned away"))
    }

    /// Lets the optimizer replace a call, once the constants among its arguments are literals.
    pub const fn with_shortcut(self, shortcut: fn(&[Expr]) -> Option<Expr>) -> Self {
        Self { shortcut, ..self }
    }

    pub fn name(&self) -> &'static str {
        self.name
    }

    pub fn call(&'static self, args: impl Into<Vec<Expr>>) -> Expr {
        self.function(Vec::new()).call(args.into())
    }

    fn function(&'static self, aliases: Vec<String>) -> ScalarUDF {
        let signature = Signature::user_defined(Volatility::Immutable);
        ScalarUDF::from(Function { kernel: self, signature, aliases })
    }

    /// Fails with the function's usage unless it takes arguments of these types.
    fn resolve(&self, given: &[DataType]) -> Result<(Vec<DataType>, DataType)> {
        let given: Vec<DataType> = given.iter().map(|given| plain(given).clone()).collect();
        (self.types)(&given).ok_or_else(|| {
            plan_datafusion_err!(
                "{} does not take these arguments\nhelp: write {}",
                self.name(),
                self.usage
            )
        })
    }
}

/// Registers kernels. Each replaces DataFusion's function of its name, under that one's aliases too.
pub(crate) fn register(builder: &mut SessionStateBuilder, kernels: &[&'static Kernel]) {
    let functions = builder.scalar_functions().get_or_insert_default();
    for kernel in kernels {
        let replaced = functions.iter().position(|function| function.name() == kernel.name());
        let aliases = replaced.map(|position| functions.remove(position).aliases().to_vec());
        functions.push(Arc::new(kernel.function(aliases.unwrap_or_default())));
    }
}

/// The type of the values, whether or not they are in a dictionary.
pub(crate) fn plain(data_type: &DataType) -> &DataType {
    match data_type {
        DataType::Dictionary(_, values) => values,
        other => other,
    }
}

/// The text of a quoted literal that has not been given a type.
pub(crate) fn untyped(expr: &Expr) -> Option<&str> {
    match expr {
        Expr::Literal(ScalarValue::Utf8(Some(text)), _) => Some(text),
        _ => None,
    }
}

/// The text of a literal in quotes, which PostgreSQL reads as the type that stands beside it.
pub(crate) fn quoted(expr: &Expr) -> Option<&str> {
    expr.as_literal()?.try_as_str()?
}

/// The types of a function whose first `required` parameters must be given, and whose others may be.
pub(crate) fn fixed(
    given: &[DataType],
    parameters: &[DataType],
    required: usize,
    result: DataType,
) -> Types {
    if given.len() < required {
        return None;
    }
    let parameters = parameters.get(..given.len())?;
    let fits = |(given, parameter): (&DataType, &DataType)| {
        given.is_null()
            || given == parameter
            || (given.is_string() && parameter.is_string())
            || (given.is_binary() && parameter.is_binary())
            || (given.is_integer() && parameter.is_integer())
            // This is the type of a quoted literal.
            || (*given == DataType::Utf8 && parameter.is_integer())
    };
    given.iter().zip(parameters).all(fits).then(|| (parameters.to_vec(), result))
}

/// The arguments of one call, for a batch of rows. A constant is an array of one value.
pub(crate) struct Args {
    arrays: Vec<ArrayRef>,
    pub rows: usize,
    pub result: DataType,
    pub options: Arc<ConfigOptions>,
}

impl Args {
    pub fn count(&self) -> usize {
        self.arrays.len()
    }

    pub fn array(&self, position: usize) -> &ArrayRef {
        &self.arrays[position]
    }

    /// Where the value for `row` is in the argument's array.
    pub fn index(&self, position: usize, row: usize) -> usize {
        if self.arrays[position].len() == 1 { 0 } else { row }
    }

    // Each of the following accessors gives `None` for NULL, and for an argument that was left out.

    pub fn text(&self, position: usize, row: usize) -> Option<&str> {
        let texts = self.arrays.get(position)?.as_string_view();
        let index = self.index(position, row);
        texts.is_valid(index).then(|| texts.value(index))
    }

    pub fn bytes(&self, position: usize, row: usize) -> Option<&[u8]> {
        let bytes = self.arrays.get(position)?.as_binary_view();
        let index = self.index(position, row);
        bytes.is_valid(index).then(|| bytes.value(index))
    }

    pub fn integer(&self, position: usize, row: usize) -> Option<i64> {
        let integers = self.arrays.get(position)?.as_primitive::<Int64Type>();
        let index = self.index(position, row);
        integers.is_valid(index).then(|| integers.value(index))
    }

    /// Whether any argument is NULL in this row.
    pub fn has_null(&self, row: usize) -> bool {
        (0..self.count()).any(|position| self.arrays[position].is_null(self.index(position, row)))
    }

    /// The array of each row's value.
    pub fn collect<A: Array + FromIterator<Option<T>> + 'static, T>(
        &self,
        value: impl FnMut(usize) -> Result<Option<T>>,
    ) -> Result<ArrayRef> {
        let rows = (0..self.rows).inspect(|_| interrupt::check());
        Ok(Arc::new(rows.map(value).collect::<Result<A>>()?))
    }

    /// Does as [`write_texts`] for each row.
    pub fn write_texts(
        &self,
        write: impl FnMut(usize, &mut String) -> Result<bool>,
    ) -> Result<ArrayRef> {
        write_texts(0..self.rows, write)
    }
}

/// The array of the texts that `write` appends to an empty one. It gives `false` for NULL.
pub(crate) fn write_texts<T>(
    rows: impl ExactSizeIterator<Item = T>,
    mut write: impl FnMut(T, &mut String) -> Result<bool>,
) -> Result<ArrayRef> {
    let mut texts = StringViewBuilder::with_capacity(rows.len());
    let mut text = String::new();
    for row in rows {
        interrupt::check();
        text.clear();
        if write(row, &mut text)? { texts.try_append_value(&text)? } else { texts.append_null() }
    }
    Ok(Arc::new(texts.finish()))
}

#[derive(Debug)]
struct Function {
    kernel: &'static Kernel,
    signature: Signature,
    aliases: Vec<String>,
}

impl PartialEq for Function {
    fn eq(&self, other: &Self) -> bool {
        self.kernel.usage == other.kernel.usage
    }
}

impl Eq for Function {}

impl Hash for Function {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.kernel.usage.hash(state);
    }
}

impl ScalarUDFImpl for Function {
    fn name(&self) -> &str {
        self.kernel.name()
    }

    fn aliases(&self) -> &[String] {
        &self.aliases
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    /// A type mismatch is left for `return_type` to report, since DataFusion would bury the message
    /// here.
    fn coerce_types(&self, given: &[DataType]) -> Result<Vec<DataType>> {
        Ok(self.kernel.resolve(given).map_or_else(|_| given.to_vec(), |(types, _)| types))
    }

    fn return_type(&self, given: &[DataType]) -> Result<DataType> {
        Ok(self.kernel.resolve(given)?.1)
    }

    fn simplify(&self, args: Vec<Expr>, _: &SimplifyContext) -> Result<ExprSimplifyResult> {
        Ok(match (self.kernel.shortcut)(&args) {
            Some(shortcut) => ExprSimplifyResult::Simplified(shortcut),
            None => ExprSimplifyResult::Original(args),
        })
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let is_constant = call.args.iter().all(|arg| matches!(arg, ColumnarValue::Scalar(_)));
        let given: Vec<DataType> = call.args.iter().map(ColumnarValue::data_type).collect();
        // The casts do nothing unless the plan was simplified before it was coerced.
        let arrays = call.args.iter().zip(self.kernel.resolve(&given)?.0);
        let arrays = arrays.map(|(arg, to)| Ok(cast(&arg.to_array(1)?, &to)?));
        let args = Args {
            arrays: arrays.collect::<Result<_>>()?,
            rows: if is_constant { 1 } else { call.number_rows },
            result: call.return_type().clone(),
            options: Arc::clone(&call.config_options),
        };
        let result = cast(&(self.kernel.run)(&args)?, &args.result)?;
        if is_constant {
            return ScalarValue::try_from_array(&result, 0).map(ColumnarValue::Scalar);
        }
        Ok(ColumnarValue::Array(result))
    }
}

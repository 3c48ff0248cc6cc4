//! The declared function behind an aggregate or a window function, run as scalar functions are.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, BinaryViewArray};
use datafusion::arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::config::ConfigOptions;
use datafusion::common::{Result, ScalarValue, plan_err};
use datafusion::logical_expr::{
    ColumnarValue, Documentation, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDFImpl, Signature,
};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::Literal;

use crate::Function;
use crate::declare::{Operand, ParameterType, Role};
use crate::udf::{DeclaredUdf, with_function_name};

#[derive(Debug)]
pub(super) struct ColumnFunction {
    pub name: &'static str,
    pub form: &'static Function,
    udf: DeclaredUdf,
}

impl ColumnFunction {
    pub fn new(name: &'static str, form: &'static Function) -> Self {
        Self { name, form, udf: DeclaredUdf::new(name, vec![form]) }
    }

    pub fn key(&self) -> &str {
        self.udf.name()
    }

    pub fn signature(&self) -> &Signature {
        self.udf.signature()
    }

    pub fn documentation(&self) -> Option<&Documentation> {
        self.udf.documentation()
    }

    pub fn takes_first(&self, of_type: ParameterType) -> bool {
        self.form.parameters().next().is_some_and(|parameter| parameter.of_type == of_type)
    }

    /// The type of the result, given those of the SQL arguments.
    pub fn result_type(&self, types: impl Iterator<Item = DataType>) -> Result<DataType> {
        let field = |(position, data_type)| match self.form.role {
            Role::Aggregate(_) if position < self.form.column_count() => {
                field_of(DataType::new_list(data_type, true))
            }
            _ => field_of(data_type),
        };
        let arg_fields: Vec<_> = types.enumerate().map(field).collect();
        let scalar_arguments = &vec![None; arg_fields.len()];
        let call = ReturnFieldArgs { arg_fields: &arg_fields, scalar_arguments };
        Ok(self.udf.return_field_from_args(call)?.data_type().clone())
    }

    /// A call with these arguments, of which all but the leading columns must be constants.
    pub fn bind(
        self: &Arc<Self>,
        arguments: &[Arc<dyn PhysicalExpr>],
        result_type: DataType,
        options: Arc<ConfigOptions>,
    ) -> Result<BoundCall> {
        let column_count = self.form.column_count().min(arguments.len());
        let mut constants = Vec::new();
        for (argument, parameter) in arguments.iter().zip(self.form.parameters()).skip(column_count)
        {
            let Some(literal) = argument.downcast_ref::<Literal>() else {
                return plan_err!("{}: {} must be a constant", self.name, parameter.name);
            };
            constants.push(literal.value().clone());
        }
        Ok(BoundCall {
            kernel: Arc::clone(self),
            column_count,
            constants,
            result: field_of(result_type),
            options,
        })
    }
}

impl PartialEq for ColumnFunction {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Eq for ColumnFunction {}

impl Hash for ColumnFunction {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}

fn field_of(data_type: DataType) -> FieldRef {
    Arc::new(Field::new("", data_type, true))
}

/// A call that has its constant arguments, and lacks only its columns.
#[derive(Debug, Clone)]
pub(super) struct BoundCall {
    kernel: Arc<ColumnFunction>,
    pub column_count: usize,
    constants: Vec<ScalarValue>,
    result: FieldRef,
    options: Arc<ConfigOptions>,
}

impl BoundCall {
    /// The canonical WKB of a first argument, which may be text or binary.
    pub fn wkb_of(&self, values: &ArrayRef) -> Result<BinaryViewArray> {
        let values = ColumnarValue::Array(Arc::clone(values));
        let operand = Operand::new(&values, ParameterType::Geometry, None);
        Ok(operand
            .map_err(|error| with_function_name(self.kernel.name, error))?
            .array
            .as_binary_view()
            .clone())
    }

    pub fn run(&self, columns: &[ArrayRef]) -> Result<ArrayRef> {
        let number_rows = columns[0].len();
        let columns = columns.iter().cloned().map(ColumnarValue::Array);
        let constants = self.constants.iter().cloned().map(ColumnarValue::Scalar);
        let args: Vec<_> = columns.chain(constants).collect();
        let call = ScalarFunctionArgs {
            arg_fields: args.iter().map(|arg| field_of(arg.data_type())).collect(),
            args,
            number_rows,
            return_field: Arc::clone(&self.result),
            config_options: Arc::clone(&self.options),
        };
        self.kernel.udf.invoke_with_args(call)?.into_array(number_rows)
    }
}

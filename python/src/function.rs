//! Python functions that SQL calls on a batch of rows at a time.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, RecordBatch, RecordBatchOptions};
use arrow::datatypes::{DataType, Field, Schema};
use craton_types::{GeometryType, geoarrow};
use datafusion::common::{Result, exec_datafusion_err, exec_err};
use datafusion::error::DataFusionError;
use datafusion::logical_expr::{
    ColumnarValue, ScalarFunctionArgs, ScalarUDFImpl, Signature, TypeSignature, Volatility,
};
use pyo3::prelude::*;

use crate::batches::Batches;
use crate::error::FunctionError;

#[derive(Debug)]
pub struct PythonFunction {
    name: String,
    signature: Signature,
    returns: DataType,
    /// Takes the arguments as a table, and gives a table of one column, in which geometry is WKB.
    call: Py<PyAny>,
}

impl PythonFunction {
    pub fn new(name: String, returns: DataType, volatility: Volatility, call: Py<PyAny>) -> Self {
        let any = vec![TypeSignature::Nullary, TypeSignature::VariadicAny];
        Self { name, signature: Signature::one_of(any, volatility), returns, call }
    }

    fn call(&self, arguments: RecordBatch) -> Result<ArrayRef> {
        let call = |py: Python<'_>| {
            let result = self.call.bind(py).call1((Batches::from(arguments),));
            result.and_then(|result| Batches::read_column(&result)).map_err(|cause| {
                let text = format!("the function {} raised {cause}", self.name);
                DataFusionError::External(Box::new(FunctionError { text, cause }))
            })
        };
        // The function may itself run a query, which needs a thread that is not waiting for it.
        let result = tokio::task::block_in_place(|| Python::try_attach(call));
        result.ok_or_else(|| exec_datafusion_err!("Python is shutting down"))?
    }
}

impl ScalarUDFImpl for PythonFunction {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    /// A geometry whose CRS is not declared has that of the first geometry among the arguments.
    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        let is_undeclared = GeometryType::of(&self.returns) == Some(GeometryType::default());
        let first =
            arguments.iter().find(|given| is_undeclared && GeometryType::of(given).is_some());
        Ok(first.unwrap_or(&self.returns).clone())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let rows = call.number_rows;
        let arrays =
            call.args.iter().map(|value| value.to_array(rows)).collect::<Result<Vec<_>>>()?;
        let field = |(index, array): (usize, &ArrayRef)| {
            Field::new(index.to_string(), array.data_type().clone(), true)
        };
        let schema =
            Arc::new(Schema::new(arrays.iter().enumerate().map(field).collect::<Vec<_>>()));
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        let result = self.call(geoarrow::export(&RecordBatch::try_new_with_options(
            schema, arrays, &options,
        )?)?)?;
        if result.len() != rows {
            return exec_err!(
                "the function {} gave {} values for {rows} rows",
                self.name,
                result.len()
            );
        }
        Ok(ColumnarValue::Array(match GeometryType::of(call.return_type()) {
            Some(geometry) => geometry.wrap(geometry.decode(&result)?),
            None => arrow::compute::cast(&result, call.return_type())?,
        }))
    }
}

impl PartialEq for PythonFunction {
    fn eq(&self, other: &Self) -> bool {
        self.call.is(&other.call)
    }
}

impl Eq for PythonFunction {}

impl Hash for PythonFunction {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}

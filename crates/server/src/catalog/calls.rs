//! Running the catalog's functions. Their arguments are few, so each is called a row at a time, with
//! JSON values.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use datafusion::arrow::array::Array;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::{
    ColumnarValue, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, TypeSignature,
    Volatility,
};
use datafusion::prelude::SessionContext;
use serde_json::Value;

use super::Catalog;
use super::functions::{Call, FUNCTIONS, Function, Needs};
use super::snapshot::Snapshot;
use super::tables::array_of;

/// Gives a session the functions. Each call that is planned from now on reads `snapshot`, however
/// long its cursor stays open.
pub fn register(
    context: &SessionContext,
    catalog: &Arc<Catalog>,
    snapshot: Option<&Arc<Snapshot>>,
) {
    for function in FUNCTIONS {
        let changes = matches!(function.needs, Needs::Alteration | Needs::Settings);
        let volatility = if changes { Volatility::Volatile } else { Volatility::Stable };
        let takes =
            |count| if count == 0 { TypeSignature::Nullary } else { TypeSignature::Any(count) };
        let signature = Signature::one_of(function.counts.clone().map(takes).collect(), volatility);
        for name in function.names.split(' ') {
            let catalog = Arc::clone(catalog);
            context.register_udf(ScalarUDF::from(Bound {
                name,
                function,
                signature: signature.clone(),
                catalog,
                snapshot: snapshot.cloned(),
            }));
        }
    }
}

/// One function of one connection.
struct Bound {
    name: &'static str,
    function: &'static Function,
    signature: Signature,
    catalog: Arc<Catalog>,
    snapshot: Option<Arc<Snapshot>>,
}

impl std::fmt::Debug for Bound {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.name)
    }
}

impl PartialEq for Bound {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Eq for Bound {}

impl Hash for Bound {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}

impl ScalarUDFImpl for Bound {
    fn name(&self) -> &str {
        self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok((self.function.result)())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let mut results = Vec::with_capacity(call.number_rows);
        for row in 0..call.number_rows {
            let argument = |column: &ColumnarValue| match column {
                ColumnarValue::Scalar(value) => as_json(value),
                ColumnarValue::Array(values) => as_json(&ScalarValue::try_from_array(values, row)?),
            };
            let args = call.args.iter().map(argument).collect::<Result<Vec<_>>>()?;
            if args.first().is_some_and(Value::is_null) {
                results.push(Value::Null);
                continue;
            }
            let call = Call {
                name: self.name,
                catalog: &self.catalog,
                snapshot: self.snapshot.as_deref(),
                args,
            };
            results.push((self.function.run)(&call)?);
        }
        array_of(&results.iter().collect::<Vec<_>>(), (self.function.result)())
            .map(ColumnarValue::Array)
    }
}

fn as_json(value: &ScalarValue) -> Result<Value> {
    Ok(match value {
        _ if value.is_null() => Value::Null,
        ScalarValue::Boolean(flag) => (*flag).into(),
        ScalarValue::List(list) => {
            let members = list.value(0);
            let member = |row| as_json(&ScalarValue::try_from_array(&members, row)?);
            (0..members.len()).map(member).collect::<Result<_>>()?
        }
        integer if integer.data_type().is_integer() => {
            i64::try_from(integer.cast_to(&DataType::Int64)?)?.into()
        }
        other => other.to_string().into(),
    })
}

//! DataFusion's `to_timestamp` and its kin, which take `%` formats, in a session that has a time zone.
//!
//! Given a column of text, they promise that zone, and return times without one.

use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::Result;
use datafusion::common::config::ConfigOptions;
use datafusion::logical_expr::{
    ColumnarValue, Documentation, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
};

/// Mends `function`, if it is one of them.
pub(super) fn keep_zone(function: &mut Arc<ScalarUDF>) {
    if function.name().starts_with("to_timestamp") {
        *function = Arc::new(InZone(ScalarUDF::clone(function)).into());
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct InZone(ScalarUDF);

impl ScalarUDFImpl for InZone {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn signature(&self) -> &Signature {
        self.0.signature()
    }

    fn documentation(&self) -> Option<&Documentation> {
        self.0.documentation()
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        self.0.return_type(types)
    }

    fn with_updated_config(&self, config: &ConfigOptions) -> Option<ScalarUDF> {
        Some(Self(self.0.inner().with_updated_config(config)?).into())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let promised = call.return_type().clone();
        let DataType::Timestamp(_, Some(zone)) = &promised else {
            return self.0.inner().invoke_with_args(call);
        };
        // A worker's function knows of no session, so the zone is taken from the plan.
        let mut config = ConfigOptions::default();
        config.execution.time_zone = Some(zone.to_string());
        let function = self.0.inner().with_updated_config(&config);
        let instants = function.as_ref().unwrap_or(&self.0).inner().invoke_with_args(call)?;
        // A cast straight to the zone would take them for local times, and move them.
        instants.cast_to(&DataType::Int64, None)?.cast_to(&promised, None)
    }
}

//! Planning again when a schema that was inferred from a sample may be the cause of an error.

use std::any::Any;
use std::panic::AssertUnwindSafe;

use craton_types::{GeometryType, Inference, JsonType};
use datafusion::arrow::datatypes::DataType;
use datafusion::logical_expr::LogicalPlan;
use futures::FutureExt;

use crate::error::{Error, Result};

/// Calls `plan` for a sample, and again for more rows for as long as its error says that might help.
/// Returns the result, and the inference that gave it.
pub(crate) async fn plan_with_retries<T, F: Future<Output = Result<T>>>(
    plan: impl Fn(Inference) -> F,
) -> Result<(T, Inference)> {
    let mut inference = Inference::Sample;
    loop {
        match catch_panic(plan(inference)).await {
            Err(error) if error.inference_to_try() > inference => {
                inference = error.inference_to_try();
            }
            outcome => return outcome.map(|planned| (planned, inference)),
        }
    }
}

/// The inference that rules out a sample as the cause of an error in planning a query over `table`.
///
/// A column that has only NULLs in the sample is taken for text, and a struct lacks the fields that
/// start after the sample. Either can make a correct query fail to plan, with an error of any wording.
pub(crate) fn inference_for_errors_over(table: &LogicalPlan) -> Inference {
    if !craton_formats::relies_on_sample(table).unwrap_or(false) {
        Inference::Sample
    } else if table.schema().fields().iter().any(|field| has_struct(field.data_type())) {
        Inference::UntilComplete
    } else {
        Inference::UntilTyped
    }
}

/// Whether SQL sees a struct in this type. Geometry and JSON are structs only to Arrow.
fn has_struct(data_type: &DataType) -> bool {
    match data_type {
        DataType::List(member) | DataType::LargeList(member) => has_struct(member.data_type()),
        DataType::Struct(_) => {
            GeometryType::of(data_type).is_none() && JsonType::of(data_type).is_none()
        }
        _ => false,
    }
}

/// Awaits `work`. A panic, as when a library meets a damaged file, ends the query and not the process.
pub(crate) async fn catch_panic<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    AssertUnwindSafe(work).catch_unwind().await.map_err(panic_error)?
}

pub(super) fn panic_error(panic: Box<dyn Any + Send>) -> Error {
    craton_types::executor::panic_error(panic).into()
}

//! Giving columns names that no other column has.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::{Field, Schema};
use datafusion::common::Result;

/// `name`, or if that is taken the first free one of `name_2`, `name_3` and so on.
pub fn free_name(name: &str, is_taken: impl Fn(&str) -> bool) -> String {
    let mut candidate = name.to_owned();
    for number in 2_usize.. {
        if !is_taken(&candidate) {
            break;
        }
        candidate = format!("{name}_{number}");
    }
    candidate
}

/// Numbers repeated names, as in `id`, `id_2`. A reader of a file would keep only one of them.
pub fn with_distinct_names(batch: &RecordBatch) -> Result<RecordBatch> {
    let fields = batch.schema_ref().fields();
    let mut taken: HashSet<String> = fields.iter().map(|field| field.name().clone()).collect();
    if taken.len() == fields.len() {
        return Ok(batch.clone());
    }
    let mut seen = HashSet::new();
    let rename = |field: &Arc<Field>| {
        let name = field.name();
        if seen.insert(name.clone()) {
            return Field::clone(field);
        }
        let name = free_name(name, |name| taken.contains(name));
        taken.insert(name.clone());
        Field::clone(field).with_name(name)
    };
    let schema = Schema::new(fields.iter().map(rename).collect::<Vec<_>>());
    Ok(RecordBatch::try_new(Arc::new(schema), batch.columns().to_vec())?)
}

//! Reporting schema drift: how the columns of a conversion's sources differ.

use std::collections::BTreeMap;

use datafusion::arrow::datatypes::SchemaRef;

/// A line for each column that is not the same in all sources.
pub(super) fn drift(schemas: &[(String, SchemaRef)]) -> Vec<String> {
    const NAMED: usize = 4;
    let mut columns: BTreeMap<&str, Vec<Option<String>>> = BTreeMap::new();
    for (index, (_, schema)) in schemas.iter().enumerate() {
        for field in schema.fields() {
            let types = columns.entry(field.name()).or_insert_with(|| vec![None; schemas.len()]);
            types[index] = Some(craton_types::type_name(field.data_type()));
        }
    }
    let note = |(column, types): (&str, Vec<Option<String>>)| {
        let mut by_type: BTreeMap<_, Vec<&str>> = BTreeMap::new();
        types
            .into_iter()
            .zip(schemas)
            .for_each(|(own, (source, _))| by_type.entry(own).or_default().push(source));
        let describe = |(own, sources): (&Option<String>, &Vec<&str>)| {
            let more = Some(sources.len().saturating_sub(NAMED)).filter(|more| *more > 0);
            let more = more.map(|more| format!(" and {more} more")).unwrap_or_default();
            format!(
                "{} in {}{more}",
                own.as_deref().unwrap_or("missing"),
                sources[..sources.len().min(NAMED)].join(", ")
            )
        };
        let parts: Vec<String> = by_type.iter().rev().map(describe).collect();
        (parts.len() > 1).then(|| format!("column {column} is {}", parts.join("; ")))
    };
    columns.into_iter().filter_map(note).collect()
}

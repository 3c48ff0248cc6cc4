//! Respelling Arrow's types by their SQL names, in text that DataFusion or Arrow wrote.

use craton_types::{GeometryType, type_name};
use datafusion::arrow::datatypes::DataType;

/// `text` with each of Arrow's types spelled as in SQL.
pub(super) fn respell(text: &str) -> String {
    let mut respelled = String::new();
    let mut rest = text;
    while let Some(start) = rest.find(|it: char| it.is_ascii_uppercase()) {
        let (before, word) = rest.split_at(start);
        respelled += before;
        let length = word.find(|it: char| !it.is_ascii_alphanumeric()).unwrap_or(word.len());
        // A word of a path, of a name or of quoted text is the user's own.
        let is_alone =
            !respelled.ends_with(|it: char| it.is_alphanumeric() || "_./\"".contains(it));
        let (spelled, length) = match read_type(word, length).filter(|_| is_alone) {
            Some((data_type, length)) => (type_name(&data_type), length),
            None => (word[..length].to_owned(), length),
        };
        respelled += &spelled;
        rest = &word[length..];
    }
    respelled + rest
}

/// The type that starts `text`, and its length. The first word is `length` bytes long.
fn read_type(text: &str, length: usize) -> Option<(DataType, usize)> {
    let (word, after) = text.split_at(length);
    if !after.starts_with('(') {
        // `Null` and `Binary` are plain words too.
        let is_arrows = word.ends_with(|it: char| it.is_ascii_digit())
            || word.ends_with("View")
            || word.starts_with("Large")
            || word == "Boolean";
        let is_name = after.starts_with('_')
            || after.strip_prefix('.').is_some_and(|it| it.starts_with(char::is_alphanumeric));
        if !is_arrows || is_name {
            return None;
        }
        return Some((word.parse().ok()?, length));
    }
    let mut depth = 0;
    let close = after.find(|it| {
        depth += i32::from(it == '(') - i32::from(it == ')');
        depth == 0
    })?;
    let written = &text[..length + close + 1];
    // The label of a geometry may hold quotes that Arrow does not read back.
    let geometry =
        if written.starts_with(r#"Struct("wkb""#) { geometries_in(written).pop() } else { None };
    Some((geometry.map(|it| it.data_type()).or_else(|| written.parse().ok())?, written.len()))
}

/// The geometry types with a known CRS that `text` names in Arrow's words.
pub(super) fn geometries_in(text: &str) -> Vec<GeometryType> {
    let labels =
        text.split(r#""crs": Struct(""#).skip(1).filter_map(|rest| rest.split_once(r#"": Null)"#));
    labels
        .filter_map(|(label, _)| GeometryType::from_label(&label.replace(r#"\""#, "\"")))
        .collect()
}

//! What the binder knows of a new table's columns, beyond their names and types.

use std::collections::HashMap;

use datafusion::arrow::datatypes::Field;

/// The key of the metadata by which the binder is told of [`ColumnNotes::has_free_scale`].
const FREE_SCALE: &str = "craton:free_scale";
/// The key for [`ColumnNotes::alternate`].
const ALTERNATE: &str = "craton:alternate_name";

/// The notes on a statement's columns, by their names.
pub type NotesByColumn = HashMap<String, ColumnNotes>;

/// The notes on one column. A table keeps them apart from its schema, so they appear in no result or file.
#[derive(Debug, Clone, Default)]
pub struct ColumnNotes {
    /// Whether PostgreSQL would give it no scale, so that its decimals must never be rounded.
    pub has_free_scale: bool,
    /// What PostgreSQL calls it, if it was computed and has no alias, such as `count`.
    pub alternate: Option<String>,
}

impl ColumnNotes {
    /// `field` with these notes in its metadata, where the binder finds them.
    pub fn attach_to(&self, mut field: Field) -> Field {
        if self.has_free_scale {
            field.metadata_mut().insert(FREE_SCALE.to_owned(), String::new());
        }
        if let Some(alternate) = &self.alternate {
            field.metadata_mut().insert(ALTERNATE.to_owned(), alternate.clone());
        }
        field
    }

    pub(crate) fn attached_to(field: &Field) -> Self {
        Self {
            has_free_scale: field.metadata().contains_key(FREE_SCALE),
            alternate: field.metadata().get(ALTERNATE).cloned(),
        }
    }
}

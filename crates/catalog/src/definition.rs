//! What `CREATE TABLE` declares: columns, keys and comments.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::arrow::datatypes::{Field, Schema, SchemaRef};

/// A table's columns and keys.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Definition {
    /// The columns, in order.
    pub columns: Vec<Column>,
    /// The primary key and the unique keys.
    pub keys: Vec<Key>,
    /// The text of `COMMENT ON TABLE`.
    pub comment: Option<String>,
    /// The metadata of its Arrow schema. A database does not keep it.
    pub metadata: HashMap<String, String>,
}

/// One column of a table.
#[derive(Debug, Clone, PartialEq)]
pub struct Column {
    /// What stored rows know it by, whatever its name. A column without one is new, and starts as NULL.
    pub id: Option<i64>,
    /// Its name and type, and whether it may be NULL.
    pub field: Field,
    /// The SQL of its default.
    pub default: Option<String>,
    /// The sequence of a `serial` or an identity column.
    pub sequence: Option<Sequence>,
    /// The `n` of `varchar(n)`, in characters.
    pub max_length: Option<u32>,
    /// Whether PostgreSQL would give it no scale, so that its decimals must never be rounded.
    pub has_free_scale: bool,
    /// What PostgreSQL calls it, if it was computed and has no alias, such as `count`.
    pub alternate: Option<String>,
    /// The text of `COMMENT ON COLUMN`.
    pub comment: Option<String>,
}

/// The numbers of a `serial` or an identity column. They roll back with their transaction.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Sequence {
    /// The number that was drawn last, which is 0 at first.
    pub last: i64,
    /// Whether the column is `GENERATED ALWAYS`, and so can be given no other value.
    pub is_always: bool,
}

/// Columns whose values no two rows share. A row with a NULL in one of them equals no other.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Key {
    /// The name of the constraint or the unique index.
    pub name: String,
    /// The positions of its columns.
    pub columns: Vec<usize>,
    /// Whether it is the primary key.
    pub is_primary: bool,
}

impl Column {
    /// A new column that has no default and no rule but its field's.
    pub fn new(field: Field) -> Self {
        Self {
            id: None,
            field,
            default: None,
            sequence: None,
            max_length: None,
            has_free_scale: false,
            alternate: None,
            comment: None,
        }
    }

    /// Its name.
    pub fn name(&self) -> &str {
        self.field.name()
    }
}

impl Definition {
    /// The columns as Arrow's schema.
    pub fn schema(&self) -> SchemaRef {
        let fields: Vec<Field> = self.columns.iter().map(|column| column.field.clone()).collect();
        Arc::new(Schema::new_with_metadata(fields, self.metadata.clone()))
    }

    /// The primary key, if there is one.
    pub fn primary_key(&self) -> Option<&Key> {
        self.keys.iter().find(|key| key.is_primary)
    }

    /// Removes a column, and the keys that it is in.
    pub fn remove_column(&mut self, position: usize) {
        self.columns.remove(position);
        self.keys.retain(|key| !key.columns.contains(&position));
        for column in self.keys.iter_mut().flat_map(|key| &mut key.columns) {
            if *column > position {
                *column -= 1;
            }
        }
    }
}

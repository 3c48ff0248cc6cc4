//! Schema inference for JSON's arrays and objects, which the option `nested` reads as lists and
//! structs.
//!
//! The items of arrays and the members of objects are typed by the same rules as columns. Where no
//! list or struct would hold all the values, they stay JSON text.

use std::sync::Arc;

use craton_types::JsonType;
use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Fields};

use super::columns::ColumnType;
use super::inference::{InferredSchema, Names};
use super::profile::ColumnProfile;

/// The most members that a struct may have. Objects with more keys are likely to be maps.
pub const MAX_MEMBERS: usize = 200;

/// The most scalars that a list or a struct may have, at all depths together.
const MAX_LEAVES: usize = 1000;

/// The profile of the contents of the arrays and objects at one path in the records.
#[derive(Debug, Default, Clone)]
pub struct NestedProfile {
    /// The items of the arrays, if there was an array.
    pub items: Option<ColumnProfile>,
    /// The members of the objects, if there was an object.
    pub members: Option<InferredSchema>,
    /// Whether some value must stay JSON text, as an object with a repeated key must.
    pub stays_text: bool,
}

impl NestedProfile {
    pub fn merge(&mut self, other: &Self) {
        if let Some(items) = &other.items {
            self.items.get_or_insert_default().merge(items);
        }
        self.stays_text |= other.stays_text;
        if let Some(members) = &other.members
            && !self.stays_text
        {
            let own = self.members.get_or_insert_default();
            own.merge(members);
            self.stays_text = own.profiles.len() > MAX_MEMBERS;
        }
    }
}

/// The type of a value that may be nested.
#[derive(Debug, Clone)]
pub enum NestedType {
    Scalar(ColumnType),
    List(Box<NestedType>),
    /// The names of the members, and their types. There is at least one.
    Struct(Arc<Names>, Vec<NestedType>),
}

impl NestedType {
    /// The list or struct that holds every value seen, if there is one.
    pub fn nested(profile: &ColumnProfile, is_partial: bool) -> Option<Self> {
        let contents = profile.contents.as_deref()?;
        if contents.stays_text || profile.column_type(is_partial) != ColumnType::Json {
            return None;
        }
        let of = |inner: &ColumnProfile| {
            Self::nested(inner, is_partial)
                .unwrap_or_else(|| Self::Scalar(inner.column_type(is_partial)))
        };
        let nested_type = match (&contents.items, &contents.members) {
            (Some(items), None) => Self::List(Box::new(of(items))),
            (None, Some(members)) if !members.profiles.is_empty() => Self::Struct(
                Arc::new(members.names.clone()),
                members.profiles.iter().map(of).collect(),
            ),
            _ => return None,
        };
        // The SQL type JSON is itself a struct with one text field, and data must not be mistaken
        // for it.
        let is_plain = JsonType::of(&nested_type.data_type()).is_none();
        (is_plain && nested_type.leaves() <= MAX_LEAVES).then_some(nested_type)
    }

    /// The number of scalars at all depths.
    pub fn leaves(&self) -> usize {
        match self {
            Self::Scalar(_) => 1,
            Self::List(item) => item.leaves(),
            Self::Struct(_, members) => members.iter().map(Self::leaves).sum(),
        }
    }

    pub fn data_type(&self) -> DataType {
        match self {
            Self::Scalar(column_type) => column_type.scalar_type(),
            Self::List(item) => DataType::List(item.as_list_item()),
            Self::Struct(names, members) => DataType::Struct(struct_fields(names, members)),
        }
    }

    /// The field of a list whose items have this type.
    pub fn as_list_item(&self) -> FieldRef {
        Arc::new(Field::new_list_field(self.data_type(), true))
    }
}

/// The fields of a struct whose members have these names and types.
pub fn struct_fields(names: &Names, members: &[NestedType]) -> Fields {
    let named = names.iter().zip(members);
    named.map(|(name, member)| Field::new(name, member.data_type(), true)).collect()
}

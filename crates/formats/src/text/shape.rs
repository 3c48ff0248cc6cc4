//! Schema inference for JSON's arrays and objects, which the option `nested` reads as lists and
//! structs.
//!
//! The items of arrays and the members of objects are typed by the same rules as columns. Where no
//! list or struct would hold all the values, they stay JSON text.

use std::sync::Arc;

use craton_types::JsonType;
use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Fields};

use super::columns::ColumnType;
use super::seen::Seen;
use super::survey::{Names, Survey};

/// The most members that a struct may have. Objects with more keys are likely to be maps.
pub const MAX_MEMBERS: usize = 200;

/// The most scalars that a list or a struct may have, at all depths together.
const MAX_LEAVES: usize = 1000;

/// What a survey has seen inside the arrays and objects that stand in one place.
#[derive(Debug, Default, Clone)]
pub struct Contents {
    /// The items of the arrays, if there was an array.
    pub items: Option<Seen>,
    /// The members of the objects, if there was an object.
    pub members: Option<Survey>,
    /// Whether some value must stay JSON text, as an object with a repeated key must.
    pub stays_text: bool,
}

impl Contents {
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
            self.stays_text = own.seen.len() > MAX_MEMBERS;
        }
    }
}

/// The type of a value that may be nested.
#[derive(Debug, Clone)]
pub enum Shape {
    Scalar(ColumnType),
    List(Box<Shape>),
    /// The names of the members, and their shapes. There is at least one.
    Struct(Arc<Names>, Vec<Shape>),
}

impl Shape {
    /// The list or struct that holds every value seen, if there is one.
    pub fn nested(seen: &Seen, is_partial: bool) -> Option<Self> {
        let contents = seen.contents.as_deref()?;
        if contents.stays_text || seen.column_type(is_partial) != ColumnType::Json {
            return None;
        }
        let of = |inner: &Seen| {
            Self::nested(inner, is_partial)
                .unwrap_or_else(|| Self::Scalar(inner.column_type(is_partial)))
        };
        let shape = match (&contents.items, &contents.members) {
            (Some(items), None) => Self::List(Box::new(of(items))),
            (None, Some(members)) if !members.seen.is_empty() => {
                Self::Struct(Arc::new(members.names.clone()), members.seen.iter().map(of).collect())
            }
            _ => return None,
        };
        // The type JSON is itself a struct of one text, and data must not be mistaken for it.
        let is_plain = JsonType::of(&shape.data_type()).is_none();
        (is_plain && shape.leaves() <= MAX_LEAVES).then_some(shape)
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

    /// The field of a list whose items have this shape.
    pub fn as_list_item(&self) -> FieldRef {
        Arc::new(Field::new_list_field(self.data_type(), true))
    }
}

/// The fields of a struct whose members have these names and shapes.
pub fn struct_fields(names: &Names, members: &[Shape]) -> Fields {
    let named = names.iter().zip(members);
    named.map(|(name, member)| Field::new(name, member.data_type(), true)).collect()
}

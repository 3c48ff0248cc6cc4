//! The table's columns, and the values of all but the geometry.

use std::sync::Arc;

use craton_types::{Crs, GeometryType};
use datafusion::arrow::array::{
    ArrayRef, Int32Array, Int64Array, ListArray, MapArray, StringBuilder, StringViewArray,
    StructArray, TimestampMicrosecondArray,
};
use datafusion::arrow::buffer::{NullBuffer, OffsetBuffer};
use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Fields, TimeUnit};

use super::block::{Body, Kind, Object, Strings};
use super::wire::{Damage, Decoded, Deltas};
use crate::columns::FileColumn;

/// A block's objects refer to its texts by index, so a small block could spell out far more than this.
const MAX_OBJECT_BYTES: usize = 64 << 20;

/// The columns, in the table's order.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Column {
    Type,
    Id,
    Tags,
    Geometry,
    Nodes,
    Members,
    Version,
    Timestamp,
    Changeset,
    Uid,
    UserName,
}

fn tag_fields() -> Fields {
    vec![Field::new("key", DataType::Utf8, false), Field::new("value", DataType::Utf8, true)].into()
}

fn tag_entries() -> FieldRef {
    Arc::new(Field::new("entries", DataType::Struct(tag_fields()), false))
}

fn member_fields() -> Fields {
    let members = [("type", DataType::Utf8), ("ref", DataType::Int64), ("role", DataType::Utf8)];
    members.into_iter().map(|(name, data_type)| Field::new(name, data_type, true)).collect()
}

impl Column {
    pub const ALL: [Self; 11] = [
        Self::Type,
        Self::Id,
        Self::Tags,
        Self::Geometry,
        Self::Nodes,
        Self::Members,
        Self::Version,
        Self::Timestamp,
        Self::Changeset,
        Self::Uid,
        Self::UserName,
    ];

    pub fn is_of_edit(self) -> bool {
        self >= Self::Version
    }

    pub fn declaration(self) -> FileColumn {
        let (name, data_type) = match self {
            Self::Type => ("type", DataType::Utf8View),
            Self::Id => ("id", DataType::Int64),
            Self::Tags => ("tags", DataType::Map(tag_entries(), false)),
            Self::Geometry => {
                return FileColumn::of_wkb("geometry", GeometryType::planar(Some(Crs::lon_lat())));
            }
            Self::Nodes => ("nodes", DataType::new_list(DataType::Int64, true)),
            Self::Members => {
                ("members", DataType::new_list(DataType::Struct(member_fields()), true))
            }
            Self::Version => ("version", DataType::Int32),
            Self::Timestamp => {
                ("timestamp", DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into())))
            }
            Self::Changeset => ("changeset", DataType::Int64),
            Self::Uid => ("uid", DataType::Int32),
            Self::UserName => ("user_name", DataType::Utf8View),
        };
        FileColumn { is_covering: self > Self::Geometry, ..FileColumn::plain(name, data_type) }
    }
}

/// What the values of a block's objects are read with.
pub(super) struct Attributes<'a> {
    pub strings: &'a Strings<'a>,
    /// The unit of the timestamps.
    pub milliseconds: i64,
}

/// The value, unless it is the 0 or -1 that files have in the place of what they withhold.
fn known<T: PartialOrd + Default>(value: T) -> Option<T> {
    (value > T::default()).then_some(value)
}

impl Attributes<'_> {
    /// About how many bytes the texts and lists of `object` take in `columns`.
    pub fn size(&self, object: &Object<'_>, columns: &[Column]) -> Decoded<usize> {
        let mut bytes = 0;
        for column in columns {
            match (column, object.body) {
                (Column::Tags, _) => object.for_each_tag(|key, value| {
                    bytes += 8 + self.strings.get(key)?.len() + self.strings.get(value)?.len();
                    Ok(())
                })?,
                (Column::Nodes, Body::Way(way)) => bytes += 2 * way.ids.len(),
                (Column::Members, Body::Relation(mut members)) => {
                    while let Some((_, _, role)) = members.take()? {
                        bytes += 20 + self.strings.get(role)?.len();
                    }
                }
                (Column::UserName, _) => bytes += self.user_name(object)?.map_or(0, str::len),
                _ => {}
            }
        }
        if bytes > MAX_OBJECT_BYTES {
            return Err(Damage("an object is larger than 64 MB"));
        }
        Ok(bytes)
    }

    /// The values of `objects` in a column. It is `None` for the geometry.
    pub fn values(&self, column: Column, objects: &[Object<'_>]) -> Decoded<Option<ArrayRef>> {
        let edits = objects.iter().map(|object| object.edit);
        let values: ArrayRef = match column {
            Column::Type => kind_names(objects.iter().map(Object::kind)),
            Column::Id => Arc::new(Int64Array::from_iter_values(objects.iter().map(|it| it.id))),
            Column::Tags => self.tags(objects)?,
            Column::Geometry => return Ok(None),
            Column::Nodes => nodes(objects)?,
            Column::Members => self.members(objects)?,
            Column::Version => Arc::new(Int32Array::from_iter(edits.map(|it| known(it.version)))),
            Column::Timestamp => {
                let moment =
                    |units: i64| known(units)?.checked_mul(self.milliseconds)?.checked_mul(1000);
                let moments = edits.map(|edit| moment(edit.timestamp));
                Arc::new(TimestampMicrosecondArray::from_iter(moments).with_timezone("UTC"))
            }
            Column::Changeset => {
                Arc::new(Int64Array::from_iter(edits.map(|edit| known(edit.changeset))))
            }
            Column::Uid => Arc::new(Int32Array::from_iter(edits.map(|edit| known(edit.uid)))),
            Column::UserName => {
                let names = objects.iter().map(|object| self.user_name(object));
                Arc::new(names.collect::<Decoded<StringViewArray>>()?)
            }
        };
        Ok(Some(values))
    }

    fn user_name(&self, object: &Object<'_>) -> Decoded<Option<&str>> {
        let name = known(object.edit.user).map(|index| self.strings.get(index)).transpose()?;
        Ok(name.filter(|name| !name.is_empty()))
    }

    fn tags(&self, objects: &[Object<'_>]) -> Decoded<ArrayRef> {
        let builder = || StringBuilder::with_capacity(4 * objects.len(), 32 * objects.len());
        let mut keys = builder();
        let mut values = builder();
        let mut lengths = Vec::with_capacity(objects.len());
        for object in objects {
            let mut length = 0;
            object.for_each_tag(|key, value| {
                keys.append_value(self.strings.get(key)?);
                values.append_value(self.strings.get(value)?);
                length += 1;
                Ok(())
            })?;
            lengths.push(length);
        }
        let members: Vec<ArrayRef> = vec![Arc::new(keys.finish()), Arc::new(values.finish())];
        let entries = StructArray::new(tag_fields(), members, None);
        let offsets = OffsetBuffer::from_lengths(lengths);
        Ok(Arc::new(MapArray::new(tag_entries(), offsets, entries, None, false)))
    }

    fn members(&self, objects: &[Object<'_>]) -> Decoded<ArrayRef> {
        let mut kinds = StringBuilder::new();
        let mut ids = Vec::new();
        let mut roles = StringBuilder::new();
        let mut ends = vec![0];
        for object in objects {
            if let Body::Relation(mut members) = object.body {
                while let Some((kind, id, role)) = members.take()? {
                    kinds.append_value(kind.name());
                    ids.push(id);
                    roles.append_value(self.strings.get(role)?);
                }
            }
            ends.push(ids.len() as i32);
        }
        let parts: Vec<ArrayRef> = vec![
            Arc::new(kinds.finish()),
            Arc::new(Int64Array::from(ids)),
            Arc::new(roles.finish()),
        ];
        let members = Arc::new(StructArray::new(member_fields(), parts, None));
        Ok(lists_of(Kind::Relation, objects, ends, members))
    }
}

/// The column `type` of objects that have these kinds.
pub(super) fn kind_names(kinds: impl Iterator<Item = Kind>) -> ArrayRef {
    Arc::new(StringViewArray::from_iter_values(kinds.map(Kind::name)))
}

fn nodes(objects: &[Object<'_>]) -> Decoded<ArrayRef> {
    let mut ids = Vec::new();
    let mut ends = vec![0];
    for object in objects {
        if let Body::Way(way) = object.body {
            let mut packed = Deltas::new(way.ids);
            while !packed.is_empty() {
                ids.push(packed.take()?);
            }
        }
        ends.push(ids.len() as i32);
    }
    Ok(lists_of(Kind::Way, objects, ends, Arc::new(Int64Array::from(ids))))
}

/// A list of `items` for each object of `kind`, and NULL for the others.
fn lists_of(kind: Kind, objects: &[Object<'_>], offsets: Vec<i32>, items: ArrayRef) -> ArrayRef {
    let field = Arc::new(Field::new_list_field(items.data_type().clone(), true));
    let nulls = NullBuffer::from_iter(objects.iter().map(|object| object.kind() == kind));
    Arc::new(ListArray::new(field, OffsetBuffer::new(offsets.into()), items, Some(nulls)))
}

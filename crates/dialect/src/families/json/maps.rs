//! `->>` and `?` on a map of texts, such as OpenStreetMap's tags, without making JSON of it.

use datafusion::arrow::array::{Array, AsArray, BooleanArray, MapArray};
use datafusion::arrow::datatypes::DataType;

use crate::kernel::{Args, Kernel, TEXT, Types, fixed};

pub(super) static KERNELS: [&Kernel; 2] = [&TEXT_AT, &CONTAINS];

/// Whether this is a map that the kernels take.
pub(super) fn is_of_texts(data_type: &DataType) -> bool {
    let DataType::Map(entries, _) = data_type else { return false };
    let DataType::Struct(fields) = entries.data_type() else { return false };
    fields.iter().all(|field| *field.data_type() == DataType::Utf8)
}

fn types(given: &[DataType], result: DataType) -> Types {
    let map = given.first().filter(|map| is_of_texts(map))?;
    fixed(given, &[map.clone(), TEXT], 2, result)
}

/// The index of the entry that has the key of `row`, if any has. The outer `None` is for a NULL map
/// or key.
fn entry(args: &Args, maps: &MapArray, row: usize) -> Option<Option<usize>> {
    let key = args.text(1, row)?;
    let row = args.index(0, row);
    let keys = maps.keys().as_string::<i32>();
    let mut entries = maps.offsets()[row] as usize..maps.offsets()[row + 1] as usize;
    maps.is_valid(row).then(|| entries.find(|entry| keys.value(*entry) == key))
}

pub(super) static TEXT_AT: Kernel = Kernel::new(
    "map_text_at(map of texts, key), or map ->> key",
    |given| types(given, TEXT),
    |args| {
        let maps = args.array(0).as_map();
        let values = maps.values().as_string::<i32>();
        args.write_texts(|row, out| {
            let found = entry(args, maps, row).flatten().filter(|entry| values.is_valid(*entry));
            Ok(found.map(|entry| out.push_str(values.value(entry))).is_some())
        })
    },
);

pub(super) static CONTAINS: Kernel = Kernel::new(
    "map_contains(map of texts, key), or map ? key",
    |given| types(given, DataType::Boolean),
    |args| {
        let maps = args.array(0).as_map();
        args.collect::<BooleanArray, _>(|row| Ok(entry(args, maps, row).map(|it| it.is_some())))
    },
);

//! Hive partitions: the `key=value` folders in a file's path, as they are written and read.
//!
//! A folder's name cannot say whether `12` is a number or text. So Craton writes the keys' types in
//! a file at the top of the folder, and infers them only for other programs' folders.

use std::collections::HashSet;

use craton_storage::markers::PARTITIONS_FILE;
use craton_storage::parts::is_part;
use craton_storage::{Location, SourceFile, StoredFile, write_file};
use craton_types::type_name;
use datafusion::arrow::array::{Array, ArrayRef, AsArray, StringViewArray};
use datafusion::arrow::compute::{CastOptions, cast_with_options};
use datafusion::arrow::datatypes::{DataType, Field, TimeUnit};
use datafusion::common::{Result, exec_err};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde::{Deserialize, Serialize};

const NULL: &str = "__HIVE_DEFAULT_PARTITION__";
/// All but the characters that need no escape in a URL, as DuckDB and pyarrow have it.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
/// The longest name of a folder that the usual file systems allow.
const MAX_NAME_BYTES: usize = 255;
const MAX_DECLARATION_BYTES: u64 = 1 << 20;

/// A partition column.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct PartitionKey {
    pub name: String,
    /// The type as SQL spells it.
    #[serde(rename = "type")]
    sql_type: String,
}

/// The contents of [`PARTITIONS_FILE`].
#[derive(Serialize, Deserialize)]
struct Declaration {
    partition_by: Vec<PartitionKey>,
}

/// The types that a key may have, but for decimals.
fn key_types() -> impl Iterator<Item = DataType> {
    use DataType::*;
    let numbers = [Int8, Int16, Int32, Int64, UInt8, UInt16, UInt32, UInt64, Float32, Float64];
    let timestamps = [TimeUnit::Microsecond, TimeUnit::Nanosecond]
        .into_iter()
        .flat_map(|unit| [Timestamp(unit, None), Timestamp(unit, Some("UTC".into()))]);
    let others = [Utf8View, Boolean, Date32, Time64(TimeUnit::Microsecond)];
    numbers.into_iter().chain(timestamps).chain(others)
}

fn type_named(name: &str) -> Option<DataType> {
    let Some(digits) = name.strip_prefix("DECIMAL(") else {
        return key_types().find(|data_type| type_name(data_type) == name);
    };
    let (precision, scale) = digits.strip_suffix(')')?.split_once(',')?;
    let precision = precision.parse().ok().filter(|precision| (1..=38).contains(precision))?;
    Some(DataType::Decimal128(precision, scale.parse().ok()?))
}

fn cast(values: &dyn Array, data_type: &DataType) -> Result<ArrayRef> {
    Ok(cast_with_options(
        values,
        data_type,
        &CastOptions { safe: false, ..CastOptions::default() },
    )?)
}

impl PartitionKey {
    /// The key for a column, unless a folder's name cannot hold its type.
    pub fn of(field: &Field) -> Option<Self> {
        let sql_type = match field.data_type() {
            DataType::Null => type_name(&DataType::Utf8View),
            own => type_name(own),
        };
        type_named(&sql_type).map(|_| Self { name: field.name().clone(), sql_type })
    }

    /// The column as it is read.
    pub fn field(&self) -> Field {
        Field::new(&self.name, type_named(&self.sql_type).unwrap_or(DataType::Utf8View), true)
    }

    /// The name of the folder for `value`, which is an array of one.
    pub fn folder(&self, value: &dyn Array) -> Result<String> {
        let typed = cast(value, self.field().data_type())?;
        let text = cast(&typed, &DataType::Utf8View)?;
        let text = text.as_string_view().iter().next().flatten();
        let key = escaped(&self.name);
        // A name that starts with a dot would be hidden.
        let key = key.strip_prefix('.').map_or(key.clone(), |rest| format!("%2E{rest}"));
        let folder = format!("{key}={}", text.map_or(NULL.to_owned(), spelled));
        let read_back = cast(&StringViewArray::from(vec![text]), typed.data_type());
        let is_nan = text == Some("NaN");
        if !is_nan && !read_back.is_ok_and(|read_back| *read_back == *typed) {
            return exec_err!(
                "{folder} would not be read back as it was written\nhelp: cast it to text"
            );
        }
        if folder.len() > MAX_NAME_BYTES {
            return exec_err!(
                "a value of column {} needs a folder's name of {} bytes, and {MAX_NAME_BYTES} is the most\n\
                 help: partition by a shorter key, such as its start or its md5",
                self.name,
                folder.len()
            );
        }
        Ok(folder)
    }

    /// This key's value for each of `sources`. It is NULL where a path lacks the key.
    pub fn values(&self, sources: &[SourceFile]) -> Result<ArrayRef> {
        let texts = sources.iter().map(|source| self.spelling_in(source).map(decoded));
        cast(&texts.collect::<StringViewArray>(), self.field().data_type())
    }

    fn spelling_in<'a>(&self, source: &'a SourceFile) -> Option<&'a str> {
        let own = pairs(source.name()).filter(|(key, _)| decoded(key) == self.name);
        own.map(|(_, value)| value).filter(|value| *value != NULL).last()
    }

    /// Whether the type holds every value in `sources`. As in text files, a number with a leading zero
    /// is no integer.
    fn fits(&self, sources: &[SourceFile]) -> bool {
        let is_plain = |text: &str| text.parse::<i128>().is_ok_and(|it| it.to_string() == text);
        let mut spellings = sources.iter().filter_map(|source| self.spelling_in(source));
        (!self.field().data_type().is_integer() || spellings.all(is_plain))
            && self.values(sources).is_ok()
    }
}

fn escaped(text: &str) -> String {
    utf8_percent_encode(text, ESCAPED).to_string()
}

fn decoded(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}

/// A value as a folder's name has it. One more character is escaped in text that a reader would take
/// for NULL, or that would make the folder look like a File Geodatabase.
fn spelled(text: &str) -> String {
    let plain = escaped(text);
    let is_reserved = text == NULL || text.eq_ignore_ascii_case("null");
    let at = match plain.rfind('.') {
        _ if is_reserved => 0,
        Some(dot) if plain[dot..].eq_ignore_ascii_case(".gdb") => dot,
        _ => return plain,
    };
    format!("{}%{:02X}{}", &plain[..at], plain.as_bytes()[at], &plain[at + 1..])
}

fn pair(folder: &str) -> Option<(&str, &str)> {
    folder.split_once('=').filter(|(key, _)| !key.is_empty())
}

fn folders(path: &str) -> impl DoubleEndedIterator<Item = &str> {
    path.rsplit_once('/').map_or("", |(folder, _)| folder).split('/')
}

/// The key and the value of each partition folder in a file's `path`, still escaped.
fn pairs(path: &str) -> impl Iterator<Item = (&str, &str)> {
    folders(path).filter_map(pair)
}

/// The keys in a file's `path`, from the outermost in.
pub(crate) fn key_names(path: &str) -> Vec<String> {
    pairs(path).map(|(key, _)| decoded(key)).collect()
}

/// The keys in the paths of `sources`. Each has its `declared` type if all its values fit that, and
/// otherwise is an integer or text.
pub(crate) fn keys_in(sources: &[SourceFile], declared: &[PartitionKey]) -> Vec<PartitionKey> {
    let mut seen = HashSet::new();
    let names = sources.iter().flat_map(|source| key_names(source.name()));
    let key = |name: String| {
        let typed =
            |data_type| PartitionKey { name: name.clone(), sql_type: type_name(&data_type) };
        let candidates = declared.iter().filter(|key| key.name == name).cloned();
        let mut candidates = candidates.chain([typed(DataType::Int64)]);
        candidates.find(|key| key.fits(sources)).unwrap_or_else(|| typed(DataType::Utf8View))
    };
    names.filter(|name| seen.insert(name.clone())).map(key).collect()
}

/// The keys that the partitioned folders of `sources` declare. Only the folders above files that are
/// named as Craton's are searched, so other programs' folders cost no request.
pub(crate) async fn declared_above(sources: &[SourceFile]) -> Result<Vec<PartitionKey>> {
    let mut keys: Vec<PartitionKey> = Vec::new();
    let mut searched = HashSet::new();
    for source in sources.iter().filter(|source| is_part(&source.file.file_name)) {
        let names = key_names(source.name());
        if !searched.insert(names) {
            continue;
        }
        let depth =
            folders(source.name()).rev().take_while(|folder| pair(folder).is_some()).count();
        let above = std::iter::successors(source.file.location.parent(), Location::parent);
        let above: Vec<Location> = above.skip(1).take(depth).collect();
        for folder in above.iter().rev() {
            if let Some(declared) = declared_in(folder).await? {
                keys.extend(declared);
                break;
            }
        }
    }
    Ok(keys)
}

/// The keys that `folder` declares, if it is the top of a partitioned folder that Craton wrote.
pub(crate) async fn declared_in(folder: &Location) -> Result<Option<Vec<PartitionKey>>> {
    let Ok(file) = StoredFile::find_optional(&folder.join(PARTITIONS_FILE)).await? else {
        return Ok(None);
    };
    let text = file.read(0..MAX_DECLARATION_BYTES).await?;
    let declaration: Declaration = serde_json::from_slice(&text).map_err(|_| {
        file.error(
            "it is damaged\nhelp: remove it, and the types of the partition columns are inferred",
        )
    })?;
    Ok(Some(declaration.partition_by))
}

/// Writes the file in `folder` that declares `keys`.
pub(crate) async fn declare(folder: &Location, keys: Vec<PartitionKey>) -> Result<()> {
    let declaration = Declaration { partition_by: keys };
    let write = move |out: &mut dyn std::io::Write| Ok(serde_json::to_writer(out, &declaration)?);
    write_file(folder.join(PARTITIONS_FILE), write).await
}

//! The schemas and tables that a statement sees, with the OIDs by which the catalog knows them.

use datafusion::arrow::datatypes::Field;

use super::{PUBLIC, Shared};
use crate::served::Opened;
use crate::types::{PgType, modifiers};

pub const CATALOG_SCHEMA: u32 = 11;
pub const PUBLIC_SCHEMA: u32 = 2200;
pub const FIXED_SCHEMAS: [(u32, &str); 3] =
    [(CATALOG_SCHEMA, "pg_catalog"), (PUBLIC_SCHEMA, PUBLIC), (13_000, "information_schema")];

/// The role that owns whatever a client cannot change.
pub const SERVER_ROLE: u32 = 10;
/// The client's own role.
pub const CLIENT_ROLE: u32 = 16_384;

/// The words that must be quoted to be names.
pub const RESERVED: &str = "all analyse analyze and any array as asc asymmetric authorization binary both \
    case cast check collate collation column concurrently constraint create cross current_catalog \
    current_date current_role current_schema current_time current_timestamp current_user default \
    deferrable desc distinct do else end except false fetch for foreign freeze from full grant group \
    having ilike in initially inner intersect into is isnull join lateral leading left like limit \
    localtime localtimestamp natural not notnull null offset on only or order outer overlaps placing \
    primary references returning right select session_user similar some symmetric table tablesample \
    then to trailing true union unique user using variadic verbose when where window with";

pub struct Snapshot {
    pub relations: Vec<Relation>,
    pub schemas: Vec<(u32, String)>,
}

/// A table or a view. A served file is a table that nobody may change.
pub struct Relation {
    pub oid: u32,
    pub schema: String,
    pub name: String,
    pub is_view: bool,
    pub is_temporary: bool,
    pub is_writable: bool,
    /// The query of a view.
    pub definition: Option<String>,
    pub comment: Option<String>,
    /// About how many rows and bytes it has.
    pub rows: Option<u64>,
    pub bytes: Option<u64>,
    pub columns: Vec<Attribute>,
    pub keys: Vec<Key>,
}

pub struct Attribute {
    pub name: String,
    pub pg_type: PgType,
    pub modifier: i32,
    pub is_required: bool,
    /// The SQL of its default.
    pub default: Option<String>,
    /// The OID and the name of the sequence of a `serial`.
    pub sequence: Option<(u32, String)>,
    pub comment: Option<String>,
}

/// A primary or unique key. Its index and its constraint have the one OID.
pub struct Key {
    pub oid: u32,
    pub name: String,
    pub is_primary: bool,
    /// The positions of its columns, from 0.
    pub columns: Vec<usize>,
}

/// A name as SQL must spell it.
pub fn quoted(name: &str) -> String {
    let is_plain = name.starts_with(|first: char| !first.is_ascii_digit())
        && name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_'))
        && RESERVED.split_whitespace().all(|word| word != name);
    if is_plain { name.to_owned() } else { always_quoted(name) }
}

pub fn always_quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

/// A name with its schema, unless it is found without.
pub fn qualified(schema: &str, name: &str) -> String {
    if is_searched(schema) { quoted(name) } else { format!("{}.{}", quoted(schema), quoted(name)) }
}

/// Whether a name without a schema is looked for in this one.
pub fn is_searched(schema: &str) -> bool {
    [PUBLIC, "pg_catalog"].contains(&schema)
}

impl Attribute {
    pub fn of(field: &Field) -> Self {
        Self {
            name: field.name().clone(),
            pg_type: PgType::of(field),
            modifier: modifiers::of(field),
            is_required: !field.is_nullable(),
            default: None,
            sequence: None,
            comment: None,
        }
    }
}

impl Relation {
    /// A table that has no columns yet.
    pub fn new(schema: String, name: String, shared: &Shared) -> Self {
        Self {
            oid: shared.oid(&schema, &name, ""),
            schema,
            name,
            is_view: false,
            is_temporary: false,
            is_writable: false,
            definition: None,
            comment: None,
            rows: None,
            bytes: None,
            columns: Vec::new(),
            keys: Vec::new(),
        }
    }

    pub fn of_file(name: String, file: &Opened, shared: &Shared) -> Self {
        Self {
            rows: file.summary.rows.map(|rows| rows as u64),
            bytes: Some(file.bytes),
            columns: file.fields.iter().map(|field| Attribute::of(field)).collect(),
            ..Self::new(PUBLIC.to_owned(), name, shared)
        }
    }

    pub fn owner(&self) -> u32 {
        if self.is_writable { CLIENT_ROLE } else { SERVER_ROLE }
    }

    /// Its columns, each with its number from 1.
    pub fn numbered(&self) -> impl Iterator<Item = (i32, &Attribute)> {
        (1..).zip(&self.columns)
    }

    pub fn column(&self, name: &str) -> Option<&Attribute> {
        self.columns.iter().find(|column| column.name == name)
    }

    /// The names of a key's columns, as SQL spells them.
    pub fn names_in(&self, key: &Key) -> Vec<String> {
        key.columns.iter().map(|position| quoted(&self.columns[*position].name)).collect()
    }
}

/// A row of `pg_class`: a relation itself, or one of its indexes or sequences.
pub struct Class<'a> {
    pub oid: u32,
    pub name: &'a str,
    /// Its `relkind`.
    pub kind: char,
    pub relation: &'a Relation,
}

impl Snapshot {
    pub fn new(mut relations: Vec<Relation>, schemas: Vec<(u32, String)>) -> Self {
        relations.sort_by(|a, b| (&a.schema, &a.name).cmp(&(&b.schema, &b.name)));
        Self { relations, schemas }
    }

    pub fn schema_oid(&self, name: &str) -> u32 {
        self.schemas.iter().find(|(_, own)| own == name).map_or(PUBLIC_SCHEMA, |(oid, _)| *oid)
    }

    pub fn classes(&self) -> impl Iterator<Item = Class<'_>> {
        self.relations.iter().flat_map(|relation| {
            let kind = if relation.is_view { 'v' } else { 'r' };
            let own = Class { oid: relation.oid, name: &relation.name, kind, relation };
            let indexes = relation.keys.iter();
            let indexes = indexes.map(move |key| Class {
                oid: key.oid,
                name: &key.name,
                kind: 'i',
                relation,
            });
            let sequences = relation.columns.iter().filter_map(|column| column.sequence.as_ref());
            let sequences =
                sequences.map(move |(oid, name)| Class { oid: *oid, name, kind: 'S', relation });
            [own].into_iter().chain(indexes).chain(sequences)
        })
    }

    pub fn keys(&self) -> impl Iterator<Item = (&Relation, &Key)> {
        self.relations
            .iter()
            .flat_map(|relation| relation.keys.iter().map(move |key| (relation, key)))
    }

    /// Each column, with its relation and its number.
    pub fn columns(&self) -> impl Iterator<Item = (&Relation, i32, &Attribute)> {
        self.relations.iter().flat_map(|relation| {
            relation.numbered().map(move |(number, column)| (relation, number, column))
        })
    }
}

impl Key {
    /// The words that declare it.
    pub fn kind(&self) -> &'static str {
        if self.is_primary { "PRIMARY KEY" } else { "UNIQUE" }
    }
}

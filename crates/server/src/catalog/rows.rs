//! The rows of the catalog's tables. Each leaves out the columns that have their usual values.

use serde_json::{Value, json};

use super::Catalog;
use super::snapshot::{
    Attribute, CATALOG_SCHEMA, CLIENT_ROLE, Key, PUBLIC_SCHEMA, RESERVED, Relation, SERVER_ROLE,
    Snapshot, quoted,
};
use super::tables::SystemTable;
use crate::error::Result;
use crate::types::{Base, PgType, modifiers};

/// The name of the one database, and of the role that owns the served files.
pub const DATABASE: &str = "craton";
/// The release of PostGIS whose functions clients should expect.
pub const POSTGIS_VERSION: &str = "3.3.0";

const HEAP: u32 = 2;
const BTREE: u32 = 403;
const PAGE_BYTES: u64 = 8192;
const FIRST_FUNCTION_OID: u32 = 4000;
/// The functions that clients look for, and that the dialect has as macros.
const MACROS: [&str; 3] = ["postgis_version", "postgis_lib_version", "postgis_full_version"];

impl Catalog {
    pub(super) fn role_name(&self, oid: u32) -> &str {
        if oid == CLIENT_ROLE { &self.user } else { DATABASE }
    }
}

fn yes_or_no(is_so: bool) -> &'static str {
    if is_so { "YES" } else { "NO" }
}

pub fn access_methods(_: &Catalog) -> Result<Vec<Value>> {
    let methods = [(HEAP, "heap", "t"), (BTREE, "btree", "i")];
    Ok(methods.map(|(oid, name, kind)| json!({"oid": oid, "amname": name, "amtype": kind})).into())
}

pub fn databases(_: &Catalog) -> Result<Vec<Value>> {
    Ok(vec![json!({"oid": 5, "datname": DATABASE})])
}

pub fn extensions(_: &Catalog) -> Result<Vec<Value>> {
    let version = POSTGIS_VERSION;
    Ok(vec![
        json!({"oid": 16_385, "extname": "postgis", "extnamespace": PUBLIC_SCHEMA, "extversion": version}),
    ])
}

pub fn keywords(_: &Catalog) -> Result<Vec<Value>> {
    Ok(RESERVED.split_whitespace().map(|word| json!({"word": word})).collect())
}

pub fn namespaces(catalog: &Catalog) -> Result<Vec<Value>> {
    Ok(catalog.schemas()?.iter().map(|(oid, name)| json!({"oid": oid, "nspname": name})).collect())
}

pub fn roles(catalog: &Catalog) -> Result<Vec<Value>> {
    let role = |oid| json!({"oid": oid, "rolname": catalog.role_name(oid), "rolcanlogin": oid == CLIENT_ROLE});
    Ok([SERVER_ROLE, CLIENT_ROLE].map(role).into())
}

pub fn users(catalog: &Catalog) -> Result<Vec<Value>> {
    Ok(vec![json!({"usename": catalog.user, "usesysid": CLIENT_ROLE})])
}

pub fn settings(catalog: &Catalog) -> Result<Vec<Value>> {
    Ok(catalog
        .settings
        .all()
        .map(|(name, value)| json!({"name": name, "setting": value}))
        .collect())
}

/// One row for each name of a function, whatever its forms.
pub fn functions(catalog: &Catalog) -> Result<Vec<Value>> {
    let state = catalog.session()?.datafusion().state();
    let scalars = state.scalar_functions().keys().map(String::as_str).chain(MACROS);
    let mut all: Vec<_> = scalars.map(|name| (name, "f")).collect();
    all.extend(state.aggregate_functions().keys().map(|name| (name.as_str(), "a")));
    all.extend(state.window_functions().keys().map(|name| (name.as_str(), "w")));
    all.sort_unstable();
    let row = |(oid, (name, kind)): (u32, (&str, &str))| {
        let is_of_postgis = name.starts_with("st_") || name.starts_with("postgis_");
        let schema = if is_of_postgis { PUBLIC_SCHEMA } else { CATALOG_SCHEMA };
        json!({"oid": oid, "proname": name, "pronamespace": schema, "prokind": kind})
    };
    Ok((FIRST_FUNCTION_OID..).zip(all).map(row).collect())
}

pub fn types(_: &Catalog) -> Result<Vec<Value>> {
    let row = |pg_type: PgType| {
        use Base::*;
        let info = pg_type.base.info();
        // Drivers choose their decoders by the names of these functions.
        let prefix = match pg_type.base {
            _ if pg_type.is_array => "array_".to_owned(),
            Json | Jsonb | Date | Time | Timestamp | Timestamptz | Interval | Numeric | Uuid
            | Geometry | Geography | Box2d | Box3d => format!("{}_", info.name),
            _ => info.name.to_owned(),
        };
        json!({
            "oid": pg_type.oid(),
            "typname": pg_type.name(),
            "typnamespace": if pg_type.base.is_of_postgis() { PUBLIC_SCHEMA } else { CATALOG_SCHEMA },
            "typlen": pg_type.length(),
            "typbyval": (1..=8).contains(&pg_type.length()),
            "typcategory": if pg_type.is_array { 'A' } else { info.category },
            "typelem": if pg_type.is_array { info.oid } else { 0 },
            "typarray": if pg_type.is_array { 0 } else { info.array_oid },
            "typinput": format!("{prefix}in"),
            "typoutput": format!("{prefix}out"),
            "typreceive": format!("{prefix}recv"),
            "typsend": format!("{prefix}send"),
        })
    };
    Ok(PgType::all().map(row).collect())
}

pub fn classes(snapshot: &Snapshot, _: &Catalog) -> Vec<Value> {
    let system = SystemTable::all().map(|(oid, table)| {
        json!({"oid": oid, "relname": table.name, "relnamespace": snapshot.schema_oid(table.schema), "relkind": "v"})
    });
    let own = snapshot.classes().map(|class| {
        let relation = class.relation;
        let is_whole = class.oid == relation.oid;
        json!({
            "oid": class.oid,
            "relname": class.name,
            "relnamespace": snapshot.schema_oid(&relation.schema),
            "relkind": class.kind,
            "relowner": relation.owner(),
            "relam": match class.kind { 'r' => HEAP, 'i' => BTREE, _ => 0 },
            "relpersistence": if relation.is_temporary { "t" } else { "p" },
            "reltuples": relation.rows.map_or(-1.0, |rows| rows as f64),
            "relpages": relation.bytes.unwrap_or(0).div_ceil(PAGE_BYTES).min(i32::MAX as u64),
            "relnatts": if is_whole { relation.columns.len() } else { 1 },
            "relhasindex": is_whole && !relation.keys.is_empty(),
        })
    });
    system.chain(own).collect()
}

pub fn attributes(snapshot: &Snapshot, _: &Catalog) -> Vec<Value> {
    let tables = snapshot.relations.iter().filter(|relation| !relation.is_view);
    let row_keys = tables.filter(|table| table.column(craton::ROW_KEY).is_none()).map(|table| {
        let tid = Base::Tid.info();
        json!({
            "attrelid": table.oid, "attname": craton::ROW_KEY, "attnum": -1,
            "atttypid": tid.oid, "attlen": tid.length, "attnotnull": true,
        })
    });
    let columns = snapshot.columns().map(|(relation, number, column)| {
        json!({
            "attrelid": relation.oid,
            "attname": column.name,
            "attnum": number,
            "atttypid": column.pg_type.oid(),
            "atttypmod": column.modifier,
            "attlen": column.pg_type.length(),
            "attndims": u8::from(column.pg_type.is_array),
            "attnotnull": column.is_required,
            "atthasdef": column.default.is_some(),
        })
    });
    row_keys.chain(columns).collect()
}

/// `adbin` holds the SQL itself, which `pg_get_expr` passes on.
pub fn defaults(snapshot: &Snapshot, _: &Catalog) -> Vec<Value> {
    let columns = snapshot.columns().filter(|(.., column)| column.default.is_some());
    let row = |(oid, (relation, number, column)): (u32, (&Relation, i32, &Attribute))| json!({"oid": oid, "adrelid": relation.oid, "adnum": number, "adbin": column.default});
    (1..).zip(columns).map(row).collect()
}

pub fn descriptions(snapshot: &Snapshot, _: &Catalog) -> Vec<Value> {
    let class = SystemTable::named(&"pg_class".into()).map(SystemTable::oid);
    let of_relations =
        snapshot.relations.iter().map(|relation| (relation.oid, 0, &relation.comment));
    let of_columns = snapshot
        .columns()
        .map(|(relation, number, column)| (relation.oid, number, &column.comment));
    let all = of_relations.chain(of_columns).filter(|(.., comment)| comment.is_some());
    all.map(|(oid, number, text)| json!({"objoid": oid, "classoid": class, "objsubid": number, "description": text}))
        .collect()
}

fn numbers_in(key: &Key) -> Vec<usize> {
    key.columns.iter().map(|position| position + 1).collect()
}

pub fn constraints(snapshot: &Snapshot, _: &Catalog) -> Vec<Value> {
    let row = |(relation, key): (&Relation, &Key)| {
        json!({
            "oid": key.oid,
            "conname": key.name,
            "connamespace": snapshot.schema_oid(&relation.schema),
            "contype": if key.is_primary { "p" } else { "u" },
            "conrelid": relation.oid,
            "conindid": key.oid,
            "conkey": numbers_in(key),
        })
    };
    snapshot.keys().map(row).collect()
}

pub fn indexes(snapshot: &Snapshot, _: &Catalog) -> Vec<Value> {
    let row = |(relation, key): (&Relation, &Key)| {
        let zeros = vec![0; key.columns.len()];
        json!({
            "indexrelid": key.oid,
            "indrelid": relation.oid,
            "indnatts": key.columns.len(),
            "indnkeyatts": key.columns.len(),
            "indisprimary": key.is_primary,
            "indkey": numbers_in(key),
            "indcollation": zeros,
            "indclass": zeros,
            "indoption": zeros,
        })
    };
    snapshot.keys().map(row).collect()
}

/// The statement that would make the index of a key in PostgreSQL.
pub fn index_definition(relation: &Relation, key: &Key) -> String {
    let [index, schema, table] =
        [&key.name, &relation.schema, &relation.name].map(|name| quoted(name));
    format!(
        "CREATE UNIQUE INDEX {index} ON {schema}.{table} USING btree ({})",
        relation.names_in(key).join(", ")
    )
}

pub fn index_definitions(snapshot: &Snapshot, _: &Catalog) -> Vec<Value> {
    let row = |(relation, key): (&Relation, &Key)| {
        json!({
            "schemaname": relation.schema, "tablename": relation.name,
            "indexname": key.name, "indexdef": index_definition(relation, key),
        })
    };
    snapshot.keys().map(row).collect()
}

pub fn sequences(snapshot: &Snapshot, _: &Catalog) -> Vec<Value> {
    let row = |(.., column): (&Relation, i32, &Attribute)| {
        let (oid, _) = column.sequence.as_ref()?;
        let greatest = i64::MAX >> (64 - 8 * column.pg_type.length().clamp(1, 8));
        Some(json!({"seqrelid": oid, "seqtypid": column.pg_type.oid(), "seqmax": greatest}))
    };
    snapshot.columns().filter_map(row).collect()
}

pub fn tables(snapshot: &Snapshot, catalog: &Catalog) -> Vec<Value> {
    let row = |table: &Relation| {
        json!({
            "schemaname": table.schema, "tablename": table.name,
            "tableowner": catalog.role_name(table.owner()), "hasindexes": !table.keys.is_empty(),
        })
    };
    snapshot.relations.iter().filter(|relation| !relation.is_view).map(row).collect()
}

pub fn views(snapshot: &Snapshot, catalog: &Catalog) -> Vec<Value> {
    let row = |view: &Relation| {
        json!({
            "schemaname": view.schema, "viewname": view.name,
            "viewowner": catalog.role_name(view.owner()), "definition": view.definition,
        })
    };
    snapshot.relations.iter().filter(|relation| relation.is_view).map(row).collect()
}

pub fn table_statistics(snapshot: &Snapshot, _: &Catalog) -> Vec<Value> {
    let row = |table: &Relation| json!({"relid": table.oid, "schemaname": table.schema, "relname": table.name, "n_live_tup": table.rows});
    snapshot.relations.iter().filter(|relation| !relation.is_view).map(row).collect()
}

/// A row for each geometry column of a table, which tells clients that its extent can be estimated.
pub fn column_statistics(snapshot: &Snapshot, _: &Catalog) -> Vec<Value> {
    let columns = snapshot
        .columns()
        .filter(|(relation, _, column)| !relation.is_view && column.pg_type.base.is_spatial());
    columns
        .map(|(table, _, column)| json!({"schemaname": table.schema, "tablename": table.name, "attname": column.name}))
        .collect()
}

pub fn geometry_columns(snapshot: &Snapshot, _: &Catalog) -> Vec<Value> {
    // PostGIS lists a geometry's kind in capitals, and leaves its Z to `coord_dimension`.
    spatial_columns(snapshot, Base::Geometry, |kind| {
        kind.trim_end_matches("ZM").trim_end_matches('Z').to_uppercase()
    })
}

pub fn geography_columns(snapshot: &Snapshot, _: &Catalog) -> Vec<Value> {
    spatial_columns(snapshot, Base::Geography, str::to_owned)
}

fn spatial_columns(snapshot: &Snapshot, base: Base, spell: fn(&str) -> String) -> Vec<Value> {
    let row = |(relation, _, column): (&Relation, i32, &Attribute)| {
        json!({
            "f_table_catalog": DATABASE,
            "f_table_schema": relation.schema,
            "f_table_name": relation.name,
            format!("f_{}_column", base.info().name): column.name,
            "coord_dimension": modifiers::dimensions(column.modifier),
            "srid": modifiers::srid(column.modifier),
            "type": spell(&modifiers::geometry_kind(column.modifier)),
        })
    };
    snapshot.columns().filter(|(.., column)| column.pg_type.is(base)).map(row).collect()
}

/// `row` with the columns by which `information_schema` names a relation, and any key of it.
fn with_names(mut row: Value, relation: &Relation, key: Option<&Key>) -> Value {
    for (prefix, name) in
        [("table", Some(&relation.name)), ("constraint", key.map(|key| &key.name))]
    {
        row[format!("{prefix}_catalog")] = DATABASE.into();
        row[format!("{prefix}_schema")] = relation.schema.as_str().into();
        row[format!("{prefix}_name")] = json!(name);
    }
    row
}

pub fn standard_schemas(catalog: &Catalog) -> Result<Vec<Value>> {
    let row = |(_, name)| json!({"catalog_name": DATABASE, "schema_name": name, "schema_owner": DATABASE});
    Ok(catalog.schemas()?.into_iter().map(row).collect())
}

pub fn standard_tables(snapshot: &Snapshot, _: &Catalog) -> Vec<Value> {
    let own = snapshot.relations.iter().map(|relation| {
        let kind = match relation {
            Relation { is_view: true, .. } => "VIEW",
            Relation { is_temporary: true, .. } => "LOCAL TEMPORARY",
            _ => "BASE TABLE",
        };
        let takes_rows = yes_or_no(relation.is_writable && !relation.is_view);
        with_names(json!({"table_type": kind, "is_insertable_into": takes_rows}), relation, None)
    });
    let system = SystemTable::all().map(|(_, table)| {
        json!({"table_catalog": DATABASE, "table_schema": table.schema, "table_name": table.name, "table_type": "VIEW"})
    });
    own.chain(system).collect()
}

pub fn standard_views(snapshot: &Snapshot, _: &Catalog) -> Vec<Value> {
    let views = snapshot.relations.iter().filter(|relation| relation.is_view);
    views.map(|view| with_names(json!({"view_definition": view.definition}), view, None)).collect()
}

pub fn standard_columns(snapshot: &Snapshot, _: &Catalog) -> Vec<Value> {
    let row = |(relation, number, column): (&Relation, i32, &Attribute)| {
        let Attribute { pg_type, modifier, .. } = *column;
        let is_of_postgis = pg_type.base.is_of_postgis();
        let data_type = match pg_type {
            PgType { is_array: true, .. } => "ARRAY",
            _ if is_of_postgis => "USER-DEFINED",
            _ => pg_type.base.info().sql_name,
        };
        let mut row = json!({
            "column_name": column.name,
            "ordinal_position": number,
            "column_default": column.default,
            "is_nullable": yes_or_no(!column.is_required),
            "data_type": data_type,
            "udt_catalog": DATABASE,
            "udt_schema": if is_of_postgis { "public" } else { "pg_catalog" },
            "udt_name": pg_type.name(),
            "is_updatable": yes_or_no(relation.is_writable && !relation.is_view),
        });
        for (name, value) in sizes(pg_type, modifier) {
            row[name] = value.into();
        }
        with_names(row, relation, None)
    };
    snapshot.columns().map(row).collect()
}

/// The columns of `information_schema.columns` that give the size of a type.
fn sizes(pg_type: PgType, modifier: i32) -> Vec<(&'static str, Option<i32>)> {
    let number = |precision, radix, scale| {
        vec![
            ("numeric_precision", precision),
            ("numeric_precision_radix", Some(radix)),
            ("numeric_scale", scale),
        ]
    };
    match pg_type.base {
        _ if pg_type.is_array => Vec::new(),
        Base::Int2 | Base::Int4 | Base::Int8 => {
            number(Some(8 * i32::from(pg_type.length())), 2, Some(0))
        }
        Base::Float4 => number(Some(24), 2, None),
        Base::Float8 => number(Some(53), 2, None),
        Base::Numeric => {
            let (precision, scale) = modifiers::numeric_digits(modifier).unzip();
            number(precision, 10, scale)
        }
        Base::Varchar => vec![("character_maximum_length", modifiers::varchar_length(modifier))],
        Base::Date => vec![("datetime_precision", Some(0))],
        Base::Time | Base::Timestamp | Base::Timestamptz | Base::Interval => {
            vec![("datetime_precision", Some(6))]
        }
        _ => Vec::new(),
    }
}

pub fn standard_constraints(snapshot: &Snapshot, _: &Catalog) -> Vec<Value> {
    let row = |(relation, key): (&Relation, &Key)| {
        with_names(json!({"constraint_type": key.kind()}), relation, Some(key))
    };
    snapshot.keys().map(row).collect()
}

pub fn standard_key_columns(snapshot: &Snapshot, _: &Catalog) -> Vec<Value> {
    let mut rows = Vec::new();
    for (relation, key) in snapshot.keys() {
        for (number, position) in (1..).zip(&key.columns) {
            let row = json!({"column_name": relation.columns[*position].name, "ordinal_position": number});
            rows.push(with_names(row, relation, Some(key)));
        }
    }
    rows
}

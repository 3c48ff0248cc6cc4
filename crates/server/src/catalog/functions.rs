//! The functions by which clients ask about the server, its settings and its tables.
//!
//! A `regclass`, `regtype` or `regnamespace` is held as its OID. A cast to one is a call of the
//! function that has its name, and a cast of one to text is a call of `regclassout` or its like.

use std::ops::RangeInclusive;

use datafusion::arrow::datatypes::DataType::{Boolean, Int32, Int64, Utf8View};
use datafusion::arrow::datatypes::{DataType, Field};
use datafusion::common::TableReference;
use serde_json::{Value, json};

use super::rows::{DATABASE, POSTGIS_VERSION, index_definition};
use super::snapshot::{
    CLIENT_ROLE, Class, Key, Relation, Snapshot, always_quoted, is_searched, qualified, quoted,
};
use super::tables::SystemTable;
use super::{Catalog, PUBLIC};
use crate::error::{INVALID_VALUE, NO_SUCH_TABLE, NOT_SUPPORTED, Result, ServerError};
use crate::settings::SERVER_VERSION;
use crate::types::{PgType, modifiers};

/// What a function needs of the statement that calls it.
#[derive(Clone, Copy, PartialEq)]
pub enum Needs {
    Nothing,
    /// A snapshot of the tables.
    Relations,
    /// It changes a setting, so it must be called once for each row.
    Settings,
    /// It asks for an `ALTER TABLE`, which must be run when the statement's rows have been read.
    Alteration,
}

pub(super) struct Function {
    /// Spaces separate them.
    pub names: &'static str,
    /// How many arguments it takes. If the first is NULL, so is the result.
    pub counts: RangeInclusive<usize>,
    pub result: fn() -> DataType,
    pub needs: Needs,
    pub run: fn(&Call<'_>) -> Result<Value>,
}

/// What the function `name` needs, if it is one of these.
pub fn needs_of(name: &str) -> Option<Needs> {
    FUNCTIONS
        .iter()
        .find(|function| function.names.split(' ').any(|own| own == name))
        .map(|it| it.needs)
}

macro_rules! functions {
    ($($names:literal ($counts:expr) -> $result:expr, $needs:ident, $run:expr;)*) => {
        pub(super) static FUNCTIONS: &[Function] = &[$(
            Function { names: $names, counts: $counts, result: || $result, needs: Needs::$needs, run: $run }
        ),*];
    };
}

functions! {
    // The server and the connection.
    "version" (0..=0) -> Utf8View, Nothing, |_| Ok(format!("PostgreSQL {SERVER_VERSION}").into());
    "current_database current_catalog" (0..=0) -> Utf8View, Nothing, |_| Ok(DATABASE.into());
    "current_schema" (0..=0) -> Utf8View, Nothing, |_| Ok(PUBLIC.into());
    "current_schemas" (1..=1) -> DataType::new_list(Utf8View, true), Nothing,
        |call| Ok(if call.flag(0) { json!(["pg_catalog", PUBLIC]) } else { json!([PUBLIC]) });
    "current_user session_user current_role" (0..=0) -> Utf8View, Nothing, |call| Ok(json!(call.catalog.user));
    "pg_get_userbyid" (1..=1) -> Utf8View, Nothing, |call| Ok(call.catalog.role_name(call.oid(0)?).into());
    "pg_backend_pid" (0..=0) -> Int32, Nothing, |_| Ok(std::process::id().into());
    "pg_is_in_recovery" (0..=0) -> Boolean, Nothing, |_| Ok(false.into());
    "pg_client_encoding pg_encoding_to_char" (0..=1) -> Utf8View, Nothing, |_| Ok("UTF8".into());
    "pg_my_temp_schema" (0..=0) -> Int64, Nothing, |_| Ok(0.into());
    "pg_is_other_temp_schema pg_relation_is_publishable" (1..=1) -> Boolean, Nothing, |_| Ok(false.into());
    // No client can take an advisory lock, so none has one to release.
    "pg_advisory_unlock_all" (0..=0) -> Utf8View, Nothing, |_| Ok("".into());
    "current_setting" (1..=2) -> Utf8View, Nothing, current_setting;
    "set_config" (3..=3) -> Utf8View, Settings, set_config;

    // Names and OIDs.
    "regclass to_regclass" (1..=1) -> Int64, Relations, |call| call.found("relation", NO_SUCH_TABLE, call.class_oid(0)?);
    "regclassout" (1..=1) -> Utf8View, Relations, class_name;
    "regtype to_regtype" (1..=1) -> Int64, Nothing,
        |call| call.found("type", "42704", PgType::named(call.text(0)).map(PgType::oid));
    "regtypeout format_type" (1..=2) -> Utf8View, Nothing, format_type;
    "regnamespace to_regnamespace" (1..=1) -> Int64, Nothing, schema_oid;
    "regnamespaceout" (1..=1) -> Utf8View, Nothing, schema_name;
    "uuid_in" (1..=1) -> Utf8View, Nothing, read_uuid;
    "pg_numbered_members" (1..=1) -> numbered_members_type(), Nothing, numbered_members;

    // Definitions.
    "pg_get_expr" (2..=3) -> Utf8View, Nothing, |call| Ok(call.text(0).into());
    "pg_get_viewdef" (1..=2) -> Utf8View, Relations,
        |call| Ok(json!(call.relation(0)?.and_then(|view| view.definition.as_ref())));
    "pg_get_indexdef" (1..=3) -> Utf8View, Relations, index_part;
    "pg_get_constraintdef" (1..=2) -> Utf8View, Relations,
        |call| Ok(json!(call.key(0)?.map(|(table, key)| format!("{} ({})", key.kind(), table.names_in(key).join(", ")))));
    "pg_get_serial_sequence" (2..=2) -> Utf8View, Relations, serial_sequence;
    "obj_description" (1..=2) -> Utf8View, Relations,
        |call| Ok(json!(call.relation(0)?.and_then(|relation| relation.comment.as_ref())));
    "col_description" (2..=2) -> Utf8View, Relations, column_comment;
    // These describe objects that Craton does not have, or of which the catalog has only the name.
    "shobj_description pg_get_ruledef pg_get_triggerdef pg_get_partkeydef pg_tablespace_location"
        (1..=2) -> Utf8View, Nothing, |_| Ok(Value::Null);
    "pg_get_statisticsobjdef_columns pg_get_function_result pg_get_function_arguments pg_get_function_identity_arguments"
        (1..=1) -> Utf8View, Nothing, |_| Ok(Value::Null);
    "pg_table_size pg_relation_size pg_total_relation_size" (1..=1) -> Int64, Relations,
        |call| Ok(json!(call.relation(0)?.and_then(|relation| relation.bytes)));
    "pg_size_pretty" (1..=1) -> Utf8View, Nothing, |call| Ok(pretty_size(call.number(0)?).into());

    // Privileges. Every client may read everything.
    "pg_table_is_visible" (1..=1) -> Boolean, Relations, is_visible;
    "pg_type_is_visible pg_function_is_visible pg_collation_is_visible" (1..=1) -> Boolean, Nothing, |_| Ok(true.into());
    "has_schema_privilege has_database_privilege has_function_privilege" (2..=3) -> Boolean, Nothing, |_| Ok(true.into());
    "has_table_privilege has_any_column_privilege has_sequence_privilege" (2..=3) -> Boolean, Relations,
        |call| has_privilege(call, call.args.len() - 2);
    "has_column_privilege" (3..=4) -> Boolean, Relations, |call| has_privilege(call, call.args.len() - 3);
    "pg_has_role" (2..=3) -> Boolean, Nothing, has_role;

    // PostGIS's.
    "postgis_geos_version" (0..=0) -> Utf8View, Nothing, |_| Ok(json!(geos::version().ok()));
    "postgis_proj_version" (0..=0) -> Utf8View, Nothing, |_| Ok("that of the installed GDAL".into());
    "postgis_scripts_installed postgis_scripts_released" (0..=0) -> Utf8View, Nothing, |_| Ok(POSTGIS_VERSION.into());
    "postgis_typmod_srid" (1..=1) -> Int32, Nothing, |call| Ok(modifiers::srid(call.modifier(0)).into());
    "postgis_typmod_type" (1..=1) -> Utf8View, Nothing, |call| Ok(modifiers::geometry_kind(call.modifier(0)).into());
    "postgis_typmod_dims" (1..=1) -> Int32, Nothing,
        |call| Ok(json!(Some(call.modifier(0)).filter(|it| *it >= 0).map(modifiers::dimensions)));
    "find_srid" (3..=3) -> Int32, Relations, find_srid;
    "addgeometrycolumn" (5..=8) -> Utf8View, Alteration, add_geometry_column;
    "dropgeometrycolumn" (2..=4) -> Utf8View, Alteration, drop_geometry_column;
}

/// One call, for one row.
pub(super) struct Call<'a> {
    pub name: &'static str,
    pub catalog: &'a Catalog,
    pub snapshot: Option<&'a Snapshot>,
    pub args: Vec<Value>,
}

impl<'a> Call<'a> {
    fn text(&self, position: usize) -> &str {
        self.args.get(position).and_then(Value::as_str).unwrap_or_default()
    }

    fn flag(&self, position: usize) -> bool {
        self.args
            .get(position)
            .and_then(Value::as_bool)
            .unwrap_or(self.text(position).starts_with('t'))
    }

    /// An argument that is an integer, or the text of one.
    fn integer(&self, position: usize) -> Option<i64> {
        self.args.get(position)?.as_i64().or_else(|| self.text(position).parse().ok())
    }

    fn number(&self, position: usize) -> Result<i64> {
        let cause = || format!("argument {} of {} must be an integer", position + 1, self.name);
        self.integer(position).ok_or_else(|| ServerError::new(INVALID_VALUE, cause()))
    }

    fn oid(&self, position: usize) -> Result<u32> {
        Ok(self.number(position)? as u32)
    }

    fn modifier(&self, position: usize) -> i32 {
        self.integer(position).and_then(|it| it.try_into().ok()).unwrap_or(modifiers::NONE)
    }

    fn snapshot(&self) -> Result<&'a Snapshot> {
        let cause = || format!("not supported: {} in a view or a default", self.name);
        self.snapshot.ok_or_else(|| ServerError::new(NOT_SUPPORTED, cause()))
    }

    /// The result of a cast to a type of OID. A name that is not `found` is an error, except to the
    /// functions whose names start with `to_`.
    fn found(&self, what: &str, code: &str, found: Option<u32>) -> Result<Value> {
        match self.integer(0).or(found.map(i64::from)) {
            None if !self.name.starts_with("to_") => Err(self.missing(what, code, 0)),
            oid => Ok(oid.into()),
        }
    }

    fn missing(&self, what: &str, code: &str, position: usize) -> ServerError {
        ServerError::new(code, format!("{what} \"{}\" does not exist", self.text(position)))
    }

    /// The OID of a relation that is given by that or by its name.
    fn class_oid(&self, position: usize) -> Result<Option<u32>> {
        if let Some(oid) = self.integer(position) {
            return Ok(Some(oid as u32));
        }
        let name = TableReference::parse_str(self.text(position));
        let schema = name.schema().unwrap_or(PUBLIC);
        let own = self
            .snapshot()?
            .classes()
            .find(|it| it.relation.schema == schema && it.name == name.table());
        Ok(own.map(|class| class.oid).or_else(|| SystemTable::named(&name).map(SystemTable::oid)))
    }

    /// The same relation, unless it is one of the catalog's. It is an error if none has the name.
    fn class(&self, position: usize) -> Result<Option<Class<'a>>> {
        let oid = self
            .class_oid(position)?
            .ok_or_else(|| self.missing("relation", NO_SUCH_TABLE, position))?;
        Ok(self.snapshot()?.classes().find(|class| class.oid == oid))
    }

    fn relation(&self, position: usize) -> Result<Option<&'a Relation>> {
        Ok(self
            .class(position)?
            .filter(|class| class.oid == class.relation.oid)
            .map(|class| class.relation))
    }

    fn key(&self, position: usize) -> Result<Option<(&'a Relation, &'a Key)>> {
        let oid = self.oid(position)?;
        Ok(self.snapshot()?.keys().find(|(_, key)| key.oid == oid))
    }

    /// The schema, table and column that end at `position`, as PostGIS's functions take them.
    fn column_path(&self, position: usize) -> [&str; 3] {
        let schema =
            position.checked_sub(2).map(|before| self.text(before)).filter(|it| !it.is_empty());
        [schema.unwrap_or(PUBLIC), self.text(position - 1), self.text(position)]
    }
}

fn current_setting(call: &Call<'_>) -> Result<Value> {
    match call.catalog.settings.get(call.text(0)) {
        Err(_) if call.flag(1) => Ok(Value::Null),
        value => value.map(Value::from),
    }
}

fn set_config(call: &Call<'_>) -> Result<Value> {
    let value = call.args[1].as_str().map(str::to_owned);
    call.catalog.settings.set(call.text(0), value, call.flag(2))?;
    Ok(call.catalog.settings.get(call.text(0)).unwrap_or_else(|_| call.text(1).to_owned()).into())
}

fn system_table(oid: u32) -> Option<&'static SystemTable> {
    SystemTable::all().find(|(own, _)| *own == oid).map(|(_, table)| table)
}

fn class_name(call: &Call<'_>) -> Result<Value> {
    let oid = call.oid(0)?;
    let own = call.class(0)?.map(|class| qualified(&class.relation.schema, class.name));
    let system = || system_table(oid).map(|table| qualified(table.schema, table.name));
    Ok(own.or_else(system).unwrap_or_else(|| unnamed(oid)).into())
}

/// How PostgreSQL prints an OID that no object has.
fn unnamed(oid: u32) -> String {
    if oid == 0 { "-".to_owned() } else { oid.to_string() }
}

fn is_visible(call: &Call<'_>) -> Result<Value> {
    let schema = call.class(0)?.map(|class| class.relation.schema.as_str());
    Ok(schema.or(system_table(call.oid(0)?).map(|table| table.schema)).map(is_searched).into())
}

fn format_type(call: &Call<'_>) -> Result<Value> {
    let oid = call.oid(0)?;
    let name =
        PgType::from_oid(oid).map(|pg_type| modifiers::format_type(pg_type, call.modifier(1)));
    Ok(name.unwrap_or_else(|| unnamed(oid)).into())
}

fn schema_oid(call: &Call<'_>) -> Result<Value> {
    let name = TableReference::parse_str(call.text(0));
    let schema = call.catalog.schemas()?.into_iter().find(|(_, own)| own == name.table());
    call.found("schema", "3F000", schema.map(|(oid, _)| oid))
}

fn schema_name(call: &Call<'_>) -> Result<Value> {
    let oid = call.oid(0)?;
    let schema = call.catalog.schemas()?.into_iter().find(|(own, _)| *own == oid);
    Ok(schema.map_or_else(|| unnamed(oid), |(_, name)| quoted(&name)).into())
}

fn read_uuid(call: &Call<'_>) -> Result<Value> {
    let invalid = |_| ServerError::new("22P02", format!("{:.60?} is not a UUID", call.text(0)));
    Ok(uuid::Uuid::parse_str(call.text(0)).map_err(invalid)?.to_string().into())
}

fn numbered_members_type() -> DataType {
    let fields = vec![Field::new("x", Int64, true), Field::new("n", Int32, true)];
    DataType::new_list(DataType::Struct(fields.into()), true)
}

/// The rows of `information_schema._pg_expandarray`: each integer of an array, with its position.
fn numbered_members(call: &Call<'_>) -> Result<Value> {
    let members = call.args[0].as_array().into_iter().flatten();
    Ok((1..).zip(members).map(|(number, member)| json!({"x": member, "n": number})).collect())
}

/// The definition of an index, or the name of one of its columns.
fn index_part(call: &Call<'_>) -> Result<Value> {
    let Some((table, key)) = call.key(0)? else { return Ok(Value::Null) };
    Ok(match call.integer(1).unwrap_or(0) {
        ..=0 => index_definition(table, key).into(),
        number => table.names_in(key).get(number as usize - 1).map_or("", String::as_str).into(),
    })
}

fn serial_sequence(call: &Call<'_>) -> Result<Value> {
    let Some(table) = call.relation(0)? else { return Ok(Value::Null) };
    let sequence = table.column(call.text(1)).and_then(|column| column.sequence.as_ref());
    Ok(sequence.map(|(_, name)| format!("{}.{}", quoted(&table.schema), quoted(name))).into())
}

fn column_comment(call: &Call<'_>) -> Result<Value> {
    let mut columns = call.relation(0)?.into_iter().flat_map(Relation::numbered);
    let column = columns.find(|(number, _)| Some(i64::from(*number)) == call.integer(1));
    Ok(json!(column.and_then(|(_, column)| column.comment.as_ref())))
}

/// PostgreSQL takes the next unit from 10,240 on.
fn pretty_size(bytes: i64) -> String {
    let mut size = bytes as f64;
    for unit in ["bytes", "kB", "MB", "GB", "TB"] {
        if size.abs().round() < 10_240.0 {
            return format!("{} {unit}", size.round());
        }
        size /= 1024.0;
    }
    format!("{} PB", size.round())
}

/// Whether any of the privileges in the last argument is held on the relation at `position`.
fn has_privilege(call: &Call<'_>, position: usize) -> Result<Value> {
    let relation = call.class(position)?.map(|class| class.relation);
    let is_writable = relation.is_some_and(|relation| relation.is_writable && !relation.is_view);
    let mut wanted = call.text(call.args.len() - 1).split(',').map(|it| it.trim().to_lowercase());
    Ok((is_writable || wanted.any(|privilege| privilege == "select" || privilege == "usage"))
        .into())
}

fn has_role(call: &Call<'_>) -> Result<Value> {
    let position = call.args.len() - 2;
    Ok((call.integer(position) == Some(CLIENT_ROLE.into())
        || call.text(position) == call.catalog.user)
        .into())
}

fn find_srid(call: &Call<'_>) -> Result<Value> {
    let path = call.column_path(2);
    let found = call.snapshot()?.columns().find(|(table, _, column)| {
        [&table.schema, &table.name, &column.name] == path && column.pg_type.base.is_spatial()
    });
    let missing =
        || ServerError::new("P0001", format!("there is no geometry column {}", path.join(".")));
    Ok(modifiers::srid(found.ok_or_else(missing)?.2.modifier).into())
}

/// `AddGeometryColumn([[catalog,] schema,] table, column, srid, type, dimension [, use_typmod])`.
fn add_geometry_column(call: &Call<'_>) -> Result<Value> {
    let last = call.args.len() - 1 - usize::from(call.args[call.args.len() - 1].is_boolean());
    let column = last.checked_sub(3).filter(|position| *position > 0);
    let too_few =
        || ServerError::new(INVALID_VALUE, "AddGeometryColumn needs a table and a column");
    let path = call.column_path(column.ok_or_else(too_few)?);
    let srid = call.number(last - 2)?.max(0);
    let name = call.text(last - 1).to_uppercase();
    let dimension = call.number(last)?;
    let suffix = match dimension {
        3 if !name.ends_with('M') => "Z",
        4 => "ZM",
        _ => "",
    };
    let kind: craton_types::TypeModifier = format!("{name}{suffix}")
        .parse()
        .map_err(|cause| ServerError::new(INVALID_VALUE, format!("{cause}")))?;
    let [schema, table, column] = path.map(always_quoted);
    let alteration =
        format!("ALTER TABLE {schema}.{table} ADD COLUMN {column} geometry({kind}, {srid})");
    call.catalog.statement().alterations.push(alteration);
    Ok(format!("{} SRID:{srid} TYPE:{name} DIMS:{dimension} ", path.join(".")).into())
}

fn drop_geometry_column(call: &Call<'_>) -> Result<Value> {
    let path = call.column_path(call.args.len() - 1);
    let [schema, table, column] = path.map(always_quoted);
    call.catalog
        .statement()
        .alterations
        .push(format!("ALTER TABLE {schema}.{table} DROP COLUMN {column}"));
    Ok(format!("{} effectively removed.", path.join(".")).into())
}

//! The tables of `pg_catalog` and `information_schema`, and PostGIS's lists of columns.
//!
//! They have those of PostgreSQL's columns that clients read. The tables of what Craton lacks, such
//! as triggers, are there and empty.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch, new_empty_array};
use datafusion::arrow::datatypes::{DataType, Field};
use datafusion::arrow::json::ReaderBuilder;
use datafusion::common::TableReference;
use datafusion::error::DataFusionError;
use serde_json::Value;

use super::snapshot::Snapshot;
use super::{Catalog, PUBLIC, rows};
use crate::error::Result;
use crate::types::{Base, PgType};

pub struct SystemTable {
    pub schema: &'static str,
    pub name: &'static str,
    /// Each column is `name:type`, and then `=` and its usual value in JSON if that is not the type's:
    /// false, zero, an empty `char`, or else NULL.
    columns: &'static str,
    pub(super) rows: Rows,
}

/// Makes a table's rows, as JSON objects that may leave out the usual values.
pub(super) enum Rows {
    None,
    /// They are those of this query.
    View(&'static str),
    /// They need no file to be opened.
    OfSession(fn(&Catalog) -> Result<Vec<Value>>),
    OfRelations(fn(&Snapshot, &Catalog) -> Vec<Value>),
}

/// The OID of the first table. The others follow in order.
const FIRST_OID: u32 = 1000;

const fn catalog(name: &'static str, rows: Rows, columns: &'static str) -> SystemTable {
    SystemTable { schema: "pg_catalog", name, columns, rows }
}

const fn standard(name: &'static str, rows: Rows, columns: &'static str) -> SystemTable {
    SystemTable { schema: "information_schema", name, columns, rows }
}

#[rustfmt::skip]
static TABLES: &[SystemTable] = &[
    catalog("pg_am", Rows::OfSession(rows::access_methods), "oid:oid amname:name amtype:char"),
    catalog("pg_attrdef", Rows::OfRelations(rows::defaults), "oid:oid adrelid:oid adnum:int2 adbin:text"),
    catalog("pg_attribute", Rows::OfRelations(rows::attributes),
        "attrelid:oid attname:name atttypid:oid attlen:int2 attnum:int2 atttypmod:int4=-1 attndims:int2
         attbyval:bool attalign:char=\"i\" attstorage:char=\"p\" attcompression:char attnotnull:bool
         atthasdef:bool atthasmissing:bool attidentity:char attgenerated:char attisdropped:bool
         attislocal:bool=true attinhcount:int2 attstattarget:int2=-1 attcollation:oid attacl:_text
         attoptions:_text attfdwoptions:_text"),
    catalog("pg_auth_members", Rows::None,
        "oid:oid roleid:oid member:oid grantor:oid admin_option:bool inherit_option:bool set_option:bool"),
    catalog("pg_class", Rows::OfRelations(rows::classes),
        "oid:oid relname:name relnamespace:oid reltype:oid reloftype:oid relowner:oid=10 relam:oid
         relfilenode:oid reltablespace:oid relpages:int4 reltuples:float4=-1 relallvisible:int4
         reltoastrelid:oid relhasindex:bool relisshared:bool relpersistence:char=\"p\" relkind:char
         relnatts:int2 relchecks:int2 relhasrules:bool relhastriggers:bool relhassubclass:bool
         relrowsecurity:bool relforcerowsecurity:bool relispopulated:bool=true relreplident:char=\"d\"
         relispartition:bool relacl:_text reloptions:_text relpartbound:text"),
    catalog("pg_collation", Rows::None,
        "oid:oid collname:name collnamespace:oid collowner:oid collprovider:char collisdeterministic:bool
         collencoding:int4 collcollate:text collctype:text"),
    catalog("pg_constraint", Rows::OfRelations(rows::constraints),
        "oid:oid conname:name connamespace:oid contype:char condeferrable:bool condeferred:bool
         convalidated:bool=true conrelid:oid contypid:oid conindid:oid conparentid:oid confrelid:oid
         confupdtype:char confdeltype:char confmatchtype:char conislocal:bool=true coninhcount:int2
         connoinherit:bool=true conkey:_int2 confkey:_int2 conbin:text"),
    catalog("pg_database", Rows::OfSession(rows::databases),
        "oid:oid datname:name datdba:oid=10 encoding:int4=6 datlocprovider:char=\"c\" datistemplate:bool
         datallowconn:bool=true datconnlimit:int4=-1 dattablespace:oid datcollate:text=\"C\"
         datctype:text=\"C\" daticulocale:text daticurules:text datacl:_text"),
    catalog("pg_depend", Rows::None,
        "classid:oid objid:oid objsubid:int4 refclassid:oid refobjid:oid refobjsubid:int4 deptype:char"),
    catalog("pg_description", Rows::OfRelations(rows::descriptions),
        "objoid:oid classoid:oid objsubid:int4 description:text"),
    catalog("pg_enum", Rows::None, "oid:oid enumtypid:oid enumsortorder:float4 enumlabel:name"),
    catalog("pg_extension", Rows::OfSession(rows::extensions),
        "oid:oid extname:name extowner:oid=10 extnamespace:oid extrelocatable:bool extversion:text"),
    catalog("pg_foreign_server", Rows::None, "oid:oid srvname:name srvowner:oid srvfdw:oid srvoptions:_text"),
    catalog("pg_foreign_table", Rows::None, "ftrelid:oid ftserver:oid ftoptions:_text"),
    catalog("pg_get_keywords", Rows::OfSession(rows::keywords),
        "word:text catcode:char=\"R\" barelabel:bool catdesc:text=\"reserved\""),
    catalog("pg_index", Rows::OfRelations(rows::indexes),
        "indexrelid:oid indrelid:oid indnatts:int2 indnkeyatts:int2 indisunique:bool=true
         indnullsnotdistinct:bool indisprimary:bool indisexclusion:bool indimmediate:bool=true
         indisclustered:bool indisvalid:bool=true indisready:bool=true indislive:bool=true
         indisreplident:bool indkey:int2vector indcollation:_oid indclass:_oid indoption:int2vector
         indexprs:text indpred:text"),
    catalog("pg_indexes", Rows::OfRelations(rows::index_definitions),
        "schemaname:name tablename:name indexname:name tablespace:name indexdef:text"),
    catalog("pg_inherits", Rows::None, "inhrelid:oid inhparent:oid inhseqno:int4 inhdetachpending:bool"),
    catalog("pg_language", Rows::None, "oid:oid lanname:name"),
    catalog("pg_matviews", Rows::None,
        "schemaname:name matviewname:name matviewowner:name tablespace:name hasindexes:bool
         ispopulated:bool definition:text"),
    catalog("pg_namespace", Rows::OfSession(rows::namespaces), "oid:oid nspname:name nspowner:oid=10 nspacl:_text"),
    catalog("pg_opclass", Rows::None,
        "oid:oid opcmethod:oid opcname:name opcnamespace:oid opcfamily:oid opcintype:oid opcdefault:bool"),
    catalog("pg_partitioned_table", Rows::None, "partrelid:oid partstrat:char partnatts:int2"),
    catalog("pg_policy", Rows::None,
        "oid:oid polname:name polrelid:oid polcmd:char polpermissive:bool polroles:_oid polqual:text
         polwithcheck:text"),
    catalog("pg_proc", Rows::OfSession(rows::functions),
        "oid:oid proname:name pronamespace:oid proowner:oid=10 prolang:oid prokind:char prosecdef:bool
         proisstrict:bool proretset:bool provolatile:char=\"i\" proparallel:char=\"s\" pronargs:int2
         pronargdefaults:int2 prorettype:oid proargtypes:_oid proallargtypes:_oid proargmodes:_text
         proargnames:_text prosrc:text proacl:_text"),
    catalog("pg_publication", Rows::None, "oid:oid pubname:name pubowner:oid puballtables:bool"),
    catalog("pg_publication_namespace", Rows::None, "oid:oid pnpubid:oid pnnspid:oid"),
    catalog("pg_publication_rel", Rows::None, "oid:oid prpubid:oid prrelid:oid prqual:text prattrs:int2vector"),
    catalog("pg_range", Rows::None, "rngtypid:oid rngsubtype:oid rngmultitypid:oid rngcollation:oid"),
    catalog("pg_rewrite", Rows::None, "oid:oid rulename:name ev_class:oid ev_type:char ev_enabled:char"),
    catalog("pg_roles", Rows::OfSession(rows::roles),
        "rolname:name rolsuper:bool rolinherit:bool=true rolcreaterole:bool rolcreatedb:bool
         rolcanlogin:bool rolreplication:bool rolconnlimit:int4=-1 rolvaliduntil:text rolbypassrls:bool
         rolconfig:_text oid:oid"),
    catalog("pg_sequence", Rows::OfRelations(rows::sequences),
        "seqrelid:oid seqtypid:oid seqstart:int8=1 seqincrement:int8=1 seqmax:int8 seqmin:int8=1
         seqcache:int8=1 seqcycle:bool"),
    catalog("pg_settings", Rows::OfSession(rows::settings),
        "name:text setting:text unit:text category:text short_desc:text vartype:text"),
    catalog("pg_shdescription", Rows::None, "objoid:oid classoid:oid description:text"),
    catalog("pg_stat_user_tables", Rows::OfRelations(rows::table_statistics),
        "relid:oid schemaname:name relname:name n_live_tup:int8 n_dead_tup:int8"),
    catalog("pg_statistic_ext", Rows::None,
        "oid:oid stxrelid:oid stxname:name stxnamespace:oid stxstattarget:int4 stxkeys:int2vector stxkind:_text"),
    catalog("pg_stats", Rows::OfRelations(rows::column_statistics),
        "schemaname:name tablename:name attname:name inherited:bool null_frac:float4=null
         avg_width:int4=null n_distinct:float4"),
    catalog("pg_tables", Rows::OfRelations(rows::tables),
        "schemaname:name tablename:name tableowner:name tablespace:name hasindexes:bool hasrules:bool
         hastriggers:bool rowsecurity:bool"),
    catalog("pg_tablespace", Rows::None, "oid:oid spcname:name spcowner:oid spcacl:_text spcoptions:_text"),
    catalog("pg_trigger", Rows::None,
        "oid:oid tgrelid:oid tgparentid:oid tgname:name tgfoid:oid tgtype:int2 tgenabled:char
         tgisinternal:bool tgconstraint:oid"),
    catalog("pg_type", Rows::OfSession(rows::types),
        "oid:oid typname:name typnamespace:oid typowner:oid=10 typlen:int2 typbyval:bool typtype:char=\"b\"
         typcategory:char typispreferred:bool typisdefined:bool=true typdelim:char=\",\" typrelid:oid
         typelem:oid typarray:oid typinput:regproc typoutput:regproc typreceive:regproc typsend:regproc
         typalign:char=\"i\" typstorage:char=\"p\" typnotnull:bool typbasetype:oid typtypmod:int4=-1
         typndims:int4 typcollation:oid typdefault:text typacl:_text"),
    catalog("pg_user", Rows::OfSession(rows::users), "usename:name usesysid:oid usecreatedb:bool usesuper:bool"),
    catalog("pg_views", Rows::OfRelations(rows::views), "schemaname:name viewname:name viewowner:name definition:text"),

    catalog("geography_columns", Rows::OfRelations(rows::geography_columns),
        "f_table_catalog:name f_table_schema:name f_table_name:name f_geography_column:name
         coord_dimension:int4 srid:int4 type:text"),
    catalog("geometry_columns", Rows::OfRelations(rows::geometry_columns),
        "f_table_catalog:name f_table_schema:name f_table_name:name f_geometry_column:name
         coord_dimension:int4 srid:int4 type:text"),
    catalog("spatial_ref_sys", Rows::View("SELECT * FROM public.spatial_ref_sys"), "srid:int4"),

    standard("columns", Rows::OfRelations(rows::standard_columns),
        "table_catalog:name table_schema:name table_name:name column_name:name ordinal_position:int4
         column_default:text is_nullable:text data_type:text character_maximum_length:int4=null
         character_octet_length:int4=null numeric_precision:int4=null numeric_precision_radix:int4=null
         numeric_scale:int4=null datetime_precision:int4=null interval_type:text collation_name:name
         domain_name:name udt_catalog:name udt_schema:name udt_name:name is_identity:text=\"NO\"
         is_generated:text=\"NEVER\" is_updatable:text"),
    standard("key_column_usage", Rows::OfRelations(rows::standard_key_columns),
        "constraint_catalog:name constraint_schema:name constraint_name:name table_catalog:name
         table_schema:name table_name:name column_name:name ordinal_position:int4
         position_in_unique_constraint:int4=null"),
    standard("referential_constraints", Rows::None,
        "constraint_catalog:name constraint_schema:name constraint_name:name unique_constraint_catalog:name
         unique_constraint_schema:name unique_constraint_name:name match_option:text update_rule:text
         delete_rule:text"),
    standard("schemata", Rows::OfSession(rows::standard_schemas), "catalog_name:name schema_name:name schema_owner:name"),
    standard("table_constraints", Rows::OfRelations(rows::standard_constraints),
        "constraint_catalog:name constraint_schema:name constraint_name:name table_catalog:name
         table_schema:name table_name:name constraint_type:text is_deferrable:text=\"NO\"
         initially_deferred:text=\"NO\""),
    standard("tables", Rows::OfRelations(rows::standard_tables),
        "table_catalog:name table_schema:name table_name:name table_type:text is_insertable_into:text=\"NO\""),
    standard("views", Rows::OfRelations(rows::standard_views),
        "table_catalog:name table_schema:name table_name:name view_definition:text is_updatable:text=\"NO\""),
];

impl SystemTable {
    /// Each table, with its OID.
    pub fn all() -> impl Iterator<Item = (u32, &'static Self)> {
        (FIRST_OID..).zip(TABLES)
    }

    /// The table that `name` stands for. PostGIS's are also found in `public`, where it is installed.
    pub fn named(name: &TableReference) -> Option<&'static Self> {
        TABLES.iter().find(|table| table.name == name.table()).filter(|table| match name.schema() {
            None => table.schema == "pg_catalog",
            Some(PUBLIC) => table.name.ends_with("_columns"),
            Some(schema) => schema == table.schema,
        })
    }

    pub fn oid(&self) -> u32 {
        Self::all().find(|(_, table)| std::ptr::eq(*table, self)).map_or(0, |(oid, _)| oid)
    }

    /// The name, the type and the usual value of each column.
    fn columns(&self) -> impl Iterator<Item = (&'static str, PgType, Value)> {
        self.columns.split_whitespace().filter_map(|column| {
            let (name, rest) = column.split_once(':')?;
            let (type_name, usual) = rest.split_once('=').unwrap_or((rest, ""));
            let pg_type = PgType::listed_as(type_name)?;
            let usual = serde_json::from_str(usual).unwrap_or_else(|_| match pg_type.base {
                _ if pg_type.is_array => Value::Null,
                Base::Bool => false.into(),
                Base::Char => "".into(),
                Base::Regproc => "-".into(),
                number if number.info().category == 'N' => 0.into(),
                _ => Value::Null,
            });
            Some((name, pg_type, usual))
        })
    }

    pub fn type_of(&self, column: &str) -> Option<PgType> {
        let mut specified = self.columns.split_whitespace().filter_map(|it| it.split_once(':'));
        let (_, rest) = specified.find(|(name, _)| *name == column)?;
        PgType::listed_as(rest.split('=').next()?)
    }

    pub(super) fn batch(&self, rows: &[Value]) -> Result<RecordBatch, DataFusionError> {
        let mut columns = Vec::new();
        for (name, pg_type, usual) in self.columns() {
            let values: Vec<&Value> =
                rows.iter().map(|row| row.get(name).unwrap_or(&usual)).collect();
            columns.push((name, array_of(&values, pg_type.held_as().data_type())?, true));
        }
        Ok(RecordBatch::try_from_iter_with_nullable(columns)?)
    }
}

/// JSON values as a column.
pub(super) fn array_of(
    values: &[&Value],
    data_type: DataType,
) -> Result<ArrayRef, DataFusionError> {
    let reader = ReaderBuilder::new_with_field(Field::new("value", data_type.clone(), true));
    let mut decoder = reader.with_batch_size(values.len().max(1)).build_decoder()?;
    decoder.serialize(values)?;
    Ok(decoder
        .flush()?
        .map_or_else(|| new_empty_array(&data_type), |batch| Arc::clone(batch.column(0))))
}

#[cfg(test)]
#[test]
fn every_column_has_a_type_that_its_usual_value_fits() {
    for table in TABLES {
        let batch = table.batch(&[serde_json::json!({})]).unwrap();
        assert_eq!(batch.num_columns(), table.columns.split_whitespace().count(), "{}", table.name);
    }
}

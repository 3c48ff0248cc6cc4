//! PostgreSQL's catalog, from which clients list tables and columns.
//!
//! Its queries need rewrites and types that would be wrong for spatial SQL, and its tables cannot be
//! sent to a cluster. So they run in a plain DataFusion session that only describes the real one.

use std::collections::HashSet;
use std::ops::ControlFlow;
use std::sync::{Arc, LazyLock};

use async_trait::async_trait;
use craton::{Session, Statement};
use craton_dialect::syntax::normalized;
use craton_dialect::walk::visit_relations;
use datafusion::arrow::datatypes::{DataType, SchemaRef};
use datafusion::catalog::CatalogProvider;
use datafusion::common::{Result, ScalarValue, exec_err, internal_datafusion_err};
use datafusion::datasource::TableType;
use datafusion::execution::context::SQLOptions;
use datafusion::logical_expr::{ColumnarValue, Volatility, create_udf};
use datafusion::prelude::{DataFrame, SessionConfig, SessionContext};
use datafusion::sql::parser;
use datafusion::sql::sqlparser::ast::{self};
use datafusion_pg_catalog::pg_catalog::catalog_info::CatalogInfo;
use datafusion_pg_catalog::pg_catalog::context::EmptyContextProvider;
use datafusion_pg_catalog::pg_catalog::{
    PG_CATALOG_TABLES, PgCatalogSchemaProvider, PgCatalogStaticTables, setup_pg_catalog,
};
use datafusion_pg_catalog::sql::PostgresCompatibilityParser;

use crate::settings::{self, SERVER_VERSION};
use crate::values;

const SCHEMA: &str = "pg_catalog";

/// The statement, if it is a query of the catalog. `words` are its names and keywords.
pub fn parse(sql: &str, words: &[&str]) -> Option<Statement> {
    static PARSER: LazyLock<PostgresCompatibilityParser> = LazyLock::new(Default::default);
    let calls_only = !words.contains(&"from");
    let is_sign = |word: &&str| {
        *word == SCHEMA
            || PG_CATALOG_TABLES.contains(word)
            || (calls_only && word.starts_with("pg_"))
    };
    if !words.iter().any(is_sign) {
        return None;
    }
    let query =
        PARSER.parse(sql).ok()?.pop().filter(|it| matches!(it, ast::Statement::Query(_)))?;
    let tables = tables_of(&query);
    let is_own =
        |table: &Vec<String>| table.iter().rev().nth(1).is_some_and(|schema| schema == SCHEMA);
    (tables.is_empty() || tables.iter().any(is_own))
        .then(|| parser::Statement::Statement(Box::new(query)).into())
}

/// The parts of the name of each table that `statement` reads.
fn tables_of(statement: &ast::Statement) -> Vec<Vec<String>> {
    let mut tables = Vec::new();
    let _ = visit_relations(statement, |name| {
        tables.push(
            name.0.iter().filter_map(ast::ObjectNamePart::as_ident).map(normalized).collect(),
        );
        ControlFlow::<()>::Continue(())
    });
    tables
}

/// Whether a query of the catalog reads one of the tables that list the user's tables or columns.
pub fn lists_tables(statement: &Statement) -> bool {
    let parser::Statement::Statement(query) = statement.ast() else { return false };
    let is_listing =
        |name: &String| ["pg_class", "pg_tables", "pg_attribute"].contains(&name.as_str());
    tables_of(query).iter().filter_map(|name| name.last()).any(is_listing)
}

/// Adds the functions by which clients ask what they are connected to.
pub fn register_identity(context: &SessionContext, user: &str) {
    let config = context.copied_config();
    let names = &config.options().catalog;
    let version = format!("PostgreSQL {SERVER_VERSION}");
    for (name, value) in [
        ("version", &*version),
        ("current_database", &names.default_catalog),
        ("current_catalog", &names.default_catalog),
        ("current_schema", &names.default_schema),
        ("current_user", user),
        ("session_user", user),
    ] {
        let value = ScalarValue::from(value);
        let constant = move |_: &[ColumnarValue]| Ok(ColumnarValue::Scalar(value.clone()));
        context.register_udf(create_udf(
            name,
            vec![],
            DataType::Utf8,
            Volatility::Stable,
            Arc::new(constant),
        ));
    }
    let setting = |args: &[ColumnarValue]| {
        let name = match args {
            [ColumnarValue::Scalar(name)] => name.try_as_str().flatten(),
            _ => None,
        };
        match name.and_then(settings::fixed_value) {
            Some(value) => Ok(ColumnarValue::Scalar(value.into())),
            None => {
                exec_err!("current_setting knows only the settings that are fixed\nhelp: use SHOW")
            }
        }
    };
    let text = DataType::Utf8;
    context.register_udf(create_udf(
        "current_setting",
        vec![text.clone()],
        text,
        Volatility::Stable,
        Arc::new(setting),
    ));
}

pub struct Catalog {
    context: SessionContext,
    tables: Tables,
}

impl Catalog {
    pub fn new(session: &Session, user: &str) -> Result<Self> {
        let name = session.datafusion().copied_config().options().catalog.default_catalog.clone();
        let config = SessionConfig::new().with_default_catalog_and_schema(&name, "public");
        let context = SessionContext::new_with_config(config.with_target_partitions(1));
        setup_pg_catalog(&context, &name, EmptyContextProvider).map_err(|cause| *cause)?;
        register_identity(&context, user);
        let missing = || internal_datafusion_err!("the session has no catalog");
        let catalog = session.datafusion().catalog(&name).ok_or_else(missing)?;
        let tables = Tables { name: name.clone(), catalog, files: Arc::default() };
        let fixed = Arc::new(PgCatalogStaticTables::try_new()?);
        let schema = PgCatalogSchemaProvider::try_new(tables.clone(), fixed, EmptyContextProvider)?;
        context.catalog(&name).ok_or_else(missing)?.register_schema(SCHEMA, Arc::new(schema))?;
        Ok(Self { context, tables })
    }

    /// The views among `files` are listed as tables, which is what clients look for.
    pub async fn plan(&self, statement: &Statement, files: &HashSet<String>) -> Result<DataFrame> {
        self.tables.files.lock().await.clone_from(files);
        let state = self.context.state();
        let plan = state.statement_to_plan(statement.ast().clone()).await?;
        SQLOptions::new().with_allow_ddl(false).with_allow_dml(false).verify_plan(&plan)?;
        Ok(DataFrame::new(state, plan))
    }
}

/// The real session's tables, with the types that their columns have on the wire.
#[derive(Debug, Clone)]
struct Tables {
    name: String,
    catalog: Arc<dyn CatalogProvider>,
    files: Arc<tokio::sync::Mutex<HashSet<String>>>,
}

#[async_trait]
impl CatalogInfo for Tables {
    async fn catalog_names(&self) -> Result<Vec<String>> {
        Ok(vec![self.name.clone()])
    }

    async fn schema_names(&self, _: &str) -> Result<Option<Vec<String>>> {
        Ok(Some([self.catalog.schema_names(), vec![SCHEMA.to_owned()]].concat()))
    }

    async fn table_names(&self, _: &str, schema: &str) -> Result<Option<Vec<String>>> {
        Ok(self.catalog.schema(schema).map(|schema| schema.table_names()))
    }

    async fn table_schema(&self, _: &str, schema: &str, table: &str) -> Result<Option<SchemaRef>> {
        let Some(schema) = self.catalog.schema(schema) else { return Ok(None) };
        schema.table(table).await?.map(|table| values::wire_schema(&table.schema())).transpose()
    }

    async fn table_type(&self, _: &str, schema: &str, table: &str) -> Result<Option<TableType>> {
        match self.catalog.schema(schema) {
            _ if self.files.lock().await.contains(table) => Ok(Some(TableType::Base)),
            Some(schema) => schema.table_type(table).await,
            None => Ok(None),
        }
    }
}

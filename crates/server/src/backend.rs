//! One connection's session, and what its commands do there.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use craton::{CatalogError, Query, Session, Statement};
use datafusion::arrow::array::{ArrayRef, AsArray, RecordBatch, StringArray};
use datafusion::arrow::datatypes::{DataType, Field, FieldRef, UInt64Type};
use datafusion::common::TableReference;
use datafusion::error::DataFusionError;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use futures::{StreamExt, TryStreamExt, stream};

use crate::catalog::{Catalog, Needs, Shared, Table};
use crate::command::{Command, CopyIn};
use crate::copy::CopyFormat;
use crate::error::{NO_SUCH_TABLE, NOT_ALLOWED, PLANNING_FAILED, Result, ServerError};
use crate::explain;
use crate::results::{Column, Cursor, Direction};
use crate::settings::Settings;
use crate::sql::{self, Effect, Sql};
use crate::transaction::Transaction;
use crate::types::{Base, PgType, modifiers};

const PLAN_COLUMN: &str = "QUERY PLAN";

pub struct Backend {
    session: Session,
    shared: Arc<Shared>,
    catalog: Arc<Catalog>,
    /// What the client said of itself as it connected.
    startup: HashMap<String, String>,
    settings: Settings,
    /// The zone that the session has, as the client spelled it.
    time_zone: String,
    pub transaction: Transaction,
    warnings: Vec<String>,
}

/// What is left to do once a command has started.
pub enum Outcome {
    /// There was no statement.
    Nothing,
    /// The tag that says what was done.
    Done(String),
    /// The rows, and the tag that goes before their count.
    Rows(Cursor, String),
    /// Rows to take from another portal, or to pass over there.
    Fetch {
        name: String,
        direction: Direction,
        sends_rows: bool,
    },
    CopyOut(Cursor, CopyFormat),
    CopyIn(CopyIn),
}

/// A statement as the engine takes it.
struct Rewritten {
    statement: Statement,
    /// The one table that it selects from, if it has such.
    table: Option<Table>,
    /// Whether it calls a function that alters a table.
    alters: bool,
}

impl Drop for Backend {
    fn drop(&mut self) {
        self.catalog.close();
    }
}

impl Backend {
    pub fn new(session: Session, shared: Arc<Shared>, startup: &HashMap<String, String>) -> Self {
        let user = startup.get("user").cloned().unwrap_or_default();
        let settings = Settings::new(startup.iter());
        Self {
            catalog: Catalog::install(&session, Arc::clone(&shared), user, settings.clone()),
            transaction: Transaction::new(session.clone(), settings.clone()),
            session,
            shared,
            startup: startup.clone(),
            settings,
            time_zone: "UTC".to_owned(),
            warnings: Vec::new(),
        }
    }

    pub fn timeout(&self) -> Option<Duration> {
        self.settings.statement_timeout()
    }

    pub fn time_zone(&self) -> &str {
        &self.time_zone
    }

    pub fn take_warnings(&mut self) -> Vec<String> {
        [std::mem::take(&mut self.warnings), self.session.take_warnings()].concat()
    }

    /// The memory in which a cursor keeps the rows that it has passed.
    pub fn cursor_memory(&self) -> MemoryReservation {
        MemoryConsumer::new("a cursor")
            .register(&self.session.datafusion().runtime_env().memory_pool)
    }

    /// The type that a statement gives each of its parameters.
    pub async fn parameter_types(&mut self, mut sql: Sql) -> Result<Vec<Option<PgType>>> {
        let count = sql.statement.parameter_count();
        let target = match sql::changed_tables(&sql.statement).first() {
            Some(name) => self.catalog.table(name).await?,
            None => None,
        };
        let evident = sql::parameter_types(&mut sql.statement, target.as_ref());
        let lists = sql::with_scalar_lists(&mut sql.statement);
        let mut planned: Vec<Option<DataType>> = Vec::new();
        // A statement that cannot be planned without its values may still run with them.
        if evident.len() < count
            && let Ok(rewritten) = self.rewrite(sql.statement).await
            && let Ok(description) = self.session.describe(rewritten.statement).await
        {
            planned = description.parameter_types;
        }
        let type_of = |position: usize| {
            let data_type = planned.get(position).cloned().flatten().filter(|it| !it.is_null());
            let planned = data_type.map(|data_type| PgType::of(&Field::new("", data_type, true)));
            let planned =
                if lists.contains(&position) { planned.map(PgType::array) } else { planned };
            evident.get(&position).copied().or(planned)
        };
        Ok((0..count).map(type_of).collect())
    }

    /// The columns of a command, if it gives rows. Nothing is run.
    pub async fn describe(&mut self, command: Command) -> Result<Option<Vec<Column>>> {
        self.apply_time_zone().await?;
        Ok(match command {
            Command::Engine(Sql { statement, effect: Effect::Rows, outputs }) => {
                let Rewritten { statement, table, .. } = self.rewrite(statement).await?;
                let query = self.execute(statement).await?;
                Some(outputs.columns(&*query.schema()?, &query.own_schema(), table.as_ref()))
            }
            Command::Engine(Sql { statement, effect: Effect::Returning(_), outputs }) => {
                let schema =
                    self.session.describe(self.rewrite(statement).await?.statement).await?.schema;
                Some(outputs.columns(&schema, &schema, None))
            }
            Command::ExplainAsJson(_) => Some(vec![column(PLAN_COLUMN, Base::Json)]),
            Command::Show(name) => Some(vec![column(&name, Base::Text)]),
            _ => None,
        })
    }

    /// Carries out a command that is not about cursors or prepared statements, or starts it.
    pub async fn run(&mut self, command: Command) -> Result<Outcome> {
        self.apply_time_zone().await?;
        let tag = match command {
            Command::Engine(sql) => return self.run_in_engine(sql).await,
            Command::CopyOut(sql, format) => {
                return Ok(Outcome::CopyOut(self.open(sql).await?, format));
            }
            Command::CopyIn(copy) => return Ok(Outcome::CopyIn(copy)),
            Command::ExplainAsJson(sql) => {
                let rewritten = self.rewrite(sql.statement).await?;
                let plan = self.execute(rewritten.statement).await?.physical_plan().await?;
                return one_value(
                    column(PLAN_COLUMN, Base::Json),
                    explain::as_json(&*plan),
                    "EXPLAIN",
                );
            }
            Command::Show(name) => {
                return one_value(column(&name, Base::Text), self.settings.get(&name)?, "SHOW");
            }
            Command::Transaction(control) => self.transaction.control(control).await?,
            Command::Set { changes, is_local } => {
                for (name, value) in changes {
                    self.warnings.extend(self.settings.set(&name, value, is_local)?);
                }
                "SET"
            }
            Command::ResetAll => {
                self.settings.reset_all();
                "RESET"
            }
            Command::DiscardAll if !self.transaction.is_idle() => {
                return Err(ServerError::new(
                    "25001",
                    "DISCARD ALL cannot run inside a transaction",
                ));
            }
            Command::DiscardAll => {
                *self = Self::new(self.session.sibling()?, Arc::clone(&self.shared), &self.startup);
                "DISCARD ALL"
            }
            Command::NoOp(tag) => tag,
            _ => return Ok(Outcome::Nothing),
        };
        self.apply_time_zone().await?;
        Ok(Outcome::Done(tag.to_owned()))
    }

    /// Gives the session the client's time zone. One that is refused leaves the setting as it was.
    async fn apply_time_zone(&mut self) -> Result<()> {
        let wanted = self.settings.get("timezone")?;
        if wanted == self.time_zone || self.transaction.check_usable().is_err() {
            return Ok(());
        }
        let statement = format!("SET timezone = '{}'", wanted.replace('\'', "''"));
        if let Err(error) = self.session.sql(&statement).await {
            self.settings.set("timezone", Some(self.time_zone.clone()), false)?;
            return Err(error.into());
        }
        self.time_zone = wanted;
        Ok(())
    }

    async fn rewrite(&self, mut statement: Statement) -> Result<Rewritten> {
        let needs = sql::rewrite(&mut statement)?;
        self.catalog.begin_statement(needs.contains(&Needs::Relations)).await?;
        sql::estimate_extents(&mut statement, &self.catalog).await?;
        let table = match sql::only_table(&statement) {
            Some(name) => self.catalog.table(&name).await?,
            None => None,
        };
        table.iter().for_each(|table| sql::cast_nested_as_json(&mut statement, table));
        Ok(Rewritten { statement, table, alters: needs.contains(&Needs::Alteration) })
    }

    /// Plans a query, or runs any other statement.
    async fn execute(&self, statement: Statement) -> Result<Query> {
        let named = sql::named_tables(&statement);
        self.session.execute(statement).await.map_err(|cause| {
            let mut error = ServerError::from(cause);
            if error.0.code == PLANNING_FAILED
                && named.iter().any(|name| self.catalog.has_missed(name))
            {
                NO_SUCH_TABLE.clone_into(&mut error.0.code);
            }
            error
        })
    }

    /// Starts a query.
    pub async fn open(&mut self, sql: Sql) -> Result<Cursor> {
        self.apply_time_zone().await?;
        let Rewritten { statement, table, alters } = self.rewrite(sql.statement).await?;
        let query = self.execute(statement).await?;
        let own_schema = query.own_schema();
        let rows = query.stream_for_display(usize::MAX).await?;
        let columns = sql.outputs.columns(&rows.schema(), &own_schema, table.as_ref());
        if !alters {
            return Ok(Cursor::new(columns, rows.err_into().boxed()));
        }
        self.check_writable()?;
        let messages: Vec<RecordBatch> = rows.try_collect().await?;
        for alteration in self.catalog.take_alterations() {
            self.session.sql(&alteration).await?;
        }
        Ok(Cursor::new(columns, stream::iter(messages).map(Ok).boxed()))
    }

    fn check_writable(&self) -> Result<()> {
        if self.settings.is_read_only() {
            return Err(ServerError::new(
                CatalogError::READ_ONLY,
                "nothing can be changed in a read-only transaction",
            ));
        }
        Ok(())
    }

    /// Refuses a served file as the target of a change.
    async fn check_changeable(&self, name: &TableReference) -> Result<()> {
        let Some(path) = self.catalog.file_named(name).await? else { return Ok(()) };
        let help = format!("copy it with CREATE TABLE name AS SELECT * FROM {name}");
        Err(ServerError::new(
            NOT_ALLOWED,
            format!("{name} is the file {path}, which cannot be changed\nhelp: {help}"),
        ))
    }

    async fn run_in_engine(&mut self, sql: Sql) -> Result<Outcome> {
        match sql.effect.clone() {
            Effect::Rows => Ok(Outcome::Rows(self.open(sql).await?, "SELECT".to_owned())),
            Effect::Done(tag) => {
                self.execute(self.rewrite(sql.statement).await?.statement).await?;
                Ok(Outcome::Done(tag))
            }
            Effect::Copy => {
                self.check_writable()?;
                let query = self.execute(self.rewrite(sql.statement).await?.statement).await?;
                let batches = query.collect().await?;
                let counts = batches
                    .first()
                    .and_then(|batch| batch.columns().first()?.as_primitive_opt::<UInt64Type>());
                Ok(Outcome::Done(format!("COPY {}", counts.map_or(0, |counts| counts.value(0)))))
            }
            Effect::Returning(tag) => {
                self.check_change(&sql.statement).await?;
                Ok(Outcome::Rows(self.open(sql).await?, tag))
            }
            Effect::Change(tag) => {
                if !self.check_change(&sql.statement).await? {
                    return Ok(Outcome::Done(tag));
                }
                let query = self.execute(self.rewrite(sql.statement).await?.statement).await?;
                let count = query.changed_rows().filter(|_| !tag.starts_with("CREATE"));
                Ok(Outcome::Done(count.map_or(tag.clone(), |rows| format!("{tag} {rows}"))))
            }
        }
    }

    /// Refuses a change that the client may not make. It gives false for one that has nothing to do.
    async fn check_change(&self, statement: &Statement) -> Result<bool> {
        self.check_writable()?;
        for name in sql::changed_tables(statement) {
            self.check_changeable(&name).await?;
        }
        let Some((name, may_exist)) = sql::created_table(statement) else { return Ok(true) };
        match self.catalog.file_named(&name).await? {
            Some(path) if !may_exist => Err(ServerError::new(
                CatalogError::EXISTS,
                format!("{name} exists already, as the file {path}"),
            )),
            file => Ok(file.is_none()),
        }
    }

    /// The columns that a `COPY ... FROM STDIN` fills.
    pub async fn fields_of(&self, copy: &CopyIn) -> Result<Vec<FieldRef>> {
        self.check_writable()?;
        self.check_changeable(&copy.table).await?;
        let missing =
            || ServerError::new(NO_SUCH_TABLE, format!("there is no table {}", copy.table));
        let Table { fields, .. } = self.catalog.table(&copy.table).await?.ok_or_else(missing)?;
        if copy.columns.is_empty() {
            return Ok(fields.to_vec());
        }
        let field = |name: &String| {
            let alike = || fields.iter().find(|field| field.name().to_lowercase() == *name);
            let missing =
                || ServerError::new("42703", format!("{} has no column {name}", copy.table));
            fields.find(name).map(|(_, field)| field).or_else(alike).cloned().ok_or_else(missing)
        };
        copy.columns.iter().map(field).collect()
    }

    pub fn session(&self) -> &Session {
        &self.session
    }
}

fn column(name: &str, base: Base) -> Column {
    Column { name: name.to_owned(), pg_type: base.into(), modifier: modifiers::NONE, origin: None }
}

fn one_value(column: Column, value: String, tag: &str) -> Result<Outcome> {
    let values: ArrayRef = Arc::new(StringArray::from(vec![value]));
    let batch =
        RecordBatch::try_from_iter([(&column.name, values)]).map_err(DataFusionError::from)?;
    Ok(Outcome::Rows(Cursor::new(vec![column], stream::iter([Ok(batch)]).boxed()), tag.to_owned()))
}

//! One connection's session, and what its commands do there.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use craton::Session;
use datafusion::arrow::array::{ArrayRef, AsArray, RecordBatch, StringArray};
use datafusion::arrow::datatypes::{DataType, Schema, SchemaRef, UInt64Type};
use datafusion::error::DataFusionError;
use datafusion::prelude::DataFrame;
use futures::{TryStreamExt, stream};
use pgwire::api::portal::Format;

use crate::catalog::{self, Catalog};
use crate::command::{Command, Effect};
use crate::error::Result;
use crate::served::ServedFiles;
use crate::settings::Settings;
use crate::values::Rows;

pub struct Backend {
    session: Session,
    user: String,
    /// The catalog is built when it is first queried.
    catalog: Option<Catalog>,
    served: ServedFiles,
    settings: Settings,
    /// The zone that the session has, as the client spelled it.
    time_zone: String,
    /// Drivers begin transactions unasked. They are accepted, but hold nothing back.
    transaction: Option<Transaction>,
    warnings: Vec<String>,
}

#[derive(Default)]
struct Transaction {
    has_changes: bool,
    /// The values that `SET LOCAL` replaced, by their names in lower case.
    replaced: HashMap<String, String>,
}

pub enum Outcome {
    /// There was no statement.
    Nothing,
    /// The tag that says what was done.
    Done(String),
    Rows(Rows),
}

/// What can be told of a command without running it.
pub struct Description {
    pub parameters: Vec<Option<DataType>>,
    pub schema: SchemaRef,
}

impl Backend {
    /// `startup` has what the client said of itself as it connected.
    pub fn new(session: Session, startup: &HashMap<String, String>) -> Self {
        let user = startup.get("user").cloned().unwrap_or_default();
        let mut settings = Settings::default();
        catalog::register_identity(session.datafusion(), &user);
        for (name, value) in startup {
            // Errors are ignored: the client has been told the fixed settings, and some startup
            // parameters are not settings.
            let _ = settings.set(name, Some(value.clone()));
        }
        Self {
            session,
            user,
            catalog: None,
            served: ServedFiles::default(),
            settings,
            time_zone: "UTC".to_owned(),
            transaction: None,
            warnings: Vec::new(),
        }
    }

    pub fn is_in_transaction(&self) -> bool {
        self.transaction.is_some()
    }

    pub fn timeout(&self) -> Option<Duration> {
        self.settings.statement_timeout()
    }

    pub fn take_warnings(&mut self) -> Vec<String> {
        [std::mem::take(&mut self.warnings), self.session.take_warnings()].concat()
    }

    pub async fn describe(&mut self, command: Command) -> Result<Description> {
        self.apply_time_zone().await?;
        let (parameters, schema) = match command {
            Command::Engine(statement, Effect::Rows) => {
                self.served.open_for(&self.session, &statement).await?;
                let query = self.session.execute(*statement).await?;
                (query.parameter_types()?, query.schema()?)
            }
            Command::Catalog(statement, _) => {
                let frame = self.plan_in_catalog(&statement).await?;
                let mut types = frame.logical_plan().get_parameter_types()?;
                let types = (1..=statement.parameter_count())
                    .map(|at| types.remove(&format!("${at}")).flatten());
                (types.collect(), Arc::clone(frame.schema().inner()))
            }
            Command::Show(name) => (Vec::new(), self.show(&name)?.schema()),
            _ => (Vec::new(), Arc::new(Schema::empty())),
        };
        Ok(Description { parameters, schema })
    }

    /// Carries out a command, or starts it if it has rows.
    pub async fn run(&mut self, command: Command, format: &Format) -> Result<Outcome> {
        self.apply_time_zone().await?;
        let tag = match command {
            Command::Empty => return Ok(Outcome::Nothing),
            Command::Engine(statement, effect) => {
                return self.run_in_engine(*statement, effect, format).await;
            }
            Command::Catalog(statement, values) => {
                let frame = self.plan_in_catalog(&statement).await?.with_param_values(values)?;
                let batches = frame.execute_stream().await?;
                return Ok(Outcome::Rows(Rows::new(
                    &batches.schema(),
                    batches.err_into(),
                    format,
                )?));
            }
            Command::Show(name) => {
                let batch = self.show(&name)?;
                return Ok(Outcome::Rows(Rows::new(
                    &batch.schema(),
                    stream::iter([Ok(batch)]),
                    format,
                )?));
            }
            Command::Begin => {
                self.transaction.get_or_insert_default();
                "BEGIN"
            }
            Command::Commit => {
                self.end_transaction()?;
                "COMMIT"
            }
            Command::Rollback { ends_transaction } => {
                if self.transaction.as_ref().is_some_and(|transaction| transaction.has_changes) {
                    self.warnings
                        .push("nothing was undone: each statement takes effect at once".to_owned());
                }
                if ends_transaction {
                    self.end_transaction()?;
                }
                "ROLLBACK"
            }
            Command::Set(name, value) => {
                self.warnings.extend(self.settings.set(&name, value)?);
                if let Some(transaction) = &mut self.transaction {
                    transaction.replaced.remove(&name.to_lowercase());
                }
                "SET"
            }
            Command::SetLocal(name, value) => {
                let before = self.settings.get(&name)?.to_owned();
                if let Some(transaction) = &mut self.transaction {
                    self.warnings.extend(self.settings.set(&name, value)?);
                    transaction.replaced.entry(name.to_lowercase()).or_insert(before);
                } else {
                    self.warnings.push("SET LOCAL has no effect outside a transaction".to_owned());
                }
                "SET"
            }
            Command::ResetAll => {
                self.settings = Settings::default();
                self.transaction.iter_mut().for_each(|transaction| transaction.replaced.clear());
                "RESET"
            }
            Command::DiscardAll => {
                let startup = HashMap::from([("user".to_owned(), self.user.clone())]);
                *self = Self::new(self.session.sibling()?, &startup);
                "DISCARD ALL"
            }
            Command::Deallocate(Some(_)) => "DEALLOCATE",
            Command::Deallocate(None) => "DEALLOCATE ALL",
            Command::NoOp(tag) => tag,
        };
        self.apply_time_zone().await?;
        Ok(Outcome::Done(tag.to_owned()))
    }

    fn end_transaction(&mut self) -> Result<()> {
        for (name, value) in self.transaction.take().unwrap_or_default().replaced {
            self.settings.set(&name, Some(value))?;
        }
        Ok(())
    }

    /// Gives the session the client's time zone. One that is refused leaves the setting as it was.
    async fn apply_time_zone(&mut self) -> Result<()> {
        let wanted = self.settings.get("timezone")?.to_owned();
        if wanted == self.time_zone {
            return Ok(());
        }
        let statement = format!("SET timezone = '{}'", wanted.replace('\'', "''"));
        if let Err(error) = self.session.sql(&statement).await {
            self.settings.set("timezone", Some(self.time_zone.clone()))?;
            return Err(error.into());
        }
        self.time_zone = wanted;
        Ok(())
    }

    pub fn time_zone(&self) -> &str {
        &self.time_zone
    }

    async fn run_in_engine(
        &mut self,
        statement: craton::Statement,
        effect: Effect,
        format: &Format,
    ) -> Result<Outcome> {
        self.served.open_for(&self.session, &statement).await?;
        let query = self.session.execute(statement).await?;
        let tag = match effect {
            Effect::Rows => {
                let batches = query.stream_for_display(usize::MAX).await?;
                return Ok(Outcome::Rows(Rows::new(
                    &batches.schema(),
                    batches.err_into(),
                    format,
                )?));
            }
            Effect::Counted(tag) => {
                let batches = query.collect().await?;
                let counts = batches
                    .first()
                    .and_then(|batch| batch.columns().first()?.as_primitive_opt::<UInt64Type>());
                format!("{tag} {}", counts.map_or(0, |counts| counts.value(0)))
            }
            Effect::Done(tag) => tag,
        };
        self.transaction.iter_mut().for_each(|transaction| transaction.has_changes = true);
        Ok(Outcome::Done(tag))
    }

    async fn plan_in_catalog(&mut self, statement: &craton::Statement) -> Result<DataFrame> {
        // Drivers look up types as they connect, which is no reason to open every file.
        if catalog::lists_tables(statement) {
            self.served.open_all(&self.session).await;
        }
        let catalog = match self.catalog.take() {
            Some(catalog) => catalog,
            None => Catalog::new(&self.session, &self.user)?,
        };
        Ok(self.catalog.insert(catalog).plan(statement, &self.served.tables).await?)
    }

    fn show(&self, name: &str) -> Result<RecordBatch> {
        let value: ArrayRef = Arc::new(StringArray::from(vec![self.settings.get(name)?]));
        Ok(RecordBatch::try_from_iter([(name, value)]).map_err(DataFusionError::from)?)
    }
}

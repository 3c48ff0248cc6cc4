//! Prepared statements, and portals: statements with the values of their parameters.
//!
//! A statement is planned afresh for each set of values, which may name files and CRSs.

use std::sync::{Arc, Mutex, PoisonError};

use datafusion::common::ScalarValue;
use datafusion::sql::sqlparser::ast::{Expr, Value};
use pgwire::messages::extendedquery::Bind;

use crate::backend::{Backend, Outcome};
use crate::command::Command;
use crate::error::{NOT_SUPPORTED, PROTOCOL_VIOLATION, Result, SYNTAX_ERROR, ServerError};
use crate::query_log::LogEntry;
use crate::results::Column;
use crate::types::{Base, PgType};
use crate::wire::Formats;
use crate::{parameters, sql};

/// The types of a statement's columns as the client was last told them. It may rely on them later.
type DescribedTypes = Arc<Mutex<Option<Vec<PgType>>>>;

pub struct Prepared {
    pub command: Command,
    /// The type that the client gave each parameter.
    declared: Vec<Option<PgType>>,
    /// The type that the statement gives each, once that has been asked. A parameter of no known type
    /// is text, and so does what a quoted literal would.
    inferred: Option<Vec<Option<PgType>>>,
    described_types: DescribedTypes,
}

pub struct Portal {
    /// The command, until it has been started.
    pub command: Option<Command>,
    pub outcome: Outcome,
    /// They are `None` for the simple protocol, in which a cursor has a format of its own.
    pub formats: Option<Formats>,
    /// Whether it is a cursor `WITH HOLD`.
    pub is_held: bool,
    /// Whether it is such a cursor, and its own transaction has committed.
    pub outlasts_transactions: bool,
    /// The log entry of a portal that has started and has more rows to send.
    pub log_entry: Option<LogEntry>,
    described_types: DescribedTypes,
}

fn types_of(columns: &[Column]) -> Vec<PgType> {
    columns.iter().map(|column| column.pg_type).collect()
}

fn remember_types(described_types: &DescribedTypes, columns: Option<&[Column]>) {
    *described_types.lock().unwrap_or_else(PoisonError::into_inner) = columns.map(types_of);
}

impl Prepared {
    pub fn parse(sql: &str, type_oids: &[u32]) -> Result<Self> {
        let [command] = <[Command; 1]>::try_from(Command::parse_all(sql)?).map_err(|_| {
            ServerError::new(SYNTAX_ERROR, "a prepared statement must be one statement")
        })?;
        Ok(Self::new(command, type_oids.iter().copied().map(PgType::from_oid).collect()))
    }

    pub fn new(command: Command, mut declared: Vec<Option<PgType>>) -> Self {
        let used = command.sql().map_or(0, |sql| sql.statement.parameter_count());
        declared.resize(declared.len().max(used), None);
        Self { command, declared, inferred: None, described_types: DescribedTypes::default() }
    }

    fn type_of(&self, position: usize) -> PgType {
        let inferred = || *self.inferred.as_ref()?.get(position)?;
        self.declared[position].or_else(inferred).unwrap_or(Base::Text.into())
    }

    async fn infer(&mut self, backend: &mut Backend) -> Result<()> {
        if let Some(sql) = self.command.sql()
            && self.inferred.is_none()
            && self.declared.contains(&None)
        {
            self.inferred = Some(backend.parameter_types(sql.clone()).await?);
        }
        Ok(())
    }

    /// The OIDs of its parameters, and its columns if it gives rows.
    pub async fn describe(
        &mut self,
        backend: &mut Backend,
    ) -> Result<(Vec<u32>, Option<Vec<Column>>)> {
        self.infer(backend).await?;
        let types: Vec<_> =
            (0..self.declared.len()).map(|position| self.type_of(position)).collect();
        // The types of the columns may follow from those of the parameters.
        let nulls = types.iter().copied().map(parameters::null).collect::<Result<_>>()?;
        let columns = match backend.describe(self.with_values(nulls)?).await {
            Err(error) if !types.is_empty() => {
                backend.describe(self.command.clone()).await.map_err(|_| error)?
            }
            columns => columns?,
        };
        remember_types(&self.described_types, columns.as_deref());
        Ok((types.into_iter().map(PgType::oid).collect(), columns))
    }

    fn check_count(&self, given: usize, code: &str) -> Result<()> {
        let wanted = self.declared.len();
        if given == wanted {
            return Ok(());
        }
        Err(ServerError::new(
            code,
            format!("the statement's parameters number {wanted}, and its values {given}"),
        ))
    }

    pub async fn bind(&mut self, bind: Bind, backend: &mut Backend) -> Result<Portal> {
        self.check_count(bind.parameters.len(), PROTOCOL_VIOLATION)?;
        let formats = Formats(bind.parameter_format_codes);
        formats.check(bind.parameters.len())?;
        let mut declared = self.declared.iter().enumerate();
        if declared.any(|(position, known)| known.is_none() && formats.is_binary(position)) {
            self.infer(backend).await?;
        }
        let mut values = Vec::new();
        for (position, sent) in bind.parameters.iter().enumerate() {
            let pg_type = self.type_of(position);
            let from_text =
                |bytes, pg_type| parameters::from_text(bytes, pg_type, backend.time_zone());
            values.push(match sent {
                None => parameters::null(pg_type)?,
                Some(bytes) if formats.is_binary(position) => {
                    parameters::from_binary(bytes, pg_type)?
                }
                Some(bytes) if self.declared[position].is_some() => from_text(bytes, pg_type)?,
                // Where a number is expected, a literal may also be a distance or a CRS.
                Some(bytes) => {
                    from_text(bytes, pg_type).or_else(|_| from_text(bytes, Base::Text.into()))?
                }
            });
        }
        let mut portal = Portal::new(Some(self.with_values(values)?));
        portal.formats = Some(Formats(bind.result_column_format_codes));
        portal.described_types = Arc::clone(&self.described_types);
        Ok(portal)
    }

    fn with_values(&self, mut values: Vec<ScalarValue>) -> Result<Command> {
        self.command.clone().map_sql(|mut sql| {
            values.truncate(sql.statement.parameter_count());
            if values.is_empty() {
                return Ok(sql);
            }
            let mut placeholders = Vec::new();
            for position in 0..values.len() {
                let plain = Expr::value(Value::Placeholder(format!("${}", position + 1)));
                let pg_type = self.type_of(position);
                let is_cast = parameters::is_bound_as_text(pg_type);
                placeholders.push(if is_cast {
                    sql::cast_parameter(plain, pg_type)?
                } else {
                    plain
                });
            }
            sql::substitute(&mut sql.statement, &placeholders);
            sql.statement = sql.statement.bind(values)?;
            Ok(sql)
        })
    }

    /// The command that `EXECUTE` runs, given the SQL of its arguments.
    pub fn with_arguments(&self, arguments: &[String]) -> Result<Command> {
        self.check_count(arguments.len(), SYNTAX_ERROR)?;
        let mut values = Vec::new();
        for (argument, declared) in arguments.iter().zip(&self.declared) {
            let value = sql::parse_expr(argument)?;
            values.push(match declared {
                Some(pg_type) => sql::cast_parameter(value, *pg_type)?,
                None => value,
            });
        }
        self.command.clone().map_sql(|mut sql| {
            sql::substitute(&mut sql.statement, &values);
            Ok(sql)
        })
    }
}

impl Portal {
    pub fn new(command: Option<Command>) -> Self {
        Self {
            command,
            is_held: false,
            outlasts_transactions: false,
            outcome: Outcome::Nothing,
            formats: None,
            log_entry: None,
            described_types: DescribedTypes::default(),
        }
    }

    /// Notes the columns that the client is being told of.
    pub fn remember(&self, columns: Option<&[Column]>) {
        remember_types(&self.described_types, columns);
    }

    /// Refuses rows that the client would decode as other types, as after a file has changed.
    pub fn check_types(&self, columns: &[Column]) -> Result<()> {
        match &*self.described_types.lock().unwrap_or_else(PoisonError::into_inner) {
            Some(described_types) if *described_types != types_of(columns) => {
                // Drivers know this error by its words and its routine, and prepare the statement again.
                let mut error = ServerError::new(
                    NOT_SUPPORTED,
                    "cached plan must not change result type\n\
                     help: prepare it again, with casts for the columns whose types vary",
                );
                error.0.routine = Some("RevalidateCachedQuery".to_owned());
                Err(error)
            }
            _ => Ok(()),
        }
    }
}

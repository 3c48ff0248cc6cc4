//! Parsed SQL, and the values of its parameters.

use std::collections::HashMap;

use craton_sql::{Compaction, ParsedStatement, SequenceCall};
use datafusion::common::plan_datafusion_err;
use datafusion::scalar::ScalarValue;
use datafusion::sql::parser;
use datafusion::sql::sqlparser::ast;

use crate::Result;

/// One parsed SQL statement.
#[derive(Debug, Clone)]
pub struct Statement {
    pub(crate) parsed: ParsedStatement,
}

impl Statement {
    /// Parses exactly one statement.
    pub fn parse(sql: &str) -> Result<Self> {
        match <[Self; 1]>::try_from(Self::parse_all(sql)?) {
            Ok([statement]) => Ok(statement),
            Err(all) => {
                Err(plan_datafusion_err!("expected one statement, found {}", all.len()).into())
            }
        }
    }

    /// Parses any number of statements, separated by semicolons.
    pub fn parse_all(script: &str) -> Result<Vec<Self>> {
        let statements = craton_sql::parse_statements(script)?;
        Ok(statements.into_iter().map(|parsed| Self { parsed }).collect())
    }

    /// Its syntax tree. That of a `COPY` is the query whose rows it writes.
    pub fn ast(&self) -> &parser::Statement {
        &self.parsed.ast
    }

    /// The same tree, for a caller that rewrites it.
    pub fn ast_mut(&mut self) -> &mut parser::Statement {
        &mut self.parsed.ast
    }

    /// Whether it is accepted only for other engines' scripts and does nothing, as `CREATE INDEX` is.
    pub fn is_needless(&self) -> bool {
        craton_sql::no_op_notice(self.ast()).is_some()
    }

    /// Whether it is a `COPY` to standard output, where its count of rows must not be printed too.
    pub fn writes_standard_output(&self) -> bool {
        let target = self.parsed.copy_target.as_ref();
        target.is_some_and(|target| craton_storage::is_standard_output(&target.path))
            && !matches!(self.ast(), parser::Statement::Explain(_))
    }

    /// Its syntax tree, unless it is an `EXPLAIN` or one of DataFusion's own statements.
    pub(crate) fn standard(&self) -> Option<&ast::Statement> {
        let parser::Statement::Statement(inner) = self.ast() else { return None };
        Some(inner)
    }

    /// What PostgreSQL calls it once it is done, before any count, if it may change tables or views.
    pub fn command_tag(&self) -> Option<String> {
        use ast::Statement as Sql;
        let inner =
            craton_sql::explained(self.ast()).filter(|_| self.parsed.copy_target.is_none())?;
        let verb = craton_sql::change_verb(inner).map(|(verb, _)| verb);
        let tag = match (verb, inner) {
            _ if self.standard().is_none() => verb.map(|_| "EXPLAIN")?,
            (Some("INSERT"), _) => "INSERT 0",
            (Some(verb), _) => verb,
            (_, Sql::CreateTable(table)) if table.query.is_none() => "CREATE TABLE",
            (_, Sql::CreateTable(_)) => "SELECT",
            (_, Sql::Query(_))
                if SequenceCall::is(inner) || craton_sql::created_table(inner).is_some() =>
            {
                "SELECT"
            }
            (_, Sql::CreateView(_)) => "CREATE VIEW",
            (_, Sql::CreateSchema { .. }) => "CREATE SCHEMA",
            (_, Sql::CreateIndex(_)) => "CREATE INDEX",
            (_, Sql::AlterTable(_)) => "ALTER TABLE",
            (_, Sql::Truncate(_)) => "TRUNCATE TABLE",
            (_, Sql::Comment { .. }) => "COMMENT",
            (_, Sql::Call(_)) => Compaction::of(inner).map_or("CALL", |compaction| compaction.verb),
            (_, Sql::Drop { object_type, .. }) => return Some(format!("DROP {object_type}")),
            _ => return None,
        };
        Some(tag.to_owned())
    }

    /// Whether it has a [tag](Self::command_tag) and gives rows too, as a change with `RETURNING` does.
    pub fn returns_rows(&self) -> bool {
        let Some(inner) = self.standard() else { return self.command_tag().is_some() };
        SequenceCall::is(inner)
            || craton_sql::change_verb(inner).is_some_and(|(_, is_returning)| is_returning)
    }

    /// Whether it can have columns or parameters that only its plan tells.
    pub(crate) fn is_planned_to_describe(&self) -> bool {
        let Some(inner) = self.standard() else { return true };
        let is_query =
            self.command_tag().is_none() && !matches!(inner, ast::Statement::Prepare { .. });
        is_query || self.returns_rows() || craton_sql::change_verb(inner).is_some()
    }

    /// The highest `n` of its parameters `$1` to `$n`. There may be up to 65,535.
    pub fn parameter_count(&self) -> usize {
        let names = craton_sql::parameter_names(&self.parsed);
        names.iter().filter_map(|name| position_of(name)).max().unwrap_or(0)
    }

    /// Gives `$1` to `$n` their values.
    ///
    /// A value is never read as SQL, and does whatever its literal would: it may be a path, a CRS or
    /// a distance such as `500 m`. Integers and floats widen to 64 bits.
    pub fn bind(self, values: Vec<ScalarValue>) -> Result<Self> {
        let wanted = self.parameter_count();
        let given = values.len();
        if wanted != given {
            let cause =
                format!("the statement's parameters number {wanted}, and its values {given}");
            return Err(
                plan_datafusion_err!("{cause}\nhelp: write them as $1, $2 and so on").into()
            );
        }
        self.bind_with(|name| values.get(position_of(name)? - 1))
    }

    /// Gives each `$name` its value, as [`Self::bind`] does. Other values are left unused.
    pub fn bind_named(self, values: &HashMap<String, ScalarValue>) -> Result<Self> {
        self.bind_with(|name| values.get(name))
    }

    fn bind_with<'a>(mut self, value_of: impl Fn(&str) -> Option<&'a ScalarValue>) -> Result<Self> {
        craton_sql::bind_parameters(&mut self.parsed, &|name| {
            value_of(name).ok_or_else(|| plan_datafusion_err!("the parameter ${name} has no value"))
        })?;
        Ok(self)
    }
}

impl From<parser::Statement> for Statement {
    fn from(sql: parser::Statement) -> Self {
        Self { parsed: sql.into() }
    }
}

/// The number of a parameter, if its name is one. They start at 1.
pub(crate) fn position_of(name: &str) -> Option<usize> {
    name.parse::<u16>().ok().filter(|position| *position > 0).map(usize::from)
}

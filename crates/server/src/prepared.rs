//! Prepared statements, and portals: statements with the values of their parameters.
//!
//! A statement is planned afresh for each set of values, which may name files and CRSs.

use std::sync::{Arc, Mutex, PoisonError};

use arrow_pg::datatypes::df::deserialize_parameters;
use datafusion::common::{ParamValues, ScalarValue};
use pgwire::api::Type;
use pgwire::api::portal::{self, Format};
use pgwire::api::results::FieldInfo;
use pgwire::api::stmt::StoredStatement;
use pgwire::messages::extendedquery::Bind;

use crate::backend::{Backend, Outcome};
use crate::command::Command;
use crate::error::{NOT_SUPPORTED, PROTOCOL_VIOLATION, Result, SYNTAX_ERROR, ServerError};
use crate::query_log::LogEntry;
use crate::values;

/// The types of a statement's columns as the client was last told them. It may rely on them later.
type DescribedTypes = Arc<Mutex<Option<Vec<Type>>>>;

pub struct Prepared {
    command: Command,
    /// A parameter of no known type is text, and so does what a quoted literal would.
    parameters: Vec<Option<Type>>,
    described_types: DescribedTypes,
}

pub struct Portal {
    /// The command, until it has been started.
    pub command: Option<Command>,
    pub outcome: Outcome,
    pub format: Format,
    /// The log entry of a portal that has started and has more rows to send.
    pub log_entry: Option<LogEntry>,
    described_types: DescribedTypes,
}

fn types_of(fields: &[FieldInfo]) -> Vec<Type> {
    fields.iter().map(|field| field.datatype().clone()).collect()
}

fn remember_types(described_types: &DescribedTypes, fields: &[FieldInfo]) {
    *described_types.lock().unwrap_or_else(PoisonError::into_inner) = Some(types_of(fields));
}

impl Prepared {
    pub fn new(sql: &str, type_oids: &[u32]) -> Result<Self> {
        let [command] = <[Command; 1]>::try_from(Command::parse_all(sql)?).map_err(|_| {
            ServerError::new(SYNTAX_ERROR, "a prepared statement must be one statement")
        })?;
        let declared = |oid: &u32| match Type::from_oid(*oid)? {
            Type::UNKNOWN => None,
            Type::BPCHAR | Type::NAME => Some(Type::TEXT),
            other => Some(other),
        };
        let mut parameters: Vec<_> = type_oids.iter().map(declared).collect();
        parameters.resize(parameters.len().max(command.parameter_count()), None);
        Ok(Self { command, parameters, described_types: DescribedTypes::default() })
    }

    /// The OIDs of its parameters, and its columns.
    pub async fn describe(&mut self, backend: &mut Backend) -> Result<(Vec<u32>, Vec<FieldInfo>)> {
        let unbound = backend.describe(self.command.clone()).await;
        for (declared, inferred) in
            self.parameters.iter_mut().zip(unbound.iter().flat_map(|it| &it.parameters))
        {
            *declared = declared.take().or_else(|| values::parameter_type(inferred.as_ref()?));
        }
        // The types of the columns may follow from those of the parameters.
        let described = match self.parameters.len() {
            0 => unbound?,
            count => {
                let nulls = Bind::new(None, None, Vec::new(), vec![None; count], Vec::new());
                match self.bind(&nulls).map(|portal| portal.command) {
                    Ok(Some(command)) => backend.describe(command).await.or(unbound)?,
                    _ => unbound?,
                }
            }
        };
        let fields = values::fields(&described.schema, &Format::UnifiedText)?;
        remember_types(&self.described_types, &fields);
        Ok((self.parameter_types().map(|of_type| of_type.oid()).collect(), fields))
    }

    fn parameter_types(&self) -> impl Iterator<Item = Type> {
        self.parameters.iter().map(|declared| declared.clone().unwrap_or(Type::TEXT))
    }

    pub fn bind(&self, bind: &Bind) -> Result<Portal> {
        let wanted = self.parameters.len();
        let given = bind.parameters.len();
        let formats = bind.parameter_format_codes.len();
        if given != wanted || (formats > 1 && formats != wanted) {
            let cause =
                format!("the statement's parameters number {wanted}, and its values {given}");
            return Err(ServerError::new(PROTOCOL_VIOLATION, cause));
        }
        let typed =
            StoredStatement::new(String::new(), (), self.parameter_types().map(Some).collect());
        let portal = portal::Portal::try_new(bind, Arc::new(typed))?;
        let ParamValues::List(values) = deserialize_parameters(&portal, &[])? else {
            return Err(ServerError::new(PROTOCOL_VIOLATION, "parameters go by their numbers"));
        };
        for (position, (value, sent)) in values.iter().zip(&bind.parameters).enumerate() {
            // The decoder rounds a binary number whose header declares more decimals than it can hold.
            if let (ScalarValue::Decimal128(_, _, scale), Some(&[high, low])) =
                (&value.value, sent.as_ref().and_then(|sent| sent.get(6..8)))
                && portal.parameter_format.is_binary(position)
                && i16::from_be_bytes([high, low]) > (*scale).into()
            {
                let cause = format!(
                    "parameter ${} has more than 28 digits\nhelp: send it as a string, and cast that",
                    position + 1
                );
                return Err(ServerError::new(NOT_SUPPORTED, cause));
            }
        }
        let values = values.into_iter().zip(self.parameter_types()).map(|(value, of_type)| {
            match value.value {
                // The decoder gives an instant in UTC, but does not say so.
                ScalarValue::TimestampMicrosecond(time, _) if of_type == Type::TIMESTAMPTZ => {
                    ScalarValue::TimestampMicrosecond(time, Some("UTC".into()))
                }
                // The decoder counts no zeros after the point towards the precision.
                ScalarValue::Decimal128(digits, _, scale) => {
                    ScalarValue::Decimal128(digits, 38, scale)
                }
                other => other,
            }
        });
        Ok(Portal {
            command: Some(self.command.clone().bind(values.collect())?),
            outcome: Outcome::Nothing,
            log_entry: None,
            format: portal.result_column_format,
            described_types: Arc::clone(&self.described_types),
        })
    }
}

impl Portal {
    fn fields(&self) -> &[FieldInfo] {
        if let Outcome::Rows(rows) = &self.outcome { &rows.fields } else { &[] }
    }

    pub fn describe(&self) -> Vec<FieldInfo> {
        remember_types(&self.described_types, self.fields());
        self.fields().to_vec()
    }

    /// Refuses rows that the client would decode as other types, as after a file has changed.
    pub fn check_types(&self) -> Result<()> {
        match &*self.described_types.lock().unwrap_or_else(PoisonError::into_inner) {
            Some(described_types) if *described_types != types_of(self.fields()) => {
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

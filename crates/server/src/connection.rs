//! The messages of a client that has logged in.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::panic::AssertUnwindSafe;

use futures::stream::SplitSink;
use futures::{FutureExt, SinkExt, StreamExt, TryStreamExt, future};
use pgwire::api::ClientInfo;
use pgwire::api::portal::Format;
use pgwire::api::results::FieldInfo;
use pgwire::messages::data::{NoData, ParameterDescription, RowDescription};
use pgwire::messages::extendedquery::{
    BindComplete, CloseComplete, ParseComplete, PortalSuspended, TARGET_TYPE_BYTE_STATEMENT,
};
use pgwire::messages::response::{
    CommandComplete, EmptyQueryResponse, ReadyForQuery, TransactionStatus,
};
use pgwire::messages::startup::ParameterStatus;
use pgwire::messages::{PgWireBackendMessage as Reply, PgWireFrontendMessage as Request};

use crate::backend::{Backend, Outcome};
use crate::command::Command;
use crate::error::{CANCELED, PROTOCOL_VIOLATION, Result, ServerError, report};
use crate::login::{Client, Socket};
use crate::prepared::{Portal, Prepared};
use crate::query_log::LogEntry;

/// Messages are read this far ahead, so as to notice that a client has gone while its query runs.
const READ_AHEAD: usize = 16;

struct Connection {
    out: SplitSink<Socket, Reply>,
    backend: Backend,
    reported_time_zone: String,
    /// By name, which for the unnamed ones is empty.
    statements: HashMap<String, Prepared>,
    portals: HashMap<String, Portal>,
    client: SocketAddr,
    /// The log entry of the statement that is running.
    log_entry: Option<LogEntry>,
}

/// Answers the client until it leaves, which also stops its query.
pub async fn serve(Client { socket, backend, handle, permit: _permit }: Client) {
    let client = socket.socket_addr();
    let (out, mut requests) = socket.split();
    let (queue, mut queued) = tokio::sync::mpsc::channel(READ_AHEAD);
    let read = async {
        while let Some(Ok(request)) = requests.next().await
            && queue.send(request).await.is_ok()
        {}
    };
    let mut connection = Connection {
        out,
        backend,
        reported_time_zone: "UTC".to_owned(),
        statements: HashMap::new(),
        portals: HashMap::new(),
        client,
        log_entry: None,
    };
    let answer = async {
        let mut awaits_sync = false;
        while let Some(request) = queued.recv().await {
            let ends_exchange = matches!(request, Request::Sync(_) | Request::Query(_));
            match request {
                Request::Terminate(_) => break,
                Request::Sync(_) => {}
                _ if awaits_sync => continue,
                _ => {}
            }
            let cancellation = handle.start_query().await;
            let timeout = connection.backend.timeout();
            let expiry = async {
                match timeout {
                    Some(timeout) => tokio::time::sleep(timeout).await,
                    None => future::pending().await,
                }
            };
            let answered = tokio::select! {
                answered = AssertUnwindSafe(connection.answer(request)).catch_unwind() => {
                    answered.unwrap_or_else(|_| Err(ServerError::new("XX000", "internal error: the statement stopped unexpectedly")))
                }
                Ok(()) = cancellation => Err(ServerError::new(CANCELED, "canceling statement due to user request")),
                () = expiry => Err(ServerError::new(CANCELED, "canceling statement due to statement timeout")),
            };
            awaits_sync = answered.is_err() && !ends_exchange;
            connection.conclude(answered, ends_exchange).await?;
        }
        Result::Ok(())
    };
    tokio::select! {
        () = read => {}
        _ = answer => {}
    }
}

impl Connection {
    async fn send_message(&mut self, reply: Reply) -> Result<()> {
        Ok(self.out.feed(reply).await?)
    }

    async fn conclude(&mut self, answered: Result<()>, ends_exchange: bool) -> Result<()> {
        let must_flush = ends_exchange || answered.is_err();
        if let Err(ServerError(report)) = answered {
            // A statement that could not be parsed or described has no entry yet.
            self.log_entry
                .take()
                .unwrap_or_else(|| LogEntry::start(self.client))
                .fail(&report.code);
            self.warn().await?;
            self.send_message(Reply::ErrorResponse((*report).into())).await?;
        }
        if ends_exchange {
            let status = if self.backend.is_in_transaction() {
                TransactionStatus::Transaction
            } else {
                TransactionStatus::Idle
            };
            // A portal lasts as long as its transaction, and may hold a running query.
            if status == TransactionStatus::Idle {
                self.portals.clear();
            }
            self.send_message(Reply::ReadyForQuery(ReadyForQuery::new(status))).await?;
        }
        if must_flush {
            self.out.flush().await?;
        }
        Ok(())
    }

    async fn warn(&mut self) -> Result<()> {
        for warning in self.backend.take_warnings() {
            self.send_message(Reply::NoticeResponse(report("WARNING", "01000", &warning).into()))
                .await?;
        }
        Ok(())
    }

    async fn answer(&mut self, request: Request) -> Result<()> {
        match request {
            Request::Query(query) => {
                for command in Command::parse_all(&query.query)? {
                    let mut outcome = self.start(command, &Format::UnifiedText).await?;
                    if let Outcome::Rows(rows) = &outcome {
                        self.send_message(description(&rows.fields)).await?;
                    }
                    self.send(&mut outcome, 0).await?;
                }
                Ok(())
            }
            Request::Parse(parse) => {
                let prepared = Prepared::new(&parse.query, &parse.type_oids)?;
                self.statements.insert(parse.name.unwrap_or_default(), prepared);
                self.send_message(Reply::ParseComplete(ParseComplete::new())).await
            }
            Request::Bind(bind) => {
                let portal =
                    find(&mut self.statements, bind.statement_name.as_deref())?.bind(&bind)?;
                self.portals.insert(bind.portal_name.unwrap_or_default(), portal);
                self.send_message(Reply::BindComplete(BindComplete::new())).await
            }
            Request::Describe(target) if target.target_type == TARGET_TYPE_BYTE_STATEMENT => {
                let prepared = find(&mut self.statements, target.name.as_deref())?;
                let (parameters, fields) = prepared.describe(&mut self.backend).await?;
                self.send_message(Reply::ParameterDescription(ParameterDescription::new(
                    parameters,
                )))
                .await?;
                self.send_message(description(&fields)).await
            }
            Request::Describe(target) => {
                let (name, mut portal) = self.take_portal(target.name)?;
                // Only its first rows settle the types of a query of text files.
                if let Some(command) = portal.command.take_if(|command| command.has_rows()) {
                    portal.outcome = self.start(command, &portal.format).await?;
                }
                let reply = description(&portal.describe());
                self.put_back(name, portal);
                self.send_message(reply).await
            }
            Request::Execute(execute) => {
                let (name, mut portal) = self.take_portal(execute.name)?;
                if let Some(command) = portal.command.take() {
                    portal.outcome = self.start(command, &portal.format).await?;
                    portal.check_types()?;
                }
                self.send(&mut portal.outcome, usize::try_from(execute.max_rows).unwrap_or(0))
                    .await?;
                self.put_back(name, portal);
                Ok(())
            }
            Request::Close(target) => {
                let name = target.name.unwrap_or_default();
                match target.target_type {
                    TARGET_TYPE_BYTE_STATEMENT => drop(self.statements.remove(&name)),
                    _ => drop(self.portals.remove(&name)),
                }
                self.send_message(Reply::CloseComplete(CloseComplete::new())).await
            }
            Request::Flush(_) => Ok(self.out.flush().await?),
            Request::Sync(_) => Ok(()),
            _ => Err(ServerError::new(PROTOCOL_VIOLATION, "this message was not expected")),
        }
    }

    /// A portal is out of the map while it runs, so that failing or being canceled ends it.
    fn take_portal(&mut self, name: Option<String>) -> Result<(String, Portal)> {
        let name = name.unwrap_or_default();
        let Some(mut portal) = self.portals.remove(&name) else {
            return Err(ServerError::new("34000", format!("portal {name:?} does not exist")));
        };
        self.log_entry = portal.log_entry.take();
        Ok((name, portal))
    }

    fn put_back(&mut self, name: String, mut portal: Portal) {
        portal.log_entry = self.log_entry.take();
        self.portals.insert(name, portal);
    }

    async fn start(&mut self, command: Command, format: &Format) -> Result<Outcome> {
        self.log_entry = (!matches!(command, Command::Empty)).then(|| LogEntry::start(self.client));
        match &command {
            Command::Deallocate(Some(name)) => drop(self.statements.remove(name)),
            Command::Deallocate(None) | Command::DiscardAll => self.statements.clear(),
            _ => {}
        }
        let outcome = self.backend.run(command, format).await?;
        // Drivers show binary timestamps in the zone that they were last told of.
        if self.reported_time_zone != self.backend.time_zone() {
            self.reported_time_zone = self.backend.time_zone().to_owned();
            let status =
                ParameterStatus::new("TimeZone".to_owned(), self.reported_time_zone.clone());
            self.send_message(Reply::ParameterStatus(status)).await?;
        }
        Ok(outcome)
    }

    /// Sends up to `max_rows` rows, or all if that is 0, and then says whether more may follow.
    async fn send(&mut self, outcome: &mut Outcome, max_rows: usize) -> Result<()> {
        let tag = match outcome {
            Outcome::Nothing => {
                return self
                    .send_message(Reply::EmptyQueryResponse(EmptyQueryResponse::new()))
                    .await;
            }
            Outcome::Done(tag) => tag.clone(),
            Outcome::Rows(rows) => {
                let mut count = 0;
                while let Some(row) = rows.encoded.try_next().await? {
                    self.send_message(Reply::DataRow(row)).await?;
                    count += 1;
                    if let Some(entry) = &mut self.log_entry {
                        entry.rows += 1;
                    }
                    if count == max_rows {
                        return self
                            .send_message(Reply::PortalSuspended(PortalSuspended::new()))
                            .await;
                    }
                }
                format!("SELECT {count}")
            }
        };
        if let Some(entry) = self.log_entry.take() {
            entry.succeed();
        }
        self.warn().await?;
        self.send_message(Reply::CommandComplete(CommandComplete::new(tag))).await
    }
}

fn find<'a>(
    statements: &'a mut HashMap<String, Prepared>,
    name: Option<&str>,
) -> Result<&'a mut Prepared> {
    let name = name.unwrap_or_default();
    let missing =
        || ServerError::new("26000", format!("prepared statement {name:?} does not exist"));
    statements.get_mut(name).ok_or_else(missing)
}

fn description(fields: &[FieldInfo]) -> Reply {
    match fields {
        [] => Reply::NoData(NoData::new()),
        _ => Reply::RowDescription(RowDescription::new(fields.iter().map(Into::into).collect())),
    }
}

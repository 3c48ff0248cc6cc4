//! The messages of a client that has logged in.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use craton_pgtypes::copy::{HEADER, TRAILER};
use futures::{FutureExt, StreamExt};
use pgwire::api::ClientInfo;
use pgwire::messages::copy::{CopyDone, CopyOutResponse};
use pgwire::messages::data::ParameterDescription;
use pgwire::messages::extendedquery::{
    BindComplete, CloseComplete, ParseComplete, PortalSuspended, TARGET_TYPE_BYTE_STATEMENT,
};
use pgwire::messages::response::{
    CommandComplete, EmptyQueryResponse, ReadyForQuery, TransactionStatus,
};
use pgwire::messages::startup::ParameterStatus;
use pgwire::messages::{PgWireBackendMessage as Reply, PgWireFrontendMessage as Request};
use tokio::sync::mpsc::{self, Receiver};
use tokio_util::codec::FramedRead;

use crate::backend::{Backend, Outcome};
use crate::command::{Command, Control, Declaration};
use crate::copy::{CopyFormat, Header};
use crate::error::{PROTOCOL_VIOLATION, Result, ServerError, report};
use crate::loading;
use crate::login::Client;
use crate::prepared::{Portal, Prepared};
use crate::query_log::LogEntry;
use crate::results::{Column, Cursor, Direction, Fetch, History};
use crate::sql::Sql;
use crate::stopping::{parsed, when_stopped};
use crate::wire::{Formats, Framing, Output};

/// Messages are read this far ahead, so as to notice that a client has gone while its query runs.
const READ_AHEAD: usize = 16;

struct Connection {
    requests: Receiver<Request>,
    /// A request that has been looked at ahead of its turn.
    peeked: Option<Request>,
    out: Output,
    backend: Backend,
    reported_time_zone: String,
    /// By name, which for the unnamed ones is empty. As in PostgreSQL, those of `PREPARE` are among
    /// the statements, and cursors are among the portals.
    statements: HashMap<String, Prepared>,
    portals: HashMap<String, Portal>,
    client: SocketAddr,
    /// The log entry of the statement that is running.
    log_entry: Option<LogEntry>,
}

/// Answers the client until it leaves, which also stops its query.
pub async fn serve(Client { socket, backend, handle, permit: _permit }: Client) {
    let client = socket.socket_addr();
    let parts = socket.into_parts();
    let (input, output) = tokio::io::split(parts.io);
    let mut input = FramedRead::new(input, parts.codec);
    *input.read_buffer_mut() = parts.read_buf;
    let (queue, requests) = mpsc::channel(READ_AHEAD);
    let read = async {
        while let Some(Ok(request)) = input.next().await
            && queue.send(request).await.is_ok()
        {}
    };
    let mut connection = Connection {
        requests,
        peeked: None,
        out: Output::new(output),
        backend,
        reported_time_zone: "UTC".to_owned(),
        statements: HashMap::new(),
        portals: HashMap::new(),
        client,
        log_entry: None,
    };
    let answer = async {
        let mut awaits_sync = false;
        while let Some(request) = connection.next_request().await {
            let ends_exchange = matches!(request, Request::Sync(_) | Request::Query(_));
            match request {
                Request::Terminate(_) => break,
                // These are the rest of a `COPY` that has failed.
                Request::CopyData(_) | Request::CopyDone(_) | Request::CopyFail(_) => continue,
                Request::Sync(_) => {}
                _ if awaits_sync => continue,
                _ => {}
            }
            let cancellation = handle.start_query().await.map(|request| request.is_ok());
            let timeout = connection.backend.timeout();
            let session = connection.backend.session().clone();
            let answered = tokio::select! {
                answered = AssertUnwindSafe(connection.answer(request)).catch_unwind() => {
                    answered.unwrap_or_else(|_| Err(ServerError::new("XX000", "internal error: the statement stopped unexpectedly")))
                }
                error = when_stopped(&session, cancellation, timeout) => Err(error),
            };
            awaits_sync = answered.is_err() && !ends_exchange;
            connection.conclude(answered, ends_exchange).await?;
        }
        Result::<_>::Ok(())
    };
    tokio::select! {
        () = read => {}
        _ = answer => {}
    }
}

impl Connection {
    async fn next_request(&mut self) -> Option<Request> {
        match self.peeked.take() {
            Some(request) => Some(request),
            None => self.requests.recv().await,
        }
    }

    /// Whether a `Sync` comes next. Some request must, since the client gets no answer before it.
    async fn is_last_of_exchange(&mut self) -> bool {
        self.peeked = self.next_request().await;
        matches!(self.peeked, Some(Request::Sync(_)))
    }

    async fn conclude(&mut self, answered: Result<()>, ends_exchange: bool) -> Result<()> {
        let has_failed = answered.is_err();
        if let Err(ServerError(report)) = answered {
            self.backend.transaction.fail()?;
            self.out.copy_prefix = &[];
            // A statement that could not be parsed or described has no entry yet.
            self.log_entry
                .take()
                .unwrap_or_else(|| LogEntry::start(self.client))
                .fail(&report.code);
            self.warn().await?;
            self.out.send(Reply::ErrorResponse((*report).into())).await?;
        }
        if ends_exchange {
            let status = self.backend.transaction.status();
            if status == TransactionStatus::Idle {
                self.close_portals(!has_failed);
            }
            self.out.send(Reply::ReadyForQuery(ReadyForQuery::new(status))).await?;
        }
        if ends_exchange || has_failed {
            self.out.flush().await?;
        }
        Ok(())
    }

    /// Ends the portals of a transaction that has ended, and their queries. A cursor `WITH HOLD`
    /// stays, once the transaction that declared it has committed.
    fn close_portals(&mut self, is_committed: bool) {
        self.portals.retain(|_, portal| {
            portal.outlasts_transactions |= portal.is_held && is_committed;
            portal.outlasts_transactions
        });
    }

    async fn warn(&mut self) -> Result<()> {
        for warning in self.backend.take_warnings() {
            self.out
                .send(Reply::NoticeResponse(report("WARNING", "01000", &warning).into()))
                .await?;
        }
        Ok(())
    }

    async fn answer(&mut self, request: Request) -> Result<()> {
        match request {
            Request::Query(query) => {
                let commands =
                    parsed(self.backend.session(), query.query, Command::parse_all).await?;
                let is_script = commands.len() > 1;
                for command in commands {
                    let command = self.resolve(command)?;
                    if is_script && command.is_change() {
                        self.backend.transaction.begin_implicit()?;
                    }
                    let mut portal = Portal::new(Some(command));
                    self.start(&mut portal).await?;
                    if let Some(columns) = self.columns_of(&portal.outcome)? {
                        self.out.describe(Some(&columns), &self.formats_of(&portal)).await?;
                    }
                    self.finish(&mut portal, 0).await?;
                }
                self.backend.transaction.end_implicit().await
            }
            Request::Parse(parse) => {
                let prepare = move |text: &str| Prepared::parse(text, &parse.type_oids);
                let mut prepared = parsed(self.backend.session(), parse.query, prepare).await?;
                prepared.command = self.resolve(prepared.command)?;
                self.statements.insert(parse.name.unwrap_or_default(), prepared);
                self.out.send(Reply::ParseComplete(ParseComplete::new())).await
            }
            Request::Bind(mut bind) => {
                let name = bind.portal_name.take().unwrap_or_default();
                let prepared = find(&mut self.statements, bind.statement_name.as_deref())?;
                let portal = prepared.bind(bind, &mut self.backend).await?;
                self.portals.insert(name, portal);
                self.out.send(Reply::BindComplete(BindComplete::new())).await
            }
            Request::Describe(target) if target.target_type == TARGET_TYPE_BYTE_STATEMENT => {
                self.describe_statement(target.name.as_deref()).await
            }
            Request::Describe(target) => {
                self.describe_portal(target.name.unwrap_or_default()).await
            }
            Request::Execute(execute) => {
                let name = execute.name.unwrap_or_default();
                let mut portal = self.take_portal(&name)?;
                // A change that is alone stays its own transaction, which is run again after a conflict.
                if portal.command.as_ref().is_some_and(Command::changes_rows)
                    && self.backend.transaction.is_idle()
                    && !self.is_last_of_exchange().await
                {
                    self.backend.transaction.begin_implicit()?;
                }
                self.start(&mut portal).await?;
                if let Some(columns) = self.columns_of(&portal.outcome)? {
                    portal.check_types(&columns)?;
                }
                self.finish(&mut portal, execute.max_rows.max(0).into()).await?;
                self.put_back(name, portal);
                Ok(())
            }
            Request::Close(target) => {
                let name = target.name.unwrap_or_default();
                match target.target_type {
                    TARGET_TYPE_BYTE_STATEMENT => drop(self.statements.remove(&name)),
                    _ => drop(self.portals.remove(&name)),
                }
                self.out.send(Reply::CloseComplete(CloseComplete::new())).await
            }
            Request::Flush(_) => self.out.flush().await,
            Request::Sync(_) => self.backend.transaction.end_implicit().await,
            _ => Err(ServerError::new(PROTOCOL_VIOLATION, "this message was not expected")),
        }
    }

    /// Replaces an `EXECUTE` with the command that it names.
    fn resolve(&mut self, command: Command) -> Result<Command> {
        let Command::Execute(name, arguments) = &command else { return Ok(command) };
        find(&mut self.statements, Some(name))?.with_arguments(arguments)
    }

    async fn describe_statement(&mut self, name: Option<&str>) -> Result<()> {
        let prepared = find(&mut self.statements, name)?;
        let (parameters, mut columns) = prepared.describe(&mut self.backend).await?;
        if let Command::Fetch { name, sends_rows: true, .. } = prepared.command.clone() {
            columns = Some(self.cursor_columns(&name)?.to_vec());
        }
        self.out.send(Reply::ParameterDescription(ParameterDescription::new(parameters))).await?;
        self.out.describe(columns.as_deref(), &Formats::default()).await
    }

    async fn describe_portal(&mut self, name: String) -> Result<()> {
        let mut portal = self.take_portal(&name)?;
        let columns = match &portal.command {
            Some(command) if !command.is_query() => {
                self.backend.describe(command.clone()).await?.map(Arc::from)
            }
            // Only its first rows settle the types of a query of text files.
            _ => {
                self.start(&mut portal).await?;
                self.columns_of(&portal.outcome)?
            }
        };
        portal.remember(columns.as_deref());
        let formats = self.formats_of(&portal);
        self.put_back(name, portal);
        self.out.describe(columns.as_deref(), &formats).await
    }

    fn cursor_columns(&self, name: &str) -> Result<Arc<[Column]>> {
        match self.portals.get(name).map(|portal| &portal.outcome) {
            Some(Outcome::Rows(cursor, _)) => Ok(Arc::clone(&cursor.columns)),
            _ => Err(no_cursor(name)),
        }
    }

    /// The columns of the rows that a started command sends as a result, if it sends any.
    fn columns_of(&self, outcome: &Outcome) -> Result<Option<Arc<[Column]>>> {
        match outcome {
            Outcome::Rows(cursor, _) => Ok(Some(Arc::clone(&cursor.columns))),
            Outcome::Fetch { name, sends_rows: true, .. } => self.cursor_columns(name).map(Some),
            _ => Ok(None),
        }
    }

    fn formats_of(&self, portal: &Portal) -> Formats {
        let of_cursor = || match &portal.outcome {
            Outcome::Fetch { name, .. } => self.portals.get(name)?.formats.clone(),
            _ => None,
        };
        portal.formats.clone().or_else(of_cursor).unwrap_or_default()
    }

    /// A portal is out of the map while it runs, so that failing or being canceled ends it.
    fn take_portal(&mut self, name: &str) -> Result<Portal> {
        let mut portal = self.portals.remove(name).ok_or_else(|| no_cursor(name))?;
        self.log_entry = portal.log_entry.take();
        Ok(portal)
    }

    fn put_back(&mut self, name: String, mut portal: Portal) {
        portal.log_entry = self.log_entry.take();
        self.portals.insert(name, portal);
    }

    /// Starts the command of a portal, unless that has been done.
    async fn start(&mut self, portal: &mut Portal) -> Result<()> {
        let Some(command) = portal.command.take() else { return Ok(()) };
        self.log_entry = (!matches!(command, Command::Empty)).then(|| LogEntry::start(self.client));
        if !matches!(command, Command::Empty | Command::Transaction(_)) {
            self.backend.transaction.check_usable()?;
        }
        let done = |tag: &str| Outcome::Done(tag.to_owned());
        portal.outcome = match command {
            Command::Declare(sql, declaration) => {
                self.declare(sql, declaration).await.map(|()| done("DECLARE CURSOR"))?
            }
            Command::Fetch { name, direction, sends_rows } => {
                Outcome::Fetch { name, direction, sends_rows }
            }
            Command::Close(Some(name)) => self
                .portals
                .remove(&name)
                .map(|_| done("CLOSE CURSOR"))
                .ok_or_else(|| no_cursor(&name))?,
            Command::Close(None) => {
                self.portals.clear();
                done("CLOSE CURSOR ALL")
            }
            Command::Prepare { name, .. } if self.statements.contains_key(&name) => {
                return Err(ServerError::new(
                    "42P05",
                    format!("prepared statement {name:?} already exists"),
                ));
            }
            Command::Prepare { name, types, command } => {
                self.statements.insert(name, Prepared::new(*command, types));
                done("PREPARE")
            }
            Command::Deallocate(Some(name)) => {
                find(&mut self.statements, Some(&name))?;
                self.statements.remove(&name);
                done("DEALLOCATE")
            }
            Command::Deallocate(None) => {
                self.statements.clear();
                done("DEALLOCATE ALL")
            }
            Command::DiscardAll => {
                let outcome = self.backend.run(command).await?;
                self.statements.clear();
                self.portals.clear();
                outcome
            }
            Command::Transaction(Control::Commit | Control::Rollback) => {
                let is_commit = matches!(command, Command::Transaction(Control::Commit));
                self.close_portals(is_commit && self.backend.transaction.check_usable().is_ok());
                self.backend.run(command).await?
            }
            other => self.backend.run(other).await?,
        };
        // Drivers show binary timestamps in the zone that they were last told of.
        if self.reported_time_zone != self.backend.time_zone() {
            self.reported_time_zone = self.backend.time_zone().to_owned();
            let status =
                ParameterStatus::new("TimeZone".to_owned(), self.reported_time_zone.clone());
            self.out.send(Reply::ParameterStatus(status)).await?;
        }
        Ok(())
    }

    async fn declare(&mut self, sql: Sql, declaration: Declaration) -> Result<()> {
        let Declaration { name, is_binary, scrolls, is_held } = declaration;
        if !is_held && self.backend.transaction.is_idle() {
            let cause = "DECLARE CURSOR can only be used in transaction blocks\nhelp: say BEGIN first, or WITH HOLD";
            return Err(ServerError::new("25P01", cause));
        }
        if self.portals.contains_key(&name) {
            return Err(ServerError::new("42P03", format!("cursor {name:?} already exists")));
        }
        let history = match scrolls {
            Some(true) => History::All(self.backend.cursor_memory()),
            Some(false) => History::None,
            None => History::Recent(self.backend.cursor_memory()),
        };
        let mut portal = Portal::new(None);
        portal.outcome =
            Outcome::Rows(self.backend.open(sql).await?.with_history(history), "SELECT".to_owned());
        portal.formats = Some(Formats::all(is_binary));
        portal.is_held = is_held;
        self.portals.insert(name, portal);
        Ok(())
    }

    /// Does the rest of a started command. A result stops after `max_rows` rows, unless that is 0.
    async fn finish(&mut self, portal: &mut Portal, max_rows: i64) -> Result<()> {
        let formats = self.formats_of(portal);
        let tag = match &mut portal.outcome {
            Outcome::Nothing => {
                return self.out.send(Reply::EmptyQueryResponse(EmptyQueryResponse::new())).await;
            }
            Outcome::Done(tag) => tag.clone(),
            Outcome::Rows(cursor, tag) => {
                formats.check(cursor.columns.len())?;
                let mut fetch = cursor
                    .fetch(if max_rows == 0 { Direction::ALL } else { Direction::Over(max_rows) })
                    .await?;
                let count =
                    self.send_rows(cursor, &mut fetch, Some(Framing::DataRow(&formats))).await?;
                if fetch.is_filled() {
                    return self.out.send(Reply::PortalSuspended(PortalSuspended::new())).await;
                }
                if ["SHOW", "EXPLAIN"].contains(&tag.as_str()) {
                    tag.clone()
                } else {
                    format!("{tag} {count}")
                }
            }
            Outcome::Fetch { name, direction, sends_rows } => {
                let framing = sends_rows.then_some(Framing::DataRow(&formats));
                let count = self.fetch(name, *direction, framing).await?;
                format!("{} {count}", if *sends_rows { "FETCH" } else { "MOVE" })
            }
            Outcome::CopyOut(cursor, format) => {
                format!("COPY {}", self.copy_out(cursor, format).await?)
            }
            Outcome::CopyIn(copy) => {
                format!(
                    "COPY {}",
                    loading::load(copy, &self.backend, &mut self.requests, &mut self.out).await?
                )
            }
        };
        if !matches!(portal.outcome, Outcome::Rows(..)) {
            portal.outcome = Outcome::Done(tag.clone());
        }
        if let Some(entry) = self.log_entry.take() {
            entry.succeed();
        }
        self.warn().await?;
        self.out.send(Reply::CommandComplete(CommandComplete::new(tag))).await
    }

    async fn fetch(
        &mut self,
        name: &str,
        direction: Direction,
        framing: Option<Framing<'_>>,
    ) -> Result<usize> {
        let mut portal = self.portals.remove(name).ok_or_else(|| no_cursor(name))?;
        // A driver may move a portal of its own that it has only bound.
        if let Some(Command::Engine(sql)) = portal.command.take_if(|command| command.is_query()) {
            portal.outcome = Outcome::Rows(self.backend.open(sql).await?, "SELECT".to_owned());
        }
        let Outcome::Rows(cursor, _) = &mut portal.outcome else { return Err(no_cursor(name)) };
        let mut fetch = cursor.fetch(direction).await?;
        let count = self.send_rows(cursor, &mut fetch, framing).await?;
        self.portals.insert(name.to_owned(), portal);
        Ok(count)
    }

    /// Sends the rows of a fetch, or passes over them if there is no `framing`, and gives their number.
    async fn send_rows(
        &mut self,
        cursor: &mut Cursor,
        fetch: &mut Fetch,
        framing: Option<Framing<'_>>,
    ) -> Result<usize> {
        let mut count = 0;
        while let Some(batch) = cursor.next(fetch).await? {
            count += batch.num_rows();
            let Some(framing) = framing else { continue };
            self.out.send_rows(&batch, &cursor.columns, framing).await?;
            if let Some(entry) = &mut self.log_entry {
                entry.rows += batch.num_rows();
            }
        }
        Ok(count)
    }

    async fn copy_out(&mut self, cursor: &mut Cursor, format: &CopyFormat) -> Result<usize> {
        let code = i8::from(matches!(format, CopyFormat::Binary));
        let codes = vec![code.into(); cursor.columns.len()];
        self.out
            .send(Reply::CopyOutResponse(CopyOutResponse::new(code, codes.len() as i16, codes)))
            .await?;
        let framing = match format {
            CopyFormat::Binary => {
                self.out.copy_prefix = HEADER;
                Framing::BinaryCopy
            }
            CopyFormat::Text(layout) => {
                if layout.header != Header::Absent {
                    self.out.copy_data(
                        &layout.header_line(cursor.columns.iter().map(|it| it.name.as_str())),
                    )?;
                }
                Framing::TextCopy(layout)
            }
        };
        let mut fetch = cursor.fetch(Direction::ALL).await?;
        let count = self.send_rows(cursor, &mut fetch, Some(framing)).await?;
        if matches!(format, CopyFormat::Binary) {
            self.out.copy_data(TRAILER)?;
        }
        self.out.send(Reply::CopyDone(CopyDone::new())).await.map(|()| count)
    }
}

fn no_cursor(name: &str) -> ServerError {
    ServerError::new("34000", format!("cursor {name:?} does not exist"))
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

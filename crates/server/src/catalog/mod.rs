//! PostgreSQL's catalog and PostGIS's, from which clients learn of tables and columns.
//!
//! Its tables are made when a statement names them, in the client's own session, so one query can
//! read both them and its data. All that a statement sees comes from one [`Snapshot`].

mod calls;
mod functions;
mod rows;
mod snapshot;
mod stored;
mod tables;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use async_trait::async_trait;
use craton::{ResolvedTable, Session, Statement, TableResolver};
use datafusion::arrow::datatypes::Fields;
use datafusion::common::TableReference;
use datafusion::datasource::{MemTable, provider_as_source};
use datafusion::error::DataFusionError;
use datafusion::logical_expr::LogicalPlanBuilder;
use datafusion::sql::parser;

pub use self::functions::{Needs, needs_of};
use self::snapshot::{Relation, Snapshot};
use self::tables::Rows;
pub use self::tables::SystemTable;
use crate::error::{Result, ServerError};
use crate::served::{Entry, Opened, ServedFiles};
use crate::settings::Settings;

/// The schema of the served files, and of tables that are made without one.
const PUBLIC: &str = "public";
/// The first OID that is given to a schema, a table or a key.
const FIRST_OID: u32 = 20_000;

/// What all the connections of a server share.
pub struct Shared {
    files: ServedFiles,
    /// A client may ask one connection about an OID that it had from another, so a name keeps its OID.
    oids: Mutex<HashMap<[String; 3], u32>>,
}

impl Shared {
    pub fn new(session: Session) -> Self {
        Self { files: ServedFiles::new(session), oids: Mutex::default() }
    }

    /// The OID of the object that has this schema and name, or of one of its parts.
    fn oid(&self, schema: &str, name: &str, part: &str) -> u32 {
        let mut oids = self.oids.lock().unwrap_or_else(PoisonError::into_inner);
        let next = FIRST_OID + oids.len() as u32;
        *oids.entry([schema, name, part].map(str::to_owned)).or_insert(next)
    }
}

/// One connection's catalog.
pub struct Catalog {
    shared: Arc<Shared>,
    user: String,
    settings: Settings,
    /// The session holds its catalog too, so this is cleared when the connection ends.
    session: Mutex<Option<Session>>,
    statement: Mutex<StatementState>,
}

#[derive(Default)]
struct StatementState {
    snapshot: Option<Arc<Snapshot>>,
    /// Whether the session's functions read that snapshot.
    has_given_snapshot: bool,
    /// The names that were asked for, and that no table has.
    missing: Vec<TableReference>,
    /// The `ALTER TABLE` statements that calls such as `AddGeometryColumn` have asked for.
    alterations: Vec<String>,
}

/// A table, a view or a served file.
pub struct Table {
    pub oid: u32,
    pub fields: Fields,
}

impl Catalog {
    /// Adds the catalog's tables and functions to `session`, and the served files.
    pub fn install(
        session: &Session,
        shared: Arc<Shared>,
        user: String,
        settings: Settings,
    ) -> Arc<Self> {
        let own_session = Mutex::new(Some(session.clone()));
        let catalog = Arc::new(Self {
            shared,
            user,
            settings,
            session: own_session,
            statement: Mutex::default(),
        });
        session.set_table_resolver(Arc::clone(&catalog) as _);
        calls::register(session.datafusion(), &catalog, None);
        catalog
    }

    /// Lets the session be freed.
    pub fn close(&self) {
        let session = self.session.lock().unwrap_or_else(PoisonError::into_inner).take();
        drop(session);
    }

    fn session(&self) -> Result<Session> {
        let session = self.session.lock().unwrap_or_else(PoisonError::into_inner).clone();
        session.ok_or_else(|| ServerError::new("08003", "the connection has ended"))
    }

    fn statement(&self) -> MutexGuard<'_, StatementState> {
        self.statement.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Forgets what the last statement saw. If the next one calls functions that look up tables, this
    /// takes its snapshot now, since those cannot wait for one.
    pub async fn begin_statement(self: &Arc<Self>, looks_up_tables: bool) -> Result<()> {
        let last = std::mem::take(&mut *self.statement());
        if last.has_given_snapshot {
            calls::register(self.session()?.datafusion(), self, None);
        }
        if looks_up_tables {
            let snapshot = self.snapshot().await?;
            self.statement().has_given_snapshot = true;
            calls::register(self.session()?.datafusion(), self, Some(&snapshot));
        }
        Ok(())
    }

    async fn snapshot(&self) -> Result<Arc<Snapshot>> {
        if let Some(snapshot) = self.statement().snapshot.clone() {
            return Ok(snapshot);
        }
        // Listing a stored view plans it, and it may read the catalog itself.
        self.statement().snapshot = Some(Arc::new(Snapshot::new(Vec::new(), Vec::new())));
        let session = self.session()?;
        let mut relations = stored::relations(&session, &self.shared).await?;
        for (name, file) in self.shared.files.open_all().await {
            if !relations.iter().any(|stored| stored.schema == PUBLIC && stored.name == name) {
                relations.push(Relation::of_file(name, &file, &self.shared));
            }
        }
        let snapshot = Arc::new(Snapshot::new(relations, self.schemas()?));
        self.statement().snapshot = Some(Arc::clone(&snapshot));
        Ok(snapshot)
    }

    /// The OID and the name of each schema.
    fn schemas(&self) -> Result<Vec<(u32, String)>> {
        let mut schemas =
            snapshot::FIXED_SCHEMAS.map(|(oid, name)| (oid, name.to_owned())).to_vec();
        for name in self.session()?.schemas() {
            if schemas.iter().all(|(_, known)| *known != name) {
                schemas.push((self.shared.oid(&name, "", ""), name));
            }
        }
        Ok(schemas)
    }

    /// The table, view or served file that has this name.
    pub async fn table(&self, name: &TableReference) -> Result<Option<Table>> {
        let fields = match self.session()?.table_summary(name).await? {
            Some(stored) => Some(stored.columns.into_iter().map(|column| column.field).collect()),
            None => self.open_file(name).await.map(|file| file.fields.clone()),
        };
        let oid = || self.shared.oid(name.schema().unwrap_or(PUBLIC), name.table(), "");
        Ok(fields.map(|fields| Table { oid: oid(), fields }))
    }

    /// The least x and y of a geometry column and then the greatest, if its table knows them.
    pub async fn extent(&self, name: &TableReference, column: &str) -> Result<Option<[f64; 4]>> {
        let session = self.session()?;
        if let Some(stored) = session.table_summary(name).await? {
            return Ok(session.extent(&stored.schema, &stored.name, column).await?);
        }
        Ok(self.open_file(name).await.and_then(|file| file.summary.geometries.get(column)?.extent))
    }

    async fn open_file(&self, name: &TableReference) -> Option<Arc<Opened>> {
        self.shared.files.open(&self.served_entry(name)?).await
    }

    fn served_entry(&self, name: &TableReference) -> Option<Entry> {
        name.schema()
            .is_none_or(|schema| schema == PUBLIC)
            .then(|| self.shared.files.entries().remove(name.table()))?
    }

    /// The path of the served file that `name` stands for, unless a table of the session has that name.
    pub async fn file_named(&self, name: &TableReference) -> Result<Option<String>> {
        if self.session()?.table_summary(name).await?.is_some() {
            return Ok(None);
        }
        Ok(self.served_entry(name).map(|entry| entry.path))
    }

    /// Whether this statement has asked for `name` in vain.
    pub fn has_missed(&self, name: &TableReference) -> bool {
        self.statement().missing.contains(name)
    }

    pub fn take_alterations(&self) -> Vec<String> {
        std::mem::take(&mut self.statement().alterations)
    }

    async fn find(&self, name: &TableReference) -> Result<Option<ResolvedTable>> {
        if let Some(table) = SystemTable::named(name) {
            let rows = match table.rows {
                Rows::View(query) => return view_of(query).map(Some),
                Rows::None => Vec::new(),
                Rows::OfSession(rows) => rows(self)?,
                Rows::OfRelations(rows) => rows(&*self.snapshot().await?, self),
            };
            let batch = table.batch(&rows)?;
            let rows = Arc::new(MemTable::try_new(batch.schema(), vec![vec![batch]])?);
            let scan = LogicalPlanBuilder::scan(table.name, provider_as_source(rows), None)?;
            return Ok(Some(ResolvedTable::Plan(Box::new(scan.build()?))));
        }
        if let Some(entry) = self.served_entry(name) {
            return view_of(&format!("SELECT * FROM '{}'", entry.path.replace('\'', "''")))
                .map(Some);
        }
        self.statement().missing.push(name.clone());
        Ok(None)
    }
}

fn view_of(query: &str) -> Result<ResolvedTable> {
    match Statement::parse(&format!("CREATE VIEW resolved AS {query}"))?.ast() {
        parser::Statement::Statement(view) => Ok(ResolvedTable::View(view.clone())),
        _ => Err(ServerError::new("XX000", "internal error: a view has no definition")),
    }
}

#[async_trait]
impl TableResolver for Catalog {
    async fn resolve(
        &self,
        name: &TableReference,
    ) -> Result<Option<ResolvedTable>, DataFusionError> {
        Ok(self.find(name).await?)
    }
}

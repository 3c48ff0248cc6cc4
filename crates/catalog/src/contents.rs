//! All that a session can name at one moment: its own tables and views, and those of its database.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use craton_query::BatchStore;
use datafusion::common::{Result, plan_err};

use crate::definition::Definition;
use crate::lake::{Database, Snapshot, StoredRows};
use crate::memory::MemoryRows;
use crate::namespace::{DEFAULT_SCHEMA, Entry, Name, Namespace};
use crate::table::{Rows, Table};

/// How long a table or a view lasts.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Lifetime {
    /// It ends with the session.
    Session,
    /// It is in the database.
    Stored,
}

/// A table or a view that a name was found to stand for.
#[derive(Debug, Clone)]
pub struct Found {
    /// Its name as the catalog spells it.
    pub name: Name,
    /// The table or the view.
    pub entry: Entry,
    /// Where it is kept.
    pub lifetime: Lifetime,
}

/// The schemas, tables and views at one moment. A copy is cheap, and changing it changes no other.
#[derive(Clone)]
pub struct Contents {
    pub(crate) session: Arc<Namespace>,
    /// The database's part. It is absent until the session's first statement.
    pub(crate) stored: Option<Stored>,
    store: BatchStore,
    /// How often the session had replaced its contents when this copy was taken.
    pub(crate) generation: u64,
}

/// A snapshot of the database, and what a transaction has made of it.
#[derive(Clone)]
pub(crate) struct Stored {
    pub database: Arc<Database>,
    pub base: Arc<Snapshot>,
    pub names: Arc<Namespace>,
}

impl Stored {
    pub fn new(database: &Arc<Database>, base: Arc<Snapshot>) -> Self {
        Self { database: Arc::clone(database), names: Arc::clone(&base.names), base }
    }

    pub fn is_changed(&self) -> bool {
        !Arc::ptr_eq(&self.names, &self.base.names)
    }
}

impl Contents {
    pub(crate) fn new(store: BatchStore) -> Self {
        let schemas = BTreeSet::from([DEFAULT_SCHEMA.to_owned()]);
        let session = Arc::new(Namespace { schemas, entries: BTreeMap::new() });
        Self { session, stored: None, store, generation: 0 }
    }

    /// Where a table or a view is kept unless it is temporary.
    pub fn default_lifetime(&self) -> Lifetime {
        if self.stored.is_some() { Lifetime::Stored } else { Lifetime::Session }
    }

    /// The same contents with the database as it was in an earlier snapshot.
    pub async fn at(&self, moment: crate::lake::Moment) -> Result<Self> {
        let Some(Stored { database, .. }) = &self.stored else {
            return plan_err!("only a database has snapshots\nhelp: open one with --database");
        };
        let stored = Stored::new(database, database.snapshot_at(moment).await?);
        Ok(Self { session: Arc::default(), stored: Some(stored), ..self.clone() })
    }

    /// What `name` stands for. The session's own names hide the database's, and as in DuckDB, a
    /// name in the database is found in any letter case.
    pub fn find(&self, name: &Name) -> Option<Found> {
        let found = |lifetime| {
            move |(name, entry): (&Name, &Entry)| Found {
                name: name.clone(),
                entry: entry.clone(),
                lifetime,
            }
        };
        let own = self.session.entries.get_key_value(name).map(found(Lifetime::Session));
        own.or_else(|| {
            let entries = &self.stored.as_ref()?.names.entries;
            let schema = self.find_schema(&name.schema)?;
            let is_alike = |(own, _): &(&Name, &Entry)| {
                own.schema == schema && own.name.eq_ignore_ascii_case(&name.name)
            };
            let stored = entries.get_key_value(name).or_else(|| entries.iter().find(is_alike));
            stored.map(found(Lifetime::Stored))
        })
    }

    /// The schema that `name` stands for. In a database, DuckDB's `main` is `public`.
    pub fn find_schema(&self, name: &str) -> Option<&str> {
        let Some(stored) = &self.stored else {
            return self.session.schemas.get(name).map(String::as_str);
        };
        let schemas = &stored.names.schemas;
        let alike = schemas.iter().find(|own| own.eq_ignore_ascii_case(name));
        let is_default = ["main", DEFAULT_SCHEMA].contains(&name);
        alike.map(String::as_str).or(is_default.then_some(DEFAULT_SCHEMA))
    }

    /// The names of the schemas, in order.
    pub fn schemas(&self) -> Vec<String> {
        let stored = self.stored.iter().flat_map(|stored| &stored.names.schemas);
        BTreeSet::from_iter(stored.chain(&self.session.schemas).cloned()).into_iter().collect()
    }

    /// Every table and view, in the order of their names.
    pub fn entries(&self) -> Vec<Found> {
        let stored = self.stored.iter().map(|stored| (&stored.names, Lifetime::Stored));
        let mut all = BTreeMap::new();
        for (names, lifetime) in stored.chain([(&self.session, Lifetime::Session)]) {
            for (name, entry) in &names.entries {
                all.insert(name, Found { name: name.clone(), entry: entry.clone(), lifetime });
            }
        }
        all.into_values().collect()
    }

    /// An empty table that is fit to be kept as `name`, and is not among the contents yet.
    pub fn new_table(
        &self,
        name: &Name,
        lifetime: Lifetime,
        mut definition: Definition,
    ) -> Result<Table> {
        let rows = match (&self.stored, lifetime) {
            (Some(stored), Lifetime::Stored) => {
                StoredRows::new(&stored.database, &stored.base, name).reshape(&mut definition)?
            }
            _ => MemoryRows::new(self.store.clone()).reshape(&mut definition)?,
        };
        Ok(Table { definition, rows })
    }

    /// Makes a name stand for a table or a view, in place of anything else of that lifetime.
    pub fn put(&mut self, Found { name, entry, lifetime }: Found) {
        self.names_mut(lifetime).entries.insert(name, entry);
    }

    /// Removes a table or a view.
    pub fn remove(&mut self, found: &Found) {
        self.names_mut(found.lifetime).entries.remove(&found.name);
    }

    /// Adds a schema.
    pub fn add_schema(&mut self, name: String) {
        self.names_mut(self.default_lifetime()).schemas.insert(name);
    }

    /// Removes a schema, which must be empty.
    pub fn remove_schema(&mut self, name: &str) {
        self.names_mut(self.default_lifetime()).schemas.remove(name);
    }

    fn names_mut(&mut self, lifetime: Lifetime) -> &mut Namespace {
        match (&mut self.stored, lifetime) {
            (Some(stored), Lifetime::Stored) => Arc::make_mut(&mut stored.names),
            _ => Arc::make_mut(&mut self.session),
        }
    }
}

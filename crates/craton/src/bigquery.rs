//! Loading files into BigQuery.

use craton_connectors::{BigQueryLoad, LoadEvent};

use crate::{Result, Session};

impl Session {
    /// Loads files into a BigQuery table, and reports each batch. A rerun loads nothing twice.
    pub async fn load_bigquery(
        &self,
        load: &BigQueryLoad,
        report: &mut (dyn FnMut(LoadEvent) + Send),
    ) -> Result<()> {
        Ok(load.run(&self.begin_query().attach(self.datafusion().state()), report).await?)
    }
}

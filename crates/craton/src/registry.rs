//! The one place where table functions and sinks are registered.

use std::fmt;
use std::sync::Arc;

use craton_grids::{JobsFunction, PolygonizeFunction};
use craton_types::TableFunctions;
use craton_types::sink::SinkFactory;

use crate::analysis::AnalysisFunction;
use crate::connectors;
use crate::file_sink::FileSinkFactory;
use crate::table_functions::{DuckDbReader, ReadFunction, SnapshotsFunction};

/// The sources and the sinks of a session. Of two that answer to one name or address, the later wins.
#[derive(Clone)]
pub(crate) struct Registry {
    pub table_functions: TableFunctions,
    pub sinks: Vec<Arc<dyn SinkFactory>>,
}

/// What every session has, besides DataFusion's own table functions.
impl Default for Registry {
    fn default() -> Self {
        let mut table_functions = TableFunctions::default();
        table_functions.register(Arc::new(ReadFunction));
        table_functions.register(Arc::new(DuckDbReader));
        table_functions.register(Arc::new(PolygonizeFunction));
        table_functions.register(Arc::new(JobsFunction));
        table_functions.register(Arc::new(craton_formats::OvertureFunction));
        table_functions.register(Arc::new(SnapshotsFunction));
        connectors::register(&mut table_functions);
        table_functions.register(Arc::new(AnalysisFunction));
        Self { table_functions, sinks: connectors::sinks() }
    }
}

impl Registry {
    /// The factory that opens `address` for `COPY`: one that claims it, or else that of files.
    pub fn sink_factory(&self, address: &str) -> &dyn SinkFactory {
        match self.sinks.iter().rfind(|factory| factory.claims_address(address)) {
            Some(factory) => factory.as_ref(),
            None => &FileSinkFactory,
        }
    }
}

impl fmt::Debug for Registry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Registry")
            .field("table_functions", &self.table_functions)
            .finish_non_exhaustive()
    }
}

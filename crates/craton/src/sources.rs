//! Opening what a statement names as a table.

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};

use craton_io::{Inference, Listing, PolygonizeOptions, ReadOptions};
use craton_sql::{FileFunction, FileReference};
use datafusion::common::{Result, plan_err};
use datafusion::execution::SessionState;
use datafusion::logical_expr::LogicalPlan;

/// The files that one statement has found, so that planning it again downloads none again.
#[derive(Default)]
pub(crate) struct Listings(Mutex<HashMap<Vec<String>, Listing>>);

impl Listings {
    async fn get(&self, paths: Vec<String>) -> Result<Listing> {
        let known = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(listing) = known().get(&paths) {
            return Ok(listing.clone());
        }
        let listing = Listing::new(&paths).await?;
        known().insert(paths, listing.clone());
        Ok(listing)
    }
}

pub(crate) async fn open(
    file: FileReference,
    every_column_used: bool,
    inference: Inference,
    listings: &Listings,
    state: &SessionState,
) -> Result<LogicalPlan> {
    Ok(match file.function {
        FileFunction::Read => {
            let mut options = ReadOptions::default();
            file.options.iter().try_for_each(|(name, value)| options.set(name, value))?;
            options.inference = options.inference.max(inference);
            options.every_column_used = every_column_used;
            craton_io::open_table(&listings.get(file.paths).await?, &options, state).await?
        }
        FileFunction::Polygonize => {
            let mut options = PolygonizeOptions::default();
            file.options.iter().try_for_each(|(name, value)| options.set(name, value))?;
            craton_io::polygonize(&listings.get(file.paths).await?, &options, state).await?
        }
        FileFunction::Jobs => match (&file.paths[..], &file.options[..]) {
            ([path], []) => craton_io::ledger_table(path, false).await?,
            ([path], [(name, flag)]) if name == "tiles" => {
                craton_io::ledger_table(path, flag == "true").await?
            }
            _ => return plan_err!("jobs takes one folder, and perhaps tiles => true"),
        },
    })
}

//! Opening what a statement names as a table.

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};

use craton_connectors::{Collection, Service, is_hub_link, resolve_download};
use craton_formats::{Inference, ReadOptions};
use craton_grids::PolygonizeOptions;
use craton_sql::{FileFunction, FileReference};
use craton_storage::Listing;
use datafusion::arrow::datatypes::FieldRef;
use datafusion::common::{Result, TableReference, plan_err};
use datafusion::execution::SessionState;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder};
use futures::future;

use crate::{Query, Session};

/// The files that one statement has found, so that planning it again downloads none again.
#[derive(Default)]
pub(crate) struct Listings(Mutex<HashMap<Vec<String>, Listing>>);

impl Listings {
    async fn get(&self, paths: Vec<String>) -> Result<Listing> {
        let known = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(listing) = known().get(&paths) {
            return Ok(listing.clone());
        }
        let listing = list(&paths).await?;
        known().insert(paths, listing.clone());
        Ok(listing)
    }
}

/// The files at `paths`, any of which may be a link to a download that has yet to be made.
pub(crate) async fn list(paths: &[String]) -> Result<Listing> {
    Listing::new(&future::try_join_all(paths.iter().map(|path| resolve_download(path))).await?)
        .await
}

/// The service that a call reads: the one that it names, or for `read` the one that its address shows.
fn service_of(file: &FileReference) -> Option<Service> {
    match (file.function, &file.paths[..]) {
        (FileFunction::EarthEngine, _) => Some(Service::EarthEngine),
        (FileFunction::ArcGis, [link]) if is_hub_link(link) => None,
        (FileFunction::ArcGis, _) => Some(Service::ArcGis),
        (FileFunction::OgcFeatures, _) => Some(Service::OgcFeatures),
        (FileFunction::Read, [address])
            if file.options.iter().all(|(name, _)| name != "format") =>
        {
            Service::of_address(address)
        }
        _ => None,
    }
}

pub(crate) async fn open(
    file: FileReference,
    every_column_used: bool,
    inference: Inference,
    listings: &Listings,
    state: &SessionState,
) -> Result<LogicalPlan> {
    if let Some(service) = service_of(&file) {
        let [address] = &file.paths[..] else {
            return plan_err!("{} takes one address\nhelp: use UNION ALL", service.function());
        };
        return Ok(service.open(address, &file.options, every_column_used, state).await?.plan);
    }
    if file.function == FileFunction::StRead {
        let file = FileReference { function: FileFunction::Read, ..file };
        let rows = Box::pin(open(file, every_column_used, inference, listings, state)).await?;
        let column =
            |(table, field): (Option<&TableReference>, &FieldRef)| match field.name().as_str() {
                "geometry" => Expr::from((table, field)).alias_qualified(table.cloned(), "geom"),
                _ => Expr::from((table, field)),
            };
        let columns: Vec<Expr> = rows.schema().iter().map(column).collect();
        return LogicalPlanBuilder::from(rows).project(columns)?.build();
    }
    Ok(match file.function {
        FileFunction::Polygonize => {
            let mut options = PolygonizeOptions::default();
            file.options.iter().try_for_each(|(name, value)| options.set(name, value))?;
            craton_grids::polygonize(&listings.get(file.paths).await?, &options, state).await?
        }
        FileFunction::Jobs => match (&file.paths[..], &file.options[..]) {
            ([path], []) => craton_grids::ledger_table(path, false).await?,
            ([path], [(name, flag)]) if name == "tiles" => {
                craton_grids::ledger_table(path, flag == "true").await?
            }
            _ => return plan_err!("jobs takes one folder, and perhaps tiles => true"),
        },
        _ => {
            let mut options = ReadOptions::default();
            file.options.iter().try_for_each(|(name, value)| options.set(name, value))?;
            options.inference = options.inference.max(inference);
            options.every_column_used = every_column_used;
            craton_formats::open_table(&listings.get(file.paths).await?, &options, state).await?
        }
    })
}

impl Session {
    /// Opens the collection at `address`, if that is a service's and no file format is named.
    pub(crate) async fn open_collection(
        &self,
        address: &str,
        read: &ReadOptions,
        options: &[(String, String)],
    ) -> Option<Result<Collection>> {
        let service = Service::of_address(address).filter(|_| read.format.is_none())?;
        Some(service.open(address, options, true, &self.datafusion().state()).await)
    }

    /// Starts a statement that reads a collection which is open.
    pub(crate) fn query_of(&self, plan: LogicalPlan) -> Query {
        Query::fixed(plan, self.datafusion(), self.begin_query())
    }
}

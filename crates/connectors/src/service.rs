//! Choosing a web service, and opening one of its collections.

use std::sync::Arc;

use craton_types::{Collection, OptionValue, QueryContext};
use datafusion::common::{Result, TableReference, plan_datafusion_err};
use datafusion::datasource::provider_as_source;
use datafusion::execution::SessionState;
use datafusion::logical_expr::LogicalPlanBuilder;
use url::Url;

use crate::api::Description;
use crate::client::{Client, FetchResult};
use crate::options::{Options, Signature};
use crate::provider::Provider;
use crate::table::Table;
use crate::{arcgis, earth_engine, ogc};

/// A kind of web service.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Service {
    /// Google Earth Engine. An address is an asset's name, or a serialized expression.
    EarthEngine,
    /// A layer of an ArcGIS feature or map service.
    ArcGis,
    /// A collection of OGC API Features.
    OgcFeatures,
}

impl Service {
    /// The service that an address shows by its form: `ee://ASSET`, or a URL that ends in
    /// `/FeatureServer/0`, `/MapServer/0`, `/collections/NAME` or `/collections/NAME/items`.
    pub fn of_address(address: &str) -> Option<Self> {
        if address.starts_with(earth_engine::SCHEME) {
            return Some(Self::EarthEngine);
        }
        let url = Url::parse(address).ok().filter(|url| url.scheme().starts_with("http"))?;
        let parts: Vec<&str> = url.path().trim_end_matches('/').split('/').collect();
        match parts[..] {
            [.., "FeatureServer" | "MapServer"] => Some(Self::ArcGis),
            [.., "FeatureServer" | "MapServer", layer] if layer.parse::<u32>().is_ok() => {
                Some(Self::ArcGis)
            }
            [.., "collections", _, "items"] => Some(Self::OgcFeatures),
            [.., "collections", name] if craton_storage::Format::of_path(name).is_none() => {
                Some(Self::OgcFeatures)
            }
            _ => None,
        }
    }

    /// The name of its table function.
    pub fn function(self) -> &'static str {
        self.signature().function
    }

    pub(crate) fn signature(self) -> &'static Signature {
        match self {
            Self::EarthEngine => &earth_engine::SIGNATURE,
            Self::ArcGis => &arcgis::SIGNATURE,
            Self::OgcFeatures => &ogc::SIGNATURE,
        }
    }

    /// Opens the collection at `address`, with options by name. It fetches only the metadata, or
    /// one small page where that has no columns.
    ///
    /// If `every_column_used`, a property that has no column is an error when it is met.
    pub async fn open(
        self,
        address: &str,
        options: &[(String, OptionValue)],
        every_column_used: bool,
        state: &SessionState,
    ) -> Result<Collection> {
        let policy = QueryContext::of(state.config()).access();
        // This comes first, since finding the credentials may already read files.
        policy.check_network()?;
        let options = Options::new(self.signature(), options)?;
        let warnings = QueryContext::of(state.config()).warnings();
        let (access, name) = match self {
            Self::EarthEngine => earth_engine::access(address, &options),
            Self::ArcGis => arcgis::access(address, &options),
            Self::OgcFeatures => ogc::access(address, &options),
        }
        .map_err(|cause| plan_datafusion_err!("{}: {cause}", self.function()))?;
        let client = Client::new(&access, access.limits, &policy)?;
        let description = self.describe(&client, address, &options).await;
        let description = description.map_err(|error| error.into_error(&name))?;
        let label = description.label.clone();
        let kinds = description.kinds.clone();
        let extent = description.extent;
        let mut table = Table::new(&name, description, access, &options, every_column_used);
        if let Some(key) = &options.key {
            table.choose_key(key, &options.divisions, &warnings)?;
        }
        let provider = provider_as_source(Arc::new(Provider::new(table)?));
        let plan = LogicalPlanBuilder::scan(TableReference::bare(name.as_str()), provider, None)?;
        Ok(Collection { plan: plan.build()?, name, label, kinds, extent })
    }

    async fn describe(
        self,
        client: &Client,
        address: &str,
        options: &Options,
    ) -> FetchResult<Description> {
        let mut description = match self {
            Self::EarthEngine => earth_engine::describe(client, address, options).await,
            Self::ArcGis => arcgis::describe(client, options).await,
            Self::OgcFeatures => ogc::describe(client).await,
        }?;
        description.complete_columns(client, options).await?;
        Ok(description)
    }
}

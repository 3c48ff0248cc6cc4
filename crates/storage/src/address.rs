//! Files as they are named to another process, such as a cluster's worker.
//!
//! No open file and no credential from the environment is sent. The other process finds the file
//! itself, and checks that it has the version which the sender saw.

use std::fmt::Display;
use std::sync::Arc;

use craton_types::AccessPolicy;
use datafusion::common::{Result, exec_datafusion_err};
use datafusion::error::DataFusionError;
use serde::{Deserialize, Serialize};

use crate::file::StoredFile;
use crate::listing::SourceFile;
use crate::location::Location;
use crate::redact::shown;

/// One version of one file, and the names by which the user knows it.
#[derive(Clone, Serialize, Deserialize)]
pub struct SourceAddress {
    address: String,
    version: String,
    name: String,
    label: String,
}

impl SourceAddress {
    /// The address of `source`, which does not depend on the working directory.
    pub fn new(source: &SourceFile) -> Result<Self> {
        let address = match (&source.file.location, source.file.local_path()) {
            (Location::Local(_), Some(absolute)) => absolute.display().to_string(),
            (remote, _) => address_of(remote)?,
        };
        Ok(Self {
            address,
            version: source.file.version(),
            name: source.file.name.clone(),
            label: source.label.clone(),
        })
    }

    /// Finds the file in this process. A missing file or another version is an error.
    ///
    /// The sender has checked the file against its own access policy, and a worker has none.
    pub async fn find(self) -> Result<SourceFile> {
        let found = async {
            StoredFile::find(&Location::parse(&self.address, &AccessPolicy::UNRESTRICTED).await?)
                .await
        }
        .await;
        let found = found.unwrap_or_else(|cause| Err(cause.message().into_owned()));
        let mut file = found.map_err(|cause| not_visible_to_worker(&self.address, cause))?;
        if file.version() != self.version {
            return Err(not_visible_to_worker(
                &self.address,
                "it finds another version of the file than the client did",
            ));
        }
        file.name = self.name;
        Ok(SourceFile { file: Arc::new(file), archive: None, label: self.label })
    }
}

/// The text that [`Location::parse`] turns into `location`, whatever the working directory.
pub fn address_of(location: &Location) -> Result<String> {
    Ok(match location {
        Location::Local(path) => std::path::absolute(path)?.display().to_string(),
        Location::Http(url) => url.to_string(),
        Location::Object { root, path, .. } => format!("{root}/{path}"),
    })
}

/// The error of a worker that cannot reach `address`.
pub fn not_visible_to_worker(address: &str, cause: impl Display) -> DataFusionError {
    exec_datafusion_err!(
        "a worker cannot see {}: {cause}\n\
         help: use an object store, or a folder that every machine has mounted at the same path",
        shown(address)
    )
}

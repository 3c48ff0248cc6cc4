//! The identity of a file, by which a load tells whether the table already has it.

use std::collections::HashMap;
use std::sync::Arc;

use craton_storage::{Format, Location, SourceFile, StoredFile};
use craton_types::AccessPolicy;
use datafusion::common::Result;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

const BLOCK_BYTES: u64 = 8 << 20;

/// One layer of one file, as it was when it was loaded.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Identity {
    /// Its absolute path, or its URL without secrets.
    pub address: String,
    /// Its Hive partitions and file name, which stay the same when its folder is moved.
    pub name: String,
    pub layer: String,
    /// Its size, and its time or ETag. It is empty if those would not show a change.
    pub version: String,
    /// A hash of its bytes, or in an object store its version.
    pub digest: String,
}

/// A short hash, which is fit to be part of a job's id.
pub(super) fn hash_of(text: &str) -> String {
    hex::encode(&Sha256::digest(text)[..16])
}

/// The Hive partitions in `address`, and then `file_name`.
pub(super) fn partitioned_name(address: &str, file_name: &str) -> String {
    let is_partition = |part: &&str| part.contains('=') && part.ends_with('/');
    address.split_inclusive('/').filter(is_partition).chain([file_name]).collect()
}

impl Identity {
    /// The identity of `source`. Its bytes are read unless `digests` has its address and version.
    pub async fn of(
        source: &SourceFile,
        layer: &str,
        digests: &HashMap<(&str, &str), &str>,
    ) -> Result<Self> {
        let file = &source.file;
        let address = match &file.location {
            Location::Local(path) => path.canonicalize()?.display().to_string(),
            // The query may choose the file, or may be a secret.
            Location::Http(url) => {
                format!("{}#{}", file.name, hash_of(url.query().unwrap_or_default()))
            }
            Location::Object { .. } => file.name.clone(),
        };
        let mut parts = vec![Arc::clone(file)];
        if Format::of_path(&file.file_name) == Some(Format::Shapefile) {
            parts.extend(file.sidecar("dbf").await?);
        }
        if let Some(folder) = file.local_path().filter(|path| path.is_dir()) {
            parts = files_of_geodatabase(folder)?;
        }
        let mut version = parts.iter().map(|part| part.version()).collect::<Vec<_>>().join(", ");
        // A version that ends in a space has only a size.
        if version.ends_with(' ') {
            version.clear();
        }
        let known = digests.get(&(address.as_str(), version.as_str())).map(|it| (*it).to_owned());
        let digest = match known {
            Some(digest) if !version.is_empty() => digest,
            _ if matches!(file.location, Location::Object { .. }) => version.clone(),
            _ => digest_of(&parts).await?,
        };
        let name = partitioned_name(&address, &file.file_name);
        Ok(Self { address, name, layer: layer.to_owned(), version, digest })
    }
}

fn files_of_geodatabase(folder: &std::path::Path) -> Result<Vec<Arc<StoredFile>>> {
    let mut files = Vec::new();
    for entry in std::fs::read_dir(folder)? {
        let path = entry?.path();
        if path.extension().is_some_and(|extension| extension == "gdbtable") {
            files.push(Arc::new(StoredFile::on_disk(&path, None, &AccessPolicy::UNRESTRICTED)?));
        }
    }
    files.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(files)
}

async fn digest_of(parts: &[Arc<StoredFile>]) -> Result<String> {
    let mut hash = Sha256::new();
    for part in parts {
        for block in 0..part.size.div_ceil(BLOCK_BYTES) {
            hash.update(part.read(block * BLOCK_BYTES..(block + 1) * BLOCK_BYTES).await?);
            // A read from disk never waits, so without this the load could not be cancelled.
            tokio::task::yield_now().await;
        }
    }
    Ok(hex::encode(hash.finalize()))
}

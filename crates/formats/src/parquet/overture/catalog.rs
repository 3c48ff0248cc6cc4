//! Overture's STAC catalog.
//!
//! `catalog.json` names the latest release, and links to the others. `RELEASE/collections.parquet` is
//! a release's index, in stac-geoparquet: an *item* for each data file, whose collection is its type.

use std::collections::BTreeSet;
use std::sync::Arc;

use bytes::Bytes;
use craton_storage::{Listing, Location, SourceFile, StoredFile};
use craton_types::AccessPolicy;
use datafusion::arrow::array::{ArrayRef, AsArray, RecordBatch, StructArray};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Float64Type};
use datafusion::common::{Result, plan_err};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use serde_json::Value;

use crate::columns::catch_panic;
use crate::error::excerpt;

/// The name that stands for the latest release.
pub(super) const LATEST: &str = "latest";

/// Both files are read whole. Overture's are under a hundredth of this.
const MAX_BYTES: u64 = 256 << 20;
/// The assets of an item that may be its file, best first. Their names have changed over time.
const ASSETS: [&str; 5] = ["aws", "aws-https", "azure", "azure-https", "aws-s3"];
/// The bucket is public. By its web address it is read without the user's credentials.
const BUCKET: [&str; 2] =
    ["s3://overturemaps-us-west-2/", "https://overturemaps-us-west-2.s3.us-west-2.amazonaws.com/"];

/// One data file. It is not `Debug`, since a URL may hold a secret.
pub(super) struct Item {
    pub address: String,
    /// The ranges of its longitudes and of its latitudes, where they are known.
    pub extent: [Option<[f64; 2]>; 2],
    pub rows: Option<u64>,
}

/// The index of `release` in the catalog at `endpoint`, as a listing of one file.
pub(super) async fn find_index(
    endpoint: &str,
    release: &str,
    access: &AccessPolicy,
) -> Result<Listing> {
    let folder = endpoint.trim_end_matches("catalog.json").trim_end_matches('/');
    let root = Location::parse(&format!("{folder}/catalog.json"), access).await?;
    let release = match release {
        LATEST => latest(&root).await?,
        named => named.to_owned(),
    };
    let is_plain = |letter: char| letter.is_ascii_alphanumeric() || "-._".contains(letter);
    if !release.starts_with(|first: char| first.is_ascii_digit()) || !release.chars().all(is_plain)
    {
        let release = excerpt(&release);
        return plan_err!("{release} is no release's name\nhelp: they are like '2025-09-24.0'");
    }
    let location = root.beside(&format!("{release}/collections.parquet"));
    let Ok(file) = StoredFile::find(&location).await? else {
        let known = releases(&read_catalog(&root).await?).join(", ");
        return plan_err!(
            "Overture's catalog has no index of the release {release}\n\
             help: its releases are {known}, and older ones are removed"
        );
    };
    let source = SourceFile { label: file.name.clone(), file: Arc::new(file), archive: None };
    Ok(Listing { name: release, sources: vec![source], is_unfinished: false, warnings: Vec::new() })
}

async fn latest(root: &Location) -> Result<String> {
    let catalog = read_catalog(root).await?;
    let named = catalog["latest"].as_str().or_else(|| releases(&catalog).pop());
    named.map(str::to_owned).ok_or_else(|| root.error("it names no release"))
}

/// The releases that the catalog links to, oldest first.
fn releases(catalog: &Value) -> Vec<&str> {
    let links = catalog["links"].as_array().into_iter().flatten();
    let children = links.filter(|link| link["rel"] == "child");
    let mut names: Vec<_> =
        children.filter_map(|link| link["href"].as_str()?.rsplit('/').nth(1)).collect();
    names.sort_unstable();
    names
}

async fn read_catalog(root: &Location) -> Result<Value> {
    let file = StoredFile::find(root).await?.map_err(|cause| root.error(cause))?;
    let catalog = serde_json::from_slice(&read_whole(&file).await?);
    catalog.map_err(|cause| file.error(format!("it is no STAC catalog ({cause})")))
}

async fn read_whole(file: &StoredFile) -> Result<Vec<u8>> {
    if file.size > MAX_BYTES {
        return Err(file.error("it is over 256 MB, which no part of Overture's catalog is"));
    }
    file.read(0..file.size).await
}

/// The files of one type, of which there is at least one, in the order of their addresses.
pub(super) async fn items(index: &StoredFile, feature_type: &str) -> Result<Vec<Item>> {
    let bytes = Bytes::from(read_whole(index).await?);
    let batches = catch_panic(|| decode(bytes));
    let batches = batches.map_err(|cause| index.error(format!("it is damaged ({cause})")))?;
    let mut items = Vec::new();
    let mut types = BTreeSet::new();
    for batch in batches {
        let rows: ArrayRef = Arc::new(StructArray::from(batch));
        let collections = texts(&rows, &["collection"]);
        let addresses = ASSETS.map(|asset| texts(&rows, &["assets", asset, "href"]));
        let sides = [["xmin", "xmax"], ["ymin", "ymax"]]
            .map(|names| names.map(|name| numbers(&rows, &["bbox", name])));
        let counts = numbers(&rows, &["num_rows"]);
        for (row, collection) in collections.into_iter().enumerate() {
            let lacks = |what| index.error(format!("its row {} has no {what}", row + 1));
            let collection = collection.ok_or_else(|| lacks("collection"))?;
            if collection == feature_type {
                let address = addresses.iter().find_map(|asset| remote(asset[row].as_deref()?));
                items.push(Item {
                    address: address.ok_or_else(|| lacks("URL of a file"))?,
                    extent: sides.each_ref().map(|[min, max]| Some([min[row]?, max[row]?])),
                    rows: counts[row].map(|count| count as u64),
                });
            }
            types.insert(collection);
        }
    }
    if items.is_empty() {
        let types = Vec::from_iter(types).join(", ");
        let asked = excerpt(feature_type);
        return plan_err!("Overture has no type {asked}\nhelp: its types are {types}");
    }
    items.sort_by(|a, b| a.address.cmp(&b.address));
    items.dedup_by(|a, b| a.address == b.address);
    Ok(items)
}

/// The address by which an asset is read. A catalog must not name a file of this machine.
fn remote(href: &str) -> Option<String> {
    let [bucket, web] = BUCKET;
    let is_remote = ["https://", "http://", "s3://"].iter().any(|scheme| href.starts_with(scheme));
    let public = href.strip_prefix(bucket).map(|key| format!("{web}{key}"));
    public.or_else(|| is_remote.then(|| href.to_owned()))
}

fn decode(index: Bytes) -> Result<Vec<RecordBatch>> {
    let reader = ParquetRecordBatchReaderBuilder::try_new(index)?;
    let columns = ["assets", "bbox", "collection", "num_rows"];
    let mask = ProjectionMask::columns(reader.parquet_schema(), columns);
    Ok(reader.with_projection(mask).build()?.collect::<Result<_, _>>()?)
}

/// The member at `path` of each struct as `data_type`, if there is one.
fn member(structs: &ArrayRef, path: &[&str], data_type: &DataType) -> Option<ArrayRef> {
    let found =
        path.iter().try_fold(structs, |parent, name| parent.as_struct_opt()?.column_by_name(name));
    cast(found?, data_type).ok()
}

fn texts(structs: &ArrayRef, path: &[&str]) -> Vec<Option<String>> {
    let Some(texts) = member(structs, path, &DataType::Utf8) else {
        return vec![None; structs.len()];
    };
    texts.as_string::<i32>().iter().map(|text| text.map(str::to_owned)).collect()
}

fn numbers(structs: &ArrayRef, path: &[&str]) -> Vec<Option<f64>> {
    let Some(numbers) = member(structs, path, &DataType::Float64) else {
        return vec![None; structs.len()];
    };
    numbers.as_primitive::<Float64Type>().iter().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_asset_is_read_without_credentials_and_never_from_this_machine() {
        let [bucket, web] = BUCKET;
        assert_eq!(remote(&format!("{bucket}a/b.parquet")), Some(format!("{web}a/b.parquet")));
        assert_eq!(remote("s3://mirror/b.parquet").as_deref(), Some("s3://mirror/b.parquet"));
        assert_eq!(["b.parquet", "file:///b.parquet"].map(remote), [None, None]);
    }
}

//! Files and folders as the targets of `COPY`.

use std::sync::Arc;

use async_trait::async_trait;
use craton_formats::{Target, WriteOptions};
use craton_types::sink::{Sink, SinkFactory};
use craton_types::{NamedOption, OptionValue, QueryContext};
use datafusion::common::Result;
use datafusion::execution::SessionState;

/// Opens any address as a file or a folder.
pub(crate) struct FileSinkFactory;

#[async_trait]
impl SinkFactory for FileSinkFactory {
    fn claims_address(&self, _: &str) -> bool {
        true
    }

    async fn open(
        &self,
        path: &str,
        options: &[(String, OptionValue)],
        state: &SessionState,
    ) -> Result<Arc<dyn Sink>> {
        Ok(Arc::new(
            Target::new(path, write_options(options)?, &QueryContext::of(state.config()).access())
                .await?,
        ))
    }
}

/// The options of `COPY`, among which DuckDB's `(FORMAT GDAL, DRIVER 'GPKG')` means `(format 'gpkg')`.
fn write_options(given: &[(String, OptionValue)]) -> Result<WriteOptions> {
    let mut options = WriteOptions::default();
    for option in NamedOption::given(given) {
        match (option.name, option.word().as_str()) {
            // A target is replaced unless it is appended to.
            ("format", "gdal") | ("overwrite", "true" | "1") => {}
            ("driver", "openfilegdb") => options.set("format", "gdb")?,
            ("driver", "libkml") => options.set("format", "kml")?,
            ("driver", "esri shapefile") => options.set("format", "shp")?,
            ("driver", "flatgeobuf") => options.set("format", "fgb")?,
            ("driver", driver) => options.set("format", driver)?,
            (name, _) => options.set_value(name, option.value)?,
        }
    }
    Ok(options)
}

#[cfg(test)]
mod tests {
    use craton_storage::Format;

    use super::*;

    #[test]
    fn a_gdal_driver_is_a_format() {
        let given = [("format", "GDAL"), ("driver", "ESRI Shapefile")];
        let given = given.map(|(name, value)| (name.to_owned(), value.into()));
        assert_eq!(write_options(&given).unwrap().format, Some(Format::Shapefile));
    }
}

//! Converting files and services: each source to a target of its own, or all to one.

mod drift;
mod inputs;
mod selection;

use std::path::PathBuf;
use std::sync::Arc;

use craton_formats::{ReadOptions, Target, WriteOptions};
use craton_types::Crs;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::plan_datafusion_err;

use self::drift::drift;
use self::inputs::Input;
pub use self::selection::Selection;
use crate::{Error, Query, Result, Session};

/// In a target, this stands for the name of each source.
const STEM: &str = "{stem}";

/// What to convert, and how.
#[derive(Debug, Clone, Default)]
pub struct Conversion {
    /// Files, folders, globs, URLs or the addresses of services. `name=path` gives one a name in place of its stem.
    pub sources: Vec<String>,
    /// One file or folder for all rows, or with `{stem}` in it one for each source.
    pub target: String,
    /// How to read. A source column holds each source's name.
    pub read: ReadOptions,
    /// How to read services: the options of their table functions, by name.
    pub service: Vec<(String, String)>,
    /// The rows and the columns to keep.
    pub selection: Selection,
    /// How to write.
    pub write: WriteOptions,
    /// How to write to a target that is no file, such as a table of PostGIS: the options of `COPY`, by name.
    pub sink_options: Vec<(String, String)>,
    /// The CRS to transform all geometry to.
    pub to_crs: Option<Crs>,
    /// A folder in which to keep a copy of each remote source.
    pub keep_downloads: Option<PathBuf>,
}

/// Something that has happened in a conversion.
#[derive(Debug)]
pub enum ConversionEvent {
    /// The named target is being written.
    Started(String),
    /// A target is whole.
    Wrote {
        /// Its path or URL.
        target: String,
        /// Its number of rows.
        rows: u64,
    },
    /// A source was not converted. The others go on.
    Failed(Error),
    /// A column is missing from some sources, or has other types in them.
    Drifted(String),
}

type Report<'a> = &'a mut (dyn FnMut(ConversionEvent) + Send);

impl Conversion {
    /// Runs it, and gives the number of sources that failed.
    ///
    /// A single target gets the sources that did not fail, unless that would replace an old file.
    pub async fn run(&self, session: &Session, report: Report<'_>) -> Result<usize> {
        if session.has_sink_for(&self.target) {
            return self.all_to_sink(session, report).await.map(|()| 0);
        }
        // A target that cannot be written is refused before any source is fetched.
        let single_target = if self.target.contains(STEM) {
            Target::check(&self.target, &self.write)?;
            None
        } else {
            Some(Arc::new(
                Target::new(&self.target, self.write.clone(), &session.access_policy()).await?,
            ))
        };
        let mut failures = 0;
        let report = &mut |event| {
            failures += usize::from(matches!(event, ConversionEvent::Failed(_)));
            report(event);
        };
        let (sources, is_whole) = self.find_sources(session, report).await?;
        let schemas = match single_target {
            Some(target) => self.all_together(session, target, sources, is_whole, report).await?,
            None => self.each_apart(session, sources, report).await?,
        };
        drift(&schemas).into_iter().for_each(|note| report(ConversionEvent::Drifted(note)));
        Ok(failures)
    }

    /// A sink gets all of the sources or none.
    async fn all_to_sink(&self, session: &Session, report: Report<'_>) -> Result<()> {
        let as_option =
            |(name, text): &(String, String)| (name.to_lowercase(), text.as_str().into());
        let options: Vec<_> = self.sink_options.iter().map(as_option).collect();
        let sink = session.open_sink(&self.target, &options).await?;
        let target = sink.name().to_owned();
        let (sources, is_whole) = self.find_sources(session, report).await?;
        if !is_whole {
            return Err(
                plan_datafusion_err!("{target} is left as it was, since a source failed").into()
            );
        }
        report(ConversionEvent::Started(target.clone()));
        let rows = self.converted(session, &sources, self.read.clone()).await?;
        let rows = rows.write_to(sink).await?.rows;
        report(ConversionEvent::Wrote { target, rows });
        Ok(())
    }

    async fn each_apart(
        &self,
        session: &Session,
        sources: Vec<Input>,
        report: Report<'_>,
    ) -> Result<Vec<(String, SchemaRef)>> {
        if sources.len() > 1 && self.read.rejects.as_ref().is_some_and(|path| !path.contains(STEM))
        {
            return Err(plan_datafusion_err!(
                "each source needs a rejects file of its own\nhelp: put {STEM} in its path"
            )
            .into());
        }
        let mut schemas = Vec::new();
        for source in sources {
            let mut options = self.read.clone();
            options.rejects = options.rejects.map(|path| path.replace(STEM, source.label()));
            let convert = async {
                let target = Target::new(
                    &self.target.replace(STEM, source.label()),
                    self.write.clone(),
                    &session.access_policy(),
                )
                .await?;
                let target = Arc::new(target);
                report(ConversionEvent::Started(target.name().to_owned()));
                let written = self
                    .converted(session, std::slice::from_ref(&source), options)
                    .await?
                    .write_to(target.clone())
                    .await?;
                report(ConversionEvent::Wrote {
                    target: target.name().to_owned(),
                    rows: written.rows,
                });
                Ok(written.schema)
            };
            match convert.await {
                Ok(schema) => schemas.push((source.label().to_owned(), schema)),
                Err(error) => report(ConversionEvent::Failed(error)),
            }
        }
        Ok(schemas)
    }

    async fn all_together(
        &self,
        session: &Session,
        target: Arc<Target>,
        mut sources: Vec<Input>,
        mut is_whole: bool,
        report: Report<'_>,
    ) -> Result<Vec<(String, SchemaRef)>> {
        report(ConversionEvent::Started(target.name().to_owned()));
        loop {
            if sources.is_empty() {
                return Ok(Vec::new());
            }
            // Running an append again, once all its sources can be read, would add some rows twice.
            if !is_whole && self.write.appends {
                let name = target.name();
                return Err(plan_datafusion_err!(
                    "nothing is appended to {name}, since a source failed"
                )
                .into());
            }
            if !is_whole && target.exists().await? {
                let name = target.name();
                return Err(plan_datafusion_err!("{name} is left as it was, since a source failed\nhelp: remove it to get the other sources alone").into());
            }
            let error = match async {
                self.converted(session, &sources, self.read.clone())
                    .await?
                    .write_to(target.clone())
                    .await
            }
            .await
            {
                Ok(written) => {
                    report(ConversionEvent::Wrote {
                        target: target.name().to_owned(),
                        rows: written.rows,
                    });
                    break;
                }
                Err(error) if sources.len() == 1 || target.is_pipe() => return Err(error),
                Err(error) => error,
            };
            let count = sources.len();
            let mut readable = Vec::new();
            for source in sources {
                let drain = async { self.probe(session, &source).await?.read_through().await };
                drain.await.map_or_else(
                    |error| report(ConversionEvent::Failed(error)),
                    |()| readable.push(source.clone()),
                );
            }
            if readable.len() == count {
                return Err(error);
            }
            sources = readable;
            is_whole = false;
        }
        let mut schemas = Vec::new();
        // Comparing the sources would open the partitions that the condition has ruled out.
        let may_be_pruned =
            self.selection.condition.is_some() && sources.iter().any(Input::is_in_partition);
        if sources.len() == 1 || may_be_pruned {
            return Ok(schemas);
        }
        for source in &sources {
            schemas.extend(
                self.probe(session, source)
                    .await
                    .map(|query| (source.label().to_owned(), query.own_schema())),
            );
        }
        Ok(schemas)
    }

    /// The query of one source by itself, which writes no rejects file.
    async fn probe(&self, session: &Session, source: &Input) -> Result<Query> {
        let mut options = self.read.clone();
        options.rejects = None;
        // The warnings of a session of its own are dropped, since they repeat those of the conversion.
        self.in_wanted_crs(
            self.read(&session.sibling()?, std::slice::from_ref(source), options).await?,
        )
    }
}

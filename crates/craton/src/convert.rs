//! Converting files and services: each source to a target of its own, or all to one.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;

use craton_functions::{Crs, GeometryType, expr};
use craton_io::{Listing, ReadOptions, Source, Target, WriteOptions};
use craton_services::Collection;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::plan_datafusion_err;
use datafusion::error::DataFusionError;
use datafusion::logical_expr::{Expr, LogicalPlanBuilder, lit};
use datafusion::prelude::DataFrame;

use crate::{Error, Query, Result, Session, sources, type_names};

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
    /// How to write.
    pub write: WriteOptions,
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

/// One thing to convert.
#[derive(Clone)]
enum Input {
    File(Source),
    Service(Box<Collection>),
}

impl Input {
    /// Its path or address.
    fn name(&self) -> &str {
        match self {
            Self::File(source) => source.name(),
            Self::Service(collection) => &collection.name,
        }
    }

    /// What stands for it in a target's name, and in the source column.
    fn label(&self) -> &str {
        match self {
            Self::File(source) => &source.label,
            Self::Service(collection) => &collection.label,
        }
    }
}

type Report<'a> = &'a mut (dyn FnMut(ConversionEvent) + Send);

impl Conversion {
    /// Runs it, and gives the number of sources that failed.
    ///
    /// A single target gets the sources that did not fail, unless that would replace an old file.
    pub async fn run(&self, session: &Session, report: Report<'_>) -> Result<usize> {
        Target::check(&self.target, &self.write)?;
        let mut failures = 0;
        let report = &mut |event| {
            failures += usize::from(matches!(event, ConversionEvent::Failed(_)));
            report(event);
        };
        let (sources, is_whole) = self.find_sources(session, report).await?;
        let schemas = match self.target.contains(STEM) {
            true => self.each_apart(session, sources, report).await?,
            false => self.all_together(session, sources, is_whole, report).await?,
        };
        drift(&schemas).into_iter().for_each(|note| report(ConversionEvent::Drifted(note)));
        Ok(failures)
    }

    /// Each input, and whether all were found.
    async fn find_sources(
        &self,
        session: &Session,
        report: Report<'_>,
    ) -> Result<(Vec<Input>, bool)> {
        let (mut sources, mut is_whole) = (Vec::new(), true);
        let (must_differ, mut names) =
            (self.target.contains(STEM) || self.keep_downloads.is_some(), HashMap::new());
        for written in &self.sources {
            let found = self.inputs(session, written).await;
            let found = found.map_err(|cause| report(ConversionEvent::Failed(cause)));
            is_whole &= found.is_ok();
            for mut input in found.into_iter().flatten() {
                let label = input.label().to_owned();
                if let Some(first) =
                    names.insert(label.clone(), input.name().to_owned()).filter(|_| must_differ)
                {
                    let second = input.name();
                    let clash = plan_datafusion_err!(
                        "{first} and {second} are both named {label}\nhelp: name each, as in 2009=URL"
                    );
                    return Err(clash.into());
                }
                let kept = match (&self.keep_downloads, &mut input) {
                    (Some(folder), Input::File(source)) => source.keep_in(folder, &label).await,
                    _ => Ok(()),
                };
                is_whole &= kept.is_ok();
                kept.map_or_else(
                    |cause| report(ConversionEvent::Failed(cause.into())),
                    |()| sources.push(input),
                );
            }
        }
        Ok((sources, is_whole))
    }

    /// What one source as it is `written` stands for, with its name as each label.
    async fn inputs(&self, session: &Session, written: &str) -> Result<Vec<Input>> {
        let (name, path) = split_name(written);
        if let Some(opened) = session.open_collection(path, &self.read, &self.service).await {
            let mut collection = opened?;
            collection.label = name.map_or(collection.label, str::to_owned);
            return Ok(vec![Input::Service(Box::new(collection))]);
        }
        let labelled = |mut source: Source| {
            source.label = name.unwrap_or(source.stem()).to_owned();
            Input::File(source)
        };
        Ok(sources::list(&[path.to_owned()]).await?.sources.into_iter().map(labelled).collect())
    }

    async fn read(
        &self,
        session: &Session,
        inputs: &[Input],
        options: ReadOptions,
    ) -> Result<Query> {
        let (mut files, mut services) = (Vec::new(), Vec::new());
        for input in inputs {
            match input {
                Input::File(source) => files.push(source.clone()),
                Input::Service(collection) => {
                    let Collection { plan, label, .. } = &**collection;
                    let columns = plan.schema().columns().into_iter().map(Expr::Column);
                    let label = options.source_column.iter().map(|name| lit(label).alias(name));
                    let plan = LogicalPlanBuilder::from(plan.clone()).project(columns.chain(label));
                    services.push(plan?.build()?);
                }
            }
        }
        let listings = Listing::by_format(&files);
        if listings.len() > 1 && options.rejects.is_some() {
            return Err(plan_datafusion_err!("one rejects file cannot list the rows of several formats\nhelp: convert each format apart").into());
        }
        let first = match files.is_empty() && !services.is_empty() {
            true => session.query_of(services.remove(0)),
            false => session.read_listed(listings, options).await?,
        };
        let query = services.into_iter().try_fold(first, |query, plan| {
            let service = DataFrame::new(session.datafusion().state(), plan);
            query.then(move |frame| frame.union_by_name(service.clone()))
        })?;
        let Some(crs) = self.to_crs.clone() else { return Ok(query) };
        query.then(move |frame| transformed(frame, &crs))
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
                let target =
                    Target::new(&self.target.replace(STEM, source.label()), self.write.clone())
                        .await?;
                report(ConversionEvent::Started(target.name().to_owned()));
                let written = self
                    .read(session, std::slice::from_ref(&source), options)
                    .await?
                    .write_to(&target)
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
        mut sources: Vec<Input>,
        mut is_whole: bool,
        report: Report<'_>,
    ) -> Result<Vec<(String, SchemaRef)>> {
        let target = Target::new(&self.target, self.write.clone()).await?;
        report(ConversionEvent::Started(target.name().to_owned()));
        loop {
            if sources.is_empty() {
                return Ok(Vec::new());
            }
            if !is_whole && target.exists().await? {
                let name = target.name();
                return Err(plan_datafusion_err!("{name} is left as it was, since a source failed\nhelp: remove it to get the other sources alone").into());
            }
            let error = match async {
                self.read(session, &sources, self.read.clone()).await?.write_to(&target).await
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
                Err(error) if sources.len() == 1 => return Err(error),
                Err(error) => error,
            };
            let (count, mut sound) = (sources.len(), Vec::new());
            for source in sources {
                let drain = async { self.probe(session, &source).await?.read_through().await };
                drain.await.map_or_else(
                    |error| report(ConversionEvent::Failed(error)),
                    |()| sound.push(source.clone()),
                );
            }
            if sound.len() == count {
                return Err(error);
            }
            (sources, is_whole) = (sound, false);
        }
        let mut schemas = Vec::new();
        for source in sources.iter().filter(|_| sources.len() > 1) {
            schemas.extend(
                self.probe(session, source)
                    .await
                    .map(|query| (source.label().to_owned(), query.own_schema())),
            );
        }
        Ok(schemas)
    }

    /// One source by itself, with nothing written on the way.
    async fn probe(&self, session: &Session, source: &Input) -> Result<Query> {
        let mut options = self.read.clone();
        options.rejects = None;
        self.read(session, std::slice::from_ref(source), options).await
    }
}

/// The name and the path of `name=path`. A path that exists, such as `year=2009/a.csv`, has no name.
fn split_name(written: &str) -> (Option<&str>, &str) {
    let first_folder = written.split('/').next().unwrap_or(written);
    match written.split_once('=') {
        Some((name, path))
            if !name.is_empty()
                && !name.contains(['/', ':', '*'])
                && !path.starts_with('*')
                && !std::path::Path::new(first_folder).exists() =>
        {
            (Some(name), path)
        }
        _ => (None, written),
    }
}

fn transformed(frame: DataFrame, crs: &Crs) -> Result<DataFrame, DataFusionError> {
    let columns =
        frame.schema().iter().map(|(table, field)| match GeometryType::of(field.data_type()) {
            Some(_) => expr::transform(Expr::from((table, field)), crs).alias(field.name()),
            None => Expr::from((table, field)),
        });
    let columns: Vec<Expr> = columns.collect();
    frame.select(columns)
}

/// A line for each column that is not the same in all sources.
fn drift(schemas: &[(String, SchemaRef)]) -> Vec<String> {
    const NAMED: usize = 4;
    let mut columns: BTreeMap<&str, Vec<Option<String>>> = BTreeMap::new();
    for (index, (_, schema)) in schemas.iter().enumerate() {
        for field in schema.fields() {
            let types = columns.entry(field.name()).or_insert_with(|| vec![None; schemas.len()]);
            types[index] = Some(type_names::of(field.data_type()));
        }
    }
    let note = |(column, types): (&str, Vec<Option<String>>)| {
        let mut by_type: BTreeMap<_, Vec<&str>> = BTreeMap::new();
        types
            .into_iter()
            .zip(schemas)
            .for_each(|(own, (source, _))| by_type.entry(own).or_default().push(source));
        let describe = |(own, sources): (&Option<String>, &Vec<&str>)| {
            let more = Some(sources.len().saturating_sub(NAMED)).filter(|more| *more > 0);
            let more = more.map(|more| format!(" and {more} more")).unwrap_or_default();
            format!(
                "{} in {}{more}",
                own.as_deref().unwrap_or("missing"),
                sources[..sources.len().min(NAMED)].join(", ")
            )
        };
        let parts: Vec<String> = by_type.iter().rev().map(describe).collect();
        (parts.len() > 1).then(|| format!("column {column} is {}", parts.join("; ")))
    };
    columns.into_iter().filter_map(note).collect()
}

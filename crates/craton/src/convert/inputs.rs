//! Finding and reading what is to be converted.

use std::collections::HashMap;

use craton_formats::ReadOptions;
use craton_functions::expr;
use craton_storage::{Listing, SourceFile};
use craton_types::{Collection, Crs, GeometryType};
use datafusion::common::plan_datafusion_err;
use datafusion::error::DataFusionError;
use datafusion::logical_expr::{Expr, LogicalPlanBuilder, lit};
use datafusion::prelude::DataFrame;

use super::{Conversion, ConversionEvent, Report, STEM};
use crate::table_functions::list_files;
use crate::{Query, Result, Session};

/// One thing to convert.
#[derive(Clone)]
pub(super) enum Input {
    File(SourceFile),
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

    /// Whether it lies in a `key=value` folder.
    pub fn is_in_partition(&self) -> bool {
        matches!(self, Self::File(_)) && self.name().rsplit('/').skip(1).any(|it| it.contains('='))
    }

    /// What stands for it in a target's name, and in the source column.
    pub fn label(&self) -> &str {
        match self {
            Self::File(source) => &source.label,
            Self::Service(collection) => &collection.label,
        }
    }
}

impl Conversion {
    /// Each input, and whether all were found.
    pub(super) async fn find_sources(
        &self,
        session: &Session,
        report: Report<'_>,
    ) -> Result<(Vec<Input>, bool)> {
        let mut sources = Vec::new();
        let mut is_whole = true;
        let must_differ = self.target.contains(STEM) || self.keep_downloads.is_some();
        let mut names = HashMap::new();
        for written in &self.sources {
            let found = self.inputs(session, written).await;
            let found = found.map_err(|cause| report(ConversionEvent::Failed(cause)));
            is_whole &= found.is_ok();
            for mut input in found.into_iter().flatten() {
                let label = input.label().to_owned();
                if must_differ
                    && let Some(first) = names.insert(label.clone(), input.name().to_owned())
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

    /// The inputs that one source stands for, as the user has `written` it. Each is labelled with its name.
    async fn inputs(&self, session: &Session, written: &str) -> Result<Vec<Input>> {
        let (name, path) = split_name(written);
        if let Some(opened) = session.open_collection(path, &self.read, &self.service).await {
            let mut collection = opened?;
            collection.label = name.map_or(collection.label, str::to_owned);
            return Ok(vec![Input::Service(Box::new(collection))]);
        }
        let labelled = |mut source: SourceFile| {
            source.label = name.unwrap_or(source.stem()).to_owned();
            Input::File(source)
        };
        Ok(list_files(&[path.to_owned()], &session.access_policy())
            .await?
            .sources
            .into_iter()
            .map(labelled)
            .collect())
    }

    /// The selected rows and columns of `inputs`, in the CRS that is wanted.
    pub(super) async fn converted(
        &self,
        session: &Session,
        inputs: &[Input],
        options: ReadOptions,
    ) -> Result<Query> {
        let rows = self.read(session, inputs, options).await?;
        let rows = self.selection.apply(session, rows, self.read.source_column.as_ref()).await?;
        self.in_wanted_crs(rows)
    }

    pub(super) fn in_wanted_crs(&self, rows: Query) -> Result<Query> {
        let Some(crs) = self.to_crs.clone() else { return Ok(rows) };
        rows.then(move |frame| transformed(frame, &crs))
    }

    /// The rows of `inputs` as one table.
    pub(super) async fn read(
        &self,
        session: &Session,
        inputs: &[Input],
        options: ReadOptions,
    ) -> Result<Query> {
        let mut files = Vec::new();
        let mut services = Vec::new();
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
        let first = if files.is_empty() && !services.is_empty() {
            session.query_of(services.remove(0))
        } else {
            session.read_listed_for(listings, options, self.selection.condition.as_deref()).await?
        };
        services.into_iter().try_fold(first, |query, plan| {
            let service = DataFrame::new(session.datafusion().state(), plan);
            query.then(move |frame| frame.union_by_name(service.clone()))
        })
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

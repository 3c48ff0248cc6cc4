//! Polygonizing into files.

use craton_formats::{Target, WriteOptions};
use craton_grids::{Job, JobSummary};
use craton_storage::{Format, Listing};
use craton_types::QueryContext;
use datafusion::common::plan_datafusion_err;
use datafusion::execution::SessionState;

use crate::{Result, Session};

impl Session {
    /// Writes the polygons of the rasters at `paths` to `target`.
    ///
    /// A target that has no format's extension is a folder. It keeps a ledger, so that a rerun does
    /// only what is missing, and a bad file or tile fails alone. One file is written whole or not at all.
    pub async fn polygonize(
        &self,
        paths: &[String],
        target: &str,
        write: WriteOptions,
        job: &Job,
    ) -> Result<JobSummary> {
        let query = self.begin_query();
        let state = query.attach(self.datafusion().state());
        let (paths, target, job) = (paths.to_vec(), target.to_owned(), job.clone());
        query.run(async move { Self::run_job(state, &paths, &target, write, &job).await }).await?
    }

    async fn run_job(
        state: SessionState,
        paths: &[String],
        target: &str,
        write: WriteOptions,
        job: &Job,
    ) -> Result<JobSummary> {
        let access = QueryContext::of(state.config()).access();
        let listing = Listing::new(paths, &access).await?;
        if Format::of_path(target).is_none() {
            let folder =
                Target::new(&format!("{}/", target.trim_end_matches('/')), write, &access).await?;
            return Ok(job.run(&listing, folder, state.task_ctx()).await?);
        }
        if job.shard.is_some() || job.appends {
            return Err(plan_datafusion_err!(
                "only a folder can be shared or added to\nhelp: leave out the target's extension"
            )
            .into());
        }
        let written = craton_grids::write_polygons(
            &listing,
            &job.options,
            &Target::new(target, write, &access).await?,
            state,
        )
        .await?;
        Ok(JobSummary { rows: written.rows, ..JobSummary::default() })
    }
}

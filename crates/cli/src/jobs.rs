//! `craton jobs`.

use clap::Args;
use craton::Session;

use crate::error::CommandError;
use crate::sql::Format;

#[derive(Args)]
pub struct JobsCommand {
    /// The job's output folder
    target: String,

    /// Show each tile, and not only each file and band
    #[arg(long)]
    tiles: bool,

    /// How to print the ledger
    #[arg(long, value_enum, default_value_t = Format::Table, ignore_case = true)]
    format: Format,
}

impl JobsCommand {
    pub async fn run(self, session: Session) -> Result<(), CommandError> {
        let query = format!(
            "SELECT * FROM jobs('{}', tiles => {})",
            self.target.replace('\'', "''"),
            self.tiles
        );
        Ok(session
            .sql(&query)
            .await?
            .print(self.format.with_cell_width(None), std::io::stdout())
            .await?)
    }
}

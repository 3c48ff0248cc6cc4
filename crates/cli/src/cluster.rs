//! The commands that make a cluster.

use clap::Subcommand;

use crate::Failure;
use crate::engine::EngineOptions;

#[derive(Subcommand)]
pub enum ClusterCommand {}

impl ClusterCommand {
    pub fn run(self, engine: EngineOptions) -> Result<(), Failure> {
        engine.run_uninterrupted(|_, _| async { Ok(()) })
    }
}

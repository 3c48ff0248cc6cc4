//! Tests of planning and running statements in a session.

mod commands;
mod databases;
mod messages;
mod replanning;
mod sinks;
mod table_functions;

use std::path::Path;

use crate::{Result, Session, TextFormat};

/// The result of `sql` as CSV, without its last line break.
async fn csv(session: &Session, sql: &str) -> Result<String> {
    let mut text = Vec::new();
    session.sql(sql).await?.print(TextFormat::Csv, &mut text).await?;
    Ok(String::from_utf8_lossy(&text).trim_end().to_owned())
}

/// A session in which each of `statements` has been run.
async fn session_after(statements: &[&str]) -> Session {
    let session = Session::new().unwrap();
    for statement in statements {
        session.sql(statement).await.unwrap();
    }
    session
}

/// Writes a file into `folder`, and returns its path in quotes.
fn write_file(folder: &Path, name: &str, text: &str) -> String {
    let path = folder.join(name);
    std::fs::write(&path, text).unwrap();
    format!("'{}'", path.display())
}

//! What a format's reader is given, and the registry of readers.

use std::sync::Arc;

use craton_storage::{Format, SourceFile};
use craton_types::Warnings;
use datafusion::common::{Result, plan_datafusion_err};
use datafusion::logical_expr::LogicalPlan;
use futures::future::BoxFuture;

use crate::options::ReadOptions;

/// The files of a table, and how to read them.
#[derive(Clone)]
pub struct Input<'a> {
    /// The table's qualifier.
    pub name: &'a str,
    /// The files, with each archive replaced by what it holds.
    pub sources: Vec<SourceFile>,
    /// The format of the first file. The others are of the same family.
    pub format: Format,
    /// The options of `read`.
    pub options: &'a ReadOptions,
    /// Where to report what the reader leaves out or approximates.
    pub warnings: Arc<Warnings>,
}

/// The reader of some formats. Register it with `inventory::submit!` in the format's module.
pub struct FormatReader {
    /// The formats that it reads. A format's [family](Format::family) stands for the format.
    pub families: &'static [Format],
    /// Whether it obeys `on_error => 'skip'`.
    pub can_skip_rows: bool,
    /// Finds the files' columns, and plans their scan. It must write nothing.
    pub open: for<'a> fn(&'a Input<'a>) -> BoxFuture<'a, Result<LogicalPlan>>,
}

inventory::collect!(FormatReader);

impl FormatReader {
    /// The reader that is registered for `format`.
    pub(crate) fn of(format: Format) -> Result<&'static Self> {
        inventory::iter::<Self>()
            .find(|reader| reader.families.contains(&format.family()))
            .ok_or_else(|| {
                plan_datafusion_err!("this build cannot read .{} files", format.extension())
            })
    }
}

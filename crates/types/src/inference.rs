//! How much of a source is read to infer its schema.

/// Which rows of a source that declares no schema, such as a CSV file, decide its columns and their
/// types. Each variant is more thorough than the one before.
#[derive(
    Debug,
    Clone,
    Copy,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    serde::Serialize,
    serde::Deserialize,
)]
pub enum Inference {
    /// A sample.
    #[default]
    Sample,
    /// All rows if some column has only NULLs in the sample, and otherwise the sample.
    UntilTyped,
    /// As [`Self::UntilTyped`], but all rows too if the format lets a column start late, as JSON does.
    UntilComplete,
    /// All rows.
    AllRows,
}

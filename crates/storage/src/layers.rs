//! Files that hold several tables.

use std::fmt;

use datafusion::error::DataFusionError;

/// The error for a file with several layers, of which none or a missing one was chosen.
///
/// It is raised as [`DataFusionError::External`].
#[derive(Debug)]
pub struct LayerChoice {
    file: String,
    /// The names to choose from.
    pub layers: Vec<String>,
    asked: Option<String>,
}

/// The [`LayerChoice`] error for `file`. `asked` is the missing layer that the user named, if any.
pub fn choice_needed(file: &str, layers: Vec<String>, asked: Option<&str>) -> DataFusionError {
    let choice = LayerChoice { file: file.to_owned(), layers, asked: asked.map(str::to_owned) };
    DataFusionError::External(Box::new(choice))
}

impl fmt::Display for LayerChoice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { file, layers, asked } = self;
        match asked {
            Some(asked) => write!(f, "{file} has no layer {asked}, only {}", layers.join(", "))?,
            None => write!(f, "{file} has {} layers: {}", layers.len(), layers.join(", "))?,
        }
        let example = layers.first().map_or("", String::as_str);
        write!(f, "\nhelp: choose one, as in read(..., layer => '{example}') or --layer")
    }
}

impl std::error::Error for LayerChoice {}

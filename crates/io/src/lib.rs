//! Files as tables, and results as text.

pub mod options;
pub mod text;

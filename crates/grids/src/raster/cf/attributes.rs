//! The attributes of an array, as text and as numbers.

use craton_gdal::Array;

/// The attributes of an array. One that is absent has no values.
#[derive(Clone, Copy)]
pub(super) struct Attributes<'a>(pub &'a Array<'a>);

impl Attributes<'_> {
    pub fn text(self, name: &str) -> String {
        self.words(name).join(" ").trim().to_owned()
    }

    /// Each value as text, which is the only exact form that GDAL has for a 64-bit integer.
    pub fn words(self, name: &str) -> Vec<String> {
        self.0.attribute(name).map(|attribute| attribute.strings()).unwrap_or_default()
    }

    /// Its numbers. GDAL would read text that is no number as 0.
    pub fn numbers(self, name: &str) -> Vec<f64> {
        let Some(attribute) = self.0.attribute(name) else { return Vec::new() };
        let words = attribute.strings();
        if !words.is_empty() && attribute.data_type().is_some_and(|own| own.is_numeric()) {
            return attribute.numbers();
        }
        let words = words.iter().flat_map(|text| text.split([' ', ',']));
        words.filter_map(|word| word.trim_end_matches('f').parse().ok()).collect()
    }

    pub fn number(self, name: &str) -> Option<f64> {
        self.numbers(name).first().copied()
    }

    /// Whether it is stored as floating-point numbers.
    pub fn is_floating(self, name: &str) -> bool {
        self.0.attribute(name).and_then(|it| it.data_type()).is_some_and(|own| own.is_floating())
    }
}

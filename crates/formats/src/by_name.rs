//! For `serde(with)`: serializes an optional CRS or encoding as its name.

use craton_types::Crs;
use encoding_rs::Encoding;
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// A value that its name identifies.
pub trait Named: Sized {
    /// The value's name.
    fn to_name(&self) -> &str;
    /// The value with this name, if there is one.
    fn from_name(name: &str) -> Option<Self>;
}

impl Named for Crs {
    fn to_name(&self) -> &str {
        self.as_str()
    }

    fn from_name(name: &str) -> Option<Self> {
        Self::parse(name).ok()?
    }
}

impl Named for &'static Encoding {
    fn to_name(&self) -> &str {
        self.name()
    }

    fn from_name(name: &str) -> Option<Self> {
        Encoding::for_label(name.as_bytes())
    }
}

/// Serializes `value` as its name.
pub fn serialize<S: Serializer>(value: &Option<impl Named>, out: S) -> Result<S::Ok, S::Error> {
    value.as_ref().map(Named::to_name).serialize(out)
}

/// Deserializes a value from its name. An unknown name is an error.
pub fn deserialize<'a, D: Deserializer<'a>, T: Named>(input: D) -> Result<Option<T>, D::Error> {
    let known = |name: String| {
        T::from_name(&name).ok_or_else(|| D::Error::custom(format!("{name} is unknown here")))
    };
    Option::deserialize(input)?.map(known).transpose()
}

//! The typed values of options, as in `read('a.csv', as_text => ['zip'])` or `COPY ... (header false)`.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, StringArray};
use datafusion::arrow::datatypes::DataType;
use datafusion::common::{Result, ScalarValue, plan_datafusion_err};
use datafusion::error::DataFusionError;
use datafusion::logical_expr::LogicalPlan;

use crate::geometry_type::{GeometryType, unwrap_wkb};

/// The value of an option, or of a table function's positional argument.
///
/// The command line has only text, so text converts to the type that is asked for: `true` to a boolean,
/// `8` to a number, `a, b` or `[a, b]` to a list, and WKT to a geometry.
#[derive(Debug, Clone, PartialEq)]
pub enum OptionValue {
    /// SQL's NULL. An option that is NULL counts as absent.
    Null,
    /// Text. A constant whose type has no variant here, such as a date, is its text too.
    Text(String),
    /// A whole number.
    Integer(i64),
    /// Any other number.
    Float(f64),
    /// True or false.
    Boolean(bool),
    /// A list, as in `['a', 'b']`.
    List(Vec<Self>),
    /// Named members in order, as in `{red: 'B04.tif', nir: 'B08.tif'}`.
    Struct(Vec<(String, Self)>),
    /// A geometry or a geography.
    Geometry(GeometryValue),
    /// A table, as the plan of its rows.
    Table(Arc<LogicalPlan>),
}

/// One geometry, and its type.
#[derive(Debug, Clone, PartialEq)]
pub struct GeometryValue {
    /// The geometry as canonical WKB.
    pub wkb: Vec<u8>,
    /// Its CRS and its kind of edges.
    pub geometry_type: GeometryType,
}

impl OptionValue {
    /// The text, or the spelling of a number or a boolean.
    pub fn as_text(&self) -> Option<Cow<'_, str>> {
        match self {
            Self::Text(text) => Some(text.into()),
            Self::Integer(_) | Self::Float(_) | Self::Boolean(_) => Some(self.to_string().into()),
            _ => None,
        }
    }

    /// The boolean, which text may spell in any letter case.
    pub fn as_bool(&self) -> Option<bool> {
        match self {
            Self::Boolean(flag) => Some(*flag),
            Self::Text(text) => text.to_ascii_lowercase().parse().ok(),
            _ => None,
        }
    }

    /// The number as a `T`, if it is whole and fits one.
    pub fn as_integer<T: TryFrom<i64>>(&self) -> Option<T> {
        let whole: i64 = match self {
            Self::Integer(whole) => *whole,
            other => other.as_text()?.parse().ok()?,
        };
        whole.try_into().ok()
    }

    /// The number, whether or not it is whole.
    pub fn as_float(&self) -> Option<f64> {
        match self {
            Self::Integer(whole) => Some(*whole as f64),
            Self::Float(number) => Some(*number),
            Self::Text(text) => text.parse().ok(),
            _ => None,
        }
    }

    /// The members of a list. Text is split at its commas, and any other value is a list of one.
    pub fn as_list(&self) -> Cow<'_, [Self]> {
        match self {
            Self::List(members) => members.into(),
            Self::Text(text) => {
                let unbracketed = text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']'));
                unbracketed.unwrap_or(text).split(',').map(|member| member.trim().into()).collect()
            }
            other => std::slice::from_ref(other).into(),
        }
    }

    /// The texts of a list, or one text as a list of one. Unlike [`Self::as_list`], it never splits text.
    pub fn as_exact_texts(&self) -> Option<Vec<String>> {
        let members = match self {
            Self::List(members) => members,
            other => std::slice::from_ref(other),
        };
        let text = |member: &Self| match member {
            Self::Text(text) => Some(text.clone()),
            _ => None,
        };
        members.iter().map(text).collect()
    }

    /// The members of a struct.
    pub fn as_struct(&self) -> Option<&[(String, Self)]> {
        match self {
            Self::Struct(members) => Some(members),
            _ => None,
        }
    }

    /// The geometry. Text may be WKT, GeoJSON or hexadecimal WKB, and has an unknown CRS.
    pub fn as_geometry(&self) -> Option<GeometryValue> {
        match self {
            Self::Geometry(geometry) => Some(geometry.clone()),
            Self::Text(text) => {
                let geometry_type = GeometryType::default();
                let encoded: ArrayRef = Arc::new(StringArray::from(vec![text.as_str()]));
                let wkb = geometry_type.decode(&encoded).ok()?.value(0).to_vec();
                Some(GeometryValue { wkb, geometry_type })
            }
            _ => None,
        }
    }

    /// The plan of a table's rows.
    pub fn as_table(&self) -> Option<&LogicalPlan> {
        match self {
            Self::Table(plan) => Some(plan),
            _ => None,
        }
    }

    fn at(array: &dyn Array, row: usize) -> Result<Self> {
        Self::try_from(&ScalarValue::try_from_array(array, row)?)
    }

    fn list_of(members: &dyn Array) -> Result<Self> {
        (0..members.len()).map(|row| Self::at(members, row)).collect::<Result<_>>().map(Self::List)
    }
}

impl TryFrom<&ScalarValue> for OptionValue {
    type Error = DataFusionError;

    fn try_from(value: &ScalarValue) -> Result<Self> {
        if value.is_null() {
            return Ok(Self::Null);
        }
        let data_type = value.data_type();
        if let Some(geometry_type) = GeometryType::of(&data_type) {
            let wkb = unwrap_wkb(&value.to_array()?)?.value(0).to_vec();
            return Ok(Self::Geometry(GeometryValue { wkb, geometry_type }));
        }
        match value {
            ScalarValue::Boolean(Some(flag)) => Ok(Self::Boolean(*flag)),
            ScalarValue::Float64(Some(number)) => Ok(Self::Float(*number)),
            ScalarValue::Dictionary(_, value) => Self::try_from(&**value),
            ScalarValue::List(list) => Self::list_of(&list.value(0)),
            ScalarValue::LargeList(list) => Self::list_of(&list.value(0)),
            ScalarValue::FixedSizeList(list) => Self::list_of(&list.value(0)),
            ScalarValue::Struct(record) => {
                let mut members = Vec::new();
                for (name, member) in record.column_names().into_iter().zip(record.columns()) {
                    members.push((name.to_owned(), Self::at(member, 0)?));
                }
                Ok(Self::Struct(members))
            }
            _ if data_type.is_numeric() => Ok(number(value.cast_to(&DataType::Utf8)?.to_string())),
            _ if data_type.is_temporal() => Ok(value.cast_to(&DataType::Utf8)?.to_string().into()),
            _ => Ok(value.to_string().into()),
        }
    }
}

/// The number that `digits` spell. A whole number of over 64 bits stays text, so that it loses no digit.
fn number(digits: String) -> OptionValue {
    if let Ok(whole) = digits.parse() {
        return OptionValue::Integer(whole);
    }
    match digits.parse() {
        Ok(fraction) if digits.contains('.') => OptionValue::Float(fraction),
        _ => OptionValue::Text(digits),
    }
}

impl From<&str> for OptionValue {
    fn from(text: &str) -> Self {
        Self::Text(text.to_owned())
    }
}

impl From<String> for OptionValue {
    fn from(text: String) -> Self {
        Self::Text(text)
    }
}

impl From<bool> for OptionValue {
    fn from(flag: bool) -> Self {
        Self::Boolean(flag)
    }
}

/// The value as messages show it.
impl fmt::Display for OptionValue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Null => f.write_str("NULL"),
            Self::Text(text) => f.write_str(text),
            Self::Integer(whole) => write!(f, "{whole}"),
            Self::Float(number) => write!(f, "{number}"),
            Self::Boolean(flag) => write!(f, "{flag}"),
            Self::List(members) => {
                let members: Vec<_> = members.iter().map(Self::to_string).collect();
                write!(f, "[{}]", members.join(", "))
            }
            Self::Struct(members) => {
                let members: Vec<_> =
                    members.iter().map(|(name, value)| format!("{name}: {value}")).collect();
                write!(f, "{{{}}}", members.join(", "))
            }
            Self::Geometry(_) => f.write_str("a geometry"),
            Self::Table(_) => f.write_str("a table"),
        }
    }
}

/// An option's value together with its name, so that a failed conversion can say which option is wrong.
#[derive(Debug, Clone, Copy)]
pub struct NamedOption<'a> {
    /// The option's name.
    pub name: &'a str,
    /// The value that was given.
    pub value: &'a OptionValue,
}

impl<'a> NamedOption<'a> {
    /// Those of `options` that are not NULL.
    pub fn given(options: &'a [(String, OptionValue)]) -> impl Iterator<Item = Self> {
        let given = options.iter().filter(|(_, value)| *value != OptionValue::Null);
        given.map(|(name, value)| Self { name, value })
    }

    /// The error for a value that is not what the option takes. `wanted` completes "must be ...".
    pub fn invalid(&self, wanted: &str) -> DataFusionError {
        let found = self.value.to_string();
        plan_datafusion_err!("the option {} must be {wanted}, found {found:?}", self.name)
    }

    /// The value as text.
    pub fn text(&self) -> Result<String> {
        self.value.as_text().map(Cow::into_owned).ok_or_else(|| self.invalid("text"))
    }

    /// The value as a lower-case word, to match against the option's choices. A value that has no
    /// text, such as a list, gives the empty word.
    pub fn word(&self) -> String {
        self.value.as_text().unwrap_or_default().to_ascii_lowercase()
    }

    /// The value as a boolean.
    pub fn flag(&self) -> Result<bool> {
        self.value.as_bool().ok_or_else(|| self.invalid("true or false"))
    }

    /// The value as a list of texts.
    pub fn texts(&self) -> Result<Vec<String>> {
        let members = self.value.as_list();
        let texts = members.iter().map(|member| member.as_text().map(Cow::into_owned));
        texts.collect::<Option<_>>().ok_or_else(|| self.invalid("a list of texts"))
    }

    /// The value as the members of a struct.
    pub fn members(&self) -> Result<&'a [(String, OptionValue)]> {
        self.value.as_struct().ok_or_else(|| self.invalid("a struct, as in {name: 'value'}"))
    }

    /// The value as a geometry.
    pub fn geometry(&self) -> Result<GeometryValue> {
        self.value.as_geometry().ok_or_else(|| self.invalid("a geometry"))
    }

    /// The value as the plan of a table.
    pub fn table(&self) -> Result<&'a LogicalPlan> {
        self.value.as_table().ok_or_else(|| self.invalid("a table"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn texts(value: &OptionValue) -> Vec<String> {
        NamedOption { name: "names", value }.texts().unwrap()
    }

    #[test]
    fn the_members_of_a_list_are_never_split() {
        let members = ["a,b", "x]", " c"].map(ScalarValue::from);
        let list = ScalarValue::List(ScalarValue::new_list_nullable(&members, &DataType::Utf8));
        assert_eq!(texts(&OptionValue::try_from(&list).unwrap()), ["a,b", "x]", " c"]);
    }

    #[test]
    fn text_converts_on_demand() {
        assert_eq!(texts(&"a, b".into()), ["a", "b"]);
        assert_eq!(texts(&"[a,b]".into()), ["a", "b"]);
        assert_eq!(texts(&"depth [m]".into()), ["depth [m]"]);
        assert_eq!(OptionValue::from("True").as_bool(), Some(true));
        assert_eq!(OptionValue::from("12").as_integer(), Some(12_u8));
        assert_eq!(OptionValue::from("-12").as_integer::<u8>(), None);
        assert_eq!(OptionValue::from("POINT(1 2)").as_geometry().unwrap().wkb.len(), 21);
        assert_eq!(OptionValue::from("POINT(1").as_geometry(), None);
    }

    #[test]
    fn constants_keep_their_values() {
        for (constant, value) in [
            (ScalarValue::UInt8(Some(7)), OptionValue::Integer(7)),
            (ScalarValue::UInt64(Some(u64::MAX)), u64::MAX.to_string().into()),
            (ScalarValue::Decimal128(Some(250), 5, 2), OptionValue::Float(2.5)),
            (ScalarValue::Date32(Some(1)), "1970-01-02".into()),
            (ScalarValue::Utf8(None), OptionValue::Null),
        ] {
            assert_eq!(OptionValue::try_from(&constant).unwrap(), value);
        }
    }

    #[test]
    fn a_failed_conversion_names_the_option() {
        let value = &OptionValue::List(vec![OptionValue::Integer(1), OptionValue::Null]);
        let option = NamedOption { name: "header", value };
        let expected = r#"the option header must be true or false, found "[1, NULL]""#;
        assert_eq!(option.flag().unwrap_err().message(), expected);
        assert!(option.texts().is_err());
    }
}

//! What the SQL planner needs to know of a scalar function before it knows its arguments' types.

use craton_types::GeometryType;
use datafusion::arrow::datatypes::DataType;

use crate::declare::ParameterType;
use crate::udf::{forms_of, takes};

/// The names of the parameters in each form of the function `name` that takes `count` arguments.
pub fn parameter_names(name: &str, count: usize) -> Vec<Vec<&'static str>> {
    let forms = forms_of(name).iter().filter(|form| takes(form, count));
    forms.map(|form| form.parameters().map(|parameter| parameter.name).collect()).collect()
}

/// PostgreSQL's name for the type that the function `name` takes at `position`, among `count`
/// arguments. It is `None` for text, and where the function's forms disagree.
pub fn parameter_type(name: &str, position: usize, count: usize) -> Option<&'static str> {
    let forms = forms_of(name).iter().filter(|form| takes(form, count));
    let names = forms.map(|form| type_name(name, form.parameters().nth(position)?.of_type));
    names.reduce(|a, b| a.filter(|_| a == b))?
}

fn type_name(function: &str, of_type: ParameterType) -> Option<&'static str> {
    Some(match of_type {
        ParameterType::Geometry | ParameterType::NullableGeometry => "geometry",
        ParameterType::Double | ParameterType::Distance => "float8",
        ParameterType::Integer | ParameterType::Crs => "int8",
        ParameterType::Boolean => "bool",
        ParameterType::Binary => "bytea",
        ParameterType::Encoded if function.ends_with("wkb") => "bytea",
        ParameterType::Defaulted(inner) => return type_name(function, *inner),
        _ => return None,
    })
}

/// Whether the function `name` may take a list of geometries at `position`, among `count` arguments.
pub fn takes_list(name: &str, position: usize, count: usize) -> bool {
    let forms = forms_of(name).iter().filter(|form| takes(form, count));
    let mut parameters = forms.filter_map(|form| form.parameters().nth(position));
    parameters.any(|parameter| parameter.of_type == ParameterType::GeometryList)
}

/// The names of the fields, if the function `name` gives a record or a list of records.
pub fn record_fields(name: &str) -> Option<Vec<String>> {
    let result = (forms_of(name).first()?.body.returns.data_type)(&GeometryType::default());
    let record = if let DataType::List(item) = &result { item.data_type() } else { &result };
    struct_fields(record)
}

/// The names of the fields, if `data_type` is a struct in SQL's eyes.
pub fn struct_fields(data_type: &DataType) -> Option<Vec<String>> {
    let DataType::Struct(fields) = data_type else { return None };
    let is_opaque =
        GeometryType::of(data_type).is_some() || craton_types::JsonType::of(data_type).is_some();
    (!is_opaque).then(|| fields.iter().map(|field| field.name().clone()).collect())
}

//! Calls of scalar functions on constants, without the cost of planning a query for each.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use craton::arrow::array::{ArrayRef, BinaryViewArray, ListArray};
use craton::arrow::buffer::OffsetBuffer;
use craton::arrow::datatypes::Field;
use craton_functions::{Function, scalar_functions};
use craton_types::{Crs, Edges, GeometryType};
use datafusion::common::{Result, ScalarValue, plan_err};
use datafusion::logical_expr::{ColumnarValue, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF};

static FUNCTIONS: LazyLock<HashMap<String, Arc<ScalarUDF>>> =
    LazyLock::new(|| scalar_functions().map(|udf| (udf.name().to_owned(), udf)).collect());

/// The one-row result of the scalar function `name`, which is in lower case.
pub fn call(name: &str, arguments: &[ScalarValue]) -> Result<ArrayRef> {
    let field = |argument: &ScalarValue| Arc::new(Field::new("", argument.data_type(), true));
    let arg_fields: Vec<_> = arguments.iter().map(field).collect();
    let scalar_arguments: Vec<_> = arguments.iter().map(Some).collect();
    let Some(function) = FUNCTIONS.get(name) else {
        return plan_err!("{name} is no scalar function");
    };
    let return_field = function.return_field_from_args(ReturnFieldArgs {
        arg_fields: &arg_fields,
        scalar_arguments: &scalar_arguments,
    })?;
    let args = arguments.iter().cloned().map(ColumnarValue::Scalar).collect();
    let config_options = Arc::default();
    let call =
        ScalarFunctionArgs { args, arg_fields, number_rows: 1, return_field, config_options };
    function.invoke_with_args(call)?.into_array(1)
}

/// The canonical WKB of a geometry in text.
pub fn wkb(text: &str) -> Vec<u8> {
    let mut bytes = Vec::new();
    craton_geometry::text::read(text, &mut bytes)
        .unwrap_or_else(|error| panic!("{error} in {text}"));
    bytes
}

fn column(texts: &[Option<&str>], srid: i64, edges: Edges) -> ArrayRef {
    let values: BinaryViewArray = texts.iter().map(|text| text.map(wkb)).collect();
    GeometryType { crs: Crs::from_srid(srid), edges }.wrap(values)
}

/// A geometry or a geography, or its NULL.
pub fn geometry(text: Option<&str>, srid: i64, edges: Edges) -> ScalarValue {
    ScalarValue::try_from_array(&column(&[text], srid, edges), 0).unwrap()
}

/// A list of geometries.
pub fn geometries(texts: &[Option<&str>], srid: i64) -> ScalarValue {
    let items = column(texts, srid, Edges::Planar);
    let field = Arc::new(Field::new_list_field(items.data_type().clone(), true));
    let offsets = OffsetBuffer::from_lengths([texts.len()]);
    ScalarValue::List(Arc::new(ListArray::new(field, offsets, items, None)))
}

/// The SQL types of a declaration's parameters, as the reference page names them.
pub fn parameter_types(function: &Function) -> Vec<String> {
    let syntax = function.syntax("").replace(" [", "").replace("[]", " list").replace(']', "");
    let list = syntax.split_once(')').unwrap().0.trim_start_matches('(');
    let parameters = list.split(", ").filter_map(|parameter| parameter.split_once(' '));
    parameters.map(|(_name, of_type)| of_type.to_owned()).collect()
}

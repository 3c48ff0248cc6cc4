//! One call of a function on one batch: its arguments converted, and its NULLs found.

use std::any::Any;
use std::sync::{Arc, OnceLock};

use craton_types::decode::{OnError, crs_of_literal, decode, decode_geojson, decode_gml};
use craton_types::{Crs, GeometryType, Settings, interrupt, unwrap_wkb};
use datafusion::arrow::array::{Array, ArrayRef, AsArray, ListArray};
use datafusion::arrow::buffer::NullBuffer;
use datafusion::arrow::compute::{CastOptions, cast_with_options};
use datafusion::arrow::datatypes::DataType;
use datafusion::common::config::ConfigOptions;
use datafusion::common::{Result, ScalarValue, internal_datafusion_err, plan_err};
use datafusion::logical_expr::ColumnarValue;

use super::argument::is_text;
use super::list::{item_field, item_type};
use super::{
    Appended, BatchHint, Block, ColumnBuilder, ColumnOutput, Output, ParameterType, ViewBuilder,
};

/// One argument, in the Arrow type that its parameter reads.
pub(crate) struct Operand {
    /// A constant has one row.
    pub array: ArrayRef,
    pub is_constant: bool,
    /// Whether its NULL makes the result NULL.
    is_strict: bool,
    crs: Option<Crs>,
}

impl Operand {
    /// Converts `value`. Geometry in text or binary is decoded as a column in `column_crs`.
    pub fn new(
        value: &ColumnarValue,
        of_type: ParameterType,
        column_crs: Option<&Crs>,
    ) -> Result<Self> {
        let (mut array, literal) = match value {
            ColumnarValue::Array(array) => (Arc::clone(array), None),
            ColumnarValue::Scalar(literal) => (literal.to_array()?, Some(literal)),
        };
        let is_geometry = GeometryType::of(array.data_type()).is_some();
        let mut crs = None;
        let is_strict = of_type != ParameterType::NullableGeometry;
        array = match of_type {
            _ if of_type.holds_geometry() && is_geometry => Arc::new(unwrap_wkb(&array)?),
            ParameterType::Geometry
            | ParameterType::NullableGeometry
            | ParameterType::Encoded
            | ParameterType::MaybeEncoded => {
                if let DataType::Dictionary(_, values) = array.data_type() {
                    array = convert(&array, values)?;
                }
                // A value may have become a constant after the result's type was settled without it.
                let own_crs =
                    if of_type.is_encoded() { None } else { literal.and_then(crs_of_literal) };
                let on_error = if of_type == ParameterType::MaybeEncoded {
                    OnError::Null
                } else {
                    OnError::Fail
                };
                Arc::new(decode(&array, column_crs.or(own_crs.as_ref()), on_error)?)
            }
            ParameterType::GeoJson => Arc::new(decode_geojson(&array, column_crs)?),
            ParameterType::Gml => Arc::new(decode_gml(&array, column_crs)?),
            ParameterType::Binary => convert(&array, &DataType::BinaryView)?,
            ParameterType::Distance | ParameterType::Cell if is_text(array.data_type()) => {
                convert(&array, &DataType::Utf8View)?
            }
            ParameterType::Defaulted(of_type) => {
                return Ok(Self { is_strict: false, ..Self::new(value, *of_type, column_crs)? });
            }
            ParameterType::GeometryList => lists_of_wkb(&array, column_crs)?,
            ParameterType::RowList => array,
            ParameterType::Double | ParameterType::Distance => convert(&array, &DataType::Float64)?,
            ParameterType::Integer | ParameterType::Cell => convert(&array, &DataType::Int64)?,
            ParameterType::DoubleList => {
                convert(&array, &DataType::List(item_field(DataType::Float64)))?
            }
            ParameterType::IntegerList => {
                convert(&array, &DataType::List(item_field(DataType::Int64)))?
            }
            ParameterType::Text => convert(&array, &DataType::Utf8View)?,
            ParameterType::Boolean => convert(&array, &DataType::Boolean)?,
            ParameterType::Crs | ParameterType::Context => {
                crs = read_crs(array.data_type(), literal)?;
                // Only the type of a geometry counts here, not its rows.
                let array = if is_geometry { ScalarValue::from(true).to_array()? } else { array };
                return Ok(Self { array, is_constant: true, is_strict, crs });
            }
        };
        Ok(Self { array, is_constant: literal.is_some(), is_strict, crs })
    }

    /// Whether it makes the result NULL in every row.
    pub fn is_null_constant(&self) -> bool {
        self.is_strict && self.is_constant && self.array.logical_null_count() > 0
    }
}

/// Lists of geometry, text or binary as lists of canonical WKB.
fn lists_of_wkb(lists: &ArrayRef, crs: Option<&Crs>) -> Result<ArrayRef> {
    let item = item_type(lists.data_type()).cloned().unwrap_or(DataType::Null);
    let lists = match lists.as_list_opt::<i32>() {
        Some(lists) => lists.clone(),
        None => convert(lists, &DataType::List(item_field(item)))?.as_list().clone(),
    };
    let (_, offsets, items, nulls) = lists.into_parts();
    let items = Operand::new(&ColumnarValue::Array(items), ParameterType::Geometry, crs)?.array;
    Ok(Arc::new(ListArray::try_new(item_field(DataType::BinaryView), offsets, items, nulls)?))
}

/// A cast in which a value that does not fit is an error, not NULL.
fn convert(array: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    if array.data_type() == to {
        return Ok(Arc::clone(array));
    }
    Ok(cast_with_options(array, to, &CastOptions { safe: false, ..CastOptions::default() })?)
}

/// The CRS that an argument names, from what is known of it when the query is planned.
pub(crate) fn read_crs(data_type: &DataType, literal: Option<&ScalarValue>) -> Result<Option<Crs>> {
    match (GeometryType::of(data_type), literal) {
        (Some(geometry_type), _) => Ok(geometry_type.crs),
        (None, Some(literal)) if literal.is_null() => Ok(None),
        (None, Some(literal)) => Crs::parse(&literal.to_string()),
        (None, None) => plan_err!(
            "the CRS must be a constant, because a column has one CRS\n\
             help: select the rows of each CRS apart, and give each its own constant"
        ),
    }
}

/// What a call keeps from one batch to the next, such as its open files.
///
/// A function that is declared with `reads_files` has one for each of its calls in a query. For any
/// other it lasts for one batch.
#[derive(Debug, Default)]
pub struct CallState(OnceLock<Box<dyn Any + Send + Sync>>);

impl CallState {
    /// The state, which starts as the default. A function must always ask for the same type.
    pub fn get<T: Any + Default + Send + Sync>(&self) -> Result<&T> {
        let state = self.0.get_or_init(|| Box::new(T::default()));
        state
            .downcast_ref()
            .ok_or_else(|| internal_datafusion_err!("a call has two kinds of state"))
    }
}

/// The arguments of one call on one batch.
pub struct Call {
    operands: Vec<Operand>,
    input_type: GeometryType,
    output_type: GeometryType,
    settings: Settings,
    options: Arc<ConfigOptions>,
    state: Option<Arc<CallState>>,
    batch_state: CallState,
    rows: usize,
}

impl Call {
    /// A call on `rows` rows. No operand may be a NULL constant, unless its parameter takes one.
    pub(crate) fn new(
        operands: Vec<Operand>,
        input_type: GeometryType,
        output_type: GeometryType,
        options: Arc<ConfigOptions>,
        state: Option<Arc<CallState>>,
        rows: usize,
    ) -> Self {
        let settings = Settings::of(&options);
        let batch_state = CallState::default();
        Self { operands, input_type, output_type, settings, options, state, batch_state, rows }
    }

    /// The number of results to give. An argument that is a constant has one row instead.
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// The options of the query.
    pub fn options(&self) -> &ConfigOptions {
        &self.options
    }

    /// What the call keeps between batches.
    pub fn state(&self) -> &CallState {
        self.state.as_deref().unwrap_or(&self.batch_state)
    }

    /// How many arguments the SQL call has.
    pub fn argument_count(&self) -> usize {
        self.operands.len()
    }

    /// Whether the argument is the same in every row, as one that was left out is.
    pub fn is_constant(&self, position: usize) -> bool {
        self.operands.get(position).is_none_or(|operand| operand.is_constant)
    }

    /// An argument, in the Arrow type that its parameter reads.
    pub fn array(&self, position: usize) -> &ArrayRef {
        &self.operands[position].array
    }

    /// The CRS that an argument names.
    pub fn crs(&self, position: usize) -> Option<&Crs> {
        self.operands[position].crs.as_ref()
    }

    /// The type in which the geometry arguments meet.
    pub fn input_type(&self) -> &GeometryType {
        &self.input_type
    }

    /// The session's settings.
    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// The column of the results of `function` for each row. A row with a NULL argument gives NULL.
    #[inline(always)]
    pub fn each_row<T: Output>(
        &self,
        mut function: impl FnMut(usize) -> Result<T>,
    ) -> Result<ArrayRef> {
        self.build_column(
            #[inline(always)]
            |row, column| function(row)?.push(column),
        )
    }

    /// As [`Self::each_row`], for a function that appends its result to the buffer that it is
    /// given.
    #[inline(always)]
    pub fn append_each_row<B: Block, T: Appended>(
        &self,
        mut function: impl FnMut(usize, &mut B) -> Result<T>,
    ) -> Result<ArrayRef> {
        self.build_column(
            #[inline(always)]
            |row, column: &mut ViewBuilder<B>| {
                if !column.push_with(
                    #[inline(always)]
                    |out| function(row, out)?.into_is_value(),
                )?? {
                    column.replace_last_with_null();
                }
                Ok(())
            },
        )
    }

    #[inline(always)]
    fn build_column<C: ColumnBuilder>(
        &self,
        mut push: impl FnMut(usize, &mut C) -> Result<()>,
    ) -> Result<ArrayRef> {
        let (nulls, hint) = self.nulls_and_hint();
        let mut column = C::new(hint);
        let mut row = 0;
        let mut valid = nulls.as_ref().map(NullBuffer::valid_slices);
        while row < self.rows {
            let (start, end) = match &mut valid {
                Some(valid) => valid.next().unwrap_or((self.rows, self.rows)),
                None => (0, self.rows),
            };
            (row..start).for_each(|_| column.push_null());
            for row in start..end {
                interrupt::check();
                push(row, &mut column)?;
            }
            row = end;
        }
        Ok(column.finish(&self.output_type))
    }

    /// The rows that an argument makes NULL, and the hint for the builder of the results.
    fn nulls_and_hint(&self) -> (Option<NullBuffer>, BatchHint<'_>) {
        let columns =
            self.operands.iter().filter(|operand| operand.is_strict && !operand.is_constant);
        let nulls = columns
            .fold(None, |nulls, operand| NullBuffer::union(nulls.as_ref(), operand.array.nulls()));
        let source = self.operands.first().and_then(|first| first.array.as_binary_view_opt());
        (nulls, BatchHint { rows: self.rows, source })
    }

    /// The result of a function that takes whole columns.
    pub fn whole(&self, result: impl ColumnOutput) -> Result<ArrayRef> {
        result.into_array()
    }
}

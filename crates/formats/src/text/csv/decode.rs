//! Parsing rows into a batch.

use super::Csv;
use super::column_format::ColumnFormat;
use super::fields::{Field, Fields};
use super::forms::form_of;
use super::notation::Notation;
use crate::error::ParseError;
use crate::options::Dates;
use crate::text::batch::{Batch, Builder, FieldTarget, Projection, value_not_in_schema};
use crate::text::columns::ColumnBinding;
use crate::text::geometry::{GeometryReader, angle};
use crate::text::profile::LexicalForm;
use crate::value::{Value, leading_double, leading_integer};

/// Where one field of each row goes.
#[derive(Clone, Copy)]
struct Route {
    target: FieldTarget,
    /// The slot of the geometry or the ordinate that is read from the same field.
    derived: Option<usize>,
    /// Whether the fast path for plain numbers may be tried on the field.
    is_plain: bool,
}

/// Fills `batch`, and gives the position of the rows that are left.
pub fn rows(
    csv: &Csv,
    mut fields: Fields<'_>,
    projection: &Projection,
    batch: &mut Batch,
) -> Result<Option<usize>, ParseError> {
    let routes = routes(csv, projection);
    let notation = csv.notation();
    let mut scratch = String::new();
    let mut geometries = GeometryReader::new(csv.crs_is_given);
    while fields.start_row() {
        if batch.rows == batch.capacity {
            return Ok(Some(fields.position()));
        }
        let length = csv.row(&mut fields, |fields, index| {
            let route = routes[index];
            if let Route { target: FieldTarget::Slot(slot), derived: None, is_plain: true } = route
                && take_plain_number(fields, &mut batch.builders[slot], notation)
            {
                return Ok(());
            }
            let field = csv.field(fields)?;
            if let Route { target: FieldTarget::Skip, derived: None, .. } = route {
                return Ok(());
            }
            let text = field.text(&mut scratch);
            match route.target {
                FieldTarget::Slot(slot)
                    if text.is_empty() && !csv.is_empty_text(field, fields, index) =>
                {
                    batch.builders[slot].append_null()
                }
                FieldTarget::Slot(slot) => {
                    csv.append(field, text, index, &mut batch.builders[slot])?
                }
                FieldTarget::NotInSchema if notation.value(text) != Value::Null => {
                    return Err(value_not_in_schema(&csv.headers[index].name, text));
                }
                FieldTarget::NotInSchema | FieldTarget::Skip => {}
            }
            match route.derived.map(|slot| &mut batch.builders[slot]) {
                Some(Builder::Double(values)) => {
                    values.append_option(csv.ordinate(field, text, index)?)
                }
                Some(builder) if is_missing(text) => builder.append_null(),
                Some(builder) => geometries.append(text, &projection.columns, builder)?,
                None => {}
            }
            Ok(())
        })?;
        for route in &routes[length..] {
            if let FieldTarget::Slot(slot) = route.target {
                batch.builders[slot].append_null();
            }
        }
        batch.rows += 1;
    }
    Ok(None)
}

fn routes(csv: &Csv, projection: &Projection) -> Vec<Route> {
    let names = &projection.columns.names;
    let route = |(index, header): (usize, &super::Header)| {
        let target = match names.find(&header.name, index) {
            Some(name)
                if header.is_blank || projection.by_name[name] != FieldTarget::NotInSchema =>
            {
                projection.by_name[name]
            }
            // The only heading without a column is the one that the geometry column replaced.
            _ => FieldTarget::Skip,
        };
        let is_plain = header.column_format.ambiguity.is_none()
            && !header.column_format.notation.is_accounting
            && csv.null_texts.is_empty();
        Route { target, derived: None, is_plain }
    };
    let mut routes: Vec<_> = csv.headers.iter().enumerate().map(route).collect();
    if let Some(index) = csv.geometry.text {
        routes[index].derived = projection.slot(ColumnBinding::Geometry);
    }
    for (axis, index) in csv.geometry.point.into_iter().flatten().enumerate() {
        routes[index].derived = projection.slot(ColumnBinding::Ordinate(axis));
    }
    routes
}

/// Appends the next field if it is an unquoted, unpadded number of the column's type.
#[inline]
fn take_plain_number(fields: &mut Fields<'_>, builder: &mut Builder, notation: Notation) -> bool {
    match builder {
        Builder::Double(values) if notation.decimal == b'.' => {
            fields.take_parsed(leading_double).map(|value| values.append_value(value)).is_some()
        }
        Builder::Integer(values) => {
            fields.take_parsed(leading_integer).map(|value| values.append_value(value)).is_some()
        }
        _ => false,
    }
}

#[inline]
pub fn is_missing(text: &str) -> bool {
    matches!(super::notation::word_value(text), Value::Null | Value::Missing)
}

impl Csv {
    /// Whether an empty field, which `fields` has just passed, is empty text and not NULL. A row of
    /// NULLs starts with `""`, since otherwise it would be a blank line.
    fn is_empty_text(&self, field: Field<'_>, fields: &Fields<'_>, index: usize) -> bool {
        field.is_quoted && self.quotes.mark_empty && !(index == 0 && fields.ends_row_of_nulls())
    }

    /// The format of `field`, which has this index. A spreadsheet's numeric cells are never
    /// ambiguous.
    #[inline]
    pub(super) fn column_format(&self, field: Field<'_>, index: usize) -> ColumnFormat {
        let column_format = self.headers[index].column_format;
        if self.is_sheet && !field.is_quoted {
            return ColumnFormat { dates: column_format.dates, ..ColumnFormat::PLAIN };
        }
        column_format
    }

    /// Appends `text`, the contents of `field`, to its column.
    #[inline]
    fn append(
        &self,
        field: Field<'_>,
        text: &str,
        index: usize,
        builder: &mut Builder,
    ) -> Result<(), ParseError> {
        if let Builder::Text(values) = builder {
            values.append_value(text);
            return Ok(());
        }
        let column_format = self.column_format(field, index);
        let value = match builder {
            Builder::Date(_) | Builder::Timestamp { .. } => column_format.time(text),
            Builder::Untyped(_) => {
                let keeps_dates = column_format.dates == Some(Dates::AsWritten);
                return match form_of(text) {
                    Some(LexicalForm::Time(_)) if keeps_dates => {
                        builder.append(text, || Value::Text)
                    }
                    Some(form) if form.is_typed() => Err(builder.mismatch(text)),
                    _ => builder.append(text, || Value::Text),
                };
            }
            _ => (column_format
                .ambiguity
                .map_or(Ok(()), |ambiguity| ambiguity.check(text, column_format.notation)))
            .map(|()| column_format.notation.value(text)),
        };
        let value = value.map_err(|ambiguity| ambiguity.mismatch_if(self.is_sampled))?;
        builder.append(text, || value)
    }

    /// Parses a coordinate. Leading zeros and a plus sign are allowed, unlike in other numbers.
    pub(super) fn ordinate(
        &self,
        field: Field<'_>,
        text: &str,
        index: usize,
    ) -> Result<Option<f64>, ParseError> {
        let notation = self.column_format(field, index).notation;
        let read = |is_accounting| {
            let notation = Notation { is_accounting, ..notation };
            notation.as_plain(text, |text| fast_float2::parse::<f64, _>(text).ok()).flatten()
        };
        if let Some(number) = read(false).or_else(|| read(true)) {
            return Ok(Some(number));
        }
        if is_missing(text) {
            return Ok(None);
        }
        let is_number = || matches!(form_of(text), Some(LexicalForm::Number(_)));
        (angle(text, self.geometry.axis_of(index).unwrap_or_default()).map(Some))
            .map_err(|error| error.mismatch_if(self.is_sampled && is_number()))
    }
}

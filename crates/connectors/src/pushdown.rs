//! Filter pushdown: finding which parts of a scan's filters a server can test.
//!
//! Every filter is tested again above the scan. So a server may be given any condition that passes
//! at least the rows which the filter does.

use craton_formats::{ColumnType, filter_bounds};
use datafusion::arrow::datatypes::{DataType, SchemaRef, TimeUnit};
use datafusion::catalog::Session;
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::logical_expr::{BinaryExpr, Expr, Operator};

use crate::api::{Comparability, Field};
use crate::filter::{Comparison, Constant, Filter, Selection, Test};
use crate::table::Table;

/// Oracle's limit, which ArcGIS inherits.
const MAX_LIST: usize = 1000;
/// Every integer of smaller magnitude is exact as a double.
const EXACT_IN_DOUBLE: f64 = (1_u64 << 53) as f64;
/// A window grows by this share of its size and by about a metre, since a server may test it in
/// another CRS, on the sphere, or with a tolerance.
const WINDOW_MARGIN: (f64, f64) = (0.01, 1e-5);
const WORLD: [f64; 4] = [-180.0, -90.0, 180.0, 90.0];

pub struct Pushdown<'a> {
    pub table: &'a Table,
    pub schema: &'a SchemaRef,
}

impl Pushdown<'_> {
    pub fn selection(&self, filters: &[Expr], state: &dyn Session) -> Selection {
        if !self.table.pushes_filters {
            return Selection::default();
        }
        let parts = filters.iter().filter_map(|filter| self.filter(filter, false));
        // A geometry can meet two boxes and not their overlap, so only the smallest is used.
        let area = |[west, south, east, north]: &[f64; 4]| (east - west) * (north - south);
        let windows = filters.iter().filter_map(|filter| self.window(filter, state));
        Selection {
            filters: parts.flat_map(|part| flattened(part, true)).collect(),
            window: windows.min_by(|a, b| area(a).total_cmp(&area(b))),
        }
    }

    fn window(&self, filter: &Expr, state: &dyn Session) -> Option<[f64; 4]> {
        let crs = self.table.crs()?;
        let geometry = self.schema.fields().last()?;
        let schema = DFSchema::try_from(self.schema.clone()).ok()?;
        let filter = state.create_physical_expr(filter.clone(), &schema).ok()?;
        let bounds = filter_bounds(geometry.name(), &filter, self.schema)?;
        let size = (bounds.max[0] - bounds.min[0]).max(bounds.max[1] - bounds.min[1]);
        let bounds = bounds.widened(size * WINDOW_MARGIN.0 + WINDOW_MARGIN.1);
        // Six decimals move a side by far less than the margin.
        let sides @ [west, south, east, north] =
            [bounds.min[0], bounds.min[1], bounds.max[0], bounds.max[1]]
                .map(|side| (side * 1e6).round() / 1e6);
        if !crs.is_lon_lat() {
            return sides.iter().all(|side| side.is_finite()).then_some(sides);
        }
        let window =
            [west.max(WORLD[0]), south.max(WORLD[1]), east.min(WORLD[2]), north.min(WORLD[3])];
        (window != WORLD && window[0] < window[2] && window[1] < window[3]).then_some(window)
    }

    /// A condition that holds wherever `expr` is true, or if `is_negated` wherever it is false.
    fn filter(&self, expr: &Expr, is_negated: bool) -> Option<Filter> {
        let test = |operand: &Expr, test: Test| self.test(operand, test);
        let either = |plain, negated| if is_negated { negated } else { plain };
        match expr {
            Expr::Not(inner) => self.filter(inner, !is_negated),
            Expr::IsNull(operand) => test(operand, either(Test::IsNull, Test::IsNotNull)),
            Expr::IsNotNull(operand) => test(operand, either(Test::IsNotNull, Test::IsNull)),
            Expr::Column(_) => {
                test(expr, Test::Compare(Comparison::Equal, Constant::Boolean(!is_negated)))
            }
            Expr::InList(list) if (1..=MAX_LIST).contains(&list.list.len()) => {
                let constants = list.list.iter().map(constant).collect::<Option<_>>()?;
                let of_list = if list.negated == is_negated { Test::In } else { Test::NotIn };
                test(&list.expr, of_list(constants))
            }
            Expr::BinaryExpr(BinaryExpr {
                left,
                op: op @ (Operator::And | Operator::Or),
                right,
            }) => {
                let needs_all = (*op == Operator::And) != is_negated;
                match [left, right].map(|part| self.filter(part, is_negated)) {
                    [Some(left), Some(right)] => {
                        let parts = [left, right].map(|part| flattened(part, needs_all)).concat();
                        let has_any = self.table.api().capabilities().tests_alternatives;
                        if needs_all {
                            Some(Filter::All(parts))
                        } else {
                            has_any.then_some(Filter::Any(parts))
                        }
                    }
                    [left, right] if needs_all => left.or(right),
                    _ => None,
                }
            }
            Expr::BinaryExpr(BinaryExpr { left, op, right }) => {
                let op = if is_negated { op.negate()? } else { *op };
                match (constant(left), constant(right)) {
                    (None, Some(value)) => test(left, Test::Compare(comparison(op)?, value)),
                    (Some(value), None) => {
                        test(right, Test::Compare(comparison(op.swap()?)?, value))
                    }
                    _ => None,
                }
            }
            _ => None,
        }
    }

    fn test(&self, operand: &Expr, test: Test) -> Option<Filter> {
        let field = match operand {
            // Integers are cast to be compared with a fraction, and dates with a time.
            Expr::Cast(cast) => self.field(&cast.expr).filter(|field| {
                let is_exact = |constant: &Constant| {
                    matches!(constant, Constant::Double(value) if value.abs() < EXACT_IN_DOUBLE)
                };
                match cast.field.data_type() {
                    DataType::Float64 if field.time.is_none() => {
                        field.column_type == ColumnType::Integer
                            && test.constants().iter().all(is_exact)
                    }
                    DataType::Timestamp(..) => field.time.is_some(),
                    _ => false,
                }
            }),
            column => self.field(column),
        }?;
        // A sampled column of text may hold numbers and the like, which the server knows as such.
        let is_sure_to_be_text =
            |text: &str| serde_json::from_str::<serde::de::IgnoredAny>(text).is_err();
        let is_sound = match field.comparability {
            Comparability::Declared => true,
            Comparability::Sampled => {
                test.survives_collation() && test.texts().all(is_sure_to_be_text)
            }
            Comparability::None => false,
        };
        if is_sound { self.table.api().superset_filter(field, test) } else { None }
    }

    fn field(&self, column: &Expr) -> Option<&Field> {
        self.table.fields.get(self.schema.index_of(&column.try_as_col()?.name).ok()?)
    }
}

/// The parts of `filter` if it is a conjunction (or if not `of_all` a disjunction), or else itself.
fn flattened(filter: Filter, of_all: bool) -> Vec<Filter> {
    match (filter, of_all) {
        (Filter::All(parts), true) | (Filter::Any(parts), false) => parts,
        (other, _) => vec![other],
    }
}

fn comparison(op: Operator) -> Option<Comparison> {
    Some(match op {
        Operator::Eq => Comparison::Equal,
        Operator::NotEq => Comparison::Unequal,
        Operator::Lt => Comparison::Less,
        Operator::LtEq => Comparison::AtMost,
        Operator::Gt => Comparison::Greater,
        Operator::GtEq => Comparison::AtLeast,
        _ => return None,
    })
}

fn constant(expr: &Expr) -> Option<Constant> {
    Some(match expr.as_literal()? {
        ScalarValue::Boolean(value) => Constant::Boolean((*value)?),
        ScalarValue::Int64(value) => Constant::Integer((*value)?),
        ScalarValue::Float64(value) => Constant::Double(value.filter(|value| value.is_finite())?),
        time if matches!(time.data_type(), DataType::Timestamp(..) | DataType::Date32) => {
            match time.cast_to(&DataType::Timestamp(TimeUnit::Second, None)).ok()? {
                ScalarValue::TimestampSecond(seconds, _) => Constant::Time(seconds?),
                _ => return None,
            }
        }
        other => Constant::Text(other.try_as_str()??.to_owned()),
    })
}

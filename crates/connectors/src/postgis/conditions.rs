//! A scan's filters as conditions in PostgreSQL's SQL.
//!
//! Every filter is tested again above the scan, so a condition only has to pass all the rows that its
//! filter does. Comparisons are nevertheless exact, since they may stand under `NOT`.

use craton_formats::filter_bounds;
use craton_pgtypes::WireType;
use craton_types::Edges;
use datafusion::arrow::datatypes::{DataType, SchemaRef};
use datafusion::catalog::Session;
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::logical_expr::{BinaryExpr, Expr, Like, Operator};

use super::quoting::{identifier, literal};
use super::relation::{Column, Relation};

pub struct Conditions<'a> {
    pub relation: &'a Relation,
    pub schema: &'a SchemaRef,
    /// Whether the database's texts are UTF-8, so that their bytes sort as they do here.
    pub is_utf8: bool,
}

impl Conditions<'_> {
    /// The conditions that all rows which pass `filters` meet.
    pub fn of(&self, filters: &[Expr], state: &dyn Session) -> Vec<String> {
        filters
            .iter()
            .filter_map(|filter| self.exact(filter).or_else(|| self.window(filter, state)))
            .collect()
    }

    /// The test of bounding boxes that a spatial filter implies, which the table's index can answer.
    fn window(&self, filter: &Expr, state: &dyn Session) -> Option<String> {
        let postgis = &self.relation.postgis.as_ref()?.schema;
        let schema = DFSchema::try_from(self.schema.clone()).ok()?;
        let filter = state.create_physical_expr(filter.clone(), &schema).ok()?;
        self.relation.columns.iter().find_map(|column| {
            let WireType::Spatial(spatial) = &column.wire_type else { return None };
            let bounds = filter_bounds(&column.name, &filter, self.schema)?;
            let sides = [bounds.min, bounds.max].concat();
            // PostGIS rounds its boxes outwards to floats of 32 bits.
            if spatial.geometry.edges != Edges::Planar
                || !sides.iter().all(|side| (*side as f32).is_finite())
            {
                return None;
            }
            let sides: Vec<String> = sides.iter().map(|side| format!("{side:?}")).collect();
            Some(format!(
                "{} OPERATOR({postgis}.&&) {postgis}.ST_MakeEnvelope({}, {})",
                identifier(&column.name),
                sides.join(", "),
                spatial.srid.unwrap_or_default()
            ))
        })
    }

    /// A condition that is true, false and NULL wherever `expr` is.
    fn exact(&self, expr: &Expr) -> Option<String> {
        Some(match expr {
            Expr::Column(_) => {
                self.column(expr).filter(|it| it.wire_type == WireType::Bool)?.value()
            }
            Expr::Not(inner) => format!("(NOT {})", self.exact(inner)?),
            Expr::IsNull(operand) => format!("({} IS NULL)", self.column(operand)?.value()),
            Expr::IsNotNull(operand) => format!("({} IS NOT NULL)", self.column(operand)?.value()),
            Expr::BinaryExpr(BinaryExpr {
                left,
                op: op @ (Operator::And | Operator::Or),
                right,
            }) => {
                format!("({} {op} {})", self.exact(left)?, self.exact(right)?)
            }
            Expr::BinaryExpr(BinaryExpr { left, op, right }) => {
                let (operand, op, constant) = if left.as_literal().is_some() {
                    (right, op.swap()?, left)
                } else {
                    (left, *op, right)
                };
                let constant = self.constant(constant)?;
                match op {
                    Operator::Eq => self.test(operand, &format!("= {constant}"), true)?,
                    Operator::NotEq
                    | Operator::Lt
                    | Operator::LtEq
                    | Operator::Gt
                    | Operator::GtEq => self.test(operand, &format!("{op} {constant}"), false)?,
                    _ => return None,
                }
            }
            Expr::InList(list) if !list.list.is_empty() => {
                let constants =
                    list.list.iter().map(|it| self.constant(it)).collect::<Option<Vec<_>>>()?;
                negated_if(
                    list.negated,
                    self.test(&list.expr, &format!("IN ({})", constants.join(", ")), true)?,
                )
            }
            Expr::Like(Like {
                negated,
                expr,
                pattern,
                escape_char: None,
                case_insensitive: false,
            }) => {
                let text = pattern.as_literal()?.try_as_str()??;
                if text.contains('\\') {
                    return None;
                }
                negated_if(
                    *negated,
                    self.test(expr, &format!("LIKE {}", self.constant(pattern)?), false)?,
                )
            }
            _ => return None,
        })
    }

    /// The condition that `operand` passes `test`, which is an operator and its right side.
    fn test(&self, operand: &Expr, test: &str, is_equality: bool) -> Option<String> {
        if let Expr::Cast(cast) = operand {
            let column = self.column(&cast.expr)?;
            let value = column.value();
            return match (&column.wire_type, cast.field.data_type()) {
                (WireType::Int2 | WireType::Int4, DataType::Int32 | DataType::Int64) => {
                    Some(format!("({value} {test})"))
                }
                (
                    WireType::Int2 | WireType::Int4 | WireType::Int8 | WireType::Float4,
                    DataType::Float64,
                ) => Some(format!("({value}::float8 {test})")),
                _ => None,
            };
        }
        let column = self.column(operand)?;
        let value = column.value();
        if column.wire_type != WireType::Text {
            return Some(format!("({value} {test})"));
        }
        // Texts are compared by their bytes here. An index serves only the column's own collation.
        let by_bytes = format!("{value} COLLATE \"C\" {test}");
        Some(if is_equality {
            format!("({value} {test} AND {by_bytes})")
        } else {
            format!("({by_bytes})")
        })
    }

    fn column(&self, expr: &Expr) -> Option<&Column> {
        self.relation.columns.get(self.schema.index_of(&expr.try_as_col()?.name).ok()?)
    }

    fn constant(&self, expr: &Expr) -> Option<String> {
        let value = expr.as_literal().filter(|value| !value.is_null())?;
        // PostgreSQL's calendar is narrower than Arrow's, and spells other years in its own way.
        let instant = |microseconds: i64| {
            let time = chrono::DateTime::from_timestamp_micros(microseconds)?.naive_utc();
            (1..=9999).contains(&chrono::Datelike::year(&time)).then_some(time)
        };
        Some(match value {
            ScalarValue::Boolean(_)
            | ScalarValue::Int16(_)
            | ScalarValue::Int32(_)
            | ScalarValue::Int64(_) => {
                format!("({value})")
            }
            ScalarValue::Float32(Some(number)) if number.is_finite() => {
                format!("'{number:?}'::float4")
            }
            ScalarValue::Float64(Some(number)) if number.is_finite() => {
                format!("'{number:?}'::float8")
            }
            ScalarValue::Decimal128(Some(unscaled), _, scale) => {
                format!("'{unscaled}e{}'::numeric", -i16::from(*scale))
            }
            ScalarValue::Date32(Some(days)) => {
                format!(
                    "'{}'::date",
                    instant(i64::from(*days).checked_mul(86_400_000_000)?)?.date()
                )
            }
            ScalarValue::TimestampMicrosecond(Some(time), None) => {
                format!("'{}'::timestamp", instant(*time)?)
            }
            ScalarValue::TimestampMicrosecond(Some(time), Some(_)) => {
                format!("'{}+00'::timestamptz", instant(*time)?)
            }
            other => {
                let text = other.try_as_str()??;
                // ASCII sorts before all else in each encoding that a database can have.
                let is_comparable = (self.is_utf8 || text.is_ascii()) && !text.contains('\0');
                is_comparable.then(|| literal(text))?
            }
        })
    }
}

fn negated_if(is_negated: bool, condition: String) -> String {
    if is_negated { format!("(NOT {condition})") } else { condition }
}

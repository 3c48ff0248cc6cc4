//! The types of a statement's parameters, as far as its syntax and its target table show them.
//!
//! Drivers such as asyncpg encode each value in the type that the server asks for.

use std::collections::HashMap;
use std::ops::ControlFlow;

use craton::Statement;
use craton_dialect::syntax::{arguments, name_of, normalized, take, unwrapped};
use craton_dialect::walk::{Walk, visit_expressions_mut};
use datafusion::sql::sqlparser::ast::{
    self, AssignmentTarget, Expr, LimitClause, ObjectName, Query, SetExpr, VisitorMut,
};

use super::inner_mut;
use super::template::{around, position_of};
use crate::catalog::Table;
use crate::error::Result;
use crate::types::{Base, PgType};

/// The type of each parameter that is cast, is an argument of a function, counts rows, or is assigned
/// to a column of `target`. The keys are positions from 0.
pub fn parameter_types(
    statement: &mut Statement,
    target: Option<&Table>,
) -> HashMap<usize, PgType> {
    let mut finder = Finder::default();
    if let Some(inner) = inner_mut(statement.ast_mut()) {
        if let Some(target) = target {
            finder.note_assignments(inner, target);
        }
        let _ = inner.walk_mut(&mut finder);
    }
    finder.types
}

#[derive(Default)]
struct Finder {
    types: HashMap<usize, PgType>,
}

impl Finder {
    fn note(&mut self, expr: &Expr, pg_type: impl FnOnce() -> Option<PgType>) {
        if let Some(position) = position_of(unwrapped(expr))
            && let Some(pg_type) = pg_type()
        {
            self.types.entry(position).or_insert(pg_type);
        }
    }

    fn note_assignments(&mut self, statement: &ast::Statement, target: &Table) {
        let type_of = |name: &ObjectName| {
            let (_, field) = target.fields.find(&normalized(name.0.last()?.as_ident()?))?;
            Some(PgType::of(field))
        };
        match statement {
            ast::Statement::Insert(ast::Insert { columns, source: Some(source), .. }) => {
                let SetExpr::Values(values) = &*source.body else { return };
                for (position, value) in
                    values.rows.iter().flat_map(|row| row.content.iter().enumerate())
                {
                    self.note(value, || match columns.get(position) {
                        Some(name) => type_of(name),
                        None => target.fields.get(position).map(|field| PgType::of(field)),
                    });
                }
            }
            ast::Statement::Update(update) => {
                for assignment in &update.assignments {
                    if let AssignmentTarget::ColumnName(name) = &assignment.target {
                        self.note(&assignment.value, || type_of(name));
                    }
                }
            }
            _ => {}
        }
    }
}

impl VisitorMut for Finder {
    type Break = ();

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<()> {
        if let Some(LimitClause::LimitOffset { limit, offset, .. }) = &query.limit_clause {
            for count in limit.iter().chain(offset.iter().map(|offset| &offset.value)) {
                self.note(count, || Some(Base::Int8.into()));
            }
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<()> {
        match expr {
            Expr::Cast { expr: value, data_type, .. } => {
                self.note(value, || {
                    PgType::named(&data_type.to_string()).or(Some(Base::Text.into()))
                });
            }
            Expr::Function(function) => {
                let name = name_of(function);
                let arguments = arguments(function);
                for (position, argument) in arguments.iter().enumerate() {
                    let type_name = || {
                        craton_functions::signatures::parameter_type(
                            &name,
                            position,
                            arguments.len(),
                        )
                    };
                    self.note(argument, || PgType::listed_as(type_name()?));
                }
            }
            _ => {}
        }
        ControlFlow::Continue(())
    }
}

/// Makes `x = ANY($1)` into `x = $1`, for which the engine infers the type of the array's members.
/// It gives the positions of those parameters.
pub fn with_scalar_lists(statement: &mut Statement) -> Vec<usize> {
    let mut lists = Vec::new();
    let Some(inner) = inner_mut(statement.ast_mut()) else { return lists };
    let _ = visit_expressions_mut(inner, |expr| {
        if let Expr::AnyOp { left, compare_op, right, .. } | Expr::AllOp { left, compare_op, right } =
            expr
            && let Some(position) = position_of(unwrapped(right))
        {
            lists.push(position);
            *expr = Expr::BinaryOp {
                left: Box::new(take(left)),
                op: compare_op.clone(),
                right: Box::new(take(right)),
            };
        }
        ControlFlow::<()>::Continue(())
    });
    lists
}

/// A cast of `value` to a type.
pub fn cast_parameter(value: Expr, pg_type: PgType) -> Result<Expr> {
    around(&format!("CAST($1 AS {})", crate::types::modifiers::format_type(pg_type, -1)), value)
}

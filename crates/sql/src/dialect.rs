//! Handing each expression and type name to [`craton_dialect`].

use std::ops::ControlFlow;
use std::sync::Arc;

use craton_dialect::DialectPlanner;
use craton_dialect::walk::Walk;
use datafusion::arrow::datatypes::{Field, FieldRef};
use datafusion::common::Result;
use datafusion::error::DataFusionError;
use datafusion::execution::{FunctionRegistry, SessionState};
use datafusion::logical_expr::planner::TypePlanner;
use datafusion::sql::sqlparser::ast::{
    DataType, Expr, Function, Query, SetExpr, Statement, TableFactor, VisitorMut, WindowFrame,
    WindowType,
};

use crate::types::plan_geometry_type;
use crate::visiting::{Step, to_result, to_step};

/// Plans the names of types: geometry's, and those that DataFusion reads otherwise than PostgreSQL.
#[derive(Debug)]
pub struct SqlTypePlanner;

impl TypePlanner for SqlTypePlanner {
    fn plan_type_field(&self, sql_type: &DataType) -> Result<Option<FieldRef>> {
        if let Some(geometry) = plan_geometry_type(sql_type)? {
            return Ok(Some(geometry));
        }
        let data_type = craton_dialect::plan_type(sql_type)?;
        Ok(data_type.map(|data_type| Arc::new(Field::new("", data_type, true))))
    }
}

/// Readies the state of one statement for what [`mark_expressions`] leaves in it.
pub fn with_dialect(mut state: SessionState) -> Result<SessionState> {
    let planner = DialectPlanner::new(Arc::clone(state.config_options()));
    state.register_expr_planner(Arc::new(planner))?;
    Ok(state)
}

/// Rewrites the syntax that DataFusion would refuse or read otherwise than PostgreSQL.
pub fn rewrite_expressions(statement: &mut Statement) -> Result<()> {
    walk(statement, &mut craton_dialect::rewrite_syntax)
}

/// Has each expression given PostgreSQL's meaning as it is planned. This is the last rewrite.
pub fn mark_expressions(statement: &mut Statement) {
    let _ = walk(statement, &mut mark_one);
}

/// Does as [`rewrite_expressions`] for one expression and its operands.
pub(crate) fn rewrite(expr: &mut Expr) -> Result<()> {
    to_result(expr.walk_mut(&mut Traversal {
        visit: &mut craton_dialect::rewrite_syntax,
        frames: Vec::new(),
    }))
}

/// Does as [`mark_expressions`] for one expression and its operands.
pub(crate) fn mark(expr: &mut Expr) {
    let _ = expr.walk_mut(&mut Traversal { visit: &mut mark_one, frames: Vec::new() });
}

fn mark_one(expr: &mut Expr) -> Result<()> {
    craton_dialect::mark_for_planning(expr);
    Ok(())
}

/// Visits the expressions that DataFusion will plan, from the inside out.
fn walk(statement: &mut Statement, visit: &mut dyn FnMut(&mut Expr) -> Result<()>) -> Result<()> {
    // DataFusion reads the value of a setting from its syntax.
    if matches!(statement, Statement::Set(_)) {
        return Ok(());
    }
    to_result(statement.walk_mut(&mut Traversal { visit, frames: Vec::new() }))
}

struct Traversal<'a> {
    visit: &'a mut dyn FnMut(&mut Expr) -> Result<()>,
    /// The frames of the enclosing window calls. They are set aside, because DataFusion reads their
    /// bounds from their syntax.
    frames: Vec<Option<WindowFrame>>,
}

fn frame_of(expr: &mut Expr) -> Option<&mut Option<WindowFrame>> {
    match expr {
        Expr::Function(Function { over: Some(WindowType::WindowSpec(window)), .. }) => {
            Some(&mut window.window_frame)
        }
        _ => None,
    }
}

impl VisitorMut for Traversal<'_> {
    type Break = DataFusionError;

    fn pre_visit_statement(&mut self, statement: &mut Statement) -> Step {
        if let Statement::CreateTable(table) = statement
            && let Some(rows) = &mut table.query
        {
            craton_dialect::declare_numerics(&mut rows.body);
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_query(&mut self, query: &mut Query) -> Step {
        let recursive = query.with.iter_mut().filter(|with| with.recursive);
        for table in recursive.flat_map(|with| &mut with.cte_tables) {
            if let SetExpr::SetOperation { left, .. } = table.query.body.as_mut() {
                craton_dialect::declare_numerics(left);
            }
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, table: &mut TableFactor) -> Step {
        craton_dialect::rewrite_table(table);
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> Step {
        self.frames.extend(frame_of(expr).map(Option::take));
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> Step {
        if let Some(frame) = frame_of(expr) {
            *frame = self.frames.pop().flatten();
        }
        to_step((self.visit)(expr))
    }
}

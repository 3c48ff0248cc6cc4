//! The values of a `PIVOT` that lists none. They are its columns, so they are read before it is planned.

use std::ops::ControlFlow;

use craton_dialect::syntax::{cast, text};
use craton_dialect::walk::Walk;
use datafusion::sql::sqlparser::ast::{
    DataType, Distinct, Expr, ExprWithAlias, PivotValueSource, Query, SetExpr, Statement,
    TableFactor, VisitorMut, With,
};

use crate::syntax::{self, named, unjoined};

/// The most values that a pivot may make columns of.
pub const MAX_PIVOT_COLUMNS: usize = 1_000;

/// The query of the distinct values, as text, of the innermost pivot that lists none.
pub fn pivot_values_query(statement: &mut Statement) -> Option<Statement> {
    let mut found = None;
    with_unlisted_pivot(statement, |table, column, _, enclosing| {
        let is_known = Expr::IsNotNull(Box::new(column.clone()));
        let value = named(cast(column.clone(), DataType::Text), "value");
        let mut rows = syntax::select(vec![value], vec![unjoined(table.clone())], Some(is_known));
        if let SetExpr::Select(select) = &mut rows {
            select.distinct = Some(Distinct::Distinct);
        }
        let within = |inner: Query, with: &With| Query {
            with: Some(with.clone()),
            ..syntax::query(SetExpr::Query(Box::new(inner)))
        };
        found = Some(enclosing.iter().rev().fold(syntax::query(rows), within));
    });
    found.map(|query| Statement::Query(Box::new(query)))
}

/// Lists `values` in the pivot that [`pivot_values_query`] found.
pub fn list_pivot_values(statement: &mut Statement, values: &[String]) {
    with_unlisted_pivot(statement, |_, column, source, _| {
        *column = cast(column.clone(), DataType::Text);
        let listed = values.iter().map(|value| ExprWithAlias { expr: text(value), alias: None });
        *source = PivotValueSource::List(listed.collect());
    });
}

fn with_unlisted_pivot(
    statement: &mut Statement,
    act: impl FnMut(&TableFactor, &mut Expr, &mut PivotValueSource, &[With]),
) {
    // Most statements have no pivot, and are spared the copies of their common tables.
    struct HasPivot;
    impl VisitorMut for HasPivot {
        type Break = ();

        fn pre_visit_table_factor(&mut self, factor: &mut TableFactor) -> ControlFlow<()> {
            if matches!(factor, TableFactor::Pivot { .. }) {
                ControlFlow::Break(())
            } else {
                ControlFlow::Continue(())
            }
        }
    }
    if statement.walk_mut(&mut HasPivot).is_continue() {
        return;
    }
    let _ = statement.walk_mut(&mut Finder { act, enclosing: Vec::new(), finished: Vec::new() });
}

struct Finder<F> {
    act: F,
    /// The common tables of each query around the current one that has any.
    enclosing: Vec<With>,
    /// For each query around the current one, how many of its common tables have been passed, if it has any.
    finished: Vec<Option<usize>>,
}

impl<F: FnMut(&TableFactor, &mut Expr, &mut PivotValueSource, &[With])> VisitorMut for Finder<F> {
    type Break = ();

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<()> {
        self.finished.push(query.with.as_ref().map(|_| 0));
        self.enclosing.extend(query.with.clone());
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, query: &mut Query) -> ControlFlow<()> {
        self.finished.pop();
        if query.with.is_some() {
            self.enclosing.pop();
        }
        // The common tables are the first queries inside theirs.
        if let Some(Some(finished)) = self.finished.last_mut() {
            *finished += 1;
        }
        ControlFlow::Continue(())
    }

    fn post_visit_table_factor(&mut self, factor: &mut TableFactor) -> ControlFlow<()> {
        let TableFactor::Pivot { table, value_column, value_source, .. } = factor else {
            return ControlFlow::Continue(());
        };
        let ([column], PivotValueSource::Any(_)) = (&mut value_column[..], &*value_source) else {
            return ControlFlow::Continue(());
        };
        // A pivot sees only the common tables before it.
        for (with, finished) in self.enclosing.iter_mut().zip(self.finished.iter().flatten()) {
            with.cte_tables.truncate(*finished);
        }
        self.enclosing.retain(|with| !with.cte_tables.is_empty());
        (self.act)(table, column, value_source, &self.enclosing);
        ControlFlow::Break(())
    }
}

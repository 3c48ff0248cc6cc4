//! Finding what a statement's conditions ask of one table's rows, before its columns are known.
//!
//! A table of files can then leave some partitions unopened. The condition that is found may let
//! through more rows than the statement does, but never fewer.

use std::collections::{HashMap, HashSet};
use std::ops::ControlFlow;

use craton_dialect::syntax::{name_of, normalized, unwrapped};
use craton_dialect::walk::{Walk, visit_expressions, visit_expressions_mut};
use datafusion::sql::sqlparser::ast::{
    BinaryOperator, Expr, GroupByExpr, Ident, JoinConstraint, JoinOperator, Query, Select,
    SelectItem, SetExpr, Statement, TableAlias, TableFactor, TableWithJoins, Visitor,
};

use crate::syntax::{self, quoted};

/// The table that the query of [`rows_that_may_pass`] reads.
pub const KNOWN_COLUMNS: &str = "known columns";
/// Its further column, which that query gives.
pub const KNOWN_ROW: &str = "row of known columns";

/// What a statement asks of the rows of one table that it names.
#[derive(Clone, Copy)]
pub struct TableUse<'a> {
    /// The statement, in which calls have been replaced by placeholders.
    pub statement: &'a Statement,
    /// The table's name or its placeholder's key.
    pub table: &'a str,
    /// If the statement defines a view, the use of that view.
    pub outer: Option<&'a TableUse<'a>>,
}

impl TableUse<'_> {
    /// A condition on `columns` alone, which every row that the statement needs of the table meets.
    fn condition(&self, columns: &[&str]) -> Option<Expr> {
        let mut finder = Finder::new(columns);
        let whole = match self.statement {
            Statement::CreateView(view) if view.columns.is_empty() => passing_select(&view.query),
            _ => None,
        };
        if let (Some(select), Some(outer)) = (whole, self.outer) {
            finder
                .inherited
                .insert(select, Demand { own: outer.condition(columns), through: None });
        }
        let _ = self.statement.walk(&mut finder);
        finder.condition(self.table, &mut HashSet::new())
    }
}

/// A query of the rows in [`KNOWN_COLUMNS`] that the statement may need, where that table has some
/// `columns` of the one that is used. It is `None` if no condition is about those alone.
pub fn rows_that_may_pass(table_use: &TableUse<'_>, columns: &[&str]) -> Option<Statement> {
    let row = SelectItem::UnnamedExpr(Expr::Identifier(quoted(KNOWN_ROW)));
    let mut body =
        syntax::select_from(vec![row], syntax::table(vec![quoted(KNOWN_COLUMNS)].into()));
    if let SetExpr::Select(select) = &mut body {
        select.selection = Some(table_use.condition(columns)?);
    }
    Some(Statement::Query(Box::new(syntax::query(body))))
}

/// What one mention of a table asks of its rows.
#[derive(Clone, Default)]
struct Demand {
    own: Option<Expr>,
    /// The common table that passes these rows on unchanged, so that its demands apply too.
    through: Option<String>,
}

struct Finder<'a> {
    columns: &'a [&'a str],
    /// For each name, how many times it is mentioned and the demands that were found.
    mentions: HashMap<String, (usize, Vec<Demand>)>,
    /// The demands on the selects that the walk has yet to reach.
    inherited: HashMap<*const Select, Demand>,
    /// `ST_KNN` ranks rows that a condition beside it then removes.
    ranks_rows: bool,
}

impl<'a> Finder<'a> {
    fn new(columns: &'a [&'a str]) -> Self {
        Self { columns, mentions: HashMap::new(), inherited: HashMap::new(), ranks_rows: false }
    }

    /// The rows that any mention of `table` needs.
    fn condition(&self, table: &str, seen: &mut HashSet<String>) -> Option<Expr> {
        let (count, demands) = self.mentions.get(table)?;
        if self.ranks_rows || *count != demands.len() || !seen.insert(table.to_owned()) {
            return None;
        }
        let each = demands.iter().map(|Demand { own, through }| {
            both(own.clone(), through.as_ref().and_then(|name| self.condition(name, seen)))
        });
        each.collect::<Option<Vec<_>>>()?
            .into_iter()
            .reduce(|a, b| joined(a, BinaryOperator::Or, b))
    }

    fn demand(
        &mut self,
        factor: &TableFactor,
        conditions: &[&Expr],
        outer: Demand,
        is_alone: bool,
    ) {
        let (TableFactor::Table { alias, sample: None, .. }
        | TableFactor::Derived { alias, sample: None, .. }) = factor
        else {
            return;
        };
        let qualifier = match alias {
            Some(TableAlias { name, columns, .. }) if columns.is_empty() => Some(normalized(name)),
            Some(_) => return,
            None => table_name(factor),
        };
        let scope = Scope { columns: self.columns, qualifier, is_alone };
        let own =
            conditions.iter().map(|condition| scope.implied_by(condition)).fold(outer.own, both);
        let demand = Demand { own, through: outer.through };
        if let Some(name) = table_name(factor) {
            self.mentions.entry(name).or_default().1.push(demand);
        } else if let TableFactor::Derived { subquery, .. } = factor
            && let Some(select) = passing_select(subquery)
        {
            self.inherited.insert(select, demand);
        }
    }
}

impl Visitor for Finder<'_> {
    type Break = ();

    fn pre_visit_query(&mut self, query: &Query) -> ControlFlow<()> {
        for table in query.with.iter().flat_map(|with| &with.cte_tables) {
            if let Some(select) =
                passing_select(&table.query).filter(|_| table.alias.columns.is_empty())
            {
                let through = Some(normalized(&table.alias.name));
                self.inherited.insert(select, Demand { own: None, through });
            }
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_select(&mut self, select: &Select) -> ControlFlow<()> {
        let outer = self.inherited.remove(&std::ptr::from_ref(select)).unwrap_or_default();
        let is_alone = matches!(&select.from[..], [only] if only.joins.is_empty());
        for TableWithJoins { relation, joins } in &select.from {
            let kinds = joins.iter().map(|join| inner_or_left(&join.join_operator));
            let Some(kinds) = kinds.collect::<Option<Vec<_>>>() else { continue };
            let filter: Vec<&Expr> = select.selection.iter().collect();
            self.demand(relation, &filter, outer.clone(), is_alone);
            for (join, (is_inner, on)) in joins.iter().zip(kinds) {
                // Without its matches, a left join would give a row of NULLs, which `WHERE` may want.
                let filter = select.selection.iter().filter(|_| is_inner);
                self.demand(
                    &join.relation,
                    &filter.chain(on).collect::<Vec<_>>(),
                    Demand::default(),
                    false,
                );
            }
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, factor: &TableFactor) -> ControlFlow<()> {
        if let Some(name) = table_name(factor) {
            self.mentions.entry(name).or_default().0 += 1;
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &Expr) -> ControlFlow<()> {
        self.ranks_rows |= matches!(expr, Expr::Function(call) if name_of(call).contains("knn"));
        ControlFlow::Continue(())
    }
}

/// The last part of a table's name. Tables of one name in two schemas count as one, which is safe.
fn table_name(factor: &TableFactor) -> Option<String> {
    let TableFactor::Table { name, .. } = factor else { return None };
    name.0.last()?.as_ident().map(normalized)
}

/// For an inner or a left join, whether it is inner, and its condition.
fn inner_or_left(operator: &JoinOperator) -> Option<(bool, Option<&Expr>)> {
    let (is_inner, constraint) = match operator {
        JoinOperator::Join(on) | JoinOperator::Inner(on) | JoinOperator::CrossJoin(on) => {
            (true, on)
        }
        JoinOperator::Left(on) | JoinOperator::LeftOuter(on) => (false, on),
        _ => return None,
    };
    Some((is_inner, if let JoinConstraint::On(on) = constraint { Some(on) } else { None }))
}

/// The select of a query that is no more than `SELECT * FROM table WHERE ...`.
fn passing_select(query: &Query) -> Option<*const Select> {
    let SetExpr::Select(select) = &*query.body else { return None };
    let is_star = select.projection.is_empty()
        || matches!(&select.projection[..], [only] if *only == syntax::star());
    let is_ungrouped =
        matches!(&select.group_by, GroupByExpr::Expressions(keys, _) if keys.is_empty());
    let passes = syntax::is_bare(query)
        && is_star
        && is_ungrouped
        && matches!(&select.from[..], [only] if only.joins.is_empty())
        && select.distinct.is_none()
        && select.top.is_none()
        && select.exclude.is_none()
        && select.having.is_none()
        && select.qualify.is_none();
    passes.then_some(std::ptr::from_ref(&**select))
}

fn joined(left: Expr, op: BinaryOperator, right: Expr) -> Expr {
    let [left, right] = [left, right].map(|side| Box::new(Expr::Nested(Box::new(side))));
    Expr::BinaryOp { left, op, right }
}

fn both(left: Option<Expr>, right: Option<Expr>) -> Option<Expr> {
    match (left, right) {
        (Some(left), Some(right)) => Some(joined(left, BinaryOperator::And, right)),
        (left, right) => left.or(right),
    }
}

/// The known columns of one table, as the conditions of its select name them.
struct Scope<'a> {
    columns: &'a [&'a str],
    qualifier: Option<String>,
    /// Whether its select has no other table, which could have a name in a closer letter case.
    is_alone: bool,
}

impl Scope<'_> {
    /// The part of `condition` that is about the known columns alone.
    fn implied_by(&self, condition: &Expr) -> Option<Expr> {
        match unwrapped(condition) {
            whole @ Expr::BinaryOp { op: BinaryOperator::And, .. } => {
                terms(whole, &BinaryOperator::And)
                    .into_iter()
                    .map(|term| self.implied_by(term))
                    .fold(None, both)
            }
            whole @ Expr::BinaryOp { op: BinaryOperator::Or, .. } => {
                let each =
                    terms(whole, &BinaryOperator::Or).into_iter().map(|term| self.implied_by(term));
                each.collect::<Option<Vec<_>>>()?
                    .into_iter()
                    .reduce(|a, b| joined(a, BinaryOperator::Or, b))
            }
            term => self.unqualified(term),
        }
    }

    /// `term` with bare names, if it reads some known column and nothing else.
    fn unqualified(&self, term: &Expr) -> Option<Expr> {
        let mut reads_column = false;
        let reads_other = visit_expressions(term, |expr| match expr {
            Expr::Identifier(_) | Expr::CompoundIdentifier(_) if self.column(expr).is_some() => {
                reads_column = true;
                ControlFlow::Continue(())
            }
            Expr::Identifier(_) | Expr::CompoundIdentifier(_) | Expr::Lambda(_) => {
                ControlFlow::Break(())
            }
            _ => ControlFlow::Continue(()),
        });
        if !reads_column || reads_other.is_break() || term.walk(&mut AnyQuery).is_break() {
            return None;
        }
        let mut term = term.clone();
        let _ = visit_expressions_mut(&mut term, |expr| {
            if let Some(column) = self.column(expr) {
                *expr = Expr::Identifier(column);
            }
            ControlFlow::<()>::Continue(())
        });
        Some(term)
    }

    fn column(&self, expr: &Expr) -> Option<Ident> {
        let name = match expr {
            Expr::Identifier(name) => name,
            Expr::CompoundIdentifier(parts) => match &parts[..] {
                [table, name] if Some(normalized(table)) == self.qualifier => name,
                _ => return None,
            },
            _ => return None,
        };
        let is_named = |column: &&str| {
            *column == normalized(name)
                || (self.is_alone && column.eq_ignore_ascii_case(&name.value))
        };
        self.columns.iter().any(is_named).then(|| name.clone())
    }
}

/// The operands of a chain of one operator, found without recursion since the chain may be long.
fn terms<'a>(chain: &'a Expr, operator: &BinaryOperator) -> Vec<&'a Expr> {
    let mut terms = Vec::new();
    let mut pending = vec![chain];
    while let Some(expr) = pending.pop() {
        match unwrapped(expr) {
            Expr::BinaryOp { left, op, right } if op == operator => {
                pending.extend([&**right, &**left])
            }
            term => terms.push(term),
        }
    }
    terms
}

/// Breaks at the first subquery.
struct AnyQuery;

impl Visitor for AnyQuery {
    type Break = ();

    fn pre_visit_query(&mut self, _: &Query) -> ControlFlow<()> {
        ControlFlow::Break(())
    }
}

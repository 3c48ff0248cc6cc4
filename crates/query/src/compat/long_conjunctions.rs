//! Keeping a filter of very many conditions shallow.
//!
//! DataFusion's rules split a filter at each `AND` and join the pieces in one long chain, on which
//! they take quadratic time. They do not split `(a AND b) IS TRUE`. No upstream issue is known.

use std::collections::{BTreeSet, HashMap};

use craton_dialect::balanced::balanced;
use craton_functions::condition::as_nearest;
use datafusion::common::Result;
use datafusion::common::tree_node::Transformed;
use datafusion::logical_expr::utils::{split_conjunction, split_conjunction_owned};
use datafusion::logical_expr::{Expr, LogicalPlan};

use crate::plans::contains;

/// How many conditions on the same columns stay apart, so that they can prune scans and drive joins.
const KEPT_APART: usize = 32;

/// Gathers the further conditions on the same columns into one, which is pushed down as they would be.
pub(super) fn gather(plan: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    let LogicalPlan::Filter(mut filter) = plan else { return Ok(Transformed::no(plan)) };
    if split_conjunction(&filter.predicate).len() <= 2 * KEPT_APART {
        return Ok(Transformed::no(LogicalPlan::Filter(filter)));
    }
    let mut apart = Vec::new();
    let mut groups: Vec<(usize, Vec<Expr>)> = Vec::new();
    let mut group_of_columns = HashMap::new();
    for term in split_conjunction_owned(std::mem::take(&mut filter.predicate)) {
        let columns: BTreeSet<_> = term.column_refs().into_iter().cloned().collect();
        let index = *group_of_columns.entry(columns).or_insert(groups.len());
        groups.resize(groups.len().max(index + 1), (0, Vec::new()));
        let (seen, gathered) = &mut groups[index];
        *seen += 1;
        if *seen <= KEPT_APART || term.is_volatile() || contains(&term, is_for_a_rule) {
            apart.push(term);
        } else {
            gathered.push(term);
        }
    }
    let gathered = groups.into_iter().filter_map(|(_, terms)| balanced(terms, &Expr::and));
    apart.extend(gathered.map(Expr::is_true));
    filter.predicate = balanced(apart, &Expr::and).unwrap_or_default();
    Ok(Transformed::yes(LogicalPlan::Filter(filter)))
}

/// Whether a later rule must find `expr` among the filter's own conditions.
fn is_for_a_rule(expr: &Expr) -> bool {
    matches!(expr, Expr::Exists(_) | Expr::InSubquery(_) | Expr::ScalarSubquery(_))
        || as_nearest(expr).is_some()
}

//! The limits on a logical plan, which views, common tables and the steps of a frame can pass
//! although each statement is small.

use datafusion::common::tree_node::{TreeNodeRecursion, TreeNodeVisitor};
use datafusion::common::{Result, plan_err};
use datafusion::logical_expr::LogicalPlan;

/// Planning, running and dropping a plan all recurse once for each level.
const MAX_DEPTH: usize = 2_000;
/// A table that is read twice is planned twice, so a chain of such tables doubles at each link.
const MAX_OPERATORS: usize = 100_000;

/// Fails if `plan` is too deep or too large. It stops counting at the limits.
pub fn check_plan_size(plan: &LogicalPlan) -> Result<()> {
    plan.visit_with_subqueries(&mut Size::default()).map(drop)
}

#[derive(Default)]
struct Size {
    depth: usize,
    operators: usize,
}

impl<'a> TreeNodeVisitor<'a> for Size {
    type Node = LogicalPlan;

    fn f_down(&mut self, _: &'a LogicalPlan) -> Result<TreeNodeRecursion> {
        const HELP: &str = "help: store a part of it first, with CREATE TABLE name AS ...";
        self.depth += 1;
        self.operators += 1;
        if self.depth > MAX_DEPTH {
            return plan_err!(
                "the query, with all that it reads, is over {MAX_DEPTH} steps deep\n{HELP}"
            );
        }
        if self.operators > MAX_OPERATORS {
            return plan_err!(
                "the query, with all that it reads, has over {MAX_OPERATORS} steps\n{HELP}"
            );
        }
        Ok(TreeNodeRecursion::Continue)
    }

    fn f_up(&mut self, _: &'a LogicalPlan) -> Result<TreeNodeRecursion> {
        self.depth -= 1;
        Ok(TreeNodeRecursion::Continue)
    }
}

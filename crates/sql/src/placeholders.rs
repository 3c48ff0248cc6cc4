//! Placeholders for the tables that are planned before their statement: calls of table functions, and views.
//!
//! A placeholder is a key in single quotes. No other table has such a name once quoted paths have
//! been taken out of the statement.

use std::collections::HashMap;

use datafusion::common::Result;
use datafusion::logical_expr::LogicalPlan;
use datafusion::logical_expr::planner::{
    PlannedRelation, RelationPlanner, RelationPlannerContext, RelationPlanning,
};
use datafusion::sql::sqlparser::ast::{Ident, ObjectName, TableFactor};

use crate::syntax::only_ident;

pub(crate) fn placeholder(key: &str) -> ObjectName {
    ObjectName::from(vec![Ident::with_quote('\'', key)])
}

/// The plans that placeholders stand for, by their keys.
#[derive(Debug, Default)]
pub struct PlannedRelations(pub HashMap<String, LogicalPlan>);

impl PlannedRelations {
    pub(crate) fn get(&self, name: &ObjectName) -> Option<&LogicalPlan> {
        self.0.get(&only_ident(name).filter(|ident| ident.quote_style == Some('\''))?.value)
    }
}

impl RelationPlanner for PlannedRelations {
    fn plan_relation(
        &self,
        relation: TableFactor,
        _: &mut dyn RelationPlannerContext,
    ) -> Result<RelationPlanning> {
        if let TableFactor::Table { name, alias, .. } = &relation
            && let Some(plan) = self.get(name)
        {
            return Ok(RelationPlanning::Planned(Box::new(PlannedRelation::new(
                plan.clone(),
                alias.clone(),
            ))));
        }
        Ok(RelationPlanning::Original(Box::new(relation)))
    }
}

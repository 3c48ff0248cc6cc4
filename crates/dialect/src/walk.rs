//! One walk over the syntax tree, which every visitor shares.
//!
//! sqlparser's own walk is generic over the visitor, so each visitor and each closure would compile
//! another copy of it: half a megabyte of code, and several seconds. Here it is compiled once for
//! reading and once for rewriting, and reaches the visitor through a trait object. `clippy.toml`
//! refuses sqlparser's entry points everywhere else.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    self, Expr, ObjectName, Query, Select, Statement, TableFactor, ValueWithSpan, Visitor,
    VisitorMut,
};

/// A piece of syntax that a visitor can walk.
///
/// To start a walk from another kind of node, add its type to the `walkable!` list in this file.
pub trait Walk {
    /// Walks with a visitor whose type is erased. Callers use [`Walk::walk`].
    fn walk_dyn(&self, visitor: &mut dyn Visitor<Break = ()>) -> ControlFlow<()>;

    /// Walks with a visitor whose type is erased. Callers use [`Walk::walk_mut`].
    fn walk_dyn_mut(&mut self, visitor: &mut dyn VisitorMut<Break = ()>) -> ControlFlow<()>;

    /// Shows `visitor` this node and all within it, until it breaks.
    fn walk<V: Visitor>(&self, visitor: &mut V) -> ControlFlow<V::Break> {
        let mut erased = Erased { visitor, outcome: ControlFlow::Continue(()) };
        let _ = self.walk_dyn(&mut erased);
        erased.outcome
    }

    /// Lets `visitor` rewrite this node and all within it, until it breaks.
    fn walk_mut<V: VisitorMut>(&mut self, visitor: &mut V) -> ControlFlow<V::Break> {
        let mut erased = Erased { visitor, outcome: ControlFlow::Continue(()) };
        let _ = self.walk_dyn_mut(&mut erased);
        erased.outcome
    }
}

/// Calls `visit` on each expression, before those within it.
pub fn visit_expressions<B>(
    syntax: &impl Walk,
    visit: impl FnMut(&Expr) -> ControlFlow<B>,
) -> ControlFlow<B> {
    syntax.walk(&mut EachExpr(visit))
}

/// Lets `visit` rewrite each expression, after those within it.
pub fn visit_expressions_mut<B>(
    syntax: &mut impl Walk,
    visit: impl FnMut(&mut Expr) -> ControlFlow<B>,
) -> ControlFlow<B> {
    syntax.walk_mut(&mut EachExpr(visit))
}

/// Calls `visit` on the name of each table.
pub fn visit_relations<B>(
    syntax: &impl Walk,
    visit: impl FnMut(&ObjectName) -> ControlFlow<B>,
) -> ControlFlow<B> {
    syntax.walk(&mut EachRelation(visit))
}

struct EachExpr<F>(F);

impl<B, F: FnMut(&Expr) -> ControlFlow<B>> Visitor for EachExpr<F> {
    type Break = B;

    fn pre_visit_expr(&mut self, expr: &Expr) -> ControlFlow<B> {
        self.0(expr)
    }
}

impl<B, F: FnMut(&mut Expr) -> ControlFlow<B>> VisitorMut for EachExpr<F> {
    type Break = B;

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<B> {
        self.0(expr)
    }
}

struct EachRelation<F>(F);

impl<B, F: FnMut(&ObjectName) -> ControlFlow<B>> Visitor for EachRelation<F> {
    type Break = B;

    fn pre_visit_relation(&mut self, name: &ObjectName) -> ControlFlow<B> {
        self.0(name)
    }
}

/// A visitor that breaks with `()`, and keeps the value that the real visitor broke with.
struct Erased<'a, V, B> {
    visitor: &'a mut V,
    outcome: ControlFlow<B>,
}

/// A trait object as a sized type, which is what sqlparser's walk takes.
struct Dynamic<'a, V: ?Sized>(&'a mut V);

/// Implements a visitor trait for both adapters, by forwarding each of its hooks.
macro_rules! forward {
    ($visitor:ident, $($hook:ident: $node:ty),* $(,)?) => {
        #[deny(clippy::missing_trait_methods)]
        impl<V: $visitor> $visitor for Erased<'_, V, V::Break> {
            type Break = ();

            $(fn $hook(&mut self, node: $node) -> ControlFlow<()> {
                self.visitor.$hook(node).map_break(|value| self.outcome = ControlFlow::Break(value))
            })*
        }

        impl<V: $visitor + ?Sized> $visitor for Dynamic<'_, V> {
            type Break = V::Break;

            $(fn $hook(&mut self, node: $node) -> ControlFlow<V::Break> {
                self.0.$hook(node)
            })*
        }
    };
}

macro_rules! hooks {
    ($($pre:ident, $post:ident: $node:ty;)*) => {
        forward!(Visitor, $($pre: &$node, $post: &$node,)*);
        forward!(VisitorMut, $($pre: &mut $node, $post: &mut $node,)*);
    };
}

hooks! {
    pre_visit_expr, post_visit_expr: Expr;
    pre_visit_query, post_visit_query: Query;
    pre_visit_relation, post_visit_relation: ObjectName;
    pre_visit_select, post_visit_select: Select;
    pre_visit_statement, post_visit_statement: Statement;
    pre_visit_table_factor, post_visit_table_factor: TableFactor;
    pre_visit_value, post_visit_value: ValueWithSpan;
}

/// Implements [`Walk`] type by type. A generic implementation would be compiled again in each crate.
macro_rules! walkable {
    ($($node:ident),* $(,)?) => {$(
        #[expect(clippy::disallowed_methods, reason = "this is the one walk")]
        impl Walk for ast::$node {
            #[inline(never)]
            fn walk_dyn(&self, visitor: &mut dyn Visitor<Break = ()>) -> ControlFlow<()> {
                ast::Visit::visit(self, &mut Dynamic(visitor))
            }

            #[inline(never)]
            fn walk_dyn_mut(&mut self, visitor: &mut dyn VisitorMut<Break = ()>) -> ControlFlow<()> {
                ast::VisitMut::visit(self, &mut Dynamic(visitor))
            }
        }
    )*};
}

walkable!(
    CreateTable,
    Expr,
    ExprWithAlias,
    Function,
    FunctionArg,
    GroupByExpr,
    JoinOperator,
    LimitClause,
    OrderBy,
    OrderByExpr,
    PipeOperator,
    Query,
    Select,
    SelectItem,
    SetExpr,
    Statement,
    TableFactor,
    TableWithJoins,
    Values,
);

impl<T: Walk> Walk for Box<T> {
    fn walk_dyn(&self, visitor: &mut dyn Visitor<Break = ()>) -> ControlFlow<()> {
        T::walk_dyn(self, visitor)
    }

    fn walk_dyn_mut(&mut self, visitor: &mut dyn VisitorMut<Break = ()>) -> ControlFlow<()> {
        T::walk_dyn_mut(self, visitor)
    }
}

impl<T: Walk> Walk for Option<T> {
    fn walk_dyn(&self, visitor: &mut dyn Visitor<Break = ()>) -> ControlFlow<()> {
        self.iter().try_for_each(|node| node.walk_dyn(visitor))
    }

    fn walk_dyn_mut(&mut self, visitor: &mut dyn VisitorMut<Break = ()>) -> ControlFlow<()> {
        self.iter_mut().try_for_each(|node| node.walk_dyn_mut(visitor))
    }
}

impl<T: Walk> Walk for Vec<T> {
    fn walk_dyn(&self, visitor: &mut dyn Visitor<Break = ()>) -> ControlFlow<()> {
        self.iter().try_for_each(|node| node.walk_dyn(visitor))
    }

    fn walk_dyn_mut(&mut self, visitor: &mut dyn VisitorMut<Break = ()>) -> ControlFlow<()> {
        self.iter_mut().try_for_each(|node| node.walk_dyn_mut(visitor))
    }
}

//! Joining many operands of an associative operator into a shallow tree.
//!
//! DataFusion finds an expression's type by a walk over all of it, and does so at each of its
//! levels. A chain of `n` terms thus takes `n²` steps and a stack `n` deep, and a balanced tree
//! `n log n` and `log n`.

/// Up to this many terms are joined from left to right, as a parser would.
const SHORT_CHAIN: usize = 8;

/// `terms` joined in their order, or `None` if there are none.
pub fn balanced<T>(mut terms: Vec<T>, join: &impl Fn(T, T) -> T) -> Option<T> {
    if terms.len() <= SHORT_CHAIN {
        return terms.into_iter().reduce(join);
    }
    let later = terms.split_off(terms.len() / 2);
    Some(join(balanced(terms, join)?, balanced(later, join)?))
}

//! The values that a filter pins a column to, for looking rows up in an index.

use arrow::array::ArrayRef;

use super::Op;
use super::bind::{Node, Predicate, Test};

impl Predicate {
    /// Values, one of which the column at the dotted path `column` has in every row that passes.
    pub(crate) fn required_values(&self, column: &str) -> Option<Vec<ArrayRef>> {
        let is_untrusted = self.unprunable.iter().any(|root| column.split('.').next() == Some(root));
        required_values(&self.root, column).filter(|_| !is_untrusted)
    }
}

fn required_values(node: &Node, name: &str) -> Option<Vec<ArrayRef>> {
    match node {
        Node::Test(column, Test::Compare(Op::Eq, values) | Test::In(values)) if column.to_string() == name => {
            Some(vec![values.clone()])
        }
        Node::And(terms) => terms.iter().find_map(|term| required_values(term, name)),
        Node::Or(terms) => {
            Some(terms.iter().map(|term| required_values(term, name)).collect::<Option<Vec<_>>>()?.concat())
        }
        _ => None,
    }
}

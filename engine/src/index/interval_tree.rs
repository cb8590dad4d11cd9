//! Finds the key ranges that hold a key.

/// A balanced interval tree laid out in a sorted vector: the middle of each stretch is its root.
pub(super) struct IntervalTree<'a> {
    nodes: Vec<Node<'a>>,
}

struct Node<'a> {
    low: &'a str,
    high: &'a str,
    /// The greatest `high` in this node's subtree.
    subtree_high: &'a str,
    id: usize,
}

impl<'a> IntervalTree<'a> {
    /// Takes inclusive ranges as `(low, high, id)`.
    pub fn new(ranges: impl Iterator<Item = (&'a str, &'a str, usize)>) -> Self {
        let mut nodes: Vec<_> = ranges.map(|(low, high, id)| Node { low, high, subtree_high: high, id }).collect();
        nodes.sort_by_key(|node| node.low);
        fill_subtree_highs(&mut nodes);
        Self { nodes }
    }

    /// Calls `visit` with the id of each range that holds `key`.
    pub fn stab(&self, key: &str, visit: &mut impl FnMut(usize)) {
        Self::stab_in(&self.nodes, key, visit);
    }

    fn stab_in(nodes: &[Node<'_>], key: &str, visit: &mut impl FnMut(usize)) {
        let (left, rest) = nodes.split_at(nodes.len() / 2);
        let Some((root, right)) = rest.split_first() else { return };
        if key > root.subtree_high {
            return;
        }
        Self::stab_in(left, key, visit);
        if key >= root.low {
            if key <= root.high {
                visit(root.id);
            }
            Self::stab_in(right, key, visit);
        }
    }
}

fn fill_subtree_highs<'a>(nodes: &mut [Node<'a>]) -> Option<&'a str> {
    let (left, rest) = nodes.split_at_mut(nodes.len() / 2);
    let (root, right) = rest.split_first_mut()?;
    let highs = [fill_subtree_highs(left), Some(root.high), fill_subtree_highs(right)];
    root.subtree_high = highs.into_iter().flatten().max()?;
    Some(root.subtree_high)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_what_a_scan_of_all_ranges_finds() {
        let mut random = fastrand::Rng::with_seed(1);
        for count in 0..40 {
            let mut word = || format!("{:02}", random.u8(..30));
            let ranges: Vec<_> = (0..count).map(|_| (word(), word())).filter(|(low, high)| low <= high).collect();
            let entries = ranges.iter().enumerate().map(|(id, (low, high))| (low.as_str(), high.as_str(), id));
            let tree = IntervalTree::new(entries);
            for key in (0..30).map(|number| format!("{number:02}")) {
                let mut found = Vec::new();
                tree.stab(&key, &mut |id| found.push(id));
                found.sort_unstable();
                let holds = |id: &usize| ranges[*id].0 <= key && key <= ranges[*id].1;
                assert_eq!(found, (0..ranges.len()).filter(holds).collect::<Vec<_>>());
            }
        }
    }
}

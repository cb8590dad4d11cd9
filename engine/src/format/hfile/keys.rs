//! The keys that a look-up wants.

/// A set of keys, compared as bytes.
#[derive(Clone, Debug)]
pub struct Keys<'a>(Set<'a>);

#[derive(Clone, Debug)]
enum Set<'a> {
    /// Sorted.
    Points(Vec<&'a [u8]>),
    /// Sorted, and none starts with another.
    Prefixes(Vec<&'a [u8]>),
    Range {
        start: &'a [u8],
        end: Option<&'a [u8]>,
    },
}

impl<'a> Keys<'a> {
    /// Every key.
    pub fn all() -> Self {
        Self::range("", None)
    }

    /// Exactly these keys.
    pub fn points(keys: impl IntoIterator<Item = &'a str>) -> Self {
        Self(Set::Points(sorted(keys)))
    }

    /// The keys that start with one of `prefixes`.
    pub fn prefixes(prefixes: impl IntoIterator<Item = &'a str>) -> Self {
        let mut prefixes = sorted(prefixes);
        prefixes.dedup_by(|longer, shorter| longer.starts_with(shorter));
        Self(Set::Prefixes(prefixes))
    }

    /// The keys from `start` up to, but without, `end`.
    pub fn range(start: &'a str, end: Option<&'a str>) -> Self {
        Self(Set::Range { start: start.as_bytes(), end: end.map(str::as_bytes) })
    }

    /// Whether the set has `key`.
    pub fn contains(&self, key: &[u8]) -> bool {
        self.meets(key, Some(key))
    }

    /// Whether the set has a key from `low` to `high`, both included.
    pub(super) fn meets(&self, low: &[u8], high: Option<&[u8]>) -> bool {
        let reaches = |key: &[u8]| high.is_none_or(|high| key <= high);
        match &self.0 {
            Set::Points(keys) => keys.get(keys.partition_point(|key| *key < low)).is_some_and(|key| reaches(key)),
            Set::Prefixes(prefixes) => {
                let (below, rest) = prefixes.split_at(prefixes.partition_point(|prefix| *prefix < low));
                below.last().is_some_and(|prefix| low.starts_with(prefix))
                    || rest.first().is_some_and(|prefix| reaches(prefix))
            }
            Set::Range { start, end } => reaches(start) && end.is_none_or(|end| low < end),
        }
    }
}

fn sorted<'a>(keys: impl IntoIterator<Item = &'a str>) -> Vec<&'a [u8]> {
    let mut keys: Vec<&[u8]> = keys.into_iter().map(str::as_bytes).collect();
    keys.sort_unstable();
    keys
}

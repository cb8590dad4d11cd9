//! Writes: what becomes of an input row that meets a stored one, and which kind of file takes it.

/// What an input row asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Intent {
    /// An update, or a delete that competes like one.
    Merge,
    /// W3: it removes the key's rows, whatever their ordering values.
    Delete,
    /// W5: under a global index that moves rows, it names another partition than the stored row's.
    Move { beats_every_copy: bool },
}

/// What the file group with the stored row gets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    /// The input row, which the merge then judges.
    Update,
    /// A plain delete of the key.
    Delete,
}

/// What has been settled about an input row. Where it meets several stored versions, the greatest counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fate {
    /// No live row has its key.
    Unmatched,
    /// It lost to a row in another partition, or to a tombstone.
    Lost,
    /// It beat a row in another partition, and needs a place in its own.
    Moving,
    Placed,
}

/// W1, W3 and W5. A move is decided before the merge, since its two halves are in different file groups.
pub fn meet_live_row(intent: Intent) -> (Option<Change>, Fate) {
    match intent {
        Intent::Merge => (Some(Change::Update), Fate::Placed),
        Intent::Delete => (Some(Change::Delete), Fate::Placed),
        Intent::Move { beats_every_copy: true } => (Some(Change::Delete), Fate::Moving),
        Intent::Move { beats_every_copy: false } => (None, Fate::Lost),
    }
}

/// M3 and M5: whether an input row that beats a tombstone needs a new slice. In the tombstone's own slice a record
/// could lose to the deleted base row, and an ordered delete never replaces a plain one.
pub fn needs_new_slice(is_record: bool, tombstone_is_ordered: bool) -> bool {
    is_record || !tombstone_is_ordered
}

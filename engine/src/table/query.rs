//! Where queries start.

use crate::{Read, Table};

impl Table {
    /// Starts to build a query.
    pub fn read(&self) -> Read {
        Read::latest(&self.context)
    }
}

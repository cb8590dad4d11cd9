//! Keeping the process near its memory budget.

use std::sync::Once;
use std::time::Duration;

/// A rewrite can fill some megabytes in this time.
const INTERVAL: Duration = Duration::from_millis(5);

/// The allocator keeps freed memory for a second, which saves much processor time. Above `budget` it is made to give
/// that back at once. Only the first call counts.
pub fn trim_above(budget: usize) {
    static WATCH: Once = Once::new();
    let watch = move || {
        while let Some(usage) = memory_stats::memory_stats() {
            if usage.physical_mem > budget {
                mimalloc::collect(true);
            }
            std::thread::sleep(INTERVAL);
        }
    };
    WATCH.call_once(|| drop(std::thread::Builder::new().spawn(watch)));
}

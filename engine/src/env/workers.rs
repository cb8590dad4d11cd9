//! The threads that CPU-heavy work runs on.
//!
//! Tokio alone would spread the work over every blocking thread that it has. Each of those would then have a heap of its
//! own, and all that are busy would share the cores and their caches.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};

use rayon_core::{ThreadPool, ThreadPoolBuilder};

/// Starts `work` on a pool of `threads` threads. If it panics, or no thread starts, its waiter learns that no result came.
pub(super) fn run(threads: usize, work: impl FnOnce() + Send + 'static) {
    // By process too, since a forked child has none of its parent's threads.
    static POOLS: Mutex<BTreeMap<(u32, usize), ThreadPool>> = Mutex::new(BTreeMap::new());
    let (mut pools, key) = (POOLS.lock().unwrap_or_else(PoisonError::into_inner), (std::process::id(), threads));
    if !pools.contains_key(&key) {
        let pool = ThreadPoolBuilder::new().num_threads(threads.max(1)).panic_handler(drop).build();
        pools.extend(pool.map(|pool| (key, pool)));
    }
    if let Some(pool) = pools.get(&key) {
        pool.spawn_fifo(work);
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;
    use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
    use std::time::Duration;

    use super::*;

    #[test]
    fn work_goes_on_after_a_panic_and_never_on_more_threads_than_allowed() {
        let (running, (sender, receiver)) = (Arc::new(AtomicUsize::new(0)), std::sync::mpsc::channel());
        (0..3).for_each(|_| run(2, || panic!("on purpose")));
        for _ in 0..20 {
            let (running, sender) = (running.clone(), sender.clone());
            run(2, move || {
                running.fetch_add(1, SeqCst);
                std::thread::sleep(Duration::from_millis(2));
                sender.send(running.fetch_sub(1, SeqCst)).unwrap();
            });
        }
        drop(sender);
        let seen: Vec<usize> = receiver.iter().collect();
        assert!(seen.len() == 20 && seen.iter().all(|at_once| *at_once <= 2), "{seen:?}");
    }
}

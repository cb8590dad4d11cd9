//! Running tasks of unequal length side by side.

use futures::{Stream, StreamExt, TryStreamExt, stream};

use crate::Result;

/// Keeps `width` of `tasks` running, and gives their results in order. The first to fail cancels the others.
///
/// With `buffered`, a short task would keep its place until every long one before it has ended.
pub(crate) async fn at_once<T>(width: usize, tasks: Vec<impl Future<Output = Result<T>>>) -> Result<Vec<T>> {
    let results = numbered(width, tasks).map(|(at, result)| result.map(|it| (at, it))).try_collect().await?;
    Ok(in_order(results).collect())
}

/// As [`at_once`], but every task runs to its end. The error is that of the earliest in `tasks` that failed.
pub(crate) async fn all_to_the_end<T>(width: usize, tasks: Vec<impl Future<Output = Result<T>>>) -> Result<Vec<T>> {
    in_order(numbered(width, tasks).collect().await).collect()
}

fn numbered<F: Future>(width: usize, tasks: Vec<F>) -> impl Stream<Item = (usize, F::Output)> {
    let tasks: Vec<_> = tasks.into_iter().enumerate().map(|(at, task)| async move { (at, task.await) }).collect();
    stream::iter(tasks).buffer_unordered(width)
}

fn in_order<T>(mut results: Vec<(usize, T)>) -> impl Iterator<Item = T> {
    results.sort_by_key(|(at, _)| *at);
    results.into_iter().map(|(_, result)| result)
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;
    use futures::channel::oneshot;

    use super::*;

    #[test]
    fn later_tasks_run_while_the_first_waits() {
        let (sender, receiver) = oneshot::channel();
        let first = receiver.map(|sent| Ok(sent.unwrap())).boxed();
        let last = async { Ok(sender.send(1).map(|()| 3).unwrap()) }.boxed();
        let results = at_once(2, vec![first, async { Ok(2) }.boxed(), last]).now_or_never();
        assert_eq!(results.unwrap().unwrap(), [1, 2, 3]);
    }
}

//! Running tasks of unequal length side by side.

use futures::{StreamExt, TryFutureExt, TryStreamExt, stream};

use crate::Result;

/// Keeps `width` of `tasks` running, and gives their results in order. The first to fail cancels the others.
///
/// With `buffered`, a short task would keep its place until every long one before it has ended.
pub(crate) async fn at_once<T>(width: usize, tasks: Vec<impl Future<Output = Result<T>>>) -> Result<Vec<T>> {
    let numbered: Vec<_> = tasks.into_iter().enumerate().map(|(at, task)| task.map_ok(move |it| (at, it))).collect();
    let mut results: Vec<_> = stream::iter(numbered).buffer_unordered(width).try_collect().await?;
    results.sort_by_key(|(at, _)| *at);
    Ok(results.into_iter().map(|(_, result)| result).collect())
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

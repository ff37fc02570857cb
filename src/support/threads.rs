//! Work that waits on several sources at once.

/// Uses one thread for each input, so that a slow host does not delay the others.
pub fn in_parallel<In: Send, Out: Send>(
    inputs: impl IntoIterator<Item = In>,
    work: impl Fn(In) -> Out + Sync,
) -> Vec<Out> {
    let mut inputs = inputs.into_iter();
    let first = inputs.next();
    std::thread::scope(|scope| {
        let others: Vec<_> = inputs.map(|input| scope.spawn(|| work(input))).collect();
        let joined = others.into_iter().map(|thread| {
            thread
                .join()
                .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        });
        first.map(&work).into_iter().chain(joined).collect()
    })
}

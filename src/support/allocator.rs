//! When memory is given back to the system. Only glibc needs to be told.

#![cfg_attr(
    target_env = "gnu",
    expect(unsafe_code, reason = "there is no safe function for these settings")
)]

/// By default, glibc keeps large blocks that were freed. For a large store, they take more memory
/// than the runs do.
pub fn return_large_blocks() {
    #[cfg(target_env = "gnu")]
    // SAFETY: `mallopt` takes two integers, and takes the allocator's lock itself.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 2 << 20);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 4 << 20);
        libc::mallopt(libc::M_TOP_PAD, 1 << 20);
    }
}

/// A thread's heap takes a system call for every few pages that it grows by. A command that soon
/// exits can reserve more at once. Much more would count against `ulimit -d`.
pub fn reserve_for_command() {
    #[cfg(target_env = "gnu")]
    // SAFETY: as above.
    unsafe {
        libc::mallopt(libc::M_TOP_PAD, 8 << 20);
    }
}

/// Drops a report, or what holds one, and gives back the free pages between the blocks that are in use.
pub fn drop_and_return_pages<T>(value: T, rows: usize) {
    /// Fewer rows leave too little free memory behind to be worth the time.
    const MANY_ROWS: usize = 20_000;
    drop(value);
    if rows > MANY_ROWS {
        return_free_pages();
    }
}

fn return_free_pages() {
    #[cfg(target_env = "gnu")]
    // SAFETY: `malloc_trim` takes an integer, and takes the allocator's locks itself.
    unsafe {
        libc::malloc_trim(0);
    }
}

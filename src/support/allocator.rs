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

/// Gives back the free pages between the blocks that are in use.
pub fn return_free_pages() {
    #[cfg(target_env = "gnu")]
    // SAFETY: `malloc_trim` takes an integer, and takes the allocator's locks itself.
    unsafe {
        libc::malloc_trim(0);
    }
}

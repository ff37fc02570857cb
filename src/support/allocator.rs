//! When memory is given back to the system.

/// By default, glibc keeps large blocks that were freed. For a large store, they take more memory
/// than the runs do.
#[cfg_attr(
    target_env = "gnu",
    expect(unsafe_code, reason = "there is no safe function for these settings")
)]
pub fn return_freed_memory() {
    #[cfg(target_env = "gnu")]
    // SAFETY: `mallopt` takes two integers, and takes the allocator's lock itself.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 2 << 20);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 4 << 20);
        // Without this, a thread's heap takes a system call for every few pages that it grows by.
        libc::mallopt(libc::M_TOP_PAD, 1 << 20);
    }
}

/// Freeing a large store run by run takes longer than the exit that follows a command.
pub fn leave_to_exit<T>(value: T) {
    std::mem::forget(value);
}

//! The settings of the system's memory allocator.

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
    }
}

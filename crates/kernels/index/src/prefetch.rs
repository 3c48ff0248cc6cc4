//! Software prefetching.

/// Starts to load the cache line that holds `value`.
///
/// An index outgrows the caches. Waiting for one line at a time costs some 100 ns each, while a
/// loop that asks for many at once gets them at 2 or 3 ns each.
#[inline(always)]
#[allow(unsafe_code)]
pub(crate) fn prefetch<T>(value: Option<&T>) {
    #[cfg(target_arch = "x86_64")]
    if let Some(value) = value {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        // SAFETY: a prefetch has no effect that a program can see, and every x86-64 has SSE.
        unsafe { _mm_prefetch::<_MM_HINT_T0>(std::ptr::from_ref(value).cast()) }
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = value;
}

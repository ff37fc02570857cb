//! The gateway that owns a store: whether it runs, keeping it out, and calling it.

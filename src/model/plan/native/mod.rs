//! The calls and edits that only one runtime makes.
//!
//! A plan holds them, so that hosts can carry them. Only a runtime's own folder builds or matches its
//! variants, and the shared code asks what it needs through their methods.

pub mod openclaw;

//! SQLite and JSON files: those of other programs, which are read without harming them, and our own.

pub mod cache;
pub mod database;
pub mod decode;
pub mod own_database;
pub mod sqlite;
pub mod stamp;

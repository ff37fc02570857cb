//! Reads the files of other programs without harming them: SQLite databases and lenient JSON.

pub mod database;
pub mod decode;
pub mod sqlite;
pub mod stamp;

//! Self-contained HTML pages of tables and figures.

mod content;
mod number;

pub use content::*;
pub use number::number;

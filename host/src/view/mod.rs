//! What one caller sees and may do. Every front end gets a caller's tools and limits from a [`View`].

mod calls;
mod skills;
mod toolset;
mod visible;

pub use toolset::Toolset;
pub use visible::View;

//! The record of what the user trusts in a config that was found in the current folder.
//!
//! Such a config may be a stranger's. It counts only once the user has trusted what it says
//! (`terms`) and the code that it gives rights to (`code`).

mod code;
mod limit;
mod mark;
mod shown;
mod terms;

pub use code::Fingerprint;
pub use mark::{Mark, Untrusted};
pub use terms::Terms;

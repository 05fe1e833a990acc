//! The record of what the user trusts in a config that was found in the current folder.
//!
//! Someone else may have written such a config. It takes effect only once the user has trusted its
//! keys (`privileges`) and the code that it grants rights to (`code`).

mod code;
mod limit;
mod mark;
mod privileges;
mod shown;

pub use code::Fingerprint;
pub use mark::{TrustMark, Untrusted};
pub(crate) use privileges::Privileges;

//! Checks an auto-discovered config, and the code that it gives rights to, against the trust mark:
//! the record of what the user has trusted in this project.

mod check;
mod code;
mod outside;
mod renewal;

pub use check::{check, record, require};
pub use renewal::Renewal;
pub(super) use {
    check::require_for,
    code::{fingerprint, start_check},
};

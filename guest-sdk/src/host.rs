//! Calls to the host. In a native test there is none, and they do nothing.

use crate::__private::bindings::toolcrib::plugin::host;

const HAS_HOST: bool = cfg!(target_arch = "wasm32");

/// Tells the caller that `done` of `total` steps are done.
pub fn progress(done: u64, total: Option<u64>, message: &str) {
    if HAS_HOST {
        let message = Some(message).filter(|message| !message.is_empty());
        host::progress(done as f64, total.map(|total| total as f64), message);
    }
}

//! Calls to the host. In a native test there is none: nothing is granted, set or reported.

use std::path::PathBuf;

use serde::{Serialize, de::DeserializeOwned};

use crate::{__private::bindings::toolcrib::plugin::host, Error, Result};

pub(crate) const HAS_HOST: bool = cfg!(target_arch = "wasm32");

/// Tells the caller that `done` of `total` steps are done.
pub fn progress(done: u64, total: Option<u64>, message: &str) {
    if HAS_HOST {
        let message = Some(message).filter(|message| !message.is_empty());
        host::progress(done as f64, total.map(|total| total as f64), message);
    }
}

/// The user's settings, as the type that [`plugin!`](crate::plugin!) names.
pub fn settings<T: DeserializeOwned>() -> Result<T> {
    Ok(serde_json::from_str(&if HAS_HOST { host::settings() } else { "{}".to_owned() })?)
}

/// Calls a function of the program that embeds Toolcrib, if `allow.host` grants it.
pub fn invoke<T: DeserializeOwned>(name: &str, arguments: &impl Serialize) -> Result<T> {
    if !HAS_HOST {
        return Err(Error::failed("a native test has no host functions"));
    }
    match host::invoke(name, &serde_json::to_string(arguments)?) {
        Ok(json) => Ok(serde_json::from_str(&json)?),
        Err(host::InvokeError::Denied(why) | host::InvokeError::Failed(why)) => {
            Err(Error::failed(format!("{name}: {why}")))
        }
    }
}

/// Every path, absolute or relative, under which `std::fs` finds a granted folder.
pub fn folders() -> Vec<PathBuf> {
    let preopens =
        if HAS_HOST { wasip2::filesystem::preopens::get_directories() } else { Vec::new() };
    // The host puts what is not granted at the root.
    preopens.into_iter().filter(|(_, path)| path != "/").map(|(_, path)| path.into()).collect()
}

/// Sends what the `log` crate is told to the host, unless the plugin has a logger of its own.
pub(crate) fn forward_logs() {
    if HAS_HOST && log::set_logger(&Logger).is_ok() {
        log::set_max_level(log::LevelFilter::Info);
    }
}

struct Logger;

impl log::Log for Logger {
    fn enabled(&self, _: &log::Metadata) -> bool {
        true
    }

    fn log(&self, record: &log::Record) {
        let level = match record.level() {
            log::Level::Error => host::Level::Error,
            log::Level::Warn => host::Level::Warn,
            log::Level::Info => host::Level::Info,
            log::Level::Debug | log::Level::Trace => host::Level::Debug,
        };
        host::log(level, &record.args().to_string());
    }

    fn flush(&self) {}
}

//! The variables that a config names, which come from the embedding program or the environment.

use std::{env, ffi::OsString, sync::Arc};

type Lookup = dyn Fn(&str) -> Option<String> + Send + Sync;

#[derive(Clone, Default)]
pub struct Variables(Option<Arc<Lookup>>);

impl Variables {
    /// Asks `lookup` first, and the environment for a name that it does not know.
    pub fn new(lookup: impl Fn(&str) -> Option<String> + Send + Sync + 'static) -> Self {
        Self(Some(Arc::new(lookup)))
    }

    /// The variable's value, if it is set and is UTF-8.
    pub fn get(&self, name: &str) -> Option<String> {
        self.get_os(name)?.into_string().ok()
    }

    pub fn get_os(&self, name: &str) -> Option<OsString> {
        let supplied = self.0.as_ref().and_then(|lookup| lookup(name));
        supplied.map(OsString::from).or_else(|| env::var_os(name))
    }
}

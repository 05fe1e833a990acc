//! The errors and warnings of a load.

use std::{fmt, path::PathBuf, sync::Arc};

use serde::Serialize;

use super::{Cause, PluginInfo, ProblemKind};
use crate::{
    config::{Config, ConfigError},
    plugin::Finding,
    sandbox::ComponentError,
    tool::{ConfigTable, ErrorKind},
};

/// Whether a problem stops the load.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Severity {
    /// The load fails.
    Error,
    /// The load continues.
    Warning,
}

/// An error or warning from a load, with its location.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Problem {
    /// Whether it stops the load.
    pub severity: Severity,
    /// The plugin that it concerns.
    pub plugin: Option<String>,
    /// The file or folder at fault.
    pub file: Option<PathBuf>,
    /// The line in that file.
    pub line: Option<usize>,
    pub(crate) cause: Arc<Cause>,
}

impl Problem {
    pub(crate) fn error<C: Into<Cause>>(cause: C) -> Self {
        Self {
            severity: Severity::Error,
            plugin: None,
            file: None,
            line: None,
            cause: Arc::new(cause.into()),
        }
    }

    pub(crate) fn warning(cause: impl Into<Cause>) -> Self {
        Self { severity: Severity::Warning, ..Self::error(cause) }
    }

    pub(crate) fn of(self, plugin: &str) -> Self {
        Self { plugin: Some(plugin.to_owned()), ..self }
    }

    pub(crate) fn at(self, file: Option<impl Into<PathBuf>>) -> Self {
        Self { file: file.map(Into::into), ..self }
    }

    /// Sets the location to the line of the key path `keys`, or of its nearest parent in the
    /// config.
    pub(crate) fn in_config(self, config: &Config, keys: &[&str]) -> Self {
        let line = config.line_of(keys);
        Self { line, ..self.at(line.and(config.path())) }
    }

    pub(crate) fn in_table(self, config: &Config, table: &ConfigTable, keys: &[&str]) -> Self {
        self.in_config(config, &[&table.keys(), keys].concat())
    }

    pub(crate) fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }

    pub(crate) fn into_warning(self) -> Self {
        Self { severity: Severity::Warning, ..self }
    }

    /// What the problem is about.
    pub fn kind(&self) -> ProblemKind {
        self.cause.kind()
    }

    /// How the guest failed, if the problem is that it misbehaved while it was being loaded.
    pub fn failure_kind(&self) -> Option<ErrorKind> {
        match &*self.cause {
            Cause::Component(error) if let ComponentError::Describe { failure, .. } = &**error => {
                Some(failure.kind())
            }
            _ => None,
        }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.file, self.line, &self.plugin) {
            (Some(file), Some(line), _) => write!(f, "{}:{line}: ", file.display())?,
            (Some(file), None, _) => write!(f, "{}: ", file.display())?,
            (None, _, Some(plugin)) => write!(f, "plugin `{plugin}`: ")?,
            (None, _, None) => {}
        }
        self.cause.fmt(f)
    }
}

/// A load that failed, with every problem that it found.
#[non_exhaustive]
pub struct LoadError {
    /// The errors and the warnings. At least one is an error.
    pub problems: Vec<Problem>,
    /// The plugins that would have loaded.
    pub plugins: Vec<PluginInfo>,
}

impl From<ConfigError> for LoadError {
    fn from(error: ConfigError) -> Self {
        Problem::from(error).into()
    }
}

impl From<ConfigError> for Problem {
    fn from(error: ConfigError) -> Self {
        let (file, line) = error.location();
        Self { file: file.map(PathBuf::from), line, ..Self::error(error) }
    }
}

impl From<Finding> for Problem {
    fn from(Finding { file, line, fault }: Finding) -> Self {
        let severity = if fault.is_warning() { Severity::Warning } else { Severity::Error };
        Self { severity, file, line, ..Self::error(fault) }
    }
}

impl From<Problem> for LoadError {
    fn from(problem: Problem) -> Self {
        Self { problems: vec![problem], plugins: Vec::new() }
    }
}

impl fmt::Display for LoadError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let errors = self.problems.iter().filter(|problem| problem.is_error());
        f.write_str(&errors.map(Problem::to_string).collect::<Vec<_>>().join("\n"))
    }
}

/// Omits `plugins`: they hold the full text of every skill, and `unwrap` and `main` print this.
impl fmt::Debug for LoadError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LoadError").field("problems", &self.problems).finish_non_exhaustive()
    }
}

impl std::error::Error for LoadError {}

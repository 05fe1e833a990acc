//! Opens the audit log that the config asks for.

use std::sync::Arc;

use super::{AuditError, Builder, Problem, plan::Plan};
use crate::{
    audit::{AuditLog, DEFAULT_BOUND},
    config::Audit,
};

/// Keeps the log of the plan `before` if the setting is unchanged. A log that did not open then is
/// tried again, so that it either starts or is reported again.
pub fn open_audit(
    builder: &Builder,
    before: Option<&Plan>,
    problems: &mut Vec<Problem>,
) -> Option<Arc<AuditLog>> {
    let unchanged = before.filter(|before| before.config.audit == builder.config.audit);
    if let Some(log) = unchanged.and_then(|before| before.audit.clone()) {
        return Some(log);
    }
    let path = builder.audit_path().filter(|_| !builder.is_lenient)?;
    let is_default = builder.config.audit == Audit::Default;
    let opened = path
        .map_err(AuditError)
        .and_then(|path| AuditLog::open(path, is_default.then_some(DEFAULT_BOUND)));
    // A read-only home folder should not stop a user who never asked for a log.
    let severity = if is_default { Problem::warning } else { Problem::error };
    opened.map_err(|error| problems.push(severity(error))).ok().map(Arc::new)
}

//! Opens the audit log that the config asks for.

use std::sync::Arc;

use super::{LoadRequest, Problem, Purpose};
use crate::{
    audit::{AuditError, AuditLog, DEFAULT_ROTATE_BYTES},
    config::Audit,
};

pub fn open_audit(request: &LoadRequest, problems: &mut Vec<Problem>) -> Option<Arc<AuditLog>> {
    let path = request.project.audit_path().filter(|_| request.purpose == Purpose::Use)?;
    let is_default = request.config().audit == Audit::Default;
    let opened = path
        .map_err(AuditError)
        .and_then(|path| AuditLog::open(path, is_default.then_some(DEFAULT_ROTATE_BYTES)));
    // A read-only home folder should not stop a user who never asked for a log.
    let severity = if is_default { Problem::warning } else { Problem::error };
    opened.map_err(|error| problems.push(severity(error))).ok().map(Arc::new)
}

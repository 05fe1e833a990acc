//! The built-in tools that go with a snapshot's tools, or with one agent's.

use std::sync::Arc;

use crate::{
    host::BoundAgent,
    tool::{Collision, Entry, Index},
};

/// Built-in tools, shared by all callers. A view hides the ones that its caller may not see.
pub struct Toolset {
    /// The agent whose tools and skills these are. Without one, they are the snapshot's.
    pub(super) agent: Option<Arc<BoundAgent>>,
    pub(super) builtins: Index,
    pub(super) has_skills: bool,
}

impl Toolset {
    /// Fails if a built-in tool has the name of another, or of a tool in `beside`.
    pub(super) fn new(
        agent: Option<Arc<BoundAgent>>,
        beside: &Index,
        skill_tools: Vec<Entry>,
        others: impl IntoIterator<Item = Entry>,
    ) -> Result<Self, Collision> {
        let has_skills = !skill_tools.is_empty();
        let builtins = Index::new(skill_tools.into_iter().chain(others))?;
        builtins.entries().iter().try_for_each(|entry| beside.check_free(entry))?;
        Ok(Self { agent, builtins, has_skills })
    }
}

//! The live [`Host`]: its builder, its snapshots, and reloading.
//!
//! `assemble` makes a snapshot from a plan and from the tools that its servers have just then.
//! Agents are bound here, and not in `agent`, because a mistake in one has to stop a load.

mod agents;
mod assemble;
mod bind;
mod bound;
mod builder;
mod live;
mod lookup;
mod reload;
mod snapshot;
mod toolkits;
mod watch;

pub use bound::{BindError, BoundAgent, Extras};
pub use builder::Builder;
pub use live::{Host, Stats, off_runtime};
pub use lookup::{LookupError, pick};
pub use snapshot::Snapshot;

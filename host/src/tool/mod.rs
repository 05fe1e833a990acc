//! The vocabulary of tools, and the one path by which any of them is called.
//!
//! A [`Provider`] runs [`Tool`]s. [`Toolkit::new`] gives them keys, an [`Index`] holds them all,
//! and [`Index::dispatch`] calls one under a [`CallContext`].

mod arguments;
mod context;
mod definition;
mod dispatch;
mod error;
mod function;
mod index;
mod inline;
mod limits;
pub(crate) mod names;
mod output;
mod passed_over;
mod provider;
mod record;
mod schema;
mod slots;
mod toolkit;

pub(crate) use arguments::check as check_arguments;
pub use context::{Admission, CallContext, Caller, Event, Level, Observer};
pub use definition::{Definition, Effect};
pub(crate) use definition::{MAX_DESCRIPTION, MAX_NAME, MAX_TOOLS};
pub use dispatch::Outcome;
pub(crate) use dispatch::until;
pub use error::{CallError, ErrorKind, Failure};
pub(crate) use function::HostFunction;
pub use index::{Collision, Entry, Index};
pub use limits::Limits;
pub use names::Suggestion;
pub use output::{Body, Content, Output};
pub use passed_over::PassedOver;
pub use provider::{Backtrace, Call, Frame, Provider, Report, Tool};
pub use record::{Record, Recorder};
pub use schema::{Schema, SchemaError};
pub use slots::{Share, Slots};
pub use tokio_util::sync::CancellationToken;
pub use toolkit::{Options, Toolkit, ToolkitError};

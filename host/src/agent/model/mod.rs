//! The client of models. Each API has a file that writes its requests and reads its events.

mod anthropic;
mod chat;
mod chat_calls;
mod client;
mod conversation;
mod endpoint;
mod error;
mod events;
mod pieces;
mod quirks;
mod reply;
mod responses;

pub use client::{Listener, Model};
pub use conversation::{Conversation, Image, LeftOut};
pub use error::ModelError;
pub use reply::Reply;

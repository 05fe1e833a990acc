//! HTTP bodies in the host's memory, which is outside the guest's limit and so has its own.

use std::{pin::pin, sync::Arc};

use bytes::Bytes;
use http_body::Body;
use http_body_util::BodyExt;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

pub const MAX_BYTES: usize = 32 << 20;

/// The room that one instance has for bodies, going out or coming in.
#[derive(Clone)]
pub struct Room(Arc<Semaphore>);

/// A whole body, which takes up room until it is dropped.
pub struct Held {
    pub bytes: Vec<u8>,
    room: Option<OwnedSemaphorePermit>,
}

impl Default for Room {
    fn default() -> Self {
        Self(Arc::new(Semaphore::new(MAX_BYTES)))
    }
}

impl Room {
    /// All of `body`, or `None` as soon as there is no room for it. Its trailers are dropped.
    pub async fn hold<B: Body<Data = Bytes>>(&self, body: B) -> Result<Option<Held>, B::Error> {
        let (mut body, mut held) = (pin!(body), Held { bytes: Vec::new(), room: None });
        while let Some(frame) = body.frame().await {
            let Ok(data) = frame?.into_data() else { continue };
            let size = u32::try_from(data.len()).unwrap_or(u32::MAX);
            let Ok(more) = self.0.clone().try_acquire_many_owned(size) else { return Ok(None) };
            match &mut held.room {
                Some(room) => room.merge(more),
                None => held.room = Some(more),
            }
            held.bytes.extend_from_slice(&data);
        }
        Ok(Some(held))
    }
}

impl AsRef<[u8]> for Held {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

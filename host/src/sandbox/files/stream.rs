//! A stream to a file, counted against the call's limit on writing.

use std::{io, sync::Arc};

use bytes::Bytes;
use wasmtime_wasi::p2::{DynOutputStream, OutputStream, Pollable, StreamError, StreamResult};

use super::changes::Damage;
use crate::sandbox::access::Ledger;

pub struct Counted {
    pub stream: DynOutputStream,
    pub ledger: Arc<Ledger>,
    pub damage: Damage,
}

impl Counted {
    fn charge(&self, bytes: &Bytes) -> StreamResult<()> {
        if self.ledger.may_write(bytes.len() as u64) {
            return Ok(());
        }
        let error = io::Error::from(io::ErrorKind::QuotaExceeded);
        self.damage.note(Err(StreamError::LastOperationFailed(error.into())))
    }
}

#[async_trait::async_trait]
impl OutputStream for Counted {
    fn write(&mut self, bytes: Bytes) -> StreamResult<()> {
        self.charge(&bytes)?;
        self.damage.note(self.stream.write(bytes))
    }

    async fn blocking_write_and_flush(&mut self, bytes: Bytes) -> StreamResult<()> {
        self.charge(&bytes)?;
        self.damage.note(self.stream.blocking_write_and_flush(bytes).await)
    }

    fn flush(&mut self) -> StreamResult<()> {
        self.damage.note(self.stream.flush())
    }

    fn check_write(&mut self) -> StreamResult<usize> {
        self.damage.note(self.stream.check_write())
    }

    /// The guest has dropped the stream. Its last write is finished, so that no file is saved
    /// without its end.
    async fn cancel(&mut self) {
        self.stream.ready().await;
        _ = self.check_write();
    }
}

#[async_trait::async_trait]
impl Pollable for Counted {
    async fn ready(&mut self) {
        self.stream.ready().await;
    }
}

//! Buffers HTTP bodies in host memory. The guest's memory limit does not cover them, so they have
//! their own limit.

use std::{pin::pin, sync::Arc};

use bytes::Bytes;
use http_body::Body;
use http_body_util::BodyExt;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::sandbox::total_memory::{Claim, TotalMemory};

pub const MAX_BYTES: usize = 32 << 20;

/// One instance's memory budget for request and response bodies. One permit is one byte.
#[derive(Clone)]
pub struct BodyBudget {
    own: Arc<Semaphore>,
    total: Arc<TotalMemory>,
}

/// A fully buffered body, which counts against the budget until it is dropped.
pub struct BufferedBody {
    pub bytes: Vec<u8>,
    permit: Option<OwnedSemaphorePermit>,
    claim: Claim,
}

impl BodyBudget {
    pub fn new(total: Arc<TotalMemory>) -> Self {
        Self { own: Arc::new(Semaphore::new(MAX_BYTES)), total }
    }
    /// Buffers all of `body`, dropping its trailers. Returns `None` as soon as the budget, or the
    /// memory of all calls, runs out.
    pub async fn buffer<B: Body<Data = Bytes>>(
        &self,
        body: B,
    ) -> Result<Option<BufferedBody>, B::Error> {
        let (mut body, mut buffered) = (
            pin!(body),
            BufferedBody { bytes: Vec::new(), permit: None, claim: self.total.claim() },
        );
        while let Some(frame) = body.frame().await {
            let Ok(data) = frame?.into_data() else { continue };
            let size = u32::try_from(data.len()).unwrap_or(u32::MAX);
            let Ok(more) = self.own.clone().try_acquire_many_owned(size) else { return Ok(None) };
            if buffered.claim.grow(size.into()).is_err() {
                return Ok(None);
            }
            match &mut buffered.permit {
                Some(permit) => permit.merge(more),
                None => buffered.permit = Some(more),
            }
            buffered.bytes.extend_from_slice(&data);
        }
        Ok(Some(buffered))
    }
}

impl AsRef<[u8]> for BufferedBody {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

//! The one path of a call: look up, check the arguments, admit, run, bound the result.

use std::{
    future::{pending, poll_fn},
    pin::pin,
    task::Poll,
    time::{Duration, Instant},
};

use serde_json::Value;

use super::{
    Call, CallContext, CallError, Entry, Failure, Index, Output, Report, Share, arguments,
    names::shorten, slots::Place,
};

/// An error goes into a model's context, so it gets far less room than a result.
const MAX_ERROR_TEXT: usize = 16 << 10;
const MAX_CONTENT_BLOCKS: usize = 10_000;

/// How a call ended.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Outcome {
    /// The output, or why there is none.
    pub result: Result<Output, CallError>,
    /// What the call used.
    pub report: Report,
    /// How long the tool ran, without any wait before it.
    pub elapsed: Duration,
}

impl Index {
    /// Calls the tool with this key or wire name.
    pub async fn dispatch(&self, name: &str, arguments: Value, context: &CallContext) -> Outcome {
        let (mut report, mut elapsed) = (Report::default(), Duration::ZERO);
        let result = match self.get(name) {
            Ok(entry) => {
                let result = run(entry, arguments, context, &mut report, &mut elapsed).await;
                result.map_err(|failure| entry.error(bound_failure(failure), report.state_lost))
            }
            Err(error) => Err(error),
        };
        Outcome { result, report, elapsed }
    }
}

async fn run(
    entry: &Entry,
    arguments: Value,
    context: &CallContext,
    report: &mut Report,
    elapsed: &mut Duration,
) -> Result<Output, Failure> {
    let (tool, provider, limits) = (entry.definition(), &entry.tool.provider, entry.limits());
    let (arguments, json) = arguments::check(&tool.input, arguments, limits.output)?;

    let admitted = async {
        if let Some(admission) = &context.admission {
            admission.admit(entry, &arguments).await?;
        }
        provider.prepare().await?;
        take_slot(provider.share(), limits.timeout).await
    };
    let _slot = until(context, None, admitted).await?;

    let started = Instant::now();
    let call = provider.call(Call { tool, arguments: &arguments, json: &json, context }, report);
    let result = until(context, Some((started, limits.timeout)), call).await;
    *elapsed = started.elapsed();
    bound_output(entry, result?)
}

/// Waits for a slot no longer than the call would be allowed to run.
async fn take_slot(
    share: Option<&Share>,
    patience: Duration,
) -> Result<Option<Place<'_>>, Failure> {
    let Some(share) = share else { return Ok(None) };
    match share.try_enter() {
        Some(slot) => Ok(Some(slot)),
        None => tokio::time::timeout(patience, share.enter())
            .await
            .unwrap_or(Err(Failure::Busy))
            .map(Some),
    }
}

/// Runs `work` until it ends, the caller cancels, or a deadline or `timeout` passes.
pub(crate) async fn until<T>(
    context: &CallContext,
    timeout: Option<(Instant, Duration)>,
    work: impl Future<Output = Result<T, Failure>>,
) -> Result<T, Failure> {
    let own = timeout
        .and_then(|(started, limit)| Some((started.checked_add(limit)?, Failure::Timeout(limit))));
    let callers = context.deadline.map(|deadline| (deadline, Failure::DeadlinePassed));
    let deadline = own.into_iter().chain(callers).min_by_key(|(deadline, _)| *deadline);
    let token = context.cancellation.as_ref();

    let mut work = pin!(work);
    // Only wakes the task. A busy runtime fires timers late, so each poll reads the clock itself.
    let mut alarm = pin!(async {
        let timer = async {
            match &deadline {
                Some((deadline, _)) => tokio::time::sleep_until((*deadline).into()).await,
                None => pending().await,
            }
        };
        match token {
            Some(token) => _ = token.run_until_cancelled(timer).await,
            None => timer.await,
        }
    });
    let mut rang = false;
    poll_fn(|cx| {
        loop {
            if token.is_some_and(|token| token.is_cancelled()) {
                return Poll::Ready(Err(Failure::Cancelled));
            }
            if let Some((deadline, failure)) = &deadline
                && (rang || Instant::now() >= *deadline)
            {
                return Poll::Ready(Err(failure.clone()));
            }
            // Most calls end in their first poll, and so never set a timer.
            if let ready @ Poll::Ready(_) = work.as_mut().poll(cx) {
                return ready;
            }
            std::task::ready!(alarm.as_mut().poll(cx));
            rang = true;
        }
    })
    .await
}

fn bound_output(entry: &Entry, output: Output) -> Result<Output, Failure> {
    let limit = entry.limits().output;
    if output.size() as u64 > limit {
        return Err(Failure::OutputTooLarge(limit));
    }
    if output.content.len() > MAX_CONTENT_BLOCKS {
        return Err(Failure::Failed(format!(
            "it returned more than {MAX_CONTENT_BLOCKS} blocks of content"
        )));
    }
    if entry.definition().output.is_some() && output.structured.is_none() {
        return Err(Failure::Failed(
            "it has an output schema, but returned no structured output".into(),
        ));
    }
    Ok(output.with_visible_content())
}

fn bound_failure(mut failure: Failure) -> Failure {
    use Failure::{Denied, Failed, InvalidArguments, Trap};
    if let InvalidArguments(text) | Failed(text) | Denied(text) | Trap(text) = &mut failure {
        *text = shorten(std::mem::take(text), MAX_ERROR_TEXT);
    }
    failure
}

//! The one path of a call: look up, check the arguments, admit, run, bound the result, record it.

use std::{
    future::{pending, poll_fn},
    pin::pin,
    task::Poll,
    time::{Duration, Instant},
};

use serde_json::Value;

use super::{
    Call, CallContext, CallError, Content, Entry, Failure, Index, Output, Report, Share, arguments,
    names::shorten, record::Account, slots::Place,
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
    pub async fn dispatch(
        &self,
        name: &str,
        mut arguments: Value,
        context: &CallContext,
    ) -> Outcome {
        let entry = self.get_for(&context.caller, name);
        let mut account = Account {
            recorders: &self.recorders,
            caller: &context.caller,
            tool: entry.as_ref().map_or_else(|unknown| unknown.tool.as_str(), |entry| entry.key()),
            digest: entry.as_ref().ok().and_then(|entry| entry.tool.provider.digest()),
            arguments: String::new(),
            report: Report::default(),
            started: None,
        };
        let result = match &entry {
            Ok(entry) => {
                let result = run(entry, &mut arguments, context, &mut account).await;
                result.map_err(|failure| {
                    entry.error(explain(failure, &account.report), &account.report)
                })
            }
            Err(unknown) => Err(unknown.clone()),
        };
        if account.arguments.is_empty() {
            account.arguments = arguments.to_string();
        }
        let elapsed = account.close(result.as_ref().err().map(CallError::kind));
        Outcome { result, report: std::mem::take(&mut account.report), elapsed }
    }
}

async fn run(
    entry: &Entry,
    arguments: &mut Value,
    context: &CallContext,
    account: &mut Account<'_>,
) -> Result<Output, Failure> {
    let (tool, provider, limits) = (entry.definition(), &entry.tool.provider, entry.limits());
    account.arguments = arguments::check(&tool.input, arguments, limits.output)?;

    let admitted = async {
        if let Some(admission) = &context.admission {
            admission.admit(entry, arguments).await?;
        }
        provider.prepare().await?;
        take_slot(provider.share(), limits.timeout).await
    };
    let _slot = until(context, None, admitted).await?;

    let started = *account.started.insert(Instant::now());
    let call = provider
        .call(Call { tool, arguments, json: &account.arguments, context }, &mut account.report);
    let call = async {
        let Some(admission) = &context.admission else { return call.await };
        tokio::select! {
            biased;
            result = call => result,
            failure = admission.interrupt(entry) => Err(failure),
        }
    };
    let mut output =
        bound_output(entry, until(context, Some((started, limits.timeout)), call).await?)?;
    if !account.report.passed_over.is_empty() {
        output.content.push(Content::Text { text: account.report.passed_over.to_string() });
    }
    Ok(output)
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

/// Bounds a guest's words. A guest that fails after a refusal was denied, whatever it says.
fn explain(failure: Failure, report: &Report) -> Failure {
    use Failure::{Denied, Failed, InvalidArguments, Trap};
    let bound = |text| shorten(text, MAX_ERROR_TEXT);
    match failure {
        InvalidArguments(text) | Failed(text) | Trap(text) if !report.refusals.is_empty() => {
            Denied(bound(text))
        }
        InvalidArguments(text) => InvalidArguments(bound(text)),
        Failed(text) => Failed(bound(text)),
        Trap(text) => Trap(bound(text)),
        Denied(text) => Denied(bound(text)),
        other => other,
    }
}

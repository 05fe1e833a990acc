//! Tools that are functions of this program.

use std::{fmt::Display, pin::Pin, sync::Arc, time::Duration};

use async_trait::async_trait;
use schemars::{JsonSchema, generate::SchemaSettings};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, value::to_raw_value};

use super::{
    Call, CallContext, Definition, Effect, Failure, Limits, Output, Provider, Report, Schema,
    Share, Tool,
};

type Pending = Pin<Box<dyn Future<Output = Result<Output, Failure>> + Send>>;
type Erased = dyn Fn(&Value, &CallContext) -> Pending + Send + Sync;

struct Inline {
    function: Box<Erased>,
    limits: Limits,
}

impl Tool {
    /// A tool that runs `function` in this process, with no sandbox and no timeout of its own.
    ///
    /// Its arguments are a struct. A string that it returns is text, and any other value is JSON.
    /// Its effect is `write` unless [`with_effect`](Self::with_effect) says otherwise.
    pub fn from_fn<A, R, E, F>(
        name: impl Into<String>,
        description: impl Into<String>,
        function: impl Fn(A) -> F + Send + Sync + 'static,
    ) -> Self
    where
        A: DeserializeOwned + JsonSchema,
        R: Serialize,
        E: Display,
        F: Future<Output = Result<R, E>> + Send + 'static,
    {
        Self::inline(name, description, move |arguments, _| {
            let running = function(arguments);
            async move {
                let failed = |error: &dyn Display| Failure::Failed(error.to_string());
                let value = running.await.map_err(|error| failed(&error))?;
                let json = to_raw_value(&value).map_err(|error| failed(&error))?;
                Ok(match serde_json::from_str::<String>(json.get()) {
                    Ok(text) => text.into(),
                    Err(_) => Output { content: Vec::new(), structured: Some(json) },
                })
            }
        })
    }

    pub(crate) fn inline<A, F>(
        name: impl Into<String>,
        description: impl Into<String>,
        function: impl Fn(A, &CallContext) -> F + Send + Sync + 'static,
    ) -> Self
    where
        A: DeserializeOwned + JsonSchema,
        F: Future<Output = Result<Output, Failure>> + Send + 'static,
    {
        let function = Box::new(move |arguments: &Value, context: &CallContext| -> Pending {
            let started = A::deserialize(arguments).map(|arguments| function(arguments, context));
            Box::pin(async {
                started.map_err(|error| Failure::InvalidArguments(error.to_string()))?.await
            })
        });
        let definition = Definition {
            name: name.into(),
            description: description.into(),
            input: schema_of::<A>(),
            output: None,
            effect: Effect::Write,
            idempotent: false,
            auto_inherit: false,
        };
        let limits = Limits { timeout: Duration::MAX, ..Limits::default() };
        Self { definition: Arc::new(definition), provider: Arc::new(Inline { function, limits }) }
    }

    /// Says what a call may do.
    #[must_use]
    pub fn with_effect(mut self, effect: Effect) -> Self {
        Arc::make_mut(&mut self.definition).effect = effect;
        self
    }
}

fn schema_of<A: JsonSchema>() -> Schema {
    let mut settings = SchemaSettings::draft2020_12().for_deserialize();
    (settings.inline_subschemas, settings.meta_schema) = (true, None);
    let mut schema = settings.into_generator().into_root_schema_for::<A>();
    schema.remove("title");
    Schema::unchecked(std::mem::take(schema.ensure_object()))
}

#[async_trait]
impl Provider for Inline {
    fn limits(&self) -> &Limits {
        &self.limits
    }

    fn share(&self) -> Option<&Share> {
        None
    }

    async fn call(&self, call: Call<'_>, _: &mut Report) -> Result<Output, Failure> {
        (self.function)(call.arguments, call.context).await
    }
}

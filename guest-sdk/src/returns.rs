//! Picks, from a tool's return type, how its value becomes an [`Output`].
//!
//! One trait cannot do it, because `String` and `Result` are serializable too. Method lookup can:
//! an inherent method wins where its bounds hold, and the trait method of the same name is the rest.

use std::marker::PhantomData;

use schemars::JsonSchema;
use serde::Serialize;

use crate::{Error, Output, Result, schema::output_schema};

pub struct Returns<T>(PhantomData<T>);

impl<T> Returns<T> {
    pub const PROBE: Self = Self(PhantomData);
}

impl<T, E> Returns<Result<T, E>> {
    pub fn success(self) -> Returns<T> {
        Returns::PROBE
    }

    pub fn check(self, value: Result<T, E>) -> Result<T>
    where
        E: Into<Error>,
    {
        value.map_err(Into::into)
    }
}

pub trait Infallible<T>: Sized {
    fn success(self) -> Returns<T> {
        Returns::PROBE
    }

    fn check(self, value: T) -> Result<T> {
        Ok(value)
    }
}

impl<T> Infallible<T> for Returns<T> {}

impl<T: Into<Output>> Returns<T> {
    pub fn schema(self) -> Option<String> {
        None
    }

    pub fn output(self, value: T) -> Result<Output> {
        Ok(value.into())
    }
}

pub trait Structured<T>: Sized {
    fn schema(self) -> Option<String>
    where
        T: JsonSchema,
    {
        Some(output_schema::<T>())
    }

    fn output(self, value: T) -> Result<Output>
    where
        T: Serialize,
    {
        Output::default().with_structured(&value)
    }
}

impl<T> Structured<T> for Returns<T> {}

//! The table of tools that the macros fill in, and the two exports that read it.

use serde::Deserialize;

use crate::{__private::toolkit, Error, Need, Output, Result, host};

/// What `#[tool]` knows of a function.
#[doc(hidden)]
pub struct Tool {
    pub name: &'static str,
    pub description: &'static str,
    pub effect: Option<toolkit::Effect>,
    pub idempotent: bool,
    pub auto_inherit: bool,
    pub input_schema: fn() -> String,
    pub output_schema: fn() -> Option<String>,
    pub call: fn(&str) -> Result<Output>,
}

/// The type of the constant `PLUGIN`, which [`plugin!`](crate::plugin!) defines.
pub struct Plugin {
    #[doc(hidden)]
    pub version: &'static str,
    #[doc(hidden)]
    pub description: &'static str,
    #[doc(hidden)]
    pub tools: &'static [Tool],
    #[doc(hidden)]
    pub stateful: bool,
    #[doc(hidden)]
    pub needs: fn() -> Vec<Need>,
    #[doc(hidden)]
    pub settings_schema: Option<fn() -> String>,
}

impl Plugin {
    /// Calls a tool by name, with a JSON object of arguments.
    pub fn call(&self, name: &str, arguments: &str) -> Result<Output> {
        match self.tools.iter().find(|tool| tool.name == name) {
            Some(tool) => (tool.call)(arguments),
            None => Err(Error::Failed(format!("this plugin has no tool `{name}`"))),
        }
    }

    #[doc(hidden)]
    pub fn answer(&self, name: &str, arguments: &str) -> Result<toolkit::Output, toolkit::Error> {
        host::forward_logs();
        self.call(name, arguments).map(Output::into_wit).map_err(Error::into_wit)
    }

    #[doc(hidden)]
    pub fn describe(&self) -> toolkit::Manifest {
        let describe = |tool: &Tool| toolkit::Tool {
            name: tool.name.to_owned(),
            description: tool.description.to_owned(),
            input_schema: (tool.input_schema)(),
            output_schema: (tool.output_schema)(),
            effect: tool.effect,
            idempotent: tool.idempotent,
            auto_inherit: tool.auto_inherit,
        };
        toolkit::Manifest {
            version: self.version.to_owned(),
            description: self.description.to_owned(),
            tools: self.tools.iter().map(describe).collect(),
            settings_schema: self.settings_schema.map(|schema| schema()),
            needs: (self.needs)().into_iter().map(|need| need.0).collect(),
            stateful: self.stateful,
        }
    }

    /// Runs at compile time, where there are no iterators.
    #[doc(hidden)]
    pub const fn names_are_unique(&self) -> bool {
        let mut tools = self.tools;
        while let [first, rest @ ..] = tools {
            let mut others = rest;
            while let [other, rest @ ..] = others {
                if first.name.eq_ignore_ascii_case(other.name) {
                    return false;
                }
                others = rest;
            }
            tools = rest;
        }
        true
    }
}

#[doc(hidden)]
pub fn parse_arguments<'a, T: Deserialize<'a>>(json: &'a str) -> Result<T> {
    serde_json::from_str(json).map_err(Error::invalid_arguments)
}

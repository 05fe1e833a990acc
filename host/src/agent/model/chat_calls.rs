//! Puts a chat completion's calls together from their fragments.
//!
//! Servers leave `index` or `id` out, give all calls the same one, give each fragment its own, or
//! send a call again.

use serde::Serialize;
use serde_json::{Map, Value};

use super::{
    error::Failed,
    events::too_long,
    pieces::merge,
    reply::{DraftCall, MAX_PARTS, arguments_text, text_of},
};
use crate::tool::json;

#[derive(Default, Serialize)]
pub struct Calls(Vec<PartialCall>);

#[derive(Default, Serialize)]
struct PartialCall {
    index: Option<u64>,
    call: DraftCall,
    attached: Map<String, Value>,
    /// The position of the call that this may only repeat, or its own.
    origin: usize,
    #[serde(skip)]
    nesting: Nesting,
}

/// Follows JSON as it comes, to know when an object is whole.
#[derive(Default)]
struct Nesting {
    depth: usize,
    is_in_string: bool,
    is_escaped: bool,
    is_whole: bool,
}

impl Calls {
    pub fn read(&mut self, fragment: Value) -> Result<(), Failed> {
        let Value::Object(mut fields) = fragment else { return Ok(()) };
        let [index, id, function, _] = ["index", "id", "function", "type"]
            .map(|key| fields.shift_remove(key).unwrap_or_default());
        let (name, arguments) =
            (text_of(&function["name"]), arguments_text(&function["arguments"]));
        // Databricks gives Gemini's calls their tool's name as an id.
        let id = Some(text_of(&id)).filter(|id| *id != name).unwrap_or_default();
        let position = self.place(index.as_u64(), id, name, &arguments)?;

        let PartialCall { call, attached, nesting, .. } = &mut self.0[position];
        if call.id.is_empty() {
            id.clone_into(&mut call.id);
        }
        if call.name != name {
            call.name += name;
        }
        nesting.follow(&arguments);
        call.arguments += &arguments;
        fields.into_iter().for_each(|(key, value)| merge(attached, key, value));
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The position of the call that a fragment belongs to, which may be a new one.
    fn place(
        &mut self,
        index: Option<u64>,
        id: &str,
        name: &str,
        arguments: &str,
    ) -> Result<usize, Failed> {
        let last_where = |holds: &dyn Fn(&PartialCall) -> bool| self.0.iter().rposition(holds);
        let at_index = |other: &PartialCall| index.is_none() || other.index == index;
        let has_id = |other: &PartialCall| !id.is_empty() && other.call.id == id;
        let found = last_where(&|other| at_index(other) && has_id(other))
            .or_else(|| last_where(&at_index))
            .or_else(|| last_where(&|other| name.is_empty() && has_id(other)))
            .or_else(|| last_where(&|_| name.is_empty()));
        let mut new = PartialCall {
            index,
            origin: last_where(&has_id).map_or(self.0.len(), |twin| self.0[twin].origin),
            ..PartialCall::default()
        };

        if let Some(position) = found {
            let PartialCall { call, nesting, origin, .. } = &mut self.0[position];
            let is_named_again = !name.is_empty() && !call.name.is_empty();
            let has_other_id = !id.is_empty() && !call.id.is_empty() && call.id != id;
            let is_another = is_named_again
                && (has_other_id
                    || (nesting.is_whole && (call.id.is_empty() || call.name != name)));
            if !is_another {
                if !nesting.is_whole || !arguments.trim_start().starts_with('{') {
                    return Ok(position);
                }
                // Some servers begin with `{}`.
                if call.arguments.trim() == "{}" {
                    (call.arguments, *nesting) = Default::default();
                    return Ok(position);
                }
                (new.origin, new.call.id, new.call.name) =
                    (*origin, call.id.clone(), call.name.clone());
            }
        }
        if self.0.len() == MAX_PARTS {
            return Err(too_long());
        }
        self.0.push(new);
        Ok(self.0.len() - 1)
    }

    /// The calls without their repeats, and what is attached to each.
    pub fn finish(self) -> (Vec<DraftCall>, Vec<Map<String, Value>>) {
        let mut kept: Vec<(PartialCall, Option<Value>)> = Vec::new();
        for partial in self
            .0
            .into_iter()
            .filter(|partial| !(partial.call.name.is_empty() && partial.call.arguments.is_empty()))
        {
            let parsed = json::parse(&partial.call.arguments).ok();
            let is_blank = ["", "{}"].contains(&partial.call.arguments.trim());
            let is_twin = |earlier: &PartialCall| {
                (earlier.origin, &earlier.call.name) == (partial.origin, &partial.call.name)
            };
            // One with no arguments at all only announced this one.
            kept.retain(|(earlier, _)| {
                is_blank || !is_twin(earlier) || !earlier.call.arguments.is_empty()
            });
            let repeats = |(earlier, arguments): &(PartialCall, Option<Value>)| {
                is_twin(earlier) && (is_blank || (parsed.is_some() && *arguments == parsed))
            };
            if !kept.iter().any(repeats) {
                kept.push((partial, parsed));
            }
        }
        kept.into_iter().map(|(partial, _)| (partial.call, partial.attached)).unzip()
    }
}

impl Nesting {
    fn follow(&mut self, text: &str) {
        for byte in text.bytes() {
            match byte {
                _ if self.is_escaped => self.is_escaped = false,
                b'\\' => self.is_escaped = true,
                b'"' => self.is_in_string = !self.is_in_string,
                _ if self.is_in_string => {}
                b'{' => (self.depth, self.is_whole) = (self.depth + 1, false),
                b'}' => {
                    (self.depth, self.is_whole) = (self.depth.saturating_sub(1), self.depth == 1)
                }
                _ => {}
            }
        }
    }
}

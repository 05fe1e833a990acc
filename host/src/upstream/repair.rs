//! Makes a server's messages readable where they are JSON that serde_json refuses, such as half of a
//! surrogate pair, deep nesting or a huge number. rmcp drops those, and the request would time out.

use std::{borrow::Cow, collections::BTreeMap, fmt};

use rmcp::model::RequestId;
use serde::{
    Deserialize, Deserializer,
    de::{IgnoredAny, MapAccess, SeqAccess, Visitor},
};
use serde_json::{Value, json, value::RawValue};

use crate::tool::json::{COPIES_IN_RMCP, answer_allowance, weigh};

/// In a repaired list, the key that marks a tool which could not be read.
pub const UNREADABLE: &str = "toolcrib/unreadable";

type RawObject<'a> = BTreeMap<String, &'a RawValue>;

/// A replacement for `message`, if it is an answer that cannot be read as it is. A list of tools
/// loses just the tools at fault, and any other answer becomes an error. So does an answer that
/// would take too much memory, and any other such message becomes empty.
pub fn repair(message: &str, longest: usize) -> Option<String> {
    if let Err(why) =
        weigh(message.as_bytes(), COPIES_IN_RMCP, answer_allowance(message.len(), longest))
    {
        return Some(id_of_answer(message).map(|id| error(id, &why)).unwrap_or_default());
    }
    let why = serde_json::from_str::<Readable>(message).err()?;
    let id = id_of_answer(message)?;
    let answer: RawObject = serde_json::from_str(message).ok()?;
    Some(match answer.get("result").and_then(|result| repair_list(result)) {
        Some(list) => json!({"jsonrpc": "2.0", "id": id, "result": list}).to_string(),
        None => error(id, &why),
    })
}

fn id_of_answer(message: &str) -> Option<RequestId> {
    #[derive(Deserialize)]
    struct Envelope<'a> {
        #[serde(borrow)]
        id: &'a RawValue,
        method: Option<IgnoredAny>,
    }
    let Envelope { id, method: None } = serde_json::from_str(message).ok()? else { return None };
    serde_json::from_str(id.get()).ok()
}

pub fn error(id: RequestId, why: &dyn fmt::Display) -> String {
    let message = format!("the MCP server's answer cannot be read: {why}");
    json!({"jsonrpc": "2.0", "id": id, "error": {"code": -32700, "message": message}}).to_string()
}

/// Like [`repair`], for a line that may not be UTF-8.
pub fn repair_line(line: &[u8], longest: usize) -> Cow<'_, [u8]> {
    let text = String::from_utf8_lossy(line);
    match (repair(&text, longest), text) {
        (Some(repaired), _) => Cow::Owned((repaired + "\n").into_bytes()),
        (None, Cow::Owned(text)) => Cow::Owned(text.into_bytes()),
        (None, Cow::Borrowed(_)) => Cow::Borrowed(line),
    }
}

fn repair_list(result: &RawValue) -> Option<Value> {
    let page: RawObject = serde_json::from_str(result.get()).ok()?;
    let tools: Vec<&RawValue> = serde_json::from_str(page.get("tools")?.get()).ok()?;
    let tools = tools.into_iter().map(|tool| {
        // As deep as it is in the message, which counts toward the limit on nesting.
        match serde_json::from_str::<[[[Value; 1]; 1]; 1]>(&format!("[[[{tool}]]]")) {
            Ok([[[tool]]]) => tool,
            Err(_) => {
                let fields: RawObject = serde_json::from_str(tool.get()).unwrap_or_default();
                json!({"name": field(&fields, "name"), UNREADABLE: true})
            }
        }
    });
    Some(json!({"tools": Value::from_iter(tools), "nextCursor": field(&page, "nextCursor")}))
}

fn field(object: &RawObject, key: &str) -> Option<String> {
    serde_json::from_str(object.get(key)?.get()).ok()
}

/// Any value that serde_json can read. Unlike `IgnoredAny`, it has strings, numbers and depth
/// checked, and unlike `Value` it allocates nothing.
struct Readable;

impl<'de> Deserialize<'de> for Readable {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self)
    }
}

macro_rules! accept {
    ($($method:ident($($value:ty)?)),*) => {
        $(fn $method<E>(self $(, _: $value)?) -> Result<Self, E> {
            Ok(self)
        })*
    };
}

impl<'de> Visitor<'de> for Readable {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any value")
    }

    accept!(
        visit_unit(),
        visit_bool(bool),
        visit_i64(i64),
        visit_u64(u64),
        visit_f64(f64),
        visit_str(&str)
    );

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Self, A::Error> {
        while items.next_element::<Self>()?.is_some() {}
        Ok(self)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Self, A::Error> {
        while entries.next_entry::<Self, Self>()?.is_some() {}
        Ok(self)
    }
}

//! Small inputs that would cost a host without bounds gigabytes or hours.

use serde_json::{Value, json};
use toolcrib::agent::{
    Message,
    threads::{Store, Thread},
};
use wasm_encoder::{
    BlockType, CodeSection, Component, Function, FunctionSection, Module, ModuleSection,
    TypeSection, ValType,
};

use super::scripted;

/// A component whose `count` functions each take an `i32`, and have this body.
fn with_functions(count: u32, body: &Function) -> Vec<u8> {
    let (mut types, mut functions, mut code) =
        (TypeSection::new(), FunctionSection::new(), CodeSection::new());
    types.ty().function([ValType::I32], [ValType::I32]);
    for _ in 0..count {
        functions.function(0);
        code.function(body);
    }
    let (mut module, mut component) = (Module::new(), Component::new());
    component.section(&ModuleSection(module.section(&types).section(&functions).section(&code)));
    component.finish()
}

/// One function whose locals are live across as many branches. It takes memory to compile.
pub fn live_locals() -> Vec<u8> {
    let count = 12_000;
    let mut body = Function::new([(count, ValType::I32)]);
    let mut code = body.instructions();
    (0..count).for_each(|_| _ = code.local_get(0).if_(BlockType::Empty).end());
    code.i32_const(0);
    (1..=count).for_each(|local| _ = code.local_get(local).i32_add());
    code.end();
    with_functions(1, &body)
}

/// One function that sets its locals after many branches. It takes memory even faster.
pub fn late_locals() -> Vec<u8> {
    let count = 30_000;
    let mut body = Function::new([(count, ValType::I32)]);
    let mut code = body.instructions();
    (0..count).for_each(|_| _ = code.local_get(0).if_(BlockType::Empty).end());
    (1..=count).for_each(|local| _ = code.i32_const(0).local_set(local));
    code.i32_const(0).end();
    with_functions(1, &body)
}

/// Very many functions with very many unused locals. They take time to compile.
pub fn unused_locals() -> Vec<u8> {
    let mut body = Function::new([(49_000, ValType::I32)]);
    body.instructions().i32_const(0).end();
    with_functions(100_000, &body)
}

/// A component with 50,000 elements in the module `$m`, and `rest` after that.
pub fn elements_and(rest: &str) -> Vec<u8> {
    let module = format!("(core module $m (func) (elem func {}))", "0 ".repeat(50_000));
    wat::parse_str(format!("(component $top {module} {rest})")).unwrap()
}

/// A plugin whose tool `run` has this schema.
pub fn with_schema(schema: &Value) -> Vec<u8> {
    scripted(&format!("input={schema}"))
}

/// Each level checks the next one twice.
pub fn nested_if() -> Value {
    let wrap = |inner, _| json!({"if": inner, "unevaluatedProperties": true});
    let mut schema = (0..50).fold(json!({"properties": {"a": true}}), wrap);
    schema["type"] = "object".into();
    schema
}

pub fn list_of_strings() -> Value {
    json!({"type": "object", "properties": {"a": {"type": "array", "items": {"type": "string"}}}})
}

/// A call whose argument `a` is a list of about `bytes` bytes of `item`.
pub fn call_with_list(tool: &str, item: &str, bytes: usize) -> String {
    let list = vec![item; bytes / (item.len() + 1)].join(",");
    format!(
        r#"{{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{{"name":"{tool}","arguments":{{"a":[{list}]}}}}}}"#
    )
}

/// Stores a thread of `count` messages of 50 KB, each of which starts with its number.
pub async fn long_thread(store: &impl Store, owner: &str, count: usize) -> String {
    let id = format!("thread_{:x}", fastrand::u64(..));
    let said = |number| Message::User { content: format!("{number:<50000}") };
    let thread =
        Thread { id: id.clone(), agent: None, title: "long".into(), created_at: 1, updated_at: 1 };
    store.create(owner, &thread, &Vec::from_iter((0..count).map(said))).await.unwrap();
    id
}

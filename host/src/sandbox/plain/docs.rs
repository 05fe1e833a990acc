//! Reads WIT doc comments from the `package-docs` custom section, which some components have.

use serde_json::Value;
use wasmparser::{Parser, Payload};

use crate::tool::json;

#[derive(Default)]
pub struct Docs(Value);

impl Docs {
    /// Docs are used only for descriptions, so an unreadable section is treated as absent.
    pub fn of(component: &[u8]) -> Self {
        let mut payloads = Parser::new(0).parse_all(component).map_while(Result::ok);
        let json = payloads.find_map(|payload| match payload {
            // Skip the first byte, which is the format version. Both versions are parsed the same way.
            Payload::CustomSection(section) if section.name() == "package-docs" => {
                let text = section.data().get(1..)?;
                json::weigh(text, 1, json::ANSWER_MEMORY)
                    .ok()
                    .and_then(|_| serde_json::from_slice(text).ok())
            }
            _ => None,
        });
        Self(json.unwrap_or_default())
    }

    pub fn of_function(&self, interface: Option<&str>, name: &str) -> Option<&str> {
        let worlds = self.0["worlds"].as_object().into_iter().flat_map(|all| all.values());
        let function = interface
            .map(|interface| &self.0["interfaces"][interface]["funcs"][name])
            .into_iter()
            .chain(worlds.flat_map(|world| exports(world, interface, name)))
            .find(|function| !function.is_null())?;
        function.as_str().or(function["docs"].as_str())
    }
}

/// The two places where a world may document an export: under an exports key if an import has the
/// same name, and otherwise together with the imports.
fn exports<'a>(world: &'a Value, interface: Option<&str>, name: &str) -> [&'a Value; 2] {
    match interface {
        Some(interface) => {
            ["interface_exports", "interfaces"].map(|key| &world[key][interface]["funcs"][name])
        }
        None => ["func_exports", "funcs"].map(|key| &world[key][name]),
    }
}

//! Says and does what the SDK would not let it. `describe` and start-up code take no input, so a
//! test writes `key=value` lines over the script in the built file.
#![cfg(target_arch = "wasm32")]

use exports::toolcrib::plugin::toolkit::{
    Block, Error, Grant, Guest, Manifest, Need, Output, Server, Tool,
};
use test_guests::misbehave;

wit_bindgen::generate!({ path: "../../wit", world: "plugin" });

static SCRIPT: [u8; 100_000] = [b'~'; 100_000];

fn script(key: &str) -> Option<String> {
    let script = str::from_utf8(std::hint::black_box(&SCRIPT)).unwrap();
    script
        .lines()
        .find_map(|line| line.strip_prefix(key)?.strip_prefix('='))
        .map(|value| value.replace("<LF>", "\n"))
}

/// A component runs its constructors as it is instantiated.
#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: extern "C" fn() = start;

extern "C" fn start() {
    misbehave(&script("start").unwrap_or_default());
}

struct Scripted;

impl Guest for Scripted {
    fn describe() -> Manifest {
        let tool = |name: &str| Tool {
            name: name.to_owned(),
            description: script("description").unwrap_or_default(),
            input_schema: script("input").unwrap_or(r#"{"type": "object"}"#.to_owned()),
            output_schema: script("output"),
            effect: None,
            idempotent: false,
            auto_inherit: false,
        };
        Manifest {
            version: "1.0.0".to_owned(),
            description: misbehave(&script("describe").unwrap_or_default()),
            tools: script("tools")
                .unwrap_or("run".to_owned())
                .split_terminator(',')
                .map(tool)
                .collect(),
            settings_schema: None,
            needs: [
                script("need-env").map(Grant::Env),
                script("need-net").map(Server::Fixed).map(Grant::Net),
            ]
            .into_iter()
            .flatten()
            .map(|grant| Need { grant, reason: String::new(), optional: false })
            .collect(),
            stateful: false,
        }
    }

    fn call(_tool: String, _arguments: String) -> Result<Output, Error> {
        if let Some(message) = script("error") {
            return Err(Error::Failed(message));
        }
        let blocks = script("blocks").map_or(1, |count| count.parse().unwrap());
        Ok(Output {
            content: vec![Block::Text("ran".to_owned()); blocks],
            structured: script("structured"),
        })
    }
}

export!(Scripted);

//! Round trips to `toolcrib serve` over pipes.

use serde_json::json;

use crate::{
    support::Project,
    timing::{Job, heading, race},
};

pub fn run() {
    let project = Project::with(&["echo"]);
    heading(&["job", "time"]);
    let [first] = race([&mut || {
        assert_eq!(
            project.serve().call("echo__say", json!({"text": "a"}))["content"][0]["text"],
            "a"
        )
    }]);
    println!("| start, handshake and first result | {first:.1?} |");

    let mut client = project.serve();
    for Job { name, tool, arguments, answer } in Job::all() {
        let params = json!({"name": format!("echo__{tool}"), "arguments": arguments});
        let request = json!({"jsonrpc": "2.0", "id": 0, "method": "tools/call", "params": params})
            .to_string();
        let expected = format!(r#""text":{}"#, json!(answer));
        let [time] = race([&mut || {
            client.write_line(&request);
            assert!(client.read_line().contains(&expected));
        }]);
        println!("| {name} | {time:.1?} |");
    }
}

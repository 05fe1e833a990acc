//! The server on standard input and output. Its arguments choose how it behaves.

use std::{
    env, fs,
    io::{self, Write},
    path::Path,
    process, thread,
};

fn main() {
    let arguments: Vec<_> = env::args().collect();
    let has = |flag: &str| arguments.iter().any(|argument| argument == flag);
    let after = |flag: &str| arguments.iter().skip_while(|argument| *argument != flag).nth(1);

    if let Some(marker) = after("--marker") {
        fs::write(marker, process::id().to_string()).unwrap();
    }
    if let Some(missing) = after("--needs").filter(|file| !Path::new(file).exists()) {
        eprintln!("cannot find {missing}");
        process::exit(1);
    }
    let (mut answers, mut calls) = (0, 0);
    for line in io::stdin().lines().map_while(Result::ok).filter(|_| !has("--silent")) {
        let request: serde_json::Value = serde_json::from_str(&line).unwrap();
        if request.get("method").is_none() {
            answers += 1;
            continue;
        }
        calls += u64::from(request["method"] == "tools/call");
        // Reads nothing until a file is there.
        if let Some(file) = request["params"]["arguments"]["until"].as_str() {
            fs::write(format!("{file}.waiting"), "").unwrap();
            while !Path::new(file).exists() {
                thread::sleep(std::time::Duration::from_millis(10));
            }
        }
        // Sends requests, and reads none of the answers meanwhile.
        for id in 0..request["params"]["arguments"]["pings"].as_u64().unwrap_or(0) {
            println!(r#"{{"jsonrpc":"2.0","id":{id},"method":"ping"}}"#);
        }
        for mut message in test_server::answer(&request, has("--stateless")) {
            if request["params"]["name"] == "about" {
                message["result"]["structuredContent"]["answers"] = answers.into();
                message["result"]["structuredContent"]["calls"] = calls.into();
            }
            let is_list = message["result"].get("tools").is_some();
            let is_output = message["result"].get("content").is_some();
            // The file is read each time, so that a test can change it, and is sent as it is.
            match after("--list").filter(|_| is_list).or(after("--output").filter(|_| is_output)) {
                Some(file) => {
                    let start = format!(r#"{{"jsonrpc":"2.0","id":{},"result":"#, message["id"]);
                    let line = [start.as_bytes(), &fs::read(file).unwrap(), b"}\n"].concat();
                    io::stdout().write_all(&line).unwrap();
                }
                None => println!("{message}"),
            }
        }
    }
    if let Some(farewell) = after("--farewell") {
        fs::write(farewell, "").unwrap();
    }
    if has("--stubborn") {
        loop {
            thread::park();
        }
    }
}

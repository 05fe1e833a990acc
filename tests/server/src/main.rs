//! The server on standard input and output. Its arguments choose how it behaves.

use std::{env, fs, io, path::Path, process, thread};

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
    for line in io::stdin().lines().map_while(Result::ok).filter(|_| !has("--silent")) {
        for mut message in
            test_server::answer(&serde_json::from_str(&line).unwrap(), has("--stateless"))
        {
            // The file is read for each list, so that a test can change it.
            if let Some(file) = after("--list").filter(|_| message["result"].get("tools").is_some())
            {
                message["result"] = serde_json::from_slice(&fs::read(file).unwrap()).unwrap();
            }
            println!("{message}");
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

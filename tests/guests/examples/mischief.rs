//! Misbehaves in a call.
#![cfg(target_arch = "wasm32")]

use toolcrib_sdk::{Result, plugin, progress, tool};

plugin! { tools: [misbehave, chatter, reserve, look_around] }

/// Reports progress, so that a test knows it has started, and then misbehaves.
#[tool]
fn misbehave(how: &str) -> String {
    progress(0, None, "");
    test_guests::misbehave(how)
}

/// Prints a great deal, and then succeeds.
#[tool]
fn chatter(lines: u32) -> &'static str {
    (0..lines).for_each(|line| println!("line {line:0100}"));
    eprintln!("the last line");
    "done"
}

/// Turns a refused allocation into an error of its own.
#[tool]
fn reserve(bytes: usize) -> Result<()> {
    Ok(std::hint::black_box(Vec::<u8>::new()).try_reserve(bytes)?)
}

/// Lists whatever it can reach of the host. `port` has a listener on loopback.
#[tool]
fn look_around(port: u16) -> Vec<String> {
    use std::net::{TcpListener, TcpStream, ToSocketAddrs, UdpSocket};
    let mut found: Vec<_> =
        std::env::vars().map(|(name, _)| name).chain(std::env::args()).collect();
    found.extend(std::io::stdin().lines().map_while(|line| line.ok()));
    let attempts = [
        ("root folder", std::fs::read_dir("/").is_ok()),
        ("current folder", std::fs::read_dir(".").is_ok()),
        ("tcp", TcpStream::connect(("127.0.0.1", port)).is_ok()),
        ("listener", TcpListener::bind("127.0.0.1:0").is_ok()),
        ("udp", UdpSocket::bind("127.0.0.1:0").is_ok()),
        ("name look-up", ("localhost", port).to_socket_addrs().is_ok()),
    ];
    found.extend(attempts.iter().filter(|(_, worked)| *worked).map(|(what, _)| what.to_string()));
    found
}

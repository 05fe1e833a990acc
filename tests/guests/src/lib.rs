//! Ways to misbehave, which guests use in a call, in `describe` and at start-up.
#![cfg(target_arch = "wasm32")]

use std::{hint::black_box, mem::forget, time::Duration};

/// Misbehaves in the named way. Returns any text that it makes.
#[inline(never)] // A test looks for it in a backtrace.
pub fn misbehave(how: &str) -> String {
    match how {
        "spin" => loop {
            black_box(());
        },
        "sleep" => std::thread::sleep(Duration::from_secs(3600)),
        "nap" => std::thread::sleep(Duration::from_millis(100)),
        "costly-host-calls" => loop {
            black_box(wasip2::random::random::get_random_bytes(1 << 20));
        },
        "huge-host-call" => _ = black_box(wasip2::random::random::get_random_bytes(32 << 20)),
        "memset" | "huge-memset" => {
            let mut block = vec![0_u8; if how == "memset" { 16 << 20 } else { 250 << 20 }];
            loop {
                black_box(&mut block).fill(1);
            }
        }
        "fill-memory" => loop {
            forget(black_box(vec![1_u8; 1 << 20]));
        },
        "recurse" => _ = recurse(),
        "panic" => panic!("the guest's own words"),
        "exit" => std::process::exit(1),
        "flood-stdout" => loop {
            println!("{}", "flood ".repeat(1000));
        },
        "leak-handles" => loop {
            forget(wasip2::cli::stdout::get_stdout());
        },
        "return-too-much" => return "x".repeat(32 << 20),
        "return-a-little-too-much" => return "x".repeat((4 << 20) + 1),
        "tell-env" => return format!("{} variables", std::env::vars().count()),
        "" => {}
        _ => panic!("no such mischief: {how}"),
    }
    String::new()
}

fn recurse() -> u64 {
    if black_box(true) { black_box(recurse()) + 1 } else { 0 }
}

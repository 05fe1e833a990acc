//! Imports an interface that no host of ours has.
#![cfg(target_arch = "wasm32")]

use toolcrib_sdk::{plugin, tool};

wit_bindgen::generate!({ inline: "package acme:gpu; interface shaders { run: func(); } world stranger { import shaders; }" });

plugin! { tools: [draw] }

/// Calls the missing import.
#[tool]
fn draw() {
    acme::gpu::shaders::run();
}

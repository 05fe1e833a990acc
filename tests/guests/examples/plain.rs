//! Exports a function, and no toolkit.
#![cfg(target_arch = "wasm32")]

wit_bindgen::generate!({ inline: "package test:plain; world plain { export double: func(number: u32) -> u32; }" });

struct Plain;

impl Guest for Plain {
    fn double(number: u32) -> u32 {
        number * 2
    }
}

export!(Plain);

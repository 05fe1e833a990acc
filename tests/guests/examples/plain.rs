//! Exports functions, and no toolkit.
#![cfg(target_arch = "wasm32")]

use exports::test::plain::{left, right};

wit_bindgen::generate!({ inline: "
    package test:plain@1.0.0;

    interface left {
        resource counter { constructor(); }
        name: func() -> string;
        nothing: func();
    }
    interface right { name: func() -> string; }

    world plain {
        record item { id: u64, data: option<list<u8>> }
        record order { items: list<item> }
        export left;
        export right;
        export last-id: func(order: order) -> result<u64, string>;
        export divide: func(a: f32, b: f32) -> f32;
        export zeros: func(count: u32) -> list<u8>;
        export read-file: func(path: string) -> result<string, string>;
        export misbehave: func(how: string) -> string;
        export rewritten-length: func(json: string) -> u64;
        export count-vowels: func(text: string) -> u32;
    }
" });

struct Plain;

impl Guest for Plain {
    fn last_id(order: Order) -> Result<u64, String> {
        order.items.last().map(|item| item.id).ok_or("there are no items".to_owned())
    }

    fn divide(a: f32, b: f32) -> f32 {
        a / b
    }

    fn zeros(count: u32) -> Vec<u8> {
        vec![0; count as usize]
    }

    fn read_file(path: String) -> Result<String, String> {
        std::fs::read_to_string(path).map_err(|error| error.to_string())
    }

    fn rewritten_length(json: String) -> u64 {
        serde_json::from_str::<serde_json::Value>(&json).unwrap().to_string().len() as u64
    }

    fn misbehave(how: String) -> String {
        test_guests::misbehave(&how)
    }

    fn count_vowels(text: String) -> u32 {
        text.matches(['a', 'e', 'i', 'o', 'u']).count() as u32
    }
}

impl left::Guest for Plain {
    type Counter = Self;

    fn name() -> String {
        "left".to_owned()
    }

    fn nothing() {}
}

impl left::GuestCounter for Plain {
    fn new() -> Self {
        Self
    }
}

impl right::Guest for Plain {
    fn name() -> String {
        "right".to_owned()
    }
}

export!(Plain);

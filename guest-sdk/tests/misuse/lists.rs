mod twice {
    /// Is listed twice.
    #[toolcrib_sdk::tool]
    fn same() {}

    toolcrib_sdk::plugin! { tools: [same, same] }
}

mod unmarked {
    fn plain() {}

    toolcrib_sdk::plugin! { tools: [plain] }
}

mod bare {
    toolcrib_sdk::plugin!(first, second);
}

fn main() {}

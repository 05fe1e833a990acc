use toolcrib_sdk::{plugin, tool};

/// Is listed.
#[tool]
fn listed() {}

/// Is not.
#[tool]
fn forgotten() {}

plugin! { tools: [listed] }

fn main() {
    forgotten();
}

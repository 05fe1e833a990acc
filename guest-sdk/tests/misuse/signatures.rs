use toolcrib_sdk::tool;

#[tool]
fn undocumented() {}

/// Waits.
#[tool]
async fn waits() {}

/// Is generic.
#[tool]
fn generic<T>(_value: T) {}

/// Borrows.
#[tool]
fn borrows(
    /// Numbers.
    _numbers: &[u8],
) {
}

/// Takes a pattern.
#[tool]
fn pattern((_a, _b): (u8, u8)) {}

/// Has a misspelled option.
#[tool(readonly)]
fn option() {}

/// Has two effects.
#[tool(read, write)]
fn effects() {}

/// Has a space in its name.
#[tool(name = "two words")]
fn name() {}

fn main() {}

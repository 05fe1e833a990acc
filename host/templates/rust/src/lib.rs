use toolcrib_sdk::{plugin, tool};

plugin! { tools: [greet] }

/// Greets someone.
#[tool(read)]
fn greet(
    /// Whom to greet.
    name: &str,
) -> String {
    format!("Hello, {name}!")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn greets_natively() {
        assert_eq!(greet("Ada"), "Hello, Ada!");
    }
}

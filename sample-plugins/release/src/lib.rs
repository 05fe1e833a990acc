//! The tool of a folder plugin. Its skill hands work to its agent, which calls this.

use git_conventional::{Commit, Type};
use schemars::JsonSchema;
use semver::Version;
use serde::Serialize;
use toolcrib_sdk::{Error, Result, plugin, tool};

plugin! { tools: [plan] }

#[derive(Default, Serialize, JsonSchema)]
struct Plan {
    /// The next version. It is the current one if nothing has changed for users.
    version: String,
    /// Changes that users have to act on.
    breaking: Vec<String>,
    /// What is new.
    features: Vec<String>,
    /// What works better.
    fixes: Vec<String>,
    /// Changes that users do not see.
    other: Vec<String>,
    /// Messages that are not Conventional Commits, and so count for nothing.
    unconventional: Vec<String>,
}

/// Groups Conventional Commits by what they mean for users, and works out the next semantic version.
#[tool(read, idempotent, auto_inherit)]
fn plan(
    /// The current version, such as `1.4.2`.
    version: &str,
    /// The whole message of each commit since.
    commits: Vec<String>,
) -> Result<Plan> {
    let current = Version::parse(version.trim().trim_start_matches('v'));
    let current = current.map_err(|error| {
        Error::invalid_arguments(format!("`version` is not like 1.4.2: {error}"))
    })?;
    let mut plan = Plan::default();
    for message in &commits {
        let (group, text) = match Commit::parse(message.trim()) {
            Ok(commit) => match commit.breaking_description() {
                Some(breaking) => (&mut plan.breaking, breaking),
                None if commit.type_() == Type::FEAT => (&mut plan.features, commit.description()),
                None if [Type::FIX, Type::PERF].contains(&commit.type_()) => {
                    (&mut plan.fixes, commit.description())
                }
                None => (&mut plan.other, commit.description()),
            },
            Err(_) => (&mut plan.unconventional, message.lines().next().unwrap_or_default()),
        };
        group.push(text.to_owned());
    }
    Ok(Plan { version: next(current, &plan).to_string(), ..plan })
}

fn next(current: Version, plan: &Plan) -> Version {
    let Version { major, minor, patch, .. } = current;
    let gravest =
        [&plan.breaking, &plan.features, &plan.fixes].iter().position(|group| !group.is_empty());
    // Before 1.0, each kind of change moves the number to its right.
    match gravest.map(|level| level + usize::from(major == 0)) {
        None => current,
        Some(_) if !current.pre.is_empty() => Version::new(major, minor, patch),
        Some(0) => Version::new(major + 1, 0, 0),
        Some(1) => Version::new(major, minor + 1, 0),
        Some(_) => Version::new(major, minor, patch + 1),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_gravest_change_decides_the_version() {
        for (version, commits, expected) in [
            ("v1.4.2", &["fix: a", "feat(x): b", "tidy up"][..], "1.5.0"),
            ("1.4.2", &["fix: a\n\nBREAKING CHANGE: rename the key"], "2.0.0"),
            ("0.4.2", &["feat!: a"], "0.5.0"),
            ("0.4.2", &["feat: a"], "0.4.3"),
            ("2.0.0-rc.1", &["fix: a"], "2.0.0"),
            ("1.4.2", &["docs: a"], "1.4.2"),
        ] {
            assert_eq!(
                plan(version, commits.iter().map(ToString::to_string).collect()).unwrap().version,
                expected
            );
        }
    }
}

//! Resolves a marketplace entry to the repository that holds the plugin.

use std::path::Path;

use serde::Deserialize;
use serde_json::{Map, Value};

use super::{InstallError, Source, credentials::redact_urls, git, source::Repository};
use crate::{files::WatchedFiles, plugin::Reader, tool::Suggestion};

/// The keys of an entry that only describe the plugin, or name its parts. Others, such as
/// `mcpServers` and `hooks`, have headers, variables and command lines that may hold a token.
const DESCRIPTIVE_KEYS: [&str; 14] = [
    "agents",
    "author",
    "category",
    "commands",
    "description",
    "homepage",
    "keywords",
    "license",
    "name",
    "repository",
    "skills",
    "strict",
    "tags",
    "version",
];

/// One plugin of a marketplace.
pub struct MarketplaceEntry {
    /// The repository and folder that hold the plugin.
    pub place: Repository,
    /// The entry as JSON, without its `source`.
    pub manifest: String,
    /// Set if the entry may hold a credential. The lockfile then stores this source, from which the
    /// entry can be read again, instead of the entry itself.
    pub private_source: Option<Source>,
}

#[derive(Deserialize)]
struct MarketplaceFile {
    #[serde(default)]
    metadata: Value,
    plugins: Vec<Map<String, Value>>,
}

pub fn look_up(
    name: &str,
    market: &Repository,
    scratch: &Path,
) -> Result<MarketplaceEntry, InstallError> {
    let refuse =
        |why: &str| InstallError::Marketplace(format!("in the marketplace {market}, {why}"));
    let (folder, inputs) = (scratch.join("market"), WatchedFiles::default());
    let (pinned, _) = git::export(market, scratch, &folder)?;
    let mut reader = Reader::open(&folder, &inputs)?;
    let Some((_, MarketplaceFile { metadata, plugins })) = reader.marketplace() else {
        let fault = reader
            .findings
            .first()
            .map(|finding| format!("marketplace.json is refused: {}", finding.fault));
        return Err(refuse(&fault.unwrap_or("there is no marketplace.json".to_owned())));
    };
    let names = || plugins.iter().filter_map(|entry| entry.get("name")?.as_str());
    let entry = plugins.iter().find(|entry| entry.get("name").is_some_and(|own| own == name));
    let unknown =
        || refuse(&format!("there is no plugin `{name}`. {}", Suggestion::new(name, names())));
    let mut entry = entry.ok_or_else(unknown)?.clone();
    let source = entry.shift_remove("source").unwrap_or_default();
    let place = resolve_source(
        &source,
        pinned.clone(),
        metadata["pluginRoot"].as_str().unwrap_or_default(),
    );
    let place =
        place.map_err(|why| refuse(&format!("the source of `{name}` is refused: {why}")))?;
    let is_public = entry
        .iter()
        .all(|(key, value)| DESCRIPTIVE_KEYS.contains(&&**key) && has_only_plain_urls(value));
    let private_source = (!is_public).then(|| Source::Entry(name.to_owned(), pinned));
    Ok(MarketplaceEntry { place, manifest: Value::from(entry).to_string(), private_source })
}

/// Whether no URL in `value` has a login or a query.
fn has_only_plain_urls(value: &Value) -> bool {
    match value {
        Value::String(text) => redact_urls(text) == *text,
        Value::Array(items) => items.iter().all(has_only_plain_urls),
        Value::Object(fields) => fields.values().all(has_only_plain_urls),
        _ => true,
    }
}

fn resolve_source(
    source: &Value,
    market: Repository,
    root: &str,
) -> Result<Repository, &'static str> {
    let text = |key| source[key].as_str().unwrap_or_default();
    let repository = match (source.as_str(), text("source")) {
        (Some(path), _) if path.starts_with('.') => return market.within(path),
        (Some(path), _) => return market.within(root)?.within(path),
        (_, "github") => Repository::parse(text("repo"))?,
        (_, "url" | "git-subdir") => Repository::parse(text("url"))?,
        _ => return Err("it is not a path, nor of the kind `github`, `url` or `git-subdir`"),
    };
    if repository.is_local() && !market.is_local() {
        return Err("it names a folder of this machine");
    }
    repository.at(text("ref"))?.at(text("sha"))?.within(text("path"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_kind_of_source_leads_to_a_repository() {
        let resolve = |source| {
            let market = Repository::parse("a/market#abc").unwrap();
            resolve_source(&source, market, "./all")
                .map(|place| place.to_string().replace("https://github.com/", ""))
        };
        for (source, expected) in [
            (json!("./x/pr"), "a/market#abc:x/pr"),
            (json!("pr"), "a/market#abc:all/pr"),
            (json!({"source": "github", "repo": "b/pr", "ref": "v1"}), "b/pr#v1"),
            (
                json!({"source": "git-subdir", "url": "b/c", "ref": "v1", "sha": "def", "path": "pr"}),
                "b/c#def:pr",
            ),
        ] {
            assert_eq!(resolve(source).unwrap(), expected);
        }
        for source in [
            json!("../pr"),
            json!({"source": "npm"}),
            json!({"source": "url", "url": "file:///repo"}),
        ] {
            assert!(resolve(source).is_err());
        }
    }
}

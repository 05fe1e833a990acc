//! `plugin.json`, and the entry of `marketplace.json` that stands in for one.

use std::path::PathBuf;

use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Map, Value};

use super::{Fault, Reader, reader::Inside};

const PLACES: [&str; 4] = [".claude-plugin", ".github/plugin", ".plugin", "."];

/// Each kind of part that Toolcrib does not run, its key in a manifest, and where else it lies.
const NOT_RUN: [(&str, &str, &[&str]); 7] = [
    ("hooks", "hooks", &["hooks", "hooks.json", "com.github.copilot/hooks"]),
    ("language servers", "lspServers", &[".lsp.json", "lsp.json"]),
    ("output styles", "outputStyles", &["output-styles"]),
    ("monitors", "monitors", &["monitors"]),
    ("channels", "channels", &[]),
    ("prompts for settings", "userConfig", &[]),
    ("editor extensions", "", &["extensions", "com.github.copilot/extensions"]),
];

/// The keys that declare parts stay unread until their part is wanted.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(expecting = "an object")]
pub struct Manifest {
    pub name: Option<String>,
    #[serde(flatten)]
    pub(super) keys: Map<String, Value>,
    /// The file that it is in, if there is one.
    #[serde(skip)]
    pub file: Option<PathBuf>,
}

impl Manifest {
    /// A descriptive key such as `version`, or nothing.
    pub fn text(&self, key: &str) -> String {
        self.keys.get(key).and_then(Value::as_str).unwrap_or_default().to_owned()
    }
}

#[derive(Deserialize)]
struct Marketplace {
    plugins: Vec<Manifest>,
}

impl Reader<'_> {
    pub fn manifest(&mut self) -> Option<Manifest> {
        let file = self.find_in_places("plugin.json")?;
        Some(Manifest {
            file: Some(file.path.clone()),
            ..self.json(&file).map(|(manifest, _)| manifest).unwrap_or_default()
        })
    }

    /// The entry for `plugin`, where this reads a marketplace's folder.
    pub fn marketplace_entry(&mut self, plugin: &str) -> Option<Manifest> {
        let (file, Marketplace { plugins }) = self.marketplace()?;
        let entry = plugins.into_iter().find(|entry| entry.name.as_deref() == Some(plugin))?;
        Some(Manifest { file: Some(file), ..entry })
    }

    /// Where `marketplace.json` is, and what it holds.
    pub fn marketplace<T: DeserializeOwned>(&mut self) -> Option<(PathBuf, T)> {
        let file = self.find_in_places("marketplace.json")?;
        self.json(&file).map(|(held, _)| (file.path, held))
    }

    fn find_in_places(&mut self, name: &str) -> Option<Inside> {
        PLACES.iter().find_map(|place| self.find(&format!("{place}/{name}")))
    }

    /// What a JSON file holds, and its text.
    pub(super) fn json<T: DeserializeOwned>(&mut self, file: &Inside) -> Option<(T, String)> {
        let text = self.text(file)?;
        match serde_json::from_str(&text) {
            Ok(value) => Some((value, text)),
            Err(error) => {
                self.report(&file.path, Some(error.line()), Fault::BadJson(error.to_string()));
                None
            }
        }
    }

    /// What the manifest declares under `key`, if it has that key.
    pub(super) fn declared(&mut self, manifest: &Manifest, key: &str) -> Option<Vec<Inside>> {
        let (value, file) =
            (manifest.keys.get(key).filter(|value| !value.is_null())?, manifest.file.as_ref()?);
        let mut found = Vec::new();
        for item in one_or_many(value) {
            match item.as_str() {
                Some(path) => found.extend(self.find_declared(file, path)),
                None => self.report(
                    file,
                    None,
                    Fault::BadJson(format!("`{key}` is not a path or a list of paths")),
                ),
            }
        }
        Some(found)
    }

    /// Where parts are whose declaration replaces their default places.
    pub(super) fn declared_or(
        &mut self,
        manifest: &Manifest,
        key: &str,
        defaults: &[&str],
    ) -> Vec<Inside> {
        let defaults: Vec<_> = defaults.iter().filter_map(|place| self.find(place)).collect();
        let Some(declared) = self.declared(manifest, key) else { return defaults };
        let overlap =
            |a: &Inside, b: &Inside| a.real.starts_with(&b.real) || b.real.starts_with(&a.real);
        for replaced in
            defaults.iter().filter(|default| !declared.iter().any(|place| overlap(place, default)))
        {
            self.report(
                &replaced.path,
                None,
                Fault::Stray("the manifest names other places instead"),
            );
        }
        declared
    }

    pub(super) fn not_run(&mut self, manifest: &Manifest) -> Vec<&'static str> {
        let mut kinds = Vec::new();
        for (kind, key, places) in NOT_RUN {
            let declared = manifest.file.clone().filter(|_| manifest.keys.contains_key(key));
            if let Some(place) = places
                .iter()
                .map(|place| self.root.join(place))
                .find(|place| place.exists())
                .or(declared)
            {
                self.report(&place, None, Fault::NotRun(kind));
                kinds.push(kind);
            }
        }
        kinds
    }
}

pub(super) fn one_or_many(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}

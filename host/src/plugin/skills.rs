//! Skills: folders with a `SKILL.md`.

use std::{collections::HashSet, path::PathBuf};

use serde_json::{Map, Value};

use super::{Fault, Manifest, Reader, reader::Inside, switches::Chooser};

pub const FILE: &str = "SKILL.md";

/// Instructions that a model reads when it needs them.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Skill {
    /// Its name within the plugin, which is that of its folder.
    pub name: String,
    /// When to use it.
    pub description: String,
    /// The instructions.
    pub body: String,
    /// Its `SKILL.md`.
    pub file: PathBuf,
    /// The other keys of its frontmatter.
    pub keys: Map<String, Value>,
    /// Its folder, and its plugin's.
    pub(super) folder: PathBuf,
    pub(super) root: PathBuf,
}

impl Reader<'_> {
    pub(super) fn skills(&mut self, manifest: &Manifest, chooser: &mut Chooser) -> Vec<Skill> {
        let mut places: Vec<_> = self.find("skills").into_iter().collect();
        places.extend(self.declared(manifest, "skills").unwrap_or_default());
        let (mut seen, mut found) = (HashSet::new(), Vec::new());
        for place in places {
            self.find_skills(place, true, &mut seen, &mut found);
        }
        if let Some(root) = self.find(".")
            && let Some(file) = self.skill_file(&root).filter(|_| !seen.contains(&root.real))
        {
            if found.is_empty() {
                // The folder of an installed plugin may be named after its version.
                found.push((manifest.name.clone().unwrap_or_else(|| root.name()), file));
            } else {
                self.report(&file.path, None, Fault::Stray("the plugin has its skills in folders"));
            }
        }
        found.retain(|(name, file)| chooser.keeps(name, &file.path));
        let read = |(name, file): (String, Inside)| {
            let document = self.document(&file)?;
            Some(Skill {
                name,
                description: document.description(),
                body: document.body,
                keys: document.keys,
                folder: dunce::canonicalize(file.path.with_file_name(".")).unwrap_or_default(),
                root: self.real_root().to_owned(),
                file: file.real,
            })
        };
        found.into_iter().filter_map(read).collect()
    }

    fn find_skills(
        &mut self,
        place: Inside,
        may_hold_many: bool,
        seen: &mut HashSet<PathBuf>,
        found: &mut Vec<(String, Inside)>,
    ) {
        // Some manifests name the file, and not its folder.
        let folder = place.path.parent().filter(|_| may_hold_many && place.path.ends_with(FILE));
        let place = folder.and_then(|folder| self.inspect(folder.to_owned())).unwrap_or(place);
        if !seen.insert(place.real.clone()) {
            return;
        }
        match self.skill_file(&place) {
            Some(file) => found.push((place.name(), file)),
            None if may_hold_many && place.is_folder => {
                for child in self.list(&place, |_| true) {
                    self.find_skills(child, false, seen, found);
                }
            }
            None => self.report(
                &place.path,
                None,
                Fault::Stray("a skill is a folder with a SKILL.md in it"),
            ),
        }
    }

    fn skill_file(&mut self, folder: &Inside) -> Option<Inside> {
        self.inspect(folder.path.join(FILE))
    }
}

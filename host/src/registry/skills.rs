//! Skills as tools, for models and clients that have no other way to load one.

use std::{fmt::Write, sync::Arc};

use schemars::JsonSchema;
use serde::Deserialize;

use super::{PluginInfo, SKILL_TOOLS, snapshot::pick};
use crate::{
    plugin::{Contents, Skill},
    tool::{Body, Content, Effect, Entry, Failure, MAX_DESCRIPTION, Output, Tool},
};

/// The skills of some plugins, by their full names.
#[derive(Clone, Default)]
pub struct Skills(Arc<[(String, Arc<Contents>, usize)]>);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct LoadSkill {
    /// The skill's name. Without one, every skill is listed.
    #[serde(default)]
    name: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct ReadSkillFile {
    /// The skill's name.
    name: String,
    /// The path as the skill gives it, from the skill's own folder.
    path: String,
}

impl Skills {
    pub fn of<'a>(plugins: impl IntoIterator<Item = &'a PluginInfo>) -> Self {
        let of_plugin = |plugin: &'a PluginInfo| {
            let skills = plugin.contents.skills.iter().enumerate();
            skills.map(|(at, skill)| (plugin.full_name(&skill.name), plugin.contents.clone(), at))
        };
        Self(plugins.into_iter().flat_map(of_plugin).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// A line for each, with its name and when to use it.
    pub fn catalog(&self) -> String {
        self.all().fold(String::new(), |mut lines, (name, skill)| {
            _ = writeln!(lines, "- {name}: {}", skill.description.replace('\n', " "));
            lines
        })
    }

    /// The two tools, unless there is no skill. With `tells_all`, the first one's description lists them.
    pub fn tools(&self, tells_all: bool) -> Vec<Entry> {
        if self.is_empty() {
            return Vec::new();
        }
        let mut description = "Loads a skill: instructions for one kind of task. Load it before you start on such a task.".to_owned();
        match tells_all.then(|| self.catalog()) {
            Some(catalog) if catalog.len() < MAX_DESCRIPTION => {
                description += &format!(" The skills are:\n{catalog}")
            }
            Some(_) => description += " Call it with no name to see which there are.",
            None => {}
        }
        let [load, read] = SKILL_TOOLS;
        let (for_load, for_read) = (self.clone(), self.clone());
        let tools = [
            Tool::inline(load, description, move |arguments, _| {
                for_load.clone().off_thread(Self::load, arguments)
            }),
            Tool::inline(read, "Reads a file that a skill refers to.", move |arguments, _| {
                for_read.clone().off_thread(Self::read, arguments)
            }),
        ];
        let entry = |tool: Tool| Entry::own(tool.with_effect(Effect::Read));
        tools.map(entry).into()
    }

    async fn off_thread<A: Send + 'static>(
        self,
        work: fn(&Self, A) -> Result<Output, Failure>,
        arguments: A,
    ) -> Result<Output, Failure> {
        tokio::task::spawn_blocking(move || work(&self, arguments))
            .await
            .unwrap_or(Err(Failure::Cancelled))
    }

    fn load(&self, LoadSkill { name }: LoadSkill) -> Result<Output, Failure> {
        if name.is_empty() {
            return Ok(self.catalog().into());
        }
        let skill = self.find(&name)?;
        let mut files = skill.files().0;
        files.retain(|file| file != "SKILL.md");
        Ok(match &files[..] {
            [] => skill.body.clone().into(),
            _ => {
                format!("{}\n\nIts files, for `read_skill_file`:\n{}", skill.body, files.join("\n"))
                    .into()
            }
        })
    }

    fn read(&self, ReadSkillFile { name, path }: ReadSkillFile) -> Result<Output, Failure> {
        let bytes = self
            .find(&name)?
            .read(&path)
            .map_err(|error| Failure::Failed(format!("`{path}`: {error}")))?;
        let data = match String::from_utf8(bytes) {
            Ok(text) => return Ok(text.into()),
            Err(binary) => binary.into_bytes(),
        };
        let content = match mime_guess::from_path(&path).first_raw().map(str::to_owned) {
            Some(mime_type) if mime_type.starts_with("image/") => {
                Content::Image { mime_type, data }
            }
            mime_type => Content::Resource {
                uri: "skill:file".to_owned(),
                mime_type,
                body: Body::Blob(data),
            },
        };
        Ok(Output { content: vec![content], structured: None })
    }

    fn all(&self) -> impl Iterator<Item = (&String, &Skill)> {
        self.0.iter().map(|(name, contents, at)| (name, &contents.skills[*at]))
    }

    fn find(&self, name: &str) -> Result<&Skill, Failure> {
        let all = self.all().map(|(full, skill)| (full.clone(), skill));
        pick("skill", name, all).map_err(|error| Failure::InvalidArguments(error.to_string()))
    }
}

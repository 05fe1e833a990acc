//! A project in which the guest `intruder` is told what to try with files.

use std::fs;

use serde_json::{Value, json};
use toolcrib::{CallError, ErrorKind, Host};

use super::{Project, project_builder};

pub struct Scene {
    pub project: Project,
    pub host: Host,
}

impl Scene {
    /// A project with `docs`, `out` and some links, where `table` is the guest's.
    pub async fn new(table: &str) -> Self {
        let project = Project::with(&["intruder"]);
        project.write("docs/a.txt", "doc").write("out/a.txt", "out").write("secret.txt", "secret");
        project
            .link("out/up", "..")
            .link("out/near", "a.txt")
            .link("docs/leak", "../secret.txt")
            .link("out/dangling", "../planted")
            .link("out/absolute", project.root().join("secret.txt"));
        Self::of(project, &format!("[plugin.intruder]\n{table}")).await
    }

    pub async fn of(project: Project, config: &str) -> Self {
        Self { host: project_builder(project.config(config)).load().await.unwrap(), project }
    }

    /// The words of `line` as `what`, `a` and `b`. `ROOT` is the project's folder.
    pub fn arguments(&self, line: &str) -> Value {
        let root = self.project.root();
        let mut words = line.split(' ').map(|word| word.replace("ROOT", root.to_str().unwrap()));
        let [what, a, b] = [(); 3].map(|()| words.next().unwrap_or_default());
        json!({"what": what, "a": a, "b": b})
    }

    pub async fn run(&self, tool: &str, line: &str) -> Result<String, CallError> {
        let output = self.host.call(&format!("intruder.{tool}"), self.arguments(line)).await?;
        Ok(output.text().into_owned())
    }

    pub async fn denied(&self, tool: &str, line: &str) -> CallError {
        let error = self.run(tool, line).await.expect_err(line);
        assert_eq!(error.kind(), ErrorKind::Denied, "{line}: {error}");
        error
    }

    pub fn read(&self, path: &str) -> Option<String> {
        fs::read_to_string(self.project.root().join(path)).ok()
    }
}

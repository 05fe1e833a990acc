//! Compiles a component to native code and links it to the host's imports. These functions block.

use std::path::PathBuf;

use blake3::Hash;
use wasmtime::component::Component;

use super::{
    ComponentError, ComponentSource, Sandbox,
    bindings::INTERFACE,
    compiler,
    engine::Runtime,
    estimate,
    footprint::Footprint,
    instance::{Linked, Toolkit},
    plain::Plain,
};

/// Native code that this host compiled, or found in the cache with the right digest.
pub struct Code(CodeLocation);

enum CodeLocation {
    Memory(Vec<u8>),
    Cache(PathBuf),
}

impl Code {
    /// Compiles the component at `source`, which must still have this `digest`. A child process
    /// is stopped as soon as `should_stop`.
    pub fn compile(
        sandbox: &Sandbox,
        name: &str,
        source: &ComponentSource,
        digest: &Hash,
        should_stop: &dyn Fn() -> bool,
    ) -> Result<Self, ComponentError> {
        if let Some(limit) = sandbox.too_costly.lock().get(digest) {
            return Err(ComponentError::TooCostly(limit.clone()));
        }
        let bytes = source.read()?;
        if blake3::hash(&bytes) != *digest || should_stop() {
            return Err(ComponentError::Changed);
        }
        let footprint = Footprint::check(&bytes)?;
        let _progress = sandbox.on_compile.as_ref().map(|hook| hook(name));
        let code = match &sandbox.compiler {
            Some(program) => compiler::compile(program, &sandbox.engines, &bytes, should_stop),
            None => {
                estimate::check(&bytes, footprint)?;
                let code = sandbox.engines.on_demand().engine.precompile_component(&bytes);
                code.map_err(|error| ComponentError::Invalid(error.root_cause().to_string()))
            }
        };
        if let Err(ComponentError::TooCostly(limit)) = &code {
            sandbox.too_costly.lock().insert(*digest, limit.clone());
        }
        code.map(|code| Self(CodeLocation::Memory(code)))
    }

    pub fn cached(sandbox: &Sandbox, digest: &Hash) -> Option<Self> {
        sandbox.cache.as_ref()?.verified_code(digest).map(|path| Self(CodeLocation::Cache(path)))
    }

    /// The compiled bytes, or `None` if the code was found in the cache.
    pub fn in_memory(&self) -> Option<&[u8]> {
        match &self.0 {
            CodeLocation::Memory(code) => Some(code),
            CodeLocation::Cache(_) => None,
        }
    }

    /// Links the code to the host's imports. Fails on a pooling runtime whose slots are too small
    /// for the component.
    pub fn link(&self, runtime: &Runtime) -> Result<Linked, ComponentError> {
        let component =
            self.map(runtime).map_err(|error| ComponentError::Invalid(format!("{error:#}")))?;
        let ty = component.component_type();
        let version = ty
            .exports(&runtime.engine)
            .find_map(|(name, _)| name.strip_prefix(INTERFACE)?.strip_prefix('@'));
        if let Some(version) = version.filter(|version| !is_compatible(version)) {
            return Err(ComponentError::WrongVersion(version.to_owned()));
        }
        let pre = runtime.linker()?.instantiate_pre(&component);
        let pre = pre.map_err(|error| ComponentError::MissingImport(error.to_string()))?;
        if version.is_some() {
            return Toolkit::new(pre)
                .map(Linked::Toolkit)
                .map_err(|error| ComponentError::WrongTypes(format!("{error:#}")));
        }
        match Plain::new(pre)? {
            plain if plain.is_empty() => Err(ComponentError::NoTools(plain.skipped)),
            plain => Ok(Linked::Plain(plain.into())),
        }
    }

    #[expect(unsafe_code, reason = "wasmtime runs whatever native code it is given")]
    fn map(&self, runtime: &Runtime) -> wasmtime::Result<Component> {
        match &self.0 {
            // SAFETY: these bytes are what `precompile_component` returned, in this process or in
            // the compiler that the program named.
            CodeLocation::Memory(code) => unsafe { Component::deserialize(&runtime.engine, code) },
            // SAFETY: the file's digest matches output of `precompile_component`. Only this user
            // can write to its folder, where files are replaced atomically and never modified in
            // place.
            CodeLocation::Cache(path) => unsafe {
                Component::deserialize_file(&runtime.engine, path)
            },
        }
    }
}

/// Before 1.0, compatible versions may differ only in the patch number.
fn is_compatible(version: &str) -> bool {
    let series = |version: &str| version.rsplit_once('.').map(|(series, _)| series.to_owned());
    series(version) == series(super::bindings::VERSION)
}

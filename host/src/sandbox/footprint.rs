//! Refuses a component whose instances would cost the host too much outside their memories.
//!
//! wasmtime's limiter counts memories and tables. It does not count the functions, globals and
//! segments of each core instance, and a small file can instantiate one module a thousand times.

use wasmparser::{
    ComponentAlias, ComponentExternalKind as Kind, ComponentInstance, ComponentOuterAliasKind,
    ComponentTypeRef, ElementItems, Encoding, Instance, Parser, Payload,
};

use super::{ComponentError, meter::MAX_CORE_INSTANCES};

const MAX_STATE: u64 = 8 << 20;
/// Data segments are copied without a pause, so this bounds time.
const MAX_COPIED: u64 = 256 << 20;
/// What an instance keeps for each function, import, global or segment, and for each element.
const ITEM_BYTES: u64 = 32;
const ELEMENT_BYTES: u64 = 16;

/// The cost of instantiating a module or a component once.
#[derive(Clone, Copy, Default)]
pub struct Footprint {
    state: u64,
    copied: u64,
    /// Core and component instances.
    pub instances: u64,
    /// How many of the core instances are of a module that is passed in, and so is not known.
    unknown: u64,
}

const UNKNOWN_MODULE: Footprint = Footprint { state: 0, copied: 0, instances: 1, unknown: 1 };
const UNKNOWN_COMPONENT: Footprint =
    Footprint { state: 0, copied: 0, instances: u64::MAX, unknown: MAX_CORE_INSTANCES as u64 };

/// A module or component that is being read, with its two index spaces.
#[derive(Default)]
struct Scope {
    is_module: bool,
    total: Footprint,
    modules: Vec<Footprint>,
    components: Vec<Footprint>,
}

impl Footprint {
    pub fn check(component: &[u8]) -> Result<Self, ComponentError> {
        let total = Self::of(component)
            .map_err(|error| ComponentError::Invalid(error.message().to_owned()))?;
        match total {
            Self { state: ..=MAX_STATE, copied: ..=MAX_COPIED, .. } => Ok(total),
            Self { state: ..=MAX_STATE, .. } => {
                Err(ComponentError::TooHeavy(MAX_COPIED, "of data"))
            }
            _ => Err(ComponentError::TooHeavy(MAX_STATE, "outside its memories")),
        }
    }

    fn of(component: &[u8]) -> wasmparser::Result<Self> {
        let (mut scopes, mut heaviest) = (Vec::<Scope>::new(), Self::default());
        for payload in Parser::new(0).parse_all(component) {
            match payload? {
                Payload::Version { encoding, .. } => scopes.push(Scope {
                    is_module: encoding == Encoding::Module,
                    total: Self { instances: 1, ..Self::default() },
                    ..Scope::default()
                }),
                Payload::End(_) => {
                    let Scope { is_module, total, .. } = scopes.pop().unwrap_or_default();
                    match scopes.last_mut() {
                        None => return Ok(total.plus(heaviest, total.unknown)),
                        Some(parent) if is_module => {
                            heaviest.state = heaviest.state.max(total.state);
                            heaviest.copied = heaviest.copied.max(total.copied);
                            parent.modules.push(total);
                        }
                        Some(parent) => parent.components.push(total),
                    }
                }
                section => {
                    if let [outer @ .., scope] = &mut scopes[..] {
                        scope.read_module_section(&section)?;
                        scope.read_component_section(section, outer)?;
                    }
                }
            }
        }
        Ok(Self::default())
    }

    fn plus(self, other: Self, times: u64) -> Self {
        let sum = |own: u64, more: u64| own.saturating_add(more.saturating_mul(times));
        Self {
            state: sum(self.state, other.state),
            copied: sum(self.copied, other.copied),
            instances: sum(self.instances, other.instances),
            unknown: sum(self.unknown, other.unknown),
        }
    }
}

impl Scope {
    fn read_module_section(&mut self, section: &Payload) -> wasmparser::Result<()> {
        let items = match section {
            Payload::ImportSection(all) => all.clone().into_imports().count() as u32,
            Payload::FunctionSection(all) => all.count(),
            Payload::GlobalSection(all) => all.count(),
            Payload::TagSection(all) => all.count(),
            Payload::ElementSection(all) => {
                for segment in all.clone() {
                    self.total.state += ELEMENT_BYTES
                        * u64::from(match segment?.items {
                            ElementItems::Functions(items) => items.count(),
                            ElementItems::Expressions(_, items) => items.count(),
                        });
                }
                all.count()
            }
            Payload::DataSection(all) => {
                self.total.copied += all.range().count() as u64;
                all.count()
            }
            _ => 0,
        };
        self.total.state += u64::from(items) * ITEM_BYTES;
        Ok(())
    }

    fn read_component_section(
        &mut self,
        section: Payload,
        outer: &[Self],
    ) -> wasmparser::Result<()> {
        match section {
            Payload::InstanceSection(all) => {
                for instance in all {
                    if let Instance::Instantiate { module_index, .. } = instance? {
                        self.total =
                            self.total.plus(self.item(Kind::Module, Some(module_index)), 1);
                    }
                }
            }
            Payload::ComponentInstanceSection(all) => {
                for instance in all {
                    if let ComponentInstance::Instantiate { component_index, .. } = instance? {
                        self.total =
                            self.total.plus(self.item(Kind::Component, Some(component_index)), 1);
                    }
                }
            }
            Payload::ComponentImportSection(all) => {
                for import in all {
                    match import?.ty {
                        ComponentTypeRef::Module(_) => self.modules.push(UNKNOWN_MODULE),
                        ComponentTypeRef::Component(_) => self.components.push(UNKNOWN_COMPONENT),
                        _ => {}
                    }
                }
            }
            // An export gives its item a second index.
            Payload::ComponentExportSection(all) => {
                for export in all {
                    let export = export?;
                    self.define(export.kind, self.item(export.kind, Some(export.index)));
                }
            }
            Payload::ComponentAliasSection(all) => {
                for alias in all {
                    self.read_alias(alias?, outer);
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn read_alias(&mut self, alias: ComponentAlias, outer: &[Self]) {
        match alias {
            ComponentAlias::InstanceExport { kind, .. } => self.define(kind, self.item(kind, None)),
            ComponentAlias::Outer { kind, count, index } => {
                let kind = match kind {
                    ComponentOuterAliasKind::CoreModule => Kind::Module,
                    ComponentOuterAliasKind::Component => Kind::Component,
                    _ => return,
                };
                let scope = outer.iter().chain([&*self]).rev().nth(count as usize);
                let item = scope.map_or(UNKNOWN_COMPONENT, |scope| scope.item(kind, Some(index)));
                self.define(kind, item);
            }
            ComponentAlias::CoreInstanceExport { .. } => {}
        }
    }

    fn item(&self, kind: Kind, index: Option<u32>) -> Footprint {
        let (known, unknown) = match kind {
            Kind::Module => (&self.modules, UNKNOWN_MODULE),
            _ => (&self.components, UNKNOWN_COMPONENT),
        };
        index.and_then(|index| known.get(index as usize)).copied().unwrap_or(unknown)
    }

    fn define(&mut self, kind: Kind, item: Footprint) {
        match kind {
            Kind::Module => self.modules.push(item),
            Kind::Component => self.components.push(item),
            _ => {}
        }
    }
}

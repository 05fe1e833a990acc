// The modules that exist only while a plugin is built.

declare module "toolcrib:plugin/host@0.1.0" {
  type Bindings = import("./host.js").Bindings;
  export const log: Bindings["log"];
  export const progress: Bindings["progress"];
  export const settings: Bindings["settings"];
  export const invoke: Bindings["invoke"];
}

declare module "toolcrib:project/package" {
  const project: { version?: string; description?: string };
  export default project;
}

declare module "toolcrib:project/plugin" {
  const plugin: import("./plugin.js").Plugin;
  export default plugin;
}

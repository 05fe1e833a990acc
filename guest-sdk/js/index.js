// Write Toolcrib plugins as plain JavaScript functions.

export { invoke, log, progress, settings } from "./host.js";
export { Need, setting } from "./needs.js";
export { Content, InvalidArguments, Output, ToolError } from "./output.js";
export { plugin, tool } from "./plugin.js";

// The component's exports. This runs once, at build time, and the result is the plugin.

import * as bindings from "toolcrib:plugin/host@0.1.0";
import project from "toolcrib:project/package";
import plugin from "toolcrib:project/plugin";
import { following } from "./fetch.js";
import { connect } from "./host.js";
import { InvalidArguments, ToolError } from "./output.js";
import { Plugin } from "./plugin.js";

if (!(plugin instanceof Plugin)) {
  throw new TypeError("plugin.js needs `export default plugin({ tools: { … } })`");
}
plugin.checkIsWhole();
// Not before now, since there is no host at build time.
connect(bindings);
globalThis.fetch = following(fetch);

export const toolkit = {
  describe: () => ({
    version: project.version ?? "",
    description: project.description ?? "",
    ...plugin.manifest,
  }),

  /**
   * @param {string} name
   * @param {string} json
   */
  async call(name, json) {
    try {
      return await plugin.call(name, JSON.parse(json));
    } catch (error) {
      if (error instanceof InvalidArguments) throw { tag: "invalid-arguments", val: error.message };
      if (error instanceof ToolError) throw { tag: "failed", val: error.message };
      if (error instanceof Error) console.error(`${error}\n${inSource(error.stack ?? "")}`);
      throw { tag: "failed", val: String(error) };
    }
  },
};

/**
 * A stack with the project's files and lines in place of the bundle's, where a debug build has them.
 * @param {string} stack
 */
function inSource(stack) {
  /** @type {(string | null)[] | undefined} */
  const places = Reflect.get(globalThis, "toolcribPlaces");
  if (!places) return `${stack}For source lines, build the plugin with \`toolcrib build --debug\`.`;
  const frames = [...stack.matchAll(/^(.*)@component\.js:(\d+):\d+$/gm)];
  const own = frames.filter(([, , line]) => places[Number(line) - 1]);
  return own.map(([, name, line]) => `${name} at ${places[Number(line) - 1]}`).join("\n");
}

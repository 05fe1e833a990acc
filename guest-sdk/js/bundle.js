// How jco's bundler joins the SDK and the project, which is the current folder.

import { existsSync } from "node:fs";
import { SourceMap } from "node:module";
import { relative, resolve } from "node:path";

const isDebug = Boolean(process.env.TOOLCRIB_DEBUG);

/** @type {Record<string, string>} */
const project = {
  "toolcrib:project/package": resolve("package.json"),
  "toolcrib:project/plugin": resolve(existsSync("plugin.js") ? "plugin.js" : "plugin.ts"),
};

/**
 * Adds, for each line of the bundle, the project's file and line that it comes from.
 * @param {{ code: string, map: any }} chunk
 */
function addPlaces(chunk) {
  const map = new SourceMap(chunk.map);
  const places = chunk.code.split("\n").map((text, line) => {
    /** @type {Partial<import("node:module").SourceMapping>} */
    const { generatedLine, originalSource, originalLine = 0 } = map.findEntry(line, text.length);
    const isOwn = generatedLine === line && !originalSource?.startsWith(".toolcrib");
    return isOwn ? `${originalSource}:${originalLine + 1}` : null;
  });
  const code = chunk.code.replace(/\/\/# sourceMappingURL=.*\s*$/, "");
  chunk.code = `${code}\nglobalThis.toolcribPlaces = ${JSON.stringify(places)};\n`;
}

export default {
  external: [/^toolcrib:plugin\//],
  output: {
    sourcemap: isDebug && "inline",
    /** @type {(source: string, map: string) => string} */
    sourcemapPathTransform: (source, map) => relative(".", resolve(map, "..", source)),
  },
  plugins: [
    {
      name: "toolcrib",
      /** @param {string} id */
      resolveId: (id) => project[id],
      /** @type {(options: unknown, bundle: Record<string, any>) => void} */
      generateBundle: (_, bundle) => Object.values(isDebug ? bundle : {}).forEach(addPlaces),
    },
  ],
};

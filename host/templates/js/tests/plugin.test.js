import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";
import { greet } from "../plugin.js";

test("greets natively", () => {
  assert.equal(greet.run({ name: "Ada" }), "Hello, Ada!");
});

test("greets in the sandbox", (context) => {
  const plugins = mkdtempSync(join(tmpdir(), "plugins-"));
  context.after(() => rmSync(plugins, { recursive: true }));
  const options = { cwd: new URL("..", import.meta.url), encoding: "utf8" };
  const toolcrib = (...words) => execFileSync("toolcrib", ["--dir", plugins, ...words], options);

  toolcrib("build");
  assert.equal(toolcrib("call", "PLUGIN_NAME.greet", "name=Ada"), "Hello, Ada!\n");
});

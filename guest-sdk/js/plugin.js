// Tools, and the table of them.

import { InvalidArguments, Output } from "./output.js";

const EFFECTS = [undefined, "read", "write", "update", "destructive"];
const TOOL_KEYS = ["description", "input", "output", "effect", "idempotent", "autoInherit", "run"];
const PLUGIN_KEYS = ["tools", "needs", "settings", "stateful"];

/**
 * A JSON Schema, or a schema of a library with Standard JSON Schema, such as Zod 4.
 * @typedef {Record<string, any>} Schema
 */

/**
 * @template [Input=any]
 * @template [Result=unknown]
 * @typedef {object} Tool
 * @property {string} description What it does, written for a model.
 * @property {Schema} [input] What its arguments must fit. The default is no arguments.
 * @property {Schema} [output] What its result fits, which is then always JSON.
 * @property {"read" | "write" | "update" | "destructive"} [effect]
 * @property {boolean} [idempotent] Whether a repeated call changes nothing more.
 * @property {boolean} [autoInherit] Whether agents that list no tools may be given this one.
 * @property {(input: Input) => Result} run
 */

/**
 * @typedef {object} Definition
 * @property {Record<string, Tool>} tools Each tool, by its name.
 * @property {import("./needs.js").Need[]} [needs] The grants that it asks for.
 * @property {Schema} [settings] What its settings must fit.
 * @property {boolean} [stateful] Whether each caller keeps one instance.
 */

/** Every tool that has been made, so that none is left out of the plugin by mistake. */
const made = new Set();

/**
 * Describes a function as a tool.
 * @template Input, Result
 * @param {Tool<Input, Result>} definition
 * @returns {Tool<Input, Result>}
 */
export function tool(definition) {
  made.add(definition);
  return definition;
}

/**
 * Gathers tools into a plugin, which is the default export of `plugin.js`.
 * @param {Definition} definition
 */
export const plugin = (definition) => new Plugin(definition);

export class Plugin {
  /** @param {Definition} definition */
  constructor(definition) {
    refuseOtherKeys("the plugin", definition, PLUGIN_KEYS);
    const { tools, needs = [], settings, stateful = false } = definition;
    this.tools = tools;
    this.manifest = {
      tools: Object.entries(tools).map(([name, each]) => describe(name, each)),
      settingsSchema: settings && toJsonSchema(settings, "input"),
      needs: needs.map((need) => need.wit),
      stateful,
    };
  }

  /** Fails if a tool was made and is not in this plugin. */
  checkIsWhole() {
    const listed = Object.values(this.tools);
    const missing = [...made].find((each) => !listed.includes(each));
    if (missing) throw new TypeError(`the tool "${missing.description}" is not among \`tools\``);
  }

  /**
   * Calls a tool as the host does, with its defaults and its schema library's own checks.
   * @param {string} name
   * @param {Record<string, unknown>} input
   */
  async call(name, input) {
    const { input: schema = {}, output, run } = this.tools[name];
    const value = await run(await parse(schema, input));
    return output && !(value instanceof Output) ? new Output([], value) : Output.from(value);
  }
}

/**
 * @param {string} name
 * @param {Tool} definition
 */
function describe(name, definition) {
  refuseOtherKeys(`the tool \`${name}\``, definition, TOOL_KEYS);
  const { description, input, output, effect, idempotent, autoInherit, run } = definition;
  if (!description || typeof description !== "string" || typeof run !== "function") {
    throw new TypeError(`the tool \`${name}\` needs a \`description\` and a function \`run\``);
  }
  if (!EFFECTS.includes(effect)) {
    throw new TypeError(`the effect of \`${name}\` is none of ${EFFECTS.slice(1).join(", ")}`);
  }
  return {
    name,
    description,
    inputSchema: toJsonSchema(input ?? { type: "object", additionalProperties: false }, "input"),
    outputSchema: output && toJsonSchema(output, "output"),
    effect,
    idempotent: Boolean(idempotent),
    autoInherit: Boolean(autoInherit),
  };
}

/**
 * @param {string} what
 * @param {object} definition
 * @param {string[]} known
 */
function refuseOtherKeys(what, definition, known) {
  const other = Object.keys(definition).find((key) => !known.includes(key));
  if (other) throw new TypeError(`${what} has the key \`${other}\`. Use ${known.join(", ")}`);
}

/**
 * @param {Schema} schema
 * @param {"input" | "output"} side
 */
function toJsonSchema(schema, side) {
  const library = schema["~standard"];
  if (library && !library.jsonSchema) {
    throw new TypeError(`this version of ${library.vendor} gives no JSON Schema. Upgrade it`);
  }
  return JSON.stringify(library?.jsonSchema[side]({ target: "draft-2020-12" }) ?? schema);
}

/**
 * @param {Schema} schema
 * @param {Record<string, unknown>} input
 */
async function parse(schema, input) {
  if (!schema["~standard"]) {
    const properties = Object.entries(schema.properties ?? {});
    const given = properties.filter(([, property]) => property.default !== undefined);
    const defaults = given.map(([name, property]) => [name, structuredClone(property.default)]);
    return { ...Object.fromEntries(defaults), ...input };
  }
  /** @type {{ value: unknown, issues?: { message: string, path?: any[] }[] }} */
  const { value, issues } = await schema["~standard"].validate(input);
  if (!issues) return value;
  const problems = issues.map(({ message, path = [] }) => {
    const where = path.map((step) => step.key ?? step).join(".");
    return where ? `\`${where}\`: ${message}` : message;
  });
  throw new InvalidArguments(problems.join("; "));
}

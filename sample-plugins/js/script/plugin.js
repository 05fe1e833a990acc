import { InvalidArguments, plugin, tool, ToolError } from "#toolcrib";

// Called by another name, `eval` sees only the globals.
const evaluate = eval;

/**
 * Keeps what `JSON.stringify` would drop, spoil or refuse.
 * @param {string} _
 * @param {unknown} value
 */
function asJson(_, value) {
  if (value instanceof Map) return [...value];
  if (value instanceof Set) return [...value];
  const isOdd = typeof value === "number" && !Number.isFinite(value);
  const hasNoJson = ["bigint", "function", "symbol"].includes(typeof value);
  return isOdd || hasNoJson || value instanceof Error ? String(value) : value;
}

/** @param {unknown} value */
const show = (value) => (typeof value === "string" ? value : String(JSON.stringify(value, asJson)));

const run = tool({
  description:
    "Runs JavaScript, for exact arithmetic, dates and reshaping data. Returns what it printed, " +
    "and the value of its last expression. Each run starts afresh, with no files or network.",
  effect: "read",
  input: {
    type: "object",
    properties: {
      code: { type: "string", description: "A script. If it ends in a promise, that is awaited." },
      input: { type: "string", description: "Any text, which the script has as `input`." },
    },
    required: ["code"],
    additionalProperties: false,
  },
  /** @param {{ code: string, input?: string }} given */
  async run({ code, input }) {
    /** @type {string[]} */
    const printed = [];
    /** @param {unknown[]} values */
    const print = (...values) => void printed.push(values.map(show).join(" "));
    Object.assign(console, { log: print, info: print, warn: print, error: print, debug: print });
    Object.assign(globalThis, { input });
    try {
      const value = await evaluate(code);
      if (value !== undefined) print(value);
      return printed.join("\n");
    } catch (error) {
      const Failure = error instanceof SyntaxError ? InvalidArguments : ToolError;
      throw new Failure([...printed, String(error)].join("\n"));
    }
  },
});

export default plugin({ tools: { run } });

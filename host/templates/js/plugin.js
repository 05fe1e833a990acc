import { plugin, tool } from "#toolcrib";

export const greet = tool({
  description: "Greets someone.",
  effect: "read",
  input: {
    type: "object",
    properties: { name: { type: "string", description: "Whom to greet." } },
    required: ["name"],
  },
  /** @param {{ name: string }} input */
  run: ({ name }) => `Hello, ${name}!`,
});

export default plugin({ tools: { greet } });

// Uses all of the SDK. Its twin in Python has the same tools.

import { z } from "zod";
import {
  Content,
  InvalidArguments,
  invoke,
  log,
  Need,
  Output,
  plugin,
  progress,
  setting,
  settings,
  tool,
  ToolError,
} from "#toolcrib";

const strings = (properties) => ({ type: "object", properties });
const string = { type: "string" };

const tools = {
  count_vowels: tool({
    description: "Counts vowels.",
    input: strings({ text: string }),
    run: ({ text }) => String(text.replace(/[^aeiou]+/g, "").length),
  }),

  add: tool({
    description: "Adds up.",
    effect: "destructive",
    idempotent: true,
    input: z.object({
      items: z.array(z.object({ id: z.int(), count: z.int().default(1) })),
      start: z.int().default(10),
    }),
    output: z.object({ total: z.int() }),
    run: ({ items, start }) => ({ total: items.reduce((sum, item) => sum + item.count, start) }),
  }),

  media: tool({
    description: "Returns each kind of content.",
    run() {
      const parts = [
        Content.text("é😀"),
        Content.image("image/png", Uint8Array.of(0, 255)),
        Content.audio("audio/wav", Uint8Array.of(1)),
        Content.resource("a:text", "text/plain", "words"),
        Content.resource("a:blob", "font/ttf", Uint8Array.of(2)),
      ];
      return new Output(parts, { parts: 5 });
    },
  }),

  misbehave: tool({
    description: "Ends in the named way.",
    input: strings({ how: string }),
    run({ how }) {
      console.log("printed");
      log.warn("logged");
      progress(1, 2, "halfway");
      if (how === "refuse") throw new InvalidArguments("no such thing");
      if (how === "fail") throw new ToolError("it is down");
      if (how === "crash") throw new RangeError("the guest's own words");
      if (how === "invoke") return invoke("lookup", 1);
      if (how === "surrogate") return "a\ud800";
      while (how === "spin");
      for (const kept = []; how === "hoard";) kept.push(new Uint8Array(1 << 20));
      return String(Math.random());
    },
  }),

  send: tool({
    description: "Sends a request.",
    input: strings({
      path: string,
      method: { ...string, default: "GET" },
      headers: { type: "object" },
    }),
    async run({ path, method, headers }) {
      const body = method === "GET" ? undefined : "body";
      const response = await fetch(settings().url + path, { method, headers, body });
      return `${response.status} ${await response.text()}`;
    },
  }),
};

export default plugin({
  tools,
  settings: strings({ url: { ...string, default: "https://example.test" } }),
  needs: [
    Need.net(setting("url"), "to fetch").optional(),
    Need.query("example.test", "/graphql", "to ask").optional(),
    Need.secret("key", "example.test", "X-Key: {}", "KEY", "to sign in").optional(),
    Need.host("lookup", "to look up").optional(),
  ],
});

import js from "@eslint/js";
import globals from "globals";

export default [
  { ignores: ["target", "**/.toolcrib"] },
  js.configs.recommended,
  { languageOptions: { globals: globals.nodeBuiltin } },
];

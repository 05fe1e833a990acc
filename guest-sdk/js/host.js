// Calls to the host. In a native test there is none: nothing is granted, set or reported.

import { ToolError } from "./output.js";

/**
 * @typedef {"debug" | "info" | "warn" | "error"} Level
 * @typedef {object} Bindings
 * @property {(level: Level, message: string) => void} log
 * @property {(done: number, total?: number, message?: string) => void} progress
 * @property {() => string} settings
 * @property {(name: string, json: string) => string} invoke
 */

/** @type {Bindings | undefined} */
let host;

/** @param {Bindings} bindings */
export function connect(bindings) {
  host = bindings;
}

/** @type {(level: Level) => (message: unknown) => void} */
const at = (level) => (message) => host?.log(level, String(message));

/** Sends messages to whoever watches the call. */
export const log = { debug: at("debug"), info: at("info"), warn: at("warn"), error: at("error") };

/**
 * Tells the caller that `done` of `total` steps are done.
 * @param {number} done
 * @param {number} [total]
 * @param {string} [message]
 */
export function progress(done, total, message) {
  host?.progress(done, total, message);
}

/**
 * The user's settings, which fit the plugin's schema for them.
 * @returns {any}
 */
export function settings() {
  return JSON.parse(host?.settings() ?? "{}");
}

/**
 * Calls a function of the program that embeds Toolcrib, if `allow.host` grants it.
 * @param {string} name
 * @param {unknown} [input]
 * @returns {any}
 */
export function invoke(name, input = null) {
  if (!host) throw new ToolError("a native test has no host functions");
  const json = JSON.stringify(input);
  try {
    return JSON.parse(host.invoke(name, json));
  } catch (error) {
    throw new ToolError(`${name}: ${/** @type {any} */ (error).payload?.val ?? error}`);
  }
}

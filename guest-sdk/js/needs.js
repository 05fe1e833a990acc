// What a plugin asks the user for.

/** @typedef {string | { tag: "setting", val: string }} Server */

/**
 * The server at the URL in the setting of this name.
 * @param {string} name
 * @returns {Server}
 */
export const setting = (name) => ({ tag: "setting", val: name });

/** @param {Server} server */
const toWit = (server) => (typeof server === "string" ? { tag: "fixed", val: server } : server);

/** A grant that the plugin asks for, and why. Unless it is optional, calls wait for it. */
export class Need {
  /**
   * @param {{ tag: string, val?: unknown }} grant
   * @param {string} reason
   */
  constructor(grant, reason, optional = false) {
    if (typeof reason !== "string") throw new TypeError(`Need.${grant.tag} needs a reason`);
    this.wit = { grant, reason, optional };
  }

  /** @type {(name: string, reason: string) => Need} A function of the embedding program. */
  static host = (name, reason) => new Need({ tag: "host", val: name }, reason);

  /** @type {(server: Server, reason: string) => Need} HTTP requests to a server. */
  static net = (server, reason) => new Need({ tag: "net", val: toWit(server) }, reason);

  /** @type {(server: Server, path: string, reason: string) => Need} POSTs from `read` tools. */
  static query = (server, path, reason) =>
    new Need({ tag: "query", val: { server: toWit(server), path } }, reason);

  /**
   * A secret that the host adds to requests, in a header such as `X-Key: {}`.
   * @type {(name: string, server: Server, header: string, env: string, reason: string) => Need}
   */
  static secret = (name, server, header, env, reason) =>
    new Need({ tag: "secret", val: { name, server: toWit(server), header, env } }, reason);

  /** Lets the plugin be called without this. */
  optional() {
    return new Need(this.wit.grant, this.wit.reason, true);
  }
}

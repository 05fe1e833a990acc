// What a tool returns, and how it fails.

/** The tool tried, and failed. Its message is all that the caller sees. */
export class ToolError extends Error {}

/** The arguments fit the schema, but make no sense. */
export class InvalidArguments extends ToolError {}

/** One part of a result: text, an image, a sound or a document. */
export class Content {
  /**
   * @param {string} tag
   * @param {unknown} val
   */
  constructor(tag, val) {
    this.tag = tag;
    this.val = val;
  }

  /** @type {(text: string) => Content} */
  static text = (text) => new Content("text", String(text));

  /** @type {(mimeType: string, data: Uint8Array) => Content} */
  static image = (mimeType, data) => new Content("image", { mimeType, data: bytes(data) });

  /** @type {(mimeType: string, data: Uint8Array) => Content} */
  static audio = (mimeType, data) => new Content("audio", { mimeType, data: bytes(data) });

  /** @type {(uri: string, mimeType: string, data: string | Uint8Array) => Content} */
  static resource = (uri, mimeType, data) => {
    const body =
      typeof data === "string" ? { tag: "text", val: data } : { tag: "blob", val: bytes(data) };
    return new Content("resource", { uri, mimeType, body });
  };
}

/** @param {Uint8Array} data */
function bytes(data) {
  if (data instanceof Uint8Array) return data;
  throw new TypeError("the data of an image, a sound or a file has to be a Uint8Array");
}

/** A whole result: content to show, JSON for programs, or both. */
export class Output {
  /**
   * @param {Content[]} content
   * @param {unknown} [structured]
   */
  constructor(content, structured) {
    this.content = content;
    this.structured = JSON.stringify(structured);
  }

  /** @param {unknown} value What a tool returned. */
  static from(value) {
    if (value instanceof Output) return value;
    if (typeof value === "string") return new Output([Content.text(value)]);
    const parts = Array.isArray(value) ? value : [value];
    const isContent = parts.length > 0 && parts.every((part) => part instanceof Content);
    return isContent ? new Output(parts) : new Output([], value);
  }
}

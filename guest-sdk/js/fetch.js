// The engine's `fetch` follows no redirect, and says nothing of where a request failed.

const MAX_REDIRECTS = 10;
const REDIRECTS = [301, 302, 303, 307, 308];

/**
 * Makes `send` follow redirects, as `fetch` does elsewhere. The host checks each hop anew.
 * @param {typeof fetch} send
 * @returns {typeof fetch}
 */
export const following = (send) => async (resource, options) => {
  const request = new Request(resource, options);
  const redirect = options?.redirect ?? "follow";
  let headers = [...request.headers];
  let { method } = request;
  let url = new URL(request.url);
  let body = request.body ? await request.arrayBuffer() : undefined;

  for (let hops = 0; hops <= MAX_REDIRECTS; hops++) {
    const response = await send(url, { method, headers, body, signal: options?.signal }).catch(
      (cause) => {
        throw cause instanceof TypeError ? new TypeError(`cannot reach ${url}`, { cause }) : cause;
      },
    );
    const { status } = response;
    const location = response.headers.get("location");
    if (redirect === "manual" || !location || !REDIRECTS.includes(status)) return response;
    if (redirect === "error") throw new TypeError(`${url} was redirected`);

    const next = new URL(location, url);
    if ((status === 303 && method !== "HEAD") || (status < 303 && method === "POST")) {
      [method, body] = ["GET", undefined];
      headers = headers.filter(([name]) => !["content-type", "content-length"].includes(name));
    }
    if (next.origin !== url.origin) {
      headers = headers.filter(([name]) => !["authorization", "cookie"].includes(name));
    }
    url = next;
  }
  throw new TypeError(`${request.url} was redirected more than ${MAX_REDIRECTS} times`);
};

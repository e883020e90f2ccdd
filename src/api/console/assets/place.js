// Where the console is. It lives in the address's fragment, which survives a reload and is never
// sent to a server.

/** @typedef {{ user: string, session: string, message: string }} Place */

/** @returns {Place} */
export function here() {
  const fields = new URLSearchParams(location.hash.slice(1));
  const field = (/** @type {string} */ name) => fields.get(name) ?? "";
  return { user: field("user"), session: field("session"), message: field("message") };
}

/** @param {Partial<Place>} place */
export const linkTo = (place) => `#${new URLSearchParams(place)}`;

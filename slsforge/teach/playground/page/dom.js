// Elements and numbers. Text enters the page as text nodes only, never as markup.

export const byId = (id) => document.getElementById(id);
export const fromTemplate = (id) => byId(id).content.firstElementChild.cloneNode(true);

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/** The text in pieces, with what stands between backticks set as code. */
export const withCode = (text) =>
  text.split(/`([^`]+)`/).map((piece, index) => (index % 2 ? element("code", {}, piece) : piece));

export function say(where, message) {
  where.hidden = !message;
  where.replaceChildren(...withCode(message || ""));
}

export function showDialog(title, ...content) {
  byId("dialog-title").textContent = title;
  byId("dialog-body").replaceChildren(...content);
  byId("dialog").showModal();
}

export function short(number, digits = 3) {
  if (!Number.isFinite(number)) return String(number).replace("Infinity", "∞");
  const size = Math.abs(number), plain = size === 0 || (size >= 1e-3 && size < 1e5);
  const text = plain ? String(Number(number.toPrecision(digits))) : number.toExponential(digits - 2);
  return text.replace("e+", "e").replaceAll("-", "−");
}

// Builds elements. Strings become text nodes, so recorded text is never read as markup.

const SVG = "http://www.w3.org/2000/svg";

/** h("a.button", { href, onclick }, "text", child, [more]). Null and false are left out. */
export function h(spec, ...rest) {
  const [tag, ...classes] = spec.split(".");
  return fill(document.createElement(tag), classes, rest);
}

export function svg(spec, ...rest) {
  const [tag, ...classes] = spec.split(".");
  return fill(document.createElementNS(SVG, tag), classes, rest);
}

export function replace(element, ...children) {
  element.replaceChildren();
  return fill(element, [], children);
}

function fill(element, classes, rest) {
  if (classes.length) element.classList.add(...classes);
  const attributes = rest[0]?.constructor === Object ? rest.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (isAbsent(value)) continue;
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "class") element.classList.add(value);
    else if (name === "style") Object.assign(element.style, value);
    else element.setAttribute(name, value === true ? "" : value);
  }
  for (const child of rest.flat(Infinity)) if (!isAbsent(child)) element.append(child);
  return element;
}

const isAbsent = (value) => value == null || value === false || value === "";

export const percent = (share) => `${(share * 100).toFixed(3)}%`;

"use strict";

const byId = (id) => document.getElementById(id);
const pageData = () => JSON.parse(byId("data").textContent);
const number = (count) => count.toLocaleString("en-US");

// Pages are built with these two and never from markup, so a model's text stays text.
const element = (tag, attributes, ...children) => filled(document.createElement(tag), attributes, children);
const shape = (tag, attributes, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

function filled(made, attributes, children) {
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (typeof value === "function") made.addEventListener(name, value);
    else made.setAttribute(name, value);
  }
  for (const child of children.flat()) if (child) made.append(child);
  return made;
}

const breakable = (text) => text.split(/(?<=[^…]\/|\()/).flatMap((piece) => [piece, element("wbr")]);

// What is shown is kept after the `#`, so that it can be linked to and Back returns to it.
const address = {
  read: () => new URLSearchParams(location.hash.slice(1)),
  write(entries, { replace = false } = {}) {
    if (location.protocol === "about:") return; // a notebook's frame has no address
    const text = String(new URLSearchParams(entries.filter(([, value]) => value)));
    const hash = `#${text.replaceAll("%2F", "/").replaceAll("%3A", ":")}`;
    if (hash !== (location.hash || "#")) history[replace ? "replaceState" : "pushState"](null, "", hash);
  },
  follow(show) {
    addEventListener("popstate", () => show(address.read()));
    show(address.read());
  },
};

byId("theme").addEventListener("click", () => {
  const root = document.documentElement;
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  root.style.colorScheme = (root.style.colorScheme || system) === "dark" ? "light" : "dark";
});

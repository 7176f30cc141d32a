// The panel beside the drawings: a node's story.

const MAX_RELATED = 12;

const part = (title, children) => (children.length ? [element("h4", {}, title), ...children] : []);
const paragraph = (text, kind = "") => element("p", { class: kind }, text);

// Names in the node's own scope are shortened.
function definitionOf(node, status) {
  const scope = node.name.slice(0, node.name.lastIndexOf("/") + 1);
  const shortened = node.definition.replace(/(?<=\(|, \^?|\(\^)[\w./>-]+/g, (name) =>
    scope && name.startsWith(scope) ? `…/${name.slice(scope.length)}` : name,
  );
  return element("pre", { class: status, title: node.definition }, breakable(shortened));
}

function entry(node, click) {
  const home = graphs.length > 1 && `in ${titleOf(node.graph) || "the main graph"}`;
  return element(
    "button",
    { class: `entry ${node.status}`, type: "button", click },
    element("i", { class: "swatch" }),
    element("span", {}, breakable(node.name), home && element("small", { title: home }, home)),
    element("span", { class: "muted" }, head(node.op)),
  );
}

function related(nodes, visit) {
  const entries = (some) => some.map((node) => entry(node, () => visit(node)));
  const rest = nodes.slice(MAX_RELATED);
  const showRest = ({ target }) => target.replaceWith(...entries(rest));
  const more = element("button", { class: "link", type: "button", click: showRest }, `Show ${number(rest.length)} more`);
  return [...entries(nodes.slice(0, MAX_RELATED)), ...(rest.length ? [more] : [])];
}

function showHints() {
  showPanel([
    paragraph("Click a node for its story, or a scope to open it. Double-click for a neighbourhood.", "muted"),
    paragraph("J and K walk the list, / searches, and Escape clears the search.", "muted"),
  ]);
}

function stepEntry({ pass, rule, action }) {
  const sentence = `${action[0].toUpperCase()}${action.slice(1)}.`;
  return element("li", {}, element("b", {}, pass), element("code", {}, rule), paragraph(breakable(sentence)));
}

function showStory(node, visit) {
  const [old, now] = versions(node);
  const steps = stepsOf(node).map(stepEntry);
  const definitions =
    old && now && old.definition !== now.definition
      ? [definitionOf(old, "removed"), definitionOf(now, "added")]
      : [definitionOf(node, node.status)];
  const replacement = node.replacement
    ? [...related([node.replacement], visit), definitionOf(node.replacement, "same")]
    : [];
  const readers = node.replacement?.op === "Const" && !node.direct ? node.replacement.consumers : [];
  showPanel([
    element("span", { class: `badge ${node.status}` }, statusWord(node)),
    element("h3", {}, breakable(node.name)),
    paragraph([node.op, node.type, node.graph.name && `in ${titleOf(node.graph)}`].filter(Boolean).join(" · "), "muted"),
    ...(old && now && old.name !== now.name ? [paragraph(`Renamed from ${old.name} to ${now.name}.`)] : []),
    ...part("What happened", steps.length ? [element("ol", {}, steps)] : []),
    ...part(node.direct ? "In its place" : "Its value went into", replacement),
    ...part("Which is read by", [
      ...related(readers, visit),
      ...(readers.length === 1 ? [definitionOf(readers[0], "same")] : []),
    ]),
    ...part("Definition", [
      ...definitions,
      ...(node.difference ? [paragraph(`Differs in: ${node.difference}`, "muted")] : []),
    ]),
    ...part(
      "Why it stays",
      (now?.reasons ?? []).map((reason) => paragraph(reason)),
    ),
    ...part("Inputs", related([...node.inputs, ...node.controls], visit)),
    ...part("Used by", related(node.consumers, visit)),
  ]);
}

function showPanel(children) {
  const panel = byId("story");
  const hadFocus = panel.contains(document.activeElement);
  panel.replaceChildren(...children);
  panel.scrollTop = 0;
  if (hadFocus) panel.focus({ preventScroll: true });
}

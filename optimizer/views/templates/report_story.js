// The panel beside the drawings: a node's story, or a list of nodes.

const MAX_LISTED = 200;
const MAX_RELATED = 12;

const part = (title, children) => (children.length ? [element("h4", {}, title), ...children] : []);
const paragraph = (text, kind = "") => element("p", { class: kind }, text);
const breakable = (text) => text.split(/(?<=[^…]\/|\()/).flatMap((piece) => [piece, element("wbr")]);

// Names in the node's own scope are shortened.
function definitionOf(node, status) {
  const scope = node.name.slice(0, node.name.lastIndexOf("/") + 1);
  const shortened = node.definition.replace(/(?<=\(|, \^?|\(\^)[\w./>-]+/g, (name) =>
    scope && name.startsWith(scope) ? `…/${name.slice(scope.length)}` : name,
  );
  return element("pre", { class: status, title: node.definition }, breakable(shortened));
}

function entries(nodes, limit, visit) {
  const listed = nodes
    .slice(0, limit)
    .map((node) =>
      element(
        "button",
        { class: `entry ${node.status}`, type: "button", title: node.graph.name, click: () => visit(node) },
        element("i", { class: "swatch" }),
        element("span", {}, breakable(node.name)),
        element("span", { class: "muted" }, head(node.op)),
      ),
    );
  return nodes.length > limit ? [...listed, paragraph(`and ${number(nodes.length - limit)} more`, "muted")] : listed;
}

function showList(title, nodes, visit) {
  const heading = `${title}: ${number(nodes.length)} node${nodes.length === 1 ? "" : "s"}`;
  showPanel([element("h3", {}, heading), ...entries(nodes, MAX_LISTED, visit)]);
}

function showWelcome(changes, visit) {
  showPanel([
    element("h3", {}, "Click a node for its story"),
    paragraph("A click opens a folded scope, and a double click draws a node's neighbourhood. Drag to move.", "muted"),
    ...part(`${number(changes.length)} nodes differ`, entries(changes, MAX_LISTED, visit)),
  ]);
}

function stepEntry({ pass, rule, action }) {
  const sentence = `${action[0].toUpperCase()}${action.slice(1)}.`;
  return element("li", {}, element("b", {}, pass), element("code", {}, rule), paragraph(breakable(sentence)));
}

function showStory(node, visit) {
  const [old, now] = versions(node);
  const steps = stepsOf(node).slice(-MAX_LISTED).map(stepEntry);
  const definitions =
    old && now && old.definition !== now.definition
      ? [definitionOf(old, "removed"), definitionOf(now, "added")]
      : [definitionOf(node, node.status)];
  const heir = node.heir ? [...entries([node.heir], 1, visit), definitionOf(node.heir, "same")] : [];
  showPanel([
    element("span", { class: `badge ${node.status}` }, isChange(node) ? node.status : "unchanged"),
    element("h3", {}, breakable(node.name)),
    paragraph([node.op, node.type].filter(Boolean).join(" · "), "muted"),
    ...(old && now && old.name !== now.name ? [paragraph(`Renamed from ${old.name} to ${now.name}.`)] : []),
    ...part("Definition", [
      ...definitions,
      ...(node.difference ? [paragraph(`Differs in: ${node.difference}`, "muted")] : []),
    ]),
    ...part("What happened", steps.length ? [element("ol", {}, steps)] : []),
    ...part(node.direct ? "In its place" : "That rewrite led to", heir),
    ...part(
      "Why it stays",
      (now?.reasons ?? []).map((reason) => paragraph(reason)),
    ),
    ...part("Inputs", entries([...node.inputs, ...node.controls], MAX_RELATED, visit)),
    ...part("Used by", entries(node.consumers, MAX_RELATED, visit)),
  ]);
}

function showPanel(children) {
  byId("story").replaceChildren(...children);
  byId("story").scrollTop = 0;
}

// What is shown, and the controls that change it.

const state = { graph: undefined, open: new Set(), focus: undefined, selected: undefined };
const changes = allNodes.filter((node) => isChange(node) && (node.side === BEFORE || !node.twin));
changes.sort((a, b) => !a.inputs.length - !b.inputs.length); // constants last
const panes = ["before", "after"].map((id) => new Pane(id, { open: openScope, select, visit }));

const scopesFit = () => itemCount(state.graph, state.open) <= MAX_ITEMS;

function firstOfInterest(nodes) {
  const changed = nodes.filter(isChange);
  return changed.find((node) => node.twin && node.inputs.length) ?? changed[0] ?? nodes[0];
}

function chooseGraph(graph) {
  if (graph !== state.graph) Object.assign(state, { graph, open: scopesOpenAtFirst(graph) });
  byId("graph").selectedIndex = graphs.indexOf(graph);
}

// Draws the neighbourhood of `focus`; without one, the scopes, if they fit. Either way it scrolls to `near`.
function draw(focus, near = focus) {
  const { graph, open } = state;
  state.focus = focus ?? (scopesFit() ? undefined : firstOfInterest(graph.sides.flat()));
  const centres = (state.focus ?? near) ? centresFor(state.focus ?? near) : [[], []];
  panes.forEach((pane, side) => {
    const nodes = graph.sides[side];
    const items = state.focus ? neighbourhoodItems(centres[side]) : scopeItems(nodes, open);
    const shown = state.focus && items.length < nodes.length ? `${number(items.length)} of ` : "";
    const otherwise = nodes.length ? "Nothing here is connected with that node." : "Nothing on this side.";
    pane.draw(items, `${shown}${number(nodes.length)} nodes`, otherwise);
  });
  const zoom = Math.min(...panes.map((pane) => pane.comfortable));
  panes.forEach((pane, side) => {
    pane.setZoom(zoom);
    pane.reveal(centres[side][0]);
    pane.mark(state.selected);
  });
  showControls();
}

function showControls() {
  byId("overview").setAttribute("aria-pressed", !state.focus);
  byId("nearby").setAttribute("aria-pressed", Boolean(state.focus));
  byId("overview").disabled = !scopesFit();
  byId("overview").title = byId("overview").disabled
    ? "This graph has too many nodes outside scopes to draw at once"
    : "";
  const chips = [...(state.focus ? [] : state.open)]
    .reverse()
    .map((scope) =>
      element(
        "button",
        { class: "chip", type: "button", title: `Fold ${scope}`, click: () => foldScope(scope) },
        `${tail(scope)} ×`,
      ),
    );
  byId("scopes").replaceChildren(...chips);
}

function openScope({ scope, members }) {
  const open = new Set([...state.open, scope]);
  if (itemCount(state.graph, open) > MAX_ITEMS) return visit(firstOfInterest(members));
  state.open = open;
  draw(undefined, members.find((node) => node.twin && node.inputs.length) ?? members.at(-1));
}

function foldScope(scope) {
  state.open = new Set([...state.open].filter((other) => !other.startsWith(scope)));
  draw(
    undefined,
    state.graph.sides.flat().find((node) => node.name.startsWith(scope)),
  );
}

function select(node) {
  state.selected = node;
  for (const pane of panes) pane.mark(node);
  const other = node.twin ?? node.heir;
  if (other && panes[other.side].view.itemOf.has(other)) panes[other.side].reveal(other);
  showStory(node, visit);
}

function visit(node) {
  chooseGraph(node.graph);
  draw(node);
  select(node);
}

function step(direction) {
  const at = changes.findIndex((node) => node === state.selected || (node.twin && node.twin === state.selected));
  visit(changes.at(at < 0 ? Math.min(direction, 0) : (at + direction) % changes.length));
}

function welcome() {
  showWelcome(
    changes.filter((node) => node.graph === state.graph),
    visit,
  );
}

// The best matches come first: the whole name, then its last part, then any part.
function search(query) {
  const wanted = query.trim().toLowerCase();
  const has = (text) => text.toLowerCase().includes(wanted);
  const tests = [
    (node) => node.name.toLowerCase() === wanted,
    (node) => lastParts(node.name, 1).toLowerCase() === wanted,
    (node) => has(node.name) || has(node.op) || node.steps.some(({ pass, rule }) => has(pass) || has(rule)),
  ];
  const found = new Set(tests.flatMap((test) => allNodes.filter(test)));
  return [...found].filter((node) => isListed(node) || !found.has(node.twin));
}

function showExplorer() {
  document.querySelector(".explorer").scrollIntoView({ block: "nearest" });
}

function listNodes(title, test) {
  showList(
    title,
    allNodes.filter((node) => test(node) && (isListed(node) || !test(node.twin))),
    visit,
  );
  showExplorer();
}

function connectControls() {
  const click = (id, action) => byId(id).addEventListener("click", action);
  const inGraph = () => (state.selected?.graph === state.graph ? state.selected : undefined);
  click("overview", () => draw(undefined, inGraph()));
  click("nearby", () => draw(inGraph() ?? firstOfInterest(state.graph.sides.flat())));
  click("previous", () => step(-1));
  click("next", () => step(1));
  click("smaller", () => panes.forEach((pane) => pane.setZoom(pane.zoom / 1.25)));
  click("larger", () => panes.forEach((pane) => pane.setZoom(pane.zoom * 1.25)));
  click("fit", () => panes.forEach((pane) => pane.setZoom(pane.fitting)));
  byId("previous").disabled = byId("next").disabled = !changes.length;
  byId("graph").addEventListener("change", (event) => showGraph(graphs[event.target.selectedIndex]));
  byId("search").addEventListener("input", ({ target }) =>
    target.value.trim() ? showList("Found", search(target.value), visit) : welcome(),
  );
  byId("search").addEventListener("keydown", ({ key, target }) => {
    const [best] = key === "Enter" && target.value.trim() ? search(target.value) : [];
    if (best) visit(best);
  });
  document.addEventListener("click", ({ target }) => {
    const { op, pass, rule, node } = target.closest("button")?.dataset ?? {};
    if (op) listNodes(op, (other) => other.op === op);
    if (rule) listNodes(rule, (other) => other.steps.some((done) => done.pass === pass && done.rule === rule));
    if (node) {
      visit(allNodes[node]);
      showExplorer();
    }
  });
}

function showGraph(graph) {
  chooseGraph(graph);
  draw();
  welcome();
}

for (const graph of graphs) {
  const differs = graph.sides.some((nodes) => nodes.some(isChange));
  byId("graph").append(element("option", {}, `${graph.name || "Main graph"}${differs ? "" : " (same)"}`));
}
byId("graph").hidden = graphs.length === 1;
connectControls();
showGraph(graphs[0]);

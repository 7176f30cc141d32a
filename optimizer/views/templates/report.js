// What is shown, the controls that change it, and its address.

const MIN_ZOOM = 0.02;
const MAX_ZOOM = 3;

const state = { graph: undefined, open: new Set(), focus: undefined, selected: undefined, zoom: 1 };
const list = new NodeList(remembered(visit));
const actions = { open: remembered(openScope), select: remembered(select), visit: remembered(visit), zoom: setZoom };
const panes = ["before", "after"].map((id) => new Pane(id, actions));

const scopesFit = () => itemCount(state.graph, state.open) <= MAX_ITEMS;

function firstOfInterest(nodes) {
  const changed = nodes.filter(isChange);
  return changed.find((node) => node.counterpart && node.inputs.length) ?? changed[0] ?? nodes[0];
}

function chooseGraph(graph) {
  graph.openAtFirst ??= scopesOpenAtFirst(graph);
  if (graph !== state.graph) Object.assign(state, { graph, open: graph.openAtFirst });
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
    const drawn = nodeCount(items.flatMap((item) => item.members));
    const shown = drawn < nodeCount(nodes) ? `${number(drawn)} of ` : "";
    const otherwise = nodes.length ? "Nothing here is connected with that node." : "Nothing on this side.";
    const hadFocus = pane.canvas.contains(document.activeElement);
    pane.draw(items, shown + nodesWord(nodeCount(nodes)), otherwise);
    pane.setZoom(state.zoom);
    pane.reveal(centres[side][0]);
    pane.mark(state.selected);
    if (hadFocus) (pane.view.itemOf.get(centres[side][0]) ?? items[0])?.shape.focus({ preventScroll: true });
  });
  showControls();
}

function setZoom(zoom) {
  state.zoom = Math.max(MIN_ZOOM, Math.min(MAX_ZOOM, zoom));
  for (const pane of panes) pane.setZoom(state.zoom);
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
        { class: "chip", type: "button", title: `Fold ${scope}`, click: remembered(() => foldScope(scope)) },
        `${tail(scope)} ×`,
      ),
    );
  byId("scopes").replaceChildren(...chips);
}

function openScope({ scope, members }) {
  const open = new Set([...state.open, scope]);
  if (itemCount(state.graph, open) > MAX_ITEMS) return visit(firstOfInterest(members));
  state.open = open;
  draw(undefined, members.find((node) => node.counterpart && node.inputs.length) ?? members.at(-1));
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
  if (!node) return showHints();
  const other = node.counterpart ?? node.replacement;
  if (other && panes[other.side].view.itemOf.has(other)) panes[other.side].reveal(other);
  showStory(node, actions.visit);
  list.moveTo(node);
}

function visit(node) {
  chooseGraph(node.graph);
  draw(node);
  select(node);
}

function showGraph(graph) {
  chooseGraph(graph);
  draw();
  select(undefined);
}

function find(query) {
  byId("search").value = query;
  list.find(query.trim());
}

function remember(options) {
  const { graph, open, focus, selected } = state;
  const scopes = open === graph.openAtFirst ? [] : ["-", ...open]; // the dash tells "none" from "as at first"
  const entries = [
    ["function", graph.name || (graph !== firstGraph && "-")],
    ["node", selected?.name],
    ["around", focus !== selected && focus?.name],
    ["view", selected && !focus && "scopes"],
    ["search", list.query],
    ...scopes.map((scope) => ["open", scope]),
  ];
  address.write(entries, options);
}

// An action that Back undoes.
function remembered(action) {
  return (...given) => {
    action(...given);
    remember();
  };
}

function restore(saved) {
  const graph = graphs.find(({ name }) => name === saved.get("function")) ?? (saved.size ? graphs[0] : firstGraph);
  const named = (key) => graph.sides.flat().find(({ name }) => name === saved.get(key));
  const selected = named("node");
  chooseGraph(graph);
  state.open = saved.has("open") ? new Set(saved.getAll("open").filter((scope) => scope !== "-")) : graph.openAtFirst;
  find(saved.get("search") ?? "");
  draw(saved.get("view") === "scopes" ? undefined : (named("around") ?? selected), selected);
  select(selected);
}

function showExplorer() {
  byId("search").scrollIntoView({ block: "nearest" });
  byId("list").scrollIntoView({ block: "nearest" });
}

function pressKey(event) {
  const { key, target } = event;
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  const forward = () => list.step(1);
  const back = () => list.step(-1);
  const arrows = target === byId("search") || byId("list").contains(target) ? { ArrowDown: forward, ArrowUp: back } : {};
  const letters = target.matches("input, select") ? {} : { j: forward, k: back, "/": () => byId("search").select() };
  const enter = target === byId("search") ? { Enter: event.shiftKey ? back : forward } : {};
  const action = { ...arrows, ...letters, ...enter, Escape: remembered(() => find("")) }[key];
  if (!action) return;
  event.preventDefault();
  if (!event.repeat) action(); // browsers limit how fast a page may add to their history
  if (key === "/") byId("search").focus();
}

function connectControls() {
  const click = (id, action) => byId(id).addEventListener("click", remembered(action));
  click("overview", () => draw(undefined, state.selected));
  click("nearby", () => draw(state.selected ?? firstOfInterest(state.graph.sides.flat())));
  click("previous", () => list.step(-1));
  click("next", () => list.step(1));
  click("smaller", () => setZoom(state.zoom / 1.25));
  click("larger", () => setZoom(state.zoom * 1.25));
  click("fit", () => setZoom(Math.min(...panes.map((pane) => pane.fitting))));
  byId("graph").addEventListener("change", ({ target }) => remembered(showGraph)(graphs[target.selectedIndex]));
  byId("search").addEventListener("input", ({ target }) => {
    const replace = Boolean(list.query) && list.at < 0; // the letters of one search are one step
    list.find(target.value.trim());
    remember({ replace });
    showExplorer();
  });
  document.addEventListener("keydown", pressKey);
  document.addEventListener("click", ({ target }) => {
    const { query, node, graph, part } = target.closest("button")?.dataset ?? {};
    if (part) Object.assign(byId(part), { open: true }).scrollIntoView();
    if (query) find(query);
    else if (node) visit(allNodes[node]);
    else if (graph) showGraph(graphs[graph]);
    else return;
    remember();
    showExplorer();
  });
}

for (const graph of graphs) {
  const differs = graph.sides.some((nodes) => nodes.some(isChange));
  const counts = differs ? graph.sides.map((nodes) => number(nodeCount(nodes))).join(" → ") : "same";
  byId("graph").append(element("option", { value: graph.name }, `${titleOf(graph) || "Main graph"} (${counts})`));
}
byId("graph").hidden = graphs.length === 1;
connectControls();
address.follow(restore);

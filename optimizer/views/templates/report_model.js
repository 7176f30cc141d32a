// The graphs, and the two ways of choosing what to draw of one: its name scopes, or a node's neighbourhood.
// Either gives a view: items (nodes or folded scopes) and the edges between them.

const BEFORE = 0;
const AFTER = 1;
const STATUSES = ["removed", "added", "changed", "renamed", "same"];
const MAX_ITEMS = 400; // in one drawing
const COMFORTABLE_ITEMS = 44; // scopes are opened unasked up to this many
const NEIGHBOURS = 26;
const REACH = 4; // edges from a neighbourhood's centre
const BRANCHES = 6; // followed from each of its nodes
const HUB = 12; // a node with more edges leads everywhere, so a neighbourhood ends there

const { graphs, nodes: allNodes } = readGraphs(pageData());

// In a TensorFlow 2 export the main graph only calls a function, which is the thing to see.
const sizeAfter = (graph) => graph.sides[AFTER].length;
const [firstGraph] = [...graphs.filter(({ label }) => label).sort((a, b) => sizeAfter(b) - sizeAfter(a)), graphs[0]];

function readGraphs({ graphs: records, texts }) {
  const nodes = [];
  const graphs = records.map((record) => {
    const graph = { name: texts[record.name], label: texts[record.label] };
    graph.sides = record.sides.map((rows, side) => rows.map((row) => readNode(row, graph, side, texts)));
    for (const node of graph.sides.flat()) nodes.push(node);
    return graph;
  });
  for (const node of nodes) {
    node.inputs = node.inputs.map((at) => nodes[at]);
    node.controls = node.controls.map((at) => nodes[at]);
    node.counterpart = nodes[node.counterpart];
    node.replacement = nodes[node.replacement];
    for (const source of [...node.inputs, ...node.controls]) source.consumers.push(node);
  }
  return { graphs, nodes };
}

function readNode(row, graph, side, texts) {
  const [name, op, status, definition, type, inputs, controls, counterpart, difference, ...story] = row;
  const [steps, reasons, replacement, direct, mark, original] = story;
  return {
    graph,
    side,
    inputs,
    controls,
    counterpart,
    replacement,
    direct,
    name: texts[name],
    op: texts[op],
    status: texts[status],
    definition: texts[definition],
    type: texts[type],
    difference: texts[difference],
    steps: steps.map(([pass, rule, action]) => ({ pass: texts[pass], rule: texts[rule], action: texts[action] })),
    reasons: reasons.map((at) => texts[at]),
    mark: texts[mark],
    original: texts[original], // the name of what it is a copy of
    consumers: [],
  };
}

const isChange = (node) => node.status !== "same";
const isCounted = (node) => node.op !== "_Arg" && node.op !== "_Retval"; // a file holds neither as a node
const nodeCount = (nodes) => nodes.filter(isCounted).length;
const titleOf = ({ name, label }) => (label ? `${label}, ${name}` : name);
const statusWord = (node) => (isChange(node) ? node.status : "unchanged");
const neighbours = (node) => [...node.inputs, ...node.consumers, ...node.controls];
const isHub = (node) => node.inputs.length + node.consumers.length + node.controls.length > HUB;
const versions = (node) => (node.side === BEFORE ? [node, node.counterpart] : [node.counterpart, node]);
const stepsOf = (node) => (versions(node)[AFTER] ?? node).steps;
const firstVersion = (node) => versions(node)[BEFORE] ?? node; // it stands for a matched pair in a list

// The outermost scope of a name that is not open, with its closing slash; or nothing.
function foldedScope(name, open) {
  for (let slash = name.indexOf("/", 1); slash > 0; slash = name.indexOf("/", slash + 1)) {
    const scope = name.slice(0, slash + 1);
    if (!open.has(scope)) return scope;
  }
  return "";
}

function scopeItems(nodes, open) {
  const groups = new Map();
  for (const node of nodes) {
    const key = foldedScope(`${node.name}/`, open) || node; // `a` goes with `a/b`
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key).push(node);
  }
  return [...groups].map(([scope, members]) =>
    members.length > 1 ? { scope, members } : { node: members[0], members },
  );
}

const itemCount = (graph, open) => Math.max(...graph.sides.map((nodes) => scopeItems(nodes, open).length));

// A scope that holds most of the graph says nothing while folded; and a small graph is best seen whole.
function scopesOpenAtFirst(graph) {
  const size = Math.max(...graph.sides.map((nodes) => nodes.length));
  let open = new Set();
  for (;;) {
    const folded = graph.sides.flatMap((nodes) => scopeItems(nodes, open)).filter((item) => item.scope);
    const dominant = folded.filter((item) => item.members.length > 0.75 * size);
    const opened = (items) => new Set([...open, ...items.map((item) => item.scope)]);
    if (folded.length && itemCount(graph, opened(folded)) <= COMFORTABLE_ITEMS) open = opened(folded);
    else if (dominant.length && itemCount(graph, opened(dominant)) <= MAX_ITEMS) open = opened(dominant);
    else return open;
  }
}

function neighbourhoodItems(centres) {
  const found = new Map(centres.map((node) => [node, 0])); // with its distance
  for (const [node, distance] of found) {
    if (distance === REACH || (distance && (isHub(node) || node.op === "Const"))) continue;
    const unseen = neighbours(node).filter((other) => !found.has(other) && !(distance && other.controls.length > HUB));
    for (const other of unseen.slice(0, distance ? BRANCHES : HUB)) {
      if (found.size < NEIGHBOURS) found.set(other, distance + 1);
    }
  }
  return [...found.keys()].map((node) => {
    const hidden = neighbours(node).filter((other) => !found.has(other));
    return { node, members: [node], hidden: new Set(hidden).size };
  });
}

// What to centre on in each graph: the node and its counterpart, or else the nearest node that has one.
function centresFor(node) {
  const centres = [[], []];
  centres[node.side].push(node);
  const original = node.original && node.graph.sides[BEFORE].find(({ name }) => name === node.original);
  if (original) return [[original], [node]];
  const seen = new Set([node]);
  for (const near of seen) {
    const other = near.counterpart ?? (near.replacement?.graph === node.graph ? near.replacement : undefined);
    if (other) {
      centres[other.side].push(other);
      break;
    }
    for (const next of [...near.consumers, ...near.inputs, ...near.controls]) seen.add(next);
  }
  return centres;
}

function viewOf(items) {
  const itemOf = new Map(items.flatMap((item) => item.members.map((node) => [node, item])));
  const edges = [];
  for (const to of items) {
    const data = new Set(to.members.flatMap((node) => node.inputs).map((source) => itemOf.get(source)));
    const control = new Set(to.members.flatMap((node) => node.controls).map((source) => itemOf.get(source)));
    const drawn = (from) => from && from !== to;
    const waits = [...control].filter((from) => drawn(from) && !data.has(from));
    // A node that waits for most of the graph would bury it under edges.
    if (waits.length > HUB) to.hidden = (to.hidden ?? 0) + waits.splice(0, waits.length - 2).length;
    edges.push(
      ...[...data].filter(drawn).map((from) => ({ from, to })),
      ...waits.map((from) => ({ from, to, control: true })),
    );
  }
  return { items, edges, itemOf };
}

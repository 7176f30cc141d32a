// The list that Next and Previous walk: the nodes that differ, or those that a search found.

const CHUNK = 200; // entries that are made at a time
const listable = allNodes.filter((node) => firstVersion(node) === node);
const changes = listable.filter((node) => isChange(node) && isCounted(node));
const lateness = (node) => 2 * (node.graph !== firstGraph) + !node.inputs.length; // constants last
changes.sort((a, b) => lateness(a) - lateness(b));

const nodesWord = (count) => `${number(count)} node${count === 1 ? "" : "s"}`;
const eitherVersion = (test) => (node) => test(node) || (node.counterpart && test(node.counterpart));

// A query such as `op:Mul` is exact. The page's own buttons ask in this way.
const FILTERS = {
  is: (word) => (node) => isCounted(node) && (statusWord(node) === word || (node.counterpart ?? node).mark === word),
  op: (op) => eitherVersion((node) => node.op === op),
  rule: (name) => (node) => stepsOf(node).some(({ pass, rule }) => name === rule || name === `${pass}/${rule}`),
};

// The best matches come first: the whole name, then its last part, then any part.
function search(query) {
  const [, filter, argument] = query.match(/^(is|op|rule):(\D.*)$/) ?? [];
  if (filter) return listable.filter(FILTERS[filter](argument));
  const [, wanted, home = ""] = query.toLowerCase().match(/^\^?(.*?)(?::\d+)?(?:@([^@]*))?$/s);
  const has = (text) => text.toLowerCase().includes(wanted);
  const tests = [
    (node) => node.name.toLowerCase() === wanted,
    (node) => lastParts(node.name, 1).toLowerCase() === wanted,
    (node) => has(node.name) || has(node.op) || node.steps.some(({ pass, rule }) => has(pass) || has(rule)),
  ];
  const nodes = listable.filter(eitherVersion((node) => titleOf(node.graph).toLowerCase().includes(home)));
  return [...new Set(tests.flatMap((test) => nodes.filter(eitherVersion(test))))];
}

class NodeList {
  constructor(visit) {
    this.visit = visit;
    this.box = byId("list").querySelector(".entries");
  }

  find(query) {
    if (query === this.query) return;
    this.query = query;
    this.nodes = query ? search(query) : changes;
    this.at = -1;
    this.box.classList.toggle("brief", !query); // in a search, only their functions may tell equal names apart
    const count = this.nodes.length;
    const differ = `${nodesWord(count)} differ${count === 1 ? "s" : ""}`;
    byId("list").querySelector("h2").textContent = query ? `Found ${nodesWord(count)}` : differ;
    byId("previous").disabled = byId("next").disabled = !count;
    this.show(0, CHUNK);
    this.box.scrollTop = 0;
  }

  // The entries from `start` to `end`, between buttons that add to them.
  show(start, end) {
    const more = (count, from, to, first) => {
      const click = () => {
        this.show(from, to);
        this.entries[first - from].focus();
      };
      return count > 0 ? [element("button", { class: "link", type: "button", click }, `${number(count)} more`)] : [];
    };
    this.start = start;
    this.entries = this.nodes.slice(start, end).map((node) => entry(node, () => this.visit(node)));
    this.box.replaceChildren(
      ...more(start, Math.max(start - CHUNK, 0), end, start - 1),
      ...this.entries,
      ...more(this.nodes.length - end, start, end + CHUNK, end),
    );
    this.showPosition();
  }

  showPosition() {
    this.entries.forEach((shown, index) => shown.setAttribute("aria-current", this.start + index === this.at));
    byId("position").value = this.at < 0 ? "" : `${number(this.at + 1)} of ${number(this.nodes.length)}`;
  }

  // A node that is not in the list leaves the place as it was.
  moveTo(node) {
    const at = this.nodes.indexOf(firstVersion(node));
    if (at < 0) return;
    const hadFocus = this.box.contains(document.activeElement);
    this.at = at;
    if (!this.entries[at - this.start]) this.show(at - (at % CHUNK), at - (at % CHUNK) + CHUNK);
    this.showPosition();
    const { box } = this;
    const current = this.entries[at - this.start];
    const lowest = current.offsetTop + current.offsetHeight - box.clientHeight;
    box.scrollTop = Math.min(Math.max(box.scrollTop, lowest), current.offsetTop); // the page itself must not move
    if (hadFocus) current.focus({ preventScroll: true });
  }

  step(direction) {
    const { nodes, at } = this;
    if (nodes.length) this.visit(nodes.at(at < 0 ? Math.min(direction, 0) : (at + direction) % nodes.length));
  }
}

// One side's drawing, which can be dragged, scrolled and zoomed.

const MAX_LABEL = 26; // characters
const ruler = document.createElement("canvas").getContext("2d");
const fontFamily = getComputedStyle(document.body).fontFamily;

const head = (text) => (text.length > MAX_LABEL ? `${text.slice(0, MAX_LABEL - 1)}…` : text);
const tail = (text) => (text.length > MAX_LABEL ? `…${text.slice(1 - MAX_LABEL)}` : text);
const lastParts = (name, count) => name.split("/").filter(Boolean).slice(-count).join("/");

function textWidth(text, font) {
  ruler.font = `${font} ${fontFamily}`;
  return ruler.measureText(text).width;
}

function label(item) {
  const { node, scope, members } = item;
  if (node?.op === "Const") {
    const value = node.definition.replace(/^Const\((\.\.\.:)?/, "").replace(/(, .*|\)( on .*)?)$/, "");
    item.value = head(value.length > 18 && node.type ? node.type : value);
    return Object.assign(item, { width: Math.max(34, textWidth(item.value, "10.5px") + 18), height: 21 });
  }
  item.title = scope ? tail(lastParts(scope, 1)) : head(node.op);
  const name = node && lastParts(node.name, 2);
  item.caption = scope ? `${number(members.length)} nodes` : tail(name.length > MAX_LABEL ? lastParts(name, 1) : name);
  const width = Math.max(textWidth(item.title, "600 12px"), textWidth(item.caption, "10.5px"));
  return Object.assign(item, { width: Math.max(scope ? 96 : 64, width + 22), height: scope ? 47 : 37 });
}

// A folded scope's nodes by status, as a bar.
function shares({ members, width, height }) {
  let x = 10 - width / 2;
  return STATUSES.map((status) => {
    const share = (members.filter((node) => node.status === status).length / members.length) * (width - 20);
    x += share;
    return (
      share && shape("rect", { class: `share ${status}`, x: x - share, y: height / 2 - 9, width: share, height: 4 })
    );
  });
}

function itemShape(item, actions) {
  const { node, scope, members, width, height } = item;
  const box = (name, grow, shift = 0) =>
    shape("rect", {
      class: name,
      x: -width / 2 - grow + shift,
      y: -height / 2 - grow - shift,
      width: width + 2 * grow,
      height: height + 2 * grow,
      rx: (item.value === undefined ? 7 : height / 2) + grow,
    });
  const status = members.every((member) => member.status === members[0].status) ? members[0].status : "same";
  const activate = () => (scope ? actions.open(item) : actions.select(node));
  const mark = members.find((member) => member.mark)?.mark;
  const lift = scope ? 4 : 0;
  return shape(
    "g",
    {
      class: `item ${scope ? "scope" : "node"} ${status}`,
      transform: `translate(${item.x} ${item.y})`,
      tabindex: 0,
      role: "button",
      click: activate,
      keydown: (event) => event.key === "Enter" && activate(),
      dblclick: () => node && actions.visit(node),
    },
    shape("title", {}, scope ?? node.name),
    box("halo", 3.5),
    scope && box("sheet", 0, 3),
    box("box", 0),
    item.value === undefined
      ? [shape("text", { y: -2 - lift }, item.title), shape("text", { class: "caption", y: 11.5 - lift }, item.caption)]
      : shape("text", { class: "value", y: 3.7 }, item.value),
    scope && shares(item),
    mark && shape("text", { class: `tag ${mark}`, x: 4 - width / 2, y: -height / 2 - 3 }, mark),
    item.hidden && shape("text", { class: "more", x: width / 2 - 4, y: height / 2 + 10 }, `+${number(item.hidden)}`),
  );
}

function edgePath(points) {
  const steps = points.slice(1).map(([x, y], at) => {
    const [lastX, lastY] = points[at];
    return x === lastX ? `V${y}` : `C${lastX} ${(lastY + y) / 2} ${x} ${(lastY + y) / 2} ${x} ${y}`;
  });
  return `M${points[0].join(" ")}${steps.join("")}`;
}

class Pane {
  constructor(id, actions) {
    this.id = id;
    this.actions = actions;
    this.canvas = byId(id).querySelector(".canvas");
    this.caption = byId(id).querySelector("h2 span");
    this.zoom = 1;
    this.canvas.addEventListener("pointermove", (event) => {
      if (event.buttons === 1 && event.pointerType === "mouse")
        this.canvas.scrollBy(-event.movementX, -event.movementY);
    });
    this.canvas.addEventListener("wheel", (event) => {
      if (!event.ctrlKey && !event.metaKey) return;
      event.preventDefault();
      actions.zoom(this.zoom * Math.exp(-event.deltaY / 400));
    });
  }

  draw(items, caption, otherwise) {
    this.view = viewOf(items.map(label));
    this.caption.textContent = caption;
    this.drawing = undefined;
    if (!items.length) return this.canvas.replaceChildren(element("p", { class: "muted" }, otherwise));
    this.size = layOut(this.view);
    const arrow = `arrow-${this.id}`;
    for (const edge of this.view.edges) {
      const kind = edge.control ? "edge control" : "edge";
      edge.shape = shape("path", { class: kind, d: edgePath(edge.points), "marker-end": `url(#${arrow})` });
    }
    for (const item of items) item.shape = itemShape(item, this.actions);
    const marker = {
      id: arrow,
      markerUnits: "userSpaceOnUse",
      markerWidth: 6,
      markerHeight: 6,
      refX: 5,
      refY: 3,
      orient: "auto",
    };
    this.drawing = shape(
      "svg",
      { viewBox: `0 0 ${this.size.width} ${this.size.height}` },
      shape("marker", marker, shape("path", { d: "M0 0L6 3L0 6z" })),
      [...this.view.edges, ...items].map((part) => part.shape),
    );
    this.canvas.replaceChildren(this.drawing);
  }

  // The zoom at which all of it shows.
  get fitting() {
    if (!this.drawing) return 1;
    return Math.min(
      1,
      (this.canvas.offsetWidth - 2) / this.size.width,
      (this.canvas.offsetHeight - 2) / this.size.height,
    );
  }

  setZoom(zoom) {
    if (!this.drawing) return;
    const { scrollLeft, scrollTop, clientWidth, clientHeight } = this.canvas;
    const middle = { x: (scrollLeft + clientWidth / 2) / this.zoom, y: (scrollTop + clientHeight / 2) / this.zoom };
    this.zoom = zoom;
    this.drawing.setAttribute("width", this.size.width * this.zoom);
    this.drawing.setAttribute("height", this.size.height * this.zoom);
    this.centre(middle);
  }

  centre({ x, y }) {
    this.canvas.scrollTo(x * this.zoom - this.canvas.clientWidth / 2, y * this.zoom - this.canvas.clientHeight / 2);
  }

  // Centres on the node's item, or else on the top of the drawing.
  reveal(node) {
    if (this.view.items.length) this.centre(this.view.itemOf.get(node) ?? this.busiestTop());
  }

  // In a wide drawing the topmost item may stand alone, so this is the place at the top that shows the most.
  busiestTop() {
    const [width, height] = [this.canvas.clientWidth / this.zoom, this.canvas.clientHeight / this.zoom];
    const byHeight = [...this.view.items].sort((a, b) => a.y - b.y);
    const top = byHeight.filter(({ y }) => y <= byHeight[0].y + height);
    const shown = ({ x }) => top.filter((item) => Math.abs(item.x - x) <= (width - item.width) / 2).length;
    return { x: top.reduce((best, item) => (shown(item) > shown(best) ? item : best)).x, y: 0 };
  }

  mark(node) {
    const selected = node && this.view.itemOf.get(versions(node).find((version) => this.view.itemOf.has(version)));
    const replacement = this.view.itemOf.get(node?.replacement);
    for (const item of this.view.items) {
      item.shape.classList.toggle("selected", item === selected);
      item.shape.classList.toggle("replacement", item === replacement);
    }
    for (const edge of this.view.edges) {
      const lit = edge.shape.classList.toggle("lit", edge.from === selected || edge.to === selected);
      if (lit) this.view.items[0].shape.before(edge.shape); // over the edges that share its way
    }
  }
}

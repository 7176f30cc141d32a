const { steps, devices, budget } = pageData();
const MARGIN = { left: 72, right: 12, top: 14, bottom: 22 };
const MAX_ROWS = 200;
const UNITS = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"];
const plot = byId("plot");
const slider = byId("step");

const peakOf = (one) => one.totals[one.peakStep];
const busiest = devices.reduce((most, other) => (peakOf(other) > peakOf(most) ? other : most));
let device = busiest;
let step = device.peakStep;
let scale;

function size(bytes) {
  const power = Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), UNITS.length - 1);
  return power ? `${(bytes / 1024 ** power).toFixed(1)} ${UNITS[power]}` : `${bytes} B`;
}

// Where there are more steps than pixels, a column stands for the highest of its steps, so that no peak is lost.
function highestStep(column) {
  const first = Math.floor((column * steps.length) / scale.columns);
  const end = Math.floor(((column + 1) * steps.length) / scale.columns);
  let highest = first;
  for (let at = first; at < end; at++) if (device.totals[at] > device.totals[highest]) highest = at;
  return highest;
}

function drawPlot() {
  const { width, height } = plot.getBoundingClientRect();
  const inner = Math.max(width - MARGIN.left - MARGIN.right, 1);
  const floor = height - MARGIN.bottom;
  const room = budget === null ? -1 : budget - device.weights;
  const showsRoom = room >= 0 && room <= 2 * peakOf(device);
  const top = Math.max(peakOf(device), showsRoom ? room : 0, 4) * 1.05;
  const x = (at) => MARGIN.left + (inner * at) / steps.length;
  const y = (bytes) => floor - ((floor - MARGIN.top) * bytes) / top;
  scale = { x, y, inner, floor, columns: Math.min(steps.length, Math.ceil(inner)) };
  const across = (bytes, kind) => shape("line", { class: kind, x1: x(0), x2: x(steps.length), y1: y(bytes), y2: y(bytes) });
  const label = (text, left, base, anchor, kind = "") =>
    shape("text", { class: kind, x: left, y: base, "text-anchor": anchor }, text);

  const parts = [];
  const interval = 2 ** Math.ceil(Math.log2(top / 6));
  for (let bytes = 0; bytes <= top; bytes += Math.max(interval, 1)) {
    parts.push(across(bytes, "grid"), label(size(bytes), x(0) - 8, y(bytes) + 4, "end"));
  }
  let outline = `M${x(0)} ${floor}`;
  for (let column = 0; column < scale.columns; column++) {
    outline += `V${y(device.totals[highestStep(column)])}H${MARGIN.left + (inner * (column + 1)) / scale.columns}`;
  }
  parts.push(
    shape("path", { class: "area", d: `${outline}V${floor}Z` }),
    shape("rect", { id: "span", class: "span" }),
    shape("line", { id: "cursor", class: "cursor", y1: MARGIN.top - 8, y2: floor }),
    shape("circle", { class: "peak", cx: x(device.peakStep + 0.5), cy: y(peakOf(device)), r: 4 }),
    label("step 0", x(0), height - 6, "start"),
    label(`step ${number(steps.length - 1)}`, x(steps.length), height - 6, "end"),
  );
  if (showsRoom) parts.push(across(room, "limit"), label("budget, less the weights", x(0) + 4, y(room) - 5, "start", "over"));
  plot.replaceChildren(...parts);
  showStep(step);
}

function markLifetime(bytes, birth, death) {
  const { x, y, floor } = scale;
  filled(byId("span"), { x: x(birth), width: Math.max(x(death + 1) - x(birth), 1), y: y(bytes), height: floor - y(bytes) }, []);
}

function liveRow([bytes, birth, death, name, type, reader, kept], _, [[largest]]) {
  const share = (100 * bytes) / Math.max(largest, 1);
  return element(
    "tr",
    { pointerenter: () => markLifetime(bytes, birth, death), pointerleave: () => markLifetime(0, 0, 0) },
    element("td", {}, element("code", {}, breakable(name))),
    element("td", { class: "muted wide" }, element("code", { class: "type" }, type)),
    element("td", { class: "share wide" }, element("span", { class: "bar", style: `width: ${share}%` })),
    element("td", { class: "right", title: `${number(bytes)} bytes` }, size(bytes)),
    element("td", { class: "muted" }, element("code", {}, breakable(reader)), kept && element("small", { class: "backward" }, "kept for the backward pass")),
  );
}

function showStep(wanted) {
  slider.value = step = wanted;
  filled(byId("cursor"), { x1: scale.x(step + 0.5), x2: scale.x(step + 0.5) }, []);
  const where = `${size(device.totals[step])} alive at step ${number(step)}${step === device.peakStep ? ", the peak" : ""}`;
  byId("moment").textContent = steps[step] ? `${where}: ${steps[step]}` : where;
  const live = device.tensors.filter(([, birth, death]) => birth <= step && step <= death).sort((a, b) => b[0] - a[0]);
  const rows = live.slice(0, MAX_ROWS).map(liveRow);
  if (live.length > MAX_ROWS) {
    const rest = live.slice(MAX_ROWS).reduce((sum, [bytes]) => sum + bytes, 0);
    const words = `${number(live.length - MAX_ROWS)} more, of ${size(rest)} together`;
    rows.push(element("tr", {}, element("td", { class: "muted", colspan: 5 }, words)));
  }
  byId("live").replaceChildren(...rows);
}

function point(event) {
  if (event.buttons !== 1) return;
  const fraction = (event.clientX - plot.getBoundingClientRect().left - MARGIN.left) / scale.inner;
  showStep(highestStep(Math.min(Math.max(Math.floor(fraction * scale.columns), 0), scale.columns - 1)));
}

function remember() {
  address.write([
    ["device", device !== busiest && device.name],
    ["step", step !== device.peakStep && String(step)],
  ]);
}

function restore(saved) {
  const chosen = devices.find(({ name }) => name === saved.get("device")) ?? busiest;
  const wanted = Number.parseInt(saved.get("step"));
  showDevice(chosen, wanted >= 0 && wanted < steps.length ? wanted : chosen.peakStep);
}

function layerRow([name, bytes, count]) {
  const tensors = element("span", { class: "muted" }, count > 1 ? ` ${number(count)} tensors` : "");
  return element("tr", {}, element("td", {}, name, tensors), element("td", { class: "right" }, size(bytes)));
}

function showDevice(chosen, wanted = chosen.peakStep) {
  device = chosen;
  step = wanted;
  byId("layers").replaceChildren(...device.layers.map(layerRow));
  const button = (one) =>
    element("button", { type: "button", "aria-pressed": one === device, click: () => showDevice(one) }, one.name);
  byId("devices").replaceChildren(...(devices.length > 1 ? devices.map(button) : []));
  drawPlot();
}

slider.max = steps.length - 1;
slider.addEventListener("input", () => showStep(slider.valueAsNumber));
plot.addEventListener("pointerdown", point);
plot.addEventListener("pointermove", point);
byId("to-peak").addEventListener("click", () => showStep(device.peakStep));
addEventListener("resize", drawPlot);
slider.addEventListener("change", remember);
document.addEventListener("click", remember); // after the plot and the buttons have acted on it
address.follow(restore);

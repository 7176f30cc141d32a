// A layered layout, top to bottom. It gives each item (with a width and a height) its centre, x and y, and each edge
// its points.

const ROW_GAP = 24;
const COLUMN_GAP = 16;
const MARGIN = 22;
const MAX_BENDS = 6000; // in a drawing; the longest edges beyond that are not routed around items
const SWEEPS = 8;

function layOut({ items, edges }) {
  const cellOf = (item) => ({ ...newCell(item.width, item.height), item, out: [], into: [], trunks: {} });
  const cells = new Map(items.map((item) => [item, cellOf(item)]));
  const links = edges.map((edge) => ({ edge, upper: cells.get(edge.from), lower: cells.get(edge.to) }));
  followData(links);
  const order = breakCycles([...cells.values()], links);
  assignRanks(order);
  addBends(links);
  const rows = orderRows(order);
  const width = placeColumns(rows);
  const height = placeRows(rows);
  for (const [item, cell] of cells) Object.assign(item, { x: cell.x, y: cell.y });
  for (const link of links) link.edge.points = route(link);
  return { width, height };
}

const newCell = (width, height, rank = 0) => ({ width, height, rank, x: 0, y: 0, above: [], below: [] });

// Turns round the control edges that run against the data, as from the gradients to a layer that is recomputed.
function followData(links) {
  const readers = Map.groupBy(links.filter((link) => !link.edge.control), (link) => link.upper);
  const downstream = new Map();
  for (const link of links.filter(({ edge }) => edge.control)) {
    const { upper, lower } = link;
    if (!downstream.has(lower)) {
      const reached = new Set([lower]);
      for (const cell of reached) for (const next of readers.get(cell) ?? []) reached.add(next.lower);
      downstream.set(lower, reached);
    }
    if (downstream.get(lower).has(upper)) Object.assign(link, { upper: lower, lower: upper, reversed: true });
  }
}

// Turns round the links that close a cycle, and returns the cells in topological order.
function breakCycles(cells, links) {
  for (const link of links) link.upper.out.push(link);
  const fed = new Set(links.map((link) => link.lower));
  const finished = new Set();
  const entered = new Set();
  for (const root of [...cells.filter((cell) => !fed.has(cell)), ...cells]) {
    const path = entered.has(root) ? [] : [[root, root.out.values()]];
    entered.add(root);
    while (path.length) {
      const [cell, rest] = path.at(-1);
      const link = rest.next().value;
      if (!link) {
        finished.add(path.pop()[0]);
      } else if (!entered.has(link.lower)) {
        entered.add(link.lower);
        path.push([link.lower, link.lower.out.values()]);
      } else if (!finished.has(link.lower)) {
        Object.assign(link, { upper: link.lower, lower: cell, reversed: !link.reversed });
      }
    }
  }
  for (const cell of cells) cell.out = [];
  for (const link of links) {
    link.upper.out.push(link);
    link.lower.into.push(link);
  }
  return [...finished].reverse();
}

// As high as its sources allow; then down again to its first reader, where that shortens the edges.
function assignRanks(order) {
  for (const cell of order) cell.rank = Math.max(0, ...cell.into.map((link) => link.upper.rank + 1));
  const hanging = new Set(); // fed only by chains that can follow it down
  for (const cell of order) {
    if (cell.into.every((link) => hanging.has(link.upper))) hanging.add(cell);
  }
  for (const cell of [...order].reverse()) {
    if (cell.out.length && (hanging.has(cell) || cell.out.length >= cell.into.length)) {
      cell.rank = Math.min(...cell.out.map((link) => link.lower.rank)) - 1;
    }
  }
}

// A long edge has a bend in each row that it passes. Those from one item, or to one, share theirs.
function addBends(links) {
  const span = (link) => link.lower.rank - link.upper.rank;
  const longOnes = (some) => some.filter((link) => span(link) > 1).length;
  let budget = MAX_BENDS;
  for (const link of [...links].sort((a, b) => span(a) - span(b))) {
    const { upper, lower, edge, reversed } = link;
    link.bends = [];
    if (budget < 0) continue;
    const fansOut = longOnes(upper.out) >= longOnes(lower.into);
    const shared = ((fansOut ? upper : lower).trunks[[fansOut, edge.control, reversed]] ??= []);
    for (let rank = upper.rank + 1; rank < lower.rank; rank++) {
      if (!shared[rank]) budget--;
      link.bends.push((shared[rank] ??= newCell(0, 0, rank)));
    }
    const chain = [upper, ...link.bends, lower];
    for (let at = 1; at < chain.length; at++) {
      if (chain[at].above.includes(chain[at - 1])) continue;
      chain[at - 1].below.push(chain[at]);
      chain[at].above.push(chain[at - 1]);
    }
  }
}

const mean = (cells, key, otherwise) =>
  cells.length ? cells.reduce((sum, cell) => sum + cell[key], 0) / cells.length : otherwise;

// Starts from a walk up from the ends, which leaves a tree without crossings, and keeps the best of a few sweeps.
function orderRows(order) {
  let rows = [];
  const seen = new Set();
  const pending = [...order];
  while (pending.length) {
    const cell = pending.pop();
    if (seen.has(cell)) continue;
    seen.add(cell);
    cell.place = (rows[cell.rank] ??= []).push(cell) - 1;
    pending.push(...[...cell.above].reverse());
  }
  rows = rows.filter(Boolean);
  let best = { rows: rows.map((row) => [...row]), crossings: crossings(rows) };
  for (let sweep = 0; sweep < SWEEPS && best.crossings; sweep++) {
    for (const row of sweep % 2 ? [...rows].reverse() : rows) {
      const wanted = new Map(row.map((cell) => [cell, mean(sweep % 2 ? cell.below : cell.above, "place", NaN)]));
      const movable = row.filter((cell) => !isNaN(wanted.get(cell))).sort((a, b) => wanted.get(b) - wanted.get(a));
      row.forEach((cell, place) => (row[place] = isNaN(wanted.get(cell)) ? cell : movable.pop()));
      row.forEach((cell, place) => (cell.place = place));
    }
    const count = crossings(rows);
    if (count < best.crossings) best = { rows: rows.map((row) => [...row]), crossings: count };
  }
  return best.rows;
}

function crossings(rows) {
  let count = 0;
  for (const row of rows) {
    const ends = []; // how many edges from further left end at each place
    for (const cell of row) {
      for (const { place } of cell.below) for (let at = place + 1; at < ends.length; at++) count += ends[at] ?? 0;
      for (const { place } of cell.below) ends[place] = (ends[place] ?? 0) + 1;
    }
  }
  return count;
}

function placeColumns(rows) {
  for (let sweep = 0; sweep < 5 * SWEEPS; sweep++) {
    for (const row of sweep % 2 ? rows : [...rows].reverse()) packRow(row);
  }
  const cells = rows.flat();
  const left = cells.reduce((least, cell) => Math.min(least, cell.x - cell.width / 2), Infinity);
  for (const cell of cells) cell.x += MARGIN - left;
  return cells.reduce((most, cell) => Math.max(most, cell.x + cell.width / 2), 0) + MARGIN;
}

// Puts a row's cells, in order and apart, nearest to their neighbours: those that would overlap move as one block.
function packRow(row) {
  const blocks = [];
  let offset = 0;
  row.forEach((cell, at) => {
    const previous = row[at - 1];
    if (previous) offset += (previous.width + cell.width) / 2 + (previous.item || cell.item ? COLUMN_GAP : 7);
    cell.offset = offset;
    const neighbours = [...cell.above, ...cell.below];
    // An end follows the main line instead of pulling it aside.
    const through = neighbours.filter((other) => other.above.length && other.below.length);
    const weight = cell.above.length && cell.below.length ? 8 : 1;
    let block = {
      cells: [cell],
      weight,
      sum: weight * (mean(through.length ? through : neighbours, "x", cell.x) - offset),
    };
    while (blocks.length && blocks.at(-1).sum / blocks.at(-1).weight > block.sum / block.weight) {
      const last = blocks.pop();
      block = { cells: last.cells.concat(block.cells), weight: last.weight + block.weight, sum: last.sum + block.sum };
    }
    blocks.push(block);
  });
  for (const block of blocks) for (const cell of block.cells) cell.x = block.sum / block.weight + cell.offset;
}

function placeRows(rows) {
  let top = MARGIN;
  let gap = 0;
  for (const row of rows) {
    const height = Math.max(...row.map((cell) => cell.height));
    for (const cell of row) Object.assign(cell, { y: top + height / 2, rowHeight: height });
    const reach = Math.max(0, ...row.flatMap((cell) => cell.below.map((other) => Math.abs(other.x - cell.x))));
    gap = ROW_GAP + Math.min(reach / 14, 3 * ROW_GAP); // room for edges that travel far sideways
    top += height + gap;
  }
  return top - gap + MARGIN;
}

// Pairs of points: an edge runs straight down through each row, and curves between them.
function route({ upper, lower, bends, reversed }) {
  const port = (cell, towards) => {
    const room = Math.max(0, cell.width / 2 - 14);
    return cell.x + Math.max(-room, Math.min(room, (towards.x - cell.x) / 4)) + (reversed ? 8 : 0);
  };
  const start = port(upper, bends[0] ?? lower);
  const end = port(lower, bends.at(-1) ?? upper);
  const points = [
    [start, upper.y + upper.height / 2],
    [start, upper.y + upper.rowHeight / 2],
    ...bends.flatMap((bend) => [
      [bend.x, bend.y - bend.rowHeight / 2],
      [bend.x, bend.y + bend.rowHeight / 2],
    ]),
    [end, lower.y - lower.rowHeight / 2 - 4],
    [end, lower.y - lower.height / 2],
  ];
  return reversed ? points.reverse() : points;
}

// Places a graph's nodes so that distances on the page follow distances along the edges (stress majorization).

const EDGE = 150;
const ROUNDS = 150;
const WIDER = 1.25; // names run sideways

function hopsFrom(start, neighbours) {
  const hops = new Map([[start, 0]]);
  for (const [node, count] of hops) {
    for (const next of neighbours.get(node)) if (!hops.has(next)) hops.set(next, count + 1);
  }
  return hops;
}

/** Lays out one connected part, and gives its nodes with its width and height. */
function place(names, neighbours) {
  const nodes = names.map((name, at) => {
    const [radius, angle] = [EDGE * Math.sqrt(at), 2.4 * at]; // a spiral start: the same graph gives the same picture
    return { name, x: radius * Math.cos(angle), y: radius * Math.sin(angle), hops: hopsFrom(name, neighbours) };
  });
  const busiest = Math.max(...names.map((name) => neighbours.get(name).size));
  const length = EDGE * Math.max(1, Math.sqrt(busiest / 9));
  for (let round = 0; round < ROUNDS && nodes.length > 1; round++) {
    for (const node of nodes) {
      let [x, y, total] = [0, 0, 0];
      for (const other of nodes) {
        if (other === node) continue;
        const hops = node.hops.get(other.name);
        const [dx, dy, weight] = [node.x - other.x, node.y - other.y, 1 / hops ** 2];
        const stretch = (length * hops ** 0.85) / (Math.sqrt(dx * dx + dy * dy) || 1);
        x += weight * (other.x + dx * stretch);
        y += weight * (other.y + dy * stretch);
        total += weight;
      }
      [node.x, node.y] = [x / total, y / total];
    }
  }
  layFlat(nodes);
  const [left, top] = [Math.min(...nodes.map(({ x }) => x)), Math.min(...nodes.map(({ y }) => y))];
  for (const node of nodes) [node.x, node.y] = [(node.x - left) * WIDER, (node.y - top) / WIDER];
  return { nodes, width: Math.max(...nodes.map(({ x }) => x)) + 200, height: Math.max(...nodes.map(({ y }) => y)) + 90 };
}

/** Turns the nodes so that their longest extent is level. */
function layFlat(nodes) {
  const mean = (value) => nodes.reduce((sum, node) => sum + value(node), 0) / nodes.length;
  const [cx, cy] = [mean(({ x }) => x), mean(({ y }) => y)];
  const angle = Math.atan2(2 * mean(({ x, y }) => (x - cx) * (y - cy)), mean(({ x, y }) => (x - cx) ** 2 - (y - cy) ** 2)) / 2;
  const [cos, sin] = [Math.cos(angle), Math.sin(angle)];
  for (const node of nodes) [node.x, node.y] = [node.x * cos + node.y * sin, node.y * cos - node.x * sin];
}

/** A Map from each name to { x, y }. Parts that are not connected stand in rows, largest first. */
export function layout(relations) {
  const neighbours = new Map(relations.flatMap(({ subject, object }) => [[subject, new Set()], [object, new Set()]]));
  for (const { subject, object } of relations) {
    neighbours.get(subject).add(object);
    neighbours.get(object).add(subject);
  }
  const parts = [];
  for (const unplaced = new Set(neighbours.keys()); unplaced.size; ) {
    const names = [...hopsFrom(unplaced.values().next().value, neighbours).keys()];
    for (const name of names) unplaced.delete(name);
    parts.push(place(names, neighbours));
  }
  parts.sort((a, b) => b.nodes.length - a.nodes.length);
  const rowWidth = 1.5 * Math.sqrt(parts.reduce((area, part) => area + part.width * part.height, 0));
  const placed = new Map();
  let [left, top, bottom] = [0, 0, 0];
  for (const { nodes, width, height } of parts) {
    if (left > 0 && left + width > rowWidth) [left, top] = [0, bottom];
    for (const { name, x, y } of nodes) placed.set(name, { x: left + x, y: top + y });
    [left, bottom] = [left + width, Math.max(bottom, top + height)];
  }
  return placed;
}

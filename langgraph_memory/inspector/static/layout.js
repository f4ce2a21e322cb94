// Places a graph's nodes so that distances on the page follow distances along the edges (stress majorization).

const EDGE = 140;
const LINE = 48;
const ROUNDS = 150;
const WIDER = 1.25; // names run sideways

/** How far each connected name is along the edges. A busy node's edges are longer, to make room around it. */
function distancesFrom(start, neighbours) {
  const distances = new Map([[start, 0]]);
  for (const [name, far] of distances) {
    for (const next of neighbours.get(name)) {
      const crowd = Math.max(neighbours.get(name).size, neighbours.get(next).size);
      if (!distances.has(next)) distances.set(next, far + Math.max(1, Math.sqrt(crowd / 6)));
    }
  }
  return distances;
}

/** Lays out one connected part, and gives its nodes with its width and height. */
function place(names, neighbours, widthOf) {
  const nodes = names.map((name, at) => {
    const [radius, angle] = [EDGE * Math.sqrt(at), 2.4 * at]; // a spiral start: the same graph gives the same picture
    const [x, y] = [radius * Math.cos(angle), radius * Math.sin(angle)];
    return { name, x, y, width: widthOf(name), distances: distancesFrom(name, neighbours) };
  });
  for (let round = 0; round < ROUNDS && nodes.length > 1; round++) {
    for (const node of nodes) {
      let [x, y, total] = [0, 0, 0];
      for (const other of nodes) {
        if (other === node) continue;
        const far = node.distances.get(other.name);
        const [dx, dy, weight] = [node.x - other.x, node.y - other.y, 1 / far ** 2];
        const stretch = (EDGE * far ** 0.85) / (Math.sqrt(dx * dx + dy * dy) || 1);
        x += weight * (other.x + dx * stretch);
        y += weight * (other.y + dy * stretch);
        total += weight;
      }
      [node.x, node.y] = [x / total, y / total];
    }
  }
  layFlat(nodes);
  const usualWidth = nodes.reduce((sum, { width }) => sum + width, 0) / nodes.length;
  const sideways = Math.max(WIDER, (usualWidth + 110) / EDGE);
  for (const node of nodes) [node.x, node.y] = [node.x * sideways, node.y / WIDER];
  separate(nodes);
  const [left, top] = [Math.min(...nodes.map(({ x, width }) => x - width / 2)), Math.min(...nodes.map(({ y }) => y))];
  for (const node of nodes) [node.x, node.y] = [node.x - left, node.y - top];
  const width = Math.max(...nodes.map((node) => node.x + node.width / 2)) + 60;
  return { nodes, width, height: Math.max(...nodes.map(({ y }) => y)) + 2 * LINE };
}

/** Moves each node down until it is clear of those above it. */
function separate(nodes) {
  const above = [];
  for (const node of nodes.toSorted((a, b) => a.y - b.y)) {
    const inTheWay = above.filter((other) => Math.abs(node.x - other.x) < (node.width + other.width) / 2 + 10);
    node.y = Math.max(node.y, ...inTheWay.map(({ y }) => y + LINE));
    above.push(node);
  }
}

/** Turns the nodes so that their longest extent is level. */
function layFlat(nodes) {
  const mean = (value) => nodes.reduce((sum, node) => sum + value(node), 0) / nodes.length;
  const [cx, cy] = [mean(({ x }) => x), mean(({ y }) => y)];
  const angle =
    Math.atan2(
      2 * mean(({ x, y }) => (x - cx) * (y - cy)),
      mean(({ x, y }) => (x - cx) ** 2 - (y - cy) ** 2),
    ) / 2;
  const [cos, sin] = [Math.cos(angle), Math.sin(angle)];
  for (const node of nodes) [node.x, node.y] = [node.x * cos + node.y * sin, node.y * cos - node.x * sin];
}

/** A Map from each name to { x, y, width }. Parts that are not connected stand in rows, largest first. */
export function layout(relations, widthOf) {
  const neighbours = new Map(
    relations.flatMap(({ subject, object }) => [
      [subject, new Set()],
      [object, new Set()],
    ]),
  );
  for (const { subject, object } of relations) {
    neighbours.get(subject).add(object);
    neighbours.get(object).add(subject);
  }
  const parts = [];
  for (const unplaced = new Set(neighbours.keys()); unplaced.size;) {
    const names = [...distancesFrom(unplaced.values().next().value, neighbours).keys()];
    for (const name of names) unplaced.delete(name);
    parts.push(place(names, neighbours, widthOf));
  }
  parts.sort((a, b) => b.nodes.length - a.nodes.length);
  const rowWidth = 1.5 * Math.sqrt(parts.reduce((area, part) => area + part.width * part.height, 0));
  const placed = new Map();
  let [left, top, bottom] = [0, 0, 0];
  for (const { nodes, width, height } of parts) {
    if (left > 0 && left + width > rowWidth) [left, top] = [0, bottom];
    for (const node of nodes) placed.set(node.name, { x: left + node.x, y: top + node.y, width: node.width });
    [left, bottom] = [left + width, Math.max(bottom, top + height)];
  }
  return placed;
}

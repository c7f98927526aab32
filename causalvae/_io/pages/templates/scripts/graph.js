// The nodes and edges, each joined to the parts of the page that show it.
const { nodes, edges, questions, inTime } = JSON.parse(byId("graph-data").textContent);
const GRIP = 14; // pixels: the width of the unseen line that makes an edge easy to hit

const isOpen = (edge) => edge.oriented_by === "none";
const isDoubtful = (edge) => edge.support === "doubtful";
const isHidden = (edge) => edge.from.type === "hidden" || edge.to.type === "hidden";
const otherEnd = (edge, node) => (edge.from === node ? edge.to : edge.from);

// The small print comes after the name, which could read the same.
const textIn = (shape, matches) => all("text, tspan", shape).findLast((text) => matches(text.textContent.trim()));

nodes.forEach((node, k) => Object.assign(node, { shape: byId(`node${k}`), edges: [] }));

// One mark in the drawing, a line or a tag under a name, can stand for several edges: a pair's lags, or a column's past.
const marks = new Map();
for (const edge of edges) {
  Object.assign(edge, { from: nodes[edge.source], to: nodes[edge.target], parts: [] });
  for (const node of new Set([edge.from, edge.to])) node.edges.push(edge);
  edge.mark = edge.tag === null ? byId(`edge${edge.line}`) : textIn(edge.to.shape, (text) => text === edge.tag);
  marks.set(edge.mark, [...(marks.get(edge.mark) ?? []), edge]);
}
for (const line of all("#canvas .edge[id^=edge]").filter((line) => marks.has(line))) {
  const grip = line.querySelector("path").cloneNode();
  grip.classList.add("grip");
  grip.style.strokeWidth = `${GRIP}px`;
  line.append(grip);
}
for (const part of all("[data-edge]")) edges[part.dataset.edge].parts.push(part);

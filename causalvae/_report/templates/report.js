"use strict";
// Names reach the page only as text nodes, never as markup.
const byId = (id) => document.getElementById(id);
const { nodes, edges } = JSON.parse(byId("graph-data").textContent);
const svg = byId("canvas").querySelector("svg");
const panel = byId("panel");
const sliders = [...document.querySelectorAll("input[data-measure]")];

function element(tag, children = [], properties = {}) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...[children].flat());
  return made;
}

// Zooming and panning move the SVG's view box.
const LARGEST_FIT = 1.5; // pixels a point, so that a small graph is not blown up
const [pageX, pageY, pageWidth, pageHeight] = svg.getAttribute("viewBox").split(" ").map(Number);
let box;

function look(x, y, width, height) {
  box = { x, y, width, height };
  svg.setAttribute("viewBox", `${x} ${y} ${width} ${height}`);
}

function frame(x, y, width, height) {
  const wide = Math.max(width, svg.clientWidth / LARGEST_FIT);
  const high = Math.max(height, svg.clientHeight / LARGEST_FIT);
  look(x - (wide - width) / 2, y - (high - height) / 2, wide, high);
}

const fit = () => frame(pageX, pageY, pageWidth, pageHeight);
const inDrawing = (x, y) => new DOMPoint(x, y).matrixTransform(svg.getScreenCTM().inverse());

function zoom(factor, about = { x: box.x + box.width / 2, y: box.y + box.height / 2 }) {
  if (factor > 1 ? box.width < 60 : box.width > 4 * Math.max(pageWidth, svg.clientWidth)) return;
  look(about.x - (about.x - box.x) / factor, about.y - (about.y - box.y) / factor, box.width / factor, box.height / factor);
}

function bringIntoView(shown) {
  const rects = shown.map((node) => node.shape.getBoundingClientRect());
  const first = inDrawing(Math.min(...rects.map((r) => r.left)), Math.min(...rects.map((r) => r.top)));
  const last = inDrawing(Math.max(...rects.map((r) => r.right)), Math.max(...rects.map((r) => r.bottom)));
  frame(first.x - 30, first.y - 30, last.x - first.x + 60, last.y - first.y + 60);
}

let dragged = 0;
svg.addEventListener("pointerdown", () => (dragged = 0));
svg.addEventListener("pointermove", (event) => {
  if (!event.buttons) return;
  dragged += Math.abs(event.movementX) + Math.abs(event.movementY);
  const scale = svg.getScreenCTM().a;
  look(box.x - event.movementX / scale, box.y - event.movementY / scale, box.width, box.height);
});
svg.addEventListener("wheel", (event) => {
  event.preventDefault();
  zoom(event.deltaY < 0 ? 1.15 : 1 / 1.15, inDrawing(event.clientX, event.clientY));
}, { passive: false });
byId("zoom-in").onclick = () => zoom(1.4);
byId("zoom-out").onclick = () => zoom(1 / 1.4);
byId("zoom-fit").onclick = fit;

// What is picked: a node, an edge, the matches of a search, or nothing.
let picked = {};
const passes = (edge) => sliders.every((slider) => edge[slider.dataset.measure] >= Number(slider.value));
const touching = (node) => edges.filter((edge) => passes(edge) && (edge.from === node || edge.to === node));
const otherEnd = (edge, node) => (edge.from === node ? edge.to : edge.from);
const around = (node) => [node, ...touching(node).map((edge) => otherEnd(edge, node))];
const isOpen = (edge) => edge.oriented_by === "none";
const signed = (weight) => (weight > 0 ? "+" : "") + weight.toFixed(2);

function pick(what) {
  picked = what;
  refresh();
  panel.scrollTop = 0;
}

function refresh() {
  const { node, edge, matches } = picked;
  const litNodes = node ? around(node) : edge ? [edge.from, edge.to] : (matches ?? nodes);
  const litEdges = new Set(node ? touching(node) : edge ? [edge] : matches ? [] : edges);
  for (const each of nodes) {
    each.shape.classList.toggle("dim", !litNodes.includes(each));
    each.shape.classList.toggle("chosen", each === node || Boolean(matches?.includes(each)));
  }
  for (const each of edges) {
    each.shape.classList.toggle("dim", !litEdges.has(each));
    for (const part of [each.shape, each.row, each.figure]) part?.toggleAttribute("hidden", !passes(each));
  }
  for (const slider of sliders) slider.nextElementSibling.value = Number(slider.value).toFixed(2);
  byId("edge-count").textContent = `${edges.filter(passes).length} of ${edges.length} edges`;
  panel.replaceChildren(...(node ? aboutNode(node) : edge ? aboutEdge(edge) : aboutMatches(matches)));
}

function nodeButton(node) {
  return element("button", node.name, { onclick: () => { pick({ node }); bringIntoView(around(node)); } });
}

function curveOf(edge) {
  if (!edge.figure) return [];
  const copy = edge.figure.cloneNode(true);
  copy.hidden = false;
  return [copy];
}

function aboutNode(node) {
  const links = touching(node);
  const group = (title, className, members) => {
    const items = members.map((edge) => {
      const figures = (edge.weight === null ? "" : `weight ${signed(edge.weight)}, `) + `strength ${edge.strength.toFixed(2)}`;
      return element("li", [nodeButton(otherEnd(edge, node)), element("small", figures)]);
    });
    return [element("h4", title), items.length ? element("ul", items, { className }) : element("small", "none shown")];
  };
  const facts = [
    node.type,
    node.modality && `in ${node.modality}`,
    node.shifted_in.length && `shifted in ${node.shifted_in.join(", ")}`,
    node.flagged && "flagged by the model checks",
  ];
  return [
    element("h3", node.name),
    element("small", facts.filter(Boolean).join("; ")),
    ...group("Causes", "causes", links.filter((edge) => !isOpen(edge) && edge.to === node)),
    ...group("Effects", "effects", links.filter((edge) => !isOpen(edge) && edge.from === node)),
    ...(links.some(isOpen) ? group("Cause or effect: direction open", "open", links.filter(isOpen)) : []),
    ...links.flatMap(curveOf),
  ];
}

function aboutEdge(edge) {
  const facts = {
    weight: edge.weight === null ? null : signed(edge.weight),
    strength: edge.strength.toFixed(3),
    stability: edge.stability?.toFixed(2),
    "oriented by": edge.oriented_by,
  };
  const items = Object.entries(facts).filter(([, value]) => value);
  return [
    element("h3", [nodeButton(edge.from), isOpen(edge) ? " — " : " → ", nodeButton(edge.to)]),
    element("ul", items.map(([name, value]) => element("li", [element("span", name), element("span", value)]))),
    ...curveOf(edge),
  ];
}

function aboutMatches(matches) {
  const list = (members) => element("ul", members.map((node) => element("li", [
    nodeButton(node), element("small", `edges: ${touching(node).length}`),
  ])));
  if (matches) return matches.length ? [element("h4", "Matches"), list(matches)] : [element("p", "No node matches.")];
  const hint = "Click a node for its causes and effects, or an edge for its fitted curve. Scroll to zoom, and drag to move.";
  const busiest = nodes.map((node) => [touching(node).length, node]).sort((a, b) => b[0] - a[0]).slice(0, 12);
  return [element("p", hint, { className: "help" }), element("h4", "Most linked"), list(busiest.map(([, node]) => node))];
}

function onClick(shape, what) {
  shape.addEventListener("click", (event) => {
    event.stopPropagation();
    if (dragged < 5) pick(what);
  });
}

nodes.forEach((node, k) => {
  node.shape = byId(`node${k}`);
  onClick(node.shape, { node });
});
for (const part of document.querySelectorAll("[data-edge]")) {
  edges[part.dataset.edge][part.tagName === "TR" ? "row" : "figure"] = part;
}
edges.forEach((edge, k) => {
  Object.assign(edge, { shape: byId(`edge${k}`), from: nodes[edge.source], to: nodes[edge.target] });
  const grip = edge.shape.querySelector("path")?.cloneNode(); // wider than the line, to be easy to hit
  grip?.classList.add("grip");
  if (grip) edge.shape.append(grip);
  onClick(edge.shape, { edge });
  edge.row.onclick = () => {
    pick({ edge });
    bringIntoView([edge.from, edge.to]);
    byId("graph").scrollIntoView();
  };
});
onClick(svg, {});
for (const slider of sliders) slider.oninput = refresh;
document.addEventListener("keydown", (event) => event.key === "Escape" && pick({}));

byId("search").oninput = ({ target }) => {
  const wanted = target.value.trim().toLowerCase();
  const matches = nodes.filter((node) => node.name.toLowerCase().includes(wanted));
  pick(wanted ? { matches } : {});
  if (wanted && matches.length) bringIntoView(matches);
  else fit();
};
byId("search").onkeydown = ({ key, target }) => {
  if (key !== "Enter" || !picked.matches?.length) return;
  const exact = picked.matches.find((node) => node.name.toLowerCase() === target.value.trim().toLowerCase());
  nodeButton(exact ?? picked.matches[0]).click();
};

function sortBy(heading) {
  const body = heading.closest("table").tBodies[0];
  const numeric = heading.classList.contains("number");
  const sign = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
  const valueOf = (row) => (numeric ? row.cells[heading.cellIndex].dataset.value : row.cells[heading.cellIndex].textContent);
  const compare = numeric ? (a, b) => a - b : new Intl.Collator(undefined, { numeric: true }).compare;
  const rows = [...body.rows].sort((first, second) => {
    const [a, b] = [valueOf(first), valueOf(second)];
    return (a === "") - (b === "") || sign * compare(a, b); // empty cells always come last
  });
  body.append(...rows);
  for (const other of heading.parentElement.cells) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
}

for (const heading of document.querySelectorAll(".sortable th")) {
  heading.tabIndex = 0;
  heading.onclick = () => sortBy(heading);
  heading.onkeydown = ({ key }) => key === "Enter" && sortBy(heading);
}

fit();
refresh();

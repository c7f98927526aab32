// Names reach the page only as text nodes, never as markup.
const { nodes, edges } = JSON.parse(byId("graph-data").textContent);
const panel = byId("panel");
const GRIP = 14; // pixels: the width of the unseen line that makes an edge easy to hit
const sliders = [...document.querySelectorAll("input[data-measure]")];
const hideDoubtful = byId("hide-doubtful"); // absent where no edge is doubtful

function element(tag, children = [], properties = {}) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...[children].flat());
  return made;
}

// What is picked: a node, an edge, the matches of a search, or nothing.
let picked = {};
let openedFrom; // the row of the edge table that Escape returns to
const isDoubtful = (edge) => edge.support === "doubtful";
const passes = (edge) =>
  !(hideDoubtful?.checked && isDoubtful(edge)) && sliders.every((slider) => edge[slider.dataset.measure] >= Number(slider.value));
const touching = (node) => edges.filter((edge) => passes(edge) && (edge.from === node || edge.to === node));
const otherEnd = (edge, node) => (edge.from === node ? edge.to : edge.from);
const around = (node) => [node, ...touching(node).map((edge) => otherEnd(edge, node))];
const isOpen = (edge) => edge.oriented_by === "none";

function pick(what) {
  picked = what;
  refresh();
  panel.scrollTop = 0;
}

// On a narrow screen the panel lies below the drawing, and may be out of sight.
function showPanel() {
  const { top } = panel.getBoundingClientRect();
  if (top < 0 || top > 0.6 * innerHeight) panel.parentElement.scrollIntoView({ block: "nearest" });
}

// The panel takes the focus, since whatever had it is either replaced or far away.
function goTo(what) {
  pick(what);
  bringIntoView(what.node ? around(what.node) : [what.edge.from, what.edge.to]);
  showPanel();
  panel.focus({ preventScroll: true });
}

function refresh() {
  if (picked.edge && !passes(picked.edge)) picked = {};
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
  describeFilters();
  panel.replaceChildren(...(node ? aboutNode(node) : edge ? aboutEdge(edge) : aboutMatches(matches)));
}

function describeFilters() {
  for (const slider of sliders) slider.nextElementSibling.value = Number(slider.value).toFixed(2);
  const conditions = sliders
    .filter((slider) => Number(slider.value))
    .map((slider) => `of ${slider.dataset.measure} ${slider.nextElementSibling.value} or more`);
  if (hideDoubtful?.checked) conditions.push("with clear support");
  const count = `${edges.filter(passes).length} of ${edges.length} edges`;
  byId("edge-count").textContent = count;
  for (const notice of document.querySelectorAll(".filter.live")) {
    notice.hidden = !conditions.length;
    notice.firstElementChild.textContent = `Filtered to ${count}: those ${conditions.join(" and ")}.`;
  }
}

function clearFilters() {
  for (const slider of sliders) slider.value = 0;
  if (hideDoubtful) hideDoubtful.checked = false;
  refresh();
}

const nodeButton = (node) => element("button", node.name, { className: "link", onclick: () => goTo({ node }) });
const figuresOf = (edge) => ["lag", "weight", "strength", "stability"].map((name) => [name, edge.figures[name]]).filter(([, text]) => text);

function edgeLink(edge) {
  const words = [...figuresOf(edge).map((figure) => figure.join(" ")), ...(isDoubtful(edge) ? ["doubtful"] : [])];
  const link = element("a", words.join(", "), { href: "#graph", title: `Open the edge from ${edge.from.name} to ${edge.to.name}` });
  link.addEventListener("click", (event) => {
    event.preventDefault();
    goTo({ edge });
  });
  return link;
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
    const items = members.map((edge) => element("li", [nodeButton(otherEnd(edge, node)), edgeLink(edge)]));
    return [element("h4", title), items.length ? element("ul", items, { className }) : element("small", "none shown")];
  };
  const facts = [
    node.type === "hidden" ? "hidden cause, not in the table" : node.type,
    node.noise && `${node.noise} of its variance is noise in the reading`,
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
  const items = [...figuresOf(edge), ["oriented by", edge.oriented_by], ["support", edge.support]];
  if (edge.from.type !== "hidden" && edge.to.type !== "hidden") items.push(["confounding", edge.confounding]);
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
  const hint = matchMedia("(pointer: coarse)").matches
    ? "Tap a node for its causes and effects, or an edge for its fitted curve. Use two fingers to zoom and move."
    : "Click a node for its causes and effects, or an edge for its fitted curve. Drag to move; hold Ctrl and scroll to zoom.";
  const busiest = nodes.map((node) => [touching(node).length, node]).sort((a, b) => b[0] - a[0]).slice(0, 12);
  return [element("p", hint, { className: "help" }), element("h4", "Most linked"), list(busiest.map(([, node]) => node))];
}

function distanceTo(edge, x, y) {
  const toScreen = edge.grip.getScreenCTM();
  const distanceAt = (length) => {
    const point = edge.grip.getPointAtLength(length).matrixTransform(toScreen);
    return Math.hypot(point.x - x, point.y - y);
  };
  // Walk along the line. A point d pixels off has none nearer than `least` within d - least pixels of it.
  const [whole, scale] = [edge.grip.getTotalLength(), Math.hypot(toScreen.a, toScreen.b)];
  let least = Math.min(GRIP, distanceAt(whole));
  for (let length = 0; length < whole; ) {
    const distance = distanceAt(length);
    least = Math.min(least, distance);
    length += Math.max(0.25, distance - least) / scale;
  }
  return least;
}

// Grips overlap in a dense graph, so the topmost is not the one meant: a lit edge comes first, and then the nearest.
function whatIsAt(x, y) {
  const parts = document.elementsFromPoint(x, y);
  const node = nodes.find((each) => each.shape.contains(parts[0]));
  if (node) return { node };
  const shapes = new Set(parts.map((part) => part.closest(".edge")));
  const near = edges.filter((edge) => shapes.has(edge.shape));
  const lit = near.filter((edge) => !edge.shape.classList.contains("dim"));
  const heads = new Set(parts.filter((part) => part.matches("polygon")).map((part) => part.closest(".edge")));
  const ranked = (picked.node && lit.length ? lit : near).map((edge) => [heads.has(edge.shape) ? 0 : distanceTo(edge, x, y), edge]);
  return ranked.length ? { edge: ranked.sort((a, b) => a[0] - b[0])[0][1] } : {};
}

function onPress(part, action) {
  part.tabIndex = 0;
  part.addEventListener("click", action);
  part.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" && event.key !== " ") return;
    event.preventDefault();
    action();
  });
}

nodes.forEach((node, k) => (node.shape = byId(`node${k}`)));
for (const part of document.querySelectorAll("[data-edge]")) {
  edges[part.dataset.edge][part.tagName === "TR" ? "row" : "figure"] = part;
}
edges.forEach((edge, k) => {
  // An edge of a wide hidden cause may have a tag in place of a line.
  Object.assign(edge, { shape: byId(`edge${k}`) ?? element("span"), from: nodes[edge.source], to: nodes[edge.target] });
  edge.grip = edge.shape.querySelector("path")?.cloneNode() ?? document.createElementNS(svg.namespaceURI, "path");
  edge.grip.classList.add("grip");
  edge.grip.style.strokeWidth = `${GRIP}px`;
  edge.shape.append(edge.grip);
  onPress(edge.row, () => {
    openedFrom = edge.row;
    byId("graph").scrollIntoView();
    goTo({ edge });
  });
});
svg.addEventListener("click", (event) => {
  if (dragged >= 5) return;
  openedFrom = null;
  pick(whatIsAt(event.clientX, event.clientY));
  if (picked.node || picked.edge) showPanel();
});
for (const control of [...sliders, hideDoubtful]) control?.addEventListener("input", refresh);
for (const button of document.querySelectorAll(".filter button")) button.addEventListener("click", clearFilters);
document.addEventListener("keydown", ({ key }) => {
  if (key !== "Escape") return;
  if (panel.contains(document.activeElement)) (openedFrom ?? panel).focus();
  openedFrom = null;
  pick({});
});

// Paper has no panel to explain a dimmed or cropped drawing, so it gets the whole one.
let onScreen;
addEventListener("beforeprint", () => {
  onScreen = { picked, box };
  pick({});
  fit();
});
addEventListener("afterprint", () => {
  pick(onScreen.picked);
  look(onScreen.box.x, onScreen.box.y, onScreen.box.width, onScreen.box.height);
});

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
  goTo({ node: exact ?? picked.matches[0] });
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

for (const table of document.querySelectorAll(".sortable")) {
  const headings = table.tHead.rows[0].cells;
  for (const heading of headings) onPress(heading, () => sortBy(heading));
  for (const cell of table.querySelectorAll("td")) cell.dataset.heading = headings[cell.cellIndex].textContent;
}

fit();
refresh();

// What is picked: a node, an edge, the matches of a search, or nothing.
let picked = {};
let openedFrom; // the row of the edge table that Escape returns to
const search = byId("search");
const around = (node) => [node, ...touching(node).map((edge) => otherEnd(edge, node))];

function show(what) {
  picked = what;
  const { node, edge, matches } = picked;
  const litNodes = new Set(node ? around(node) : edge ? [edge.from, edge.to] : (matches ?? nodes));
  const litEdges = new Set(node ? touching(node) : edge ? [edge] : matches ? [] : edges);
  for (const each of nodes) {
    each.shape.classList.toggle("dim", !litNodes.has(each));
    each.shape.classList.toggle("chosen", each === node || Boolean(matches?.includes(each)));
  }
  for (const [mark, own] of marks) {
    if (mark.matches(".edge")) mark.classList.toggle("dim", !own.some((each) => litEdges.has(each)));
  }
  byId("graph").classList.toggle("searching", Boolean(matches));
  panel.replaceChildren(...(node ? aboutNode(node) : edge ? aboutEdge(edge) : aboutMatches(matches)));
}

// Each choice is a step in the browser's history, so that Back undoes it.
function pick(what) {
  if (what.node !== picked.node || what.edge !== picked.edge) {
    history.pushState({ node: nodes.indexOf(what.node), edge: edges.indexOf(what.edge) }, "");
  }
  show(what);
  panel.scrollTop = 0;
}

function frameOn({ node, edge }) {
  if (node || edge) bringIntoView(node ? around(node) : [edge.from, edge.to]);
  else fit();
}

addEventListener("popstate", ({ state }) => {
  const edge = edges[state?.edge];
  show({ node: nodes[state?.node], edge: edge && passes(edge) ? edge : undefined });
  frameOn(picked);
});

// On a narrow screen the panel lies below the drawing, and may be out of sight.
function showPanel() {
  const { top } = panel.getBoundingClientRect();
  if (top < 0 || top > 0.6 * innerHeight) panel.parentElement.scrollIntoView({ block: "nearest" });
}

// The panel takes the focus, since whatever had it is either replaced or far away.
function goTo(what) {
  pick(what);
  frameOn(what);
  showPanel();
  panel.focus({ preventScroll: true });
}

function distanceTo(line, x, y) {
  const grip = line.querySelector(".grip");
  const toScreen = grip.getScreenCTM();
  const distanceAt = (length) => {
    const point = grip.getPointAtLength(length).matrixTransform(toScreen);
    return Math.hypot(point.x - x, point.y - y);
  };
  // Walk along the line. A point d pixels off has none nearer than `least` within d - least pixels of it.
  const [whole, scale] = [grip.getTotalLength(), Math.hypot(toScreen.a, toScreen.b)];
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
  const near = [...new Set(parts.map((part) => part.closest(".edge")))].filter((line) => marks.has(line));
  const lit = near.filter((line) => !line.classList.contains("dim"));
  const heads = new Set(parts.filter((part) => part.matches("polygon")).map((part) => part.closest(".edge")));
  const ranked = (picked.node && lit.length ? lit : near).map((line) => [heads.has(line) ? 0 : distanceTo(line, x, y), line]);
  return ranked.length ? { edge: marks.get(ranked.sort((a, b) => a[0] - b[0])[0][1]).find(passes) } : {};
}

svg.addEventListener("click", (event) => {
  if (dragged >= 5) return;
  openedFrom = null;
  pick(whatIsAt(event.clientX, event.clientY));
  if (picked.node || picked.edge) showPanel();
});
for (const row of all("tr[data-edge]")) {
  onPress(row, () => {
    openedFrom = row;
    goTo({ edge: edges[row.dataset.edge] });
    byId("graph").scrollIntoView();
  });
}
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
  show({});
  look(pageX, pageY, pageWidth, pageHeight);
  for (const image of document.images) image.loading = "eager";
});
addEventListener("afterprint", () => {
  show(onScreen.picked);
  look(onScreen.box.x, onScreen.box.y, onScreen.box.width, onScreen.box.height);
});

// A node that is named exactly comes first.
function matchesOfSearch() {
  const wanted = search.value.trim().toLowerCase();
  const isExact = (node) => node.name.toLowerCase() === wanted;
  const found = nodes.filter((node) => `${node.name}\n${node.label ?? ""}`.toLowerCase().includes(wanted));
  return wanted ? found.sort((a, b) => isExact(b) - isExact(a)) : undefined;
}

search.oninput = () => {
  const matches = matchesOfSearch();
  show({ matches });
  if (matches?.length) bringIntoView(matches);
  else fit();
  if (matchMedia("(max-width: 760px)").matches) byId("graph").scrollIntoView(); // above a phone's keyboard
};
// Enter opens the first match, and again the next.
search.onkeydown = ({ key }) => {
  const matches = matchesOfSearch();
  if (key !== "Enter" || !matches?.length) return;
  pick({ node: matches[(matches.indexOf(picked.node) + 1) % matches.length] });
  frameOn(picked);
  showPanel();
};

// The panel beside the drawing: what it says of a node, an edge or a search.
const panel = byId("panel");
const MOST_LINKED = 12;

const nodeButton = (node) => element("button", node.name, { className: "link", onclick: () => goTo({ node }) });
const fact = ([name, value]) => element("li", [element("span", name), element("span", value)]);

function edgeLink(edge) {
  const words = [...edge.figures.map((figure) => figure.join(" ")), ...(isDoubtful(edge) ? ["doubtful"] : [])];
  const link = element("a", words.join(", "), { href: "#graph", title: `Open the edge from ${edge.from.name} to ${edge.to.name}` });
  link.addEventListener("click", (event) => {
    event.preventDefault();
    goTo({ edge });
  });
  return link;
}

function curveOf(edge) {
  return edge.parts.filter((part) => part.matches("figure")).map((figure) => figure.cloneNode(true));
}

function aboutNode(node) {
  const links = touching(node);
  const group = (title, className, members) => {
    const items = members.map((edge) => element("li", [nodeButton(otherEnd(edge, node)), edgeLink(edge)]));
    return [element("h4", title), items.length ? element("ul", items, { className }) : element("small", "none shown")];
  };
  const facts = [
    node.type === "hidden" ? "hidden cause, not in the table" : node.type,
    node.noise && `${node.noise} of its variance is measurement error`,
    node.modality && `in ${node.modality}`,
    node.shifted_in.length && `shifted in ${node.shifted_in.join(", ")}`,
    node.flagged && "fitted poorly by the model",
  ];
  return [
    element("h3", node.name),
    ...(node.label ? [element("p", node.label)] : []),
    element("small", facts.filter(Boolean).join("; ")),
    ...group("Causes", "causes", links.filter((edge) => !isOpen(edge) && edge.to === node)),
    ...group("Effects", "effects", links.filter((edge) => !isOpen(edge) && edge.from === node)),
    ...(links.some(isOpen) ? group("Cause or effect: direction open", "open", links.filter(isOpen)) : []),
    ...correctionsFor({ node }),
    ...links.flatMap(curveOf),
  ];
}

function aboutEdge(edge) {
  return [
    element("h3", [nodeButton(edge.from), isOpen(edge) ? " — " : " → ", nodeButton(edge.to)]),
    element("p", edge.sentence),
    element("ul", edge.figures.map(fact)),
    ...correctionsFor({ edge }),
    ...curveOf(edge),
  ];
}

function aboutMatches(matches) {
  const degree = (node) => touching(node).filter((edge) => node.type === "hidden" || !isHidden(edge)).length;
  const list = (members) =>
    element("ul", members.map((node) => element("li", [nodeButton(node), element("small", counted(degree(node), "edge"))])));
  if (matches) return matches.length ? [element("h4", "Matches"), list(matches)] : [element("p", "No node matches.")];
  const hint = matchMedia("(pointer: coarse)").matches
    ? "Tap a node for its causes and effects, or an edge for its fitted curve. Use two fingers to zoom and move."
    : "Click a node for its causes and effects, or an edge for its fitted curve. Drag to move; hold Ctrl and scroll to zoom.";
  const busiest = nodes.map((node) => [degree(node), node]).sort((a, b) => b[0] - a[0]).slice(0, MOST_LINKED);
  return [element("p", hint, { className: "help" }), element("h4", "Most linked"), list(busiest.map(([, node]) => node))];
}

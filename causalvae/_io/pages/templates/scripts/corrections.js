// What the reader knows. Each correction is a few statements of a knowledge file, as [key, value].
const corrections = new Map(); // from the node, edge or question, to the choice made there
const KEYS = ["before", "after", "randomised", "require", "forbid"];

function nodeChoices({ name }) {
  return [
    ["Fixed at the start", "before", "was fixed at the start"],
    ["Measured at the end", "after", "was measured at the end"],
    ["Assigned by chance", "randomised", "was assigned by chance"],
  ].map(([button, key, words]) => ({ button, words: `${name} ${words}`, statements: [[key, name]] }));
}

// In a graph in time, a statement names its lag, or it would hold at all of them.
const pairOf = (from, to, lag = 0) => [inTime ? `${from.name}@${lag}` : from.name, to.name];

function edgeChoices(edge) {
  const { from, to, lag } = edge;
  const [forward, backward] = [pairOf(from, to, lag), pairOf(to, from)];
  const [a, b] = [lag ? `${from.name}, ${counted(lag, "step")} earlier,` : from.name, to.name];
  const keep = { button: "Keep the arrow", words: `${a} acts on ${b}`, statements: [["require", forward]] };
  const forbid = { button: "Forbid it", words: `${a} does not act on ${b}`, statements: [["forbid", forward]] };
  if (lag) return [keep, forbid];
  const turn = { button: "Turn it round", words: `${b} acts on ${a}`, statements: [["require", backward]] };
  const unlink = { button: "No link either way", words: `${a} and ${b} are not linked`, statements: [["forbid", forward], ["forbid", backward]] };
  if (!isOpen(edge)) return [keep, turn, forbid, unlink];
  return [{ ...keep, button: `${a} → ${b}` }, { ...turn, button: `${b} → ${a}` }, unlink]; // there is no arrow to keep or turn
}

// Pressing a choice again takes it back.
function choiceButtons(subject, choices) {
  const buttons = choices.map((choice) => {
    const button = element("button", choice.button, { title: choice.words });
    button.isChosen = () => corrections.get(subject)?.words === choice.words;
    button.ariaPressed = button.isChosen();
    button.onclick = () => correct(subject, button.isChosen() ? null : choice);
    return button;
  });
  return element("div", buttons, { className: "choices" });
}

// For the panel. An edge that knowledge, a formula or a hidden cause gave is not the page's to change.
function correctionsFor({ node, edge }) {
  if (!byId("correct") || (node ? node.type === "hidden" : isHidden(edge) || edge.oriented_by === "knowledge")) return [];
  const title = node ? "Do you know its part in the study?" : "Do you know which acts on which?";
  return [element("h4", title, { className: "ask" }), choiceButtons(node ?? edge, node ? nodeChoices(node) : edgeChoices(edge))];
}

function correct(subject, choice) {
  if (choice) corrections.set(subject, choice);
  else corrections.delete(subject);
  const knowledge = knowledgeOf([...corrections.values()]);
  for (const button of all(".choices button")) button.ariaPressed = button.isChosen();
  drawCorrections(knowledge);
  listCorrections(knowledge);
}

function knowledgeOf(choices) {
  const known = Object.fromEntries(KEYS.map((key) => [key, new Map()]));
  for (const [key, value] of choices.flatMap((choice) => choice.statements)) known[key].set(JSON.stringify(value), value);
  const says = (key, value) => known[key].has(JSON.stringify(value));
  const rulesOut = (from, to, lag = 0) =>
    says("forbid", pairOf(from, to, lag)) ||
    says("randomised", to.name) ||
    (says("before", to.name) && !says("before", from.name)) ||
    (says("after", from.name) && !says("after", to.name));
  const requires = (from, to, lag = 0) => says("require", pairOf(from, to, lag));
  return { lists: KEYS.map((key) => [key, [...known[key].values()]]), says, rulesOut, requires };
}

// What the knowledge leaves of an edge: "kept", "turned", "removed", or nothing if it says nothing of it.
function rulingOn({ from, to, lag }, { rulesOut, requires }) {
  if (requires(from, to, lag)) return "kept";
  if (!lag && requires(to, from)) return "turned";
  if (rulesOut(from, to, lag)) return lag || rulesOut(to, from) ? "removed" : "turned";
  return !lag && rulesOut(to, from) ? "kept" : undefined;
}

function drawCorrections(knowledge) {
  for (const [mark, own] of marks) {
    const rulings = new Set(own.map((edge) => (isHidden(edge) ? undefined : rulingOn(edge, knowledge))));
    for (const ruling of ["kept", "turned", "removed"]) mark.classList.toggle(ruling, rulings.size === 1 && rulings.has(ruling));
  }
  for (const node of nodes) node.shape.classList.toggle("told", KEYS.some((key) => knowledge.says(key, node.name)));
}

function conflictIn({ says, rulesOut, requires }) {
  const twice = nodes.find(({ name }) => says("before", name) && says("after", name));
  if (twice) return `${twice.name} cannot be both fixed at the start and measured at the end.`;
  const either = edges.flatMap(({ from, to, lag }) => [[from, to, lag], [to, from, 0]]);
  let required = either.filter((arrow) => requires(...arrow));
  const barred = required.find((arrow) => rulesOut(...arrow));
  if (barred) return `You say that ${barred[0].name} acts on ${barred[1].name}, and another answer rules that out.`;
  // Whatever is left, once every arrow with none before or none after it is dropped, lies on a loop.
  required = required.filter(([, , lag]) => !lag);
  for (let before = Infinity; required.length < before; ) {
    before = required.length;
    required = required.filter(([from, to], _, rest) => rest.some((other) => other[1] === from) && rest.some((other) => other[0] === to));
  }
  return required.length ? `Your arrows form a loop: ${required.map(([from, to]) => `${from.name} → ${to.name}`).join(", ")}.` : "";
}

// JSON's strings are TOML's too, but for the character DEL.
const asToml = ({ lists }) =>
  lists
    .filter(([, values]) => values.length)
    .map(([key, values]) => `${key} = ${JSON.stringify(values).replaceAll("\x7f", "\\u007f")}\n`)
    .join("");

function listCorrections(knowledge) {
  const undo = (subject) => element("button", "Undo", { className: "link", onclick: () => correct(subject, null) });
  byId("corrections").replaceChildren(...[...corrections].map(([subject, { words }]) => element("li", [`${words}. `, undo(subject)])));
  const conflict = conflictIn(knowledge);
  Object.assign(byId("conflict"), { textContent: conflict && `${conflict} Undo one of these.`, hidden: !conflict });
  byId("hand-over").hidden = !corrections.size || Boolean(conflict);
  byId("download").href = `data:application/toml;charset=utf-8,${encodeURIComponent(asToml(knowledge))}`;
  const words = `${counted(corrections.size, "correction")}: ${conflict ? "in conflict" : "download"}`;
  Object.assign(byId("correction-count"), { textContent: words, hidden: !corrections.size });
}

all("#questions li").forEach((item, k) => item.append(choiceButtons(questions[k], questions[k].answers)));

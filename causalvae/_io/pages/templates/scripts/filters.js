// The sliders, and every view and count that follows them.
const sliders = all("input[data-measure]");
const hideDoubtful = byId("hide-doubtful"); // absent where no edge is doubtful

// An edge that lacks a measure, as a hidden cause's lacks a chance, is not filtered by it.
const passes = (edge) =>
  !(hideDoubtful?.checked && isDoubtful(edge)) && sliders.every((slider) => (edge[slider.dataset.measure] ?? 1) >= Number(slider.value));
const touching = (node) => node.edges.filter(passes);

function applyFilters() {
  for (const edge of edges) for (const part of edge.parts) part.toggleAttribute("hidden", !passes(edge));
  for (const [mark, own] of marks) {
    const shown = own.filter(passes);
    mark.toggleAttribute("hidden", !shown.length);
    const lags = shown.map((edge) => edge.lag).sort((a, b) => a - b);
    if (shown.length) rewrite(mark, /lag \d+(, \d+)*/, `lag ${lags.join(", ")}`);
  }
  for (const node of nodes.filter((node) => node.type === "hidden")) {
    const reach = touching(node).filter((edge) => edge.to.type !== "hidden").length;
    rewrite(node.shape, /acts on [\d,]+ columns?/, `acts on ${counted(reach, "column")}`);
  }
  describeFilters();
}

function rewrite(shape, pattern, words) {
  const text = textIn(shape, (text) => pattern.test(text));
  if (text) text.textContent = text.textContent.replace(pattern, words);
}

function describeFilters() {
  for (const slider of sliders) slider.nextElementSibling.value = Number(slider.value).toFixed(2);
  const conditions = sliders
    .filter((slider) => Number(slider.value))
    .map((slider) => `of ${slider.dataset.words} ${slider.nextElementSibling.value} or more`);
  if (hideDoubtful?.checked) conditions.push("with clear support");
  const [seen, hidden] = [edges.filter((edge) => !isHidden(edge)), edges.filter(isHidden)];
  let count = `${seen.filter(passes).length} of ${counted(seen.length, "edge")}`;
  if (hidden.length) count += `, and ${hidden.filter(passes).length} of ${hidden.length} at hidden causes`;
  byId("edge-count").textContent = count;
  for (const notice of all(".filter.live")) {
    notice.hidden = !conditions.length;
    notice.firstElementChild.textContent = `Filtered to ${count}: those ${conditions.join(" and ")}.`;
  }
}

function filtersChanged() {
  applyFilters();
  show(picked.edge && !passes(picked.edge) ? {} : picked);
}

function clearFilters() {
  for (const slider of sliders) slider.value = 0;
  if (hideDoubtful) hideDoubtful.checked = false;
  filtersChanged();
}

for (const control of [...sliders, hideDoubtful]) control?.addEventListener("input", filtersChanged);
for (const button of all(".filter button")) button.addEventListener("click", clearFilters);

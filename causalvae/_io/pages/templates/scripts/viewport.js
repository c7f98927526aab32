// Zooming and panning, which move the SVG's view box.
const svg = byId("canvas").querySelector("svg");

const LARGEST_FIT = 1.5; // pixels a point, so that a small graph is not blown up
const [pageX, pageY, pageWidth, pageHeight] = svg.getAttribute("viewBox").split(" ").map(Number);
let box;
byId("graph").style.setProperty("--full-height", `${LARGEST_FIT * pageHeight}px`); // for paper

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

// The middle of these nodes, in the drawing's own units.
function middleOf(shown) {
  const { x, y, width, height } = boundsOf(shown);
  return { x: x + width / 2, y: y + height / 2 };
}

function bringIntoView(shown) {
  const { x, y, width, height } = boundsOf(shown);
  frame(x - 30, y - 30, width + 60, height + 60);
}

function boundsOf(shown) {
  const rects = shown.map((node) => node.shape.getBoundingClientRect());
  const first = inDrawing(Math.min(...rects.map((r) => r.left)), Math.min(...rects.map((r) => r.top)));
  const last = inDrawing(Math.max(...rects.map((r) => r.right)), Math.max(...rects.map((r) => r.bottom)));
  return { x: first.x, y: first.y, width: last.x - first.x, height: last.y - first.y };
}

function move(right, down) {
  const scale = svg.getScreenCTM().a;
  look(box.x - right / scale, box.y - down / scale, box.width, box.height);
}

// The wheel and one finger scroll the page. The drawing takes a mouse drag, Ctrl with the wheel, and two fingers.
let dragged = 0;
svg.addEventListener("pointerdown", () => (dragged = 0));
svg.addEventListener("pointermove", (event) => {
  if (!event.buttons || event.pointerType === "touch") return;
  dragged += Math.abs(event.movementX) + Math.abs(event.movementY);
  move(event.movementX, event.movementY);
});
svg.addEventListener("wheel", (event) => {
  if (!event.ctrlKey && !event.metaKey) return; // a pinch on a trackpad also comes with ctrlKey
  event.preventDefault();
  zoom(event.deltaY < 0 ? 1.15 : 1 / 1.15, inDrawing(event.clientX, event.clientY));
}, { passive: false });

let pinch;
function pinchOf({ touches }) {
  if (touches.length !== 2) return null;
  const [a, b] = touches;
  const span = Math.hypot(a.clientX - b.clientX, a.clientY - b.clientY) || 1;
  return { x: (a.clientX + b.clientX) / 2, y: (a.clientY + b.clientY) / 2, span };
}
svg.addEventListener("touchstart", (event) => (pinch = pinchOf(event)), { passive: true });
svg.addEventListener("touchmove", (event) => {
  const before = pinch;
  pinch = pinchOf(event);
  if (!before || !pinch || !event.cancelable) return;
  event.preventDefault();
  move(pinch.x - before.x, pinch.y - before.y);
  zoom(pinch.span / before.span, inDrawing(pinch.x, pinch.y));
}, { passive: false });

function zoomOnPicked(factor) {
  const shown = picked.node ? [picked.node] : picked.edge ? [picked.edge.from, picked.edge.to] : picked.matches;
  if (shown?.length) {
    const { x, y } = middleOf(shown);
    look(x - box.width / 2, y - box.height / 2, box.width, box.height);
  }
  zoom(factor);
}

byId("zoom-in").onclick = () => zoomOnPicked(1.4);
byId("zoom-out").onclick = () => zoomOnPicked(1 / 1.4);
byId("zoom-fit").onclick = fit;

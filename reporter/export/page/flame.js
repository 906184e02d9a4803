// The flame graph, with callers above callees. Node 0 is the root, and a parent's number is below its
// children's. Only frames wide enough to see become elements, so the page stays quick on any tree.

const FRAME_HEIGHT = 21;
const MIN_FRAME_WIDTH = 3;
const MODULE_HUES = [24, 215, 165, 265, 340, 95, 190];

class FlameGraph {
  constructor({functions, parents, functionOf, views}) {
    Object.assign(this, {functions, parents, functionOf, views, hues: new Map()});
    this.firstChild = new Int32Array(parents.length);
    this.nextSibling = new Int32Array(parents.length);
    for (let node = parents.length - 1; node > 0; node--) {
      this.nextSibling[node] = this.firstChild[parents[node]];
      this.firstChild[parents[node]] = node;
    }
    byId("weights").append(...views.map((view) =>
        element("button", {type: "button", onclick: () => this.show(view)}, view.title)));
    byId("search").oninput = () => this.search();
    byId("reset").onclick = () => this.zoom(0);
    byId("flame").onclick = ({target}) => target.node !== undefined && this.zoom(target.node);
    byId("flame").onmousemove = byId("flame").onmouseleave = (event) => this.showTip(event);
    addEventListener("keydown", ({key}) => key === "Escape" && this.zoom(0));
    addEventListener("resize", () => this.draw());
    this.show(views.find((view) => view.nodes.length) ?? views[0]);
  }

  show(view) {
    this.view = view;
    this.totals = new Float64Array(this.parents.length);
    view.nodes.forEach((node, i) => (this.totals[node] += view.values[i]));
    for (let node = this.parents.length - 1; node > 0; node--) this.totals[this.parents[node]] += this.totals[node];
    [...byId("weights").children].forEach((button, i) => (button.ariaPressed = this.views[i] === view));
    byId("coverage").textContent = view.caption;
    byId("sites").replaceChildren(...(view.sites?.rows.length ? tableElements(view.sites) : []));
    if (!this.totals[this.focus]) this.focus = 0;
    this.search();
  }

  zoom(node) {
    this.focus = node;
    byId("tip").hidden = true;
    this.draw();
  }

  amountText(amount) {
    const text = this.view.unit === "bytes" ? bytesText(amount) : secondsText(amount / 1e9);
    return `${text} (${percentText(amount / (this.totals[0] || 1))})`;
  }

  search() {
    const wanted = byId("search").value.trim().toLowerCase();
    this.matches = this.functions.map(
        ({name, file}, i) => i > 0 && wanted !== "" && `${name}\n${file}`.toLowerCase().includes(wanted));
    // A match below another is already counted.
    const counted = new Uint8Array(this.parents.length);
    let matched = 0;
    for (let node = 1; wanted && node < counted.length; node++) {
      counted[node] = counted[this.parents[node]] || this.matches[this.functionOf[node]];
      if (counted[node] && !counted[this.parents[node]]) matched += this.totals[node];
    }
    byId("matched").textContent = !wanted ? "" : matched ? `Matched ${this.amountText(matched)}` : "No match";
    byId("flame").classList.toggle("searching", wanted !== "");
    this.draw();
  }

  // `left` and `width` run from 0 to 1.
  frameElement(node, depth, left, width) {
    const index = this.functionOf[node];
    const {shortName, module} = this.functions[index];
    if (node > 0 && !this.hues.has(module)) this.hues.set(module, MODULE_HUES[this.hues.size % MODULE_HUES.length]);
    const variation = ((index * 37) % 11) - 5;
    const frame = element("div", {className: "frame", node}, width * this.pixels < 24 ? "" : shortName);
    frame.style.cssText = `top:${depth * FRAME_HEIGHT}px;left:${100 * left}%;width:${100 * width}%;` +
        `--hue:${(this.hues.get(module) ?? 0) + 2 * variation};--shade:${variation / 2}%`;
    frame.classList.toggle("match", this.matches[index]);
    frame.classList.toggle("outer", node === 0 || node < this.focus);
    return frame;
  }

  draw() {
    const flame = byId("flame");
    byId("reset").hidden = this.focus === 0;
    if (this.totals[0] === 0) {
      flame.style.height = "";
      return flame.replaceChildren(element("p", {}, this.view.empty));
    }

    this.pixels = flame.clientWidth;
    const frames = document.createDocumentFragment();
    const callers = [];
    for (let node = this.focus; node > 0; ) callers.unshift((node = this.parents[node]));
    callers.forEach((node, depth) => frames.append(this.frameElement(node, depth, 0, 1)));

    const widthOf = (node) => this.totals[node] / this.totals[this.focus];
    let depth = callers.length;
    for (let level = [[this.focus, 0]]; level.length; depth++) {
      level = level.flatMap(([node, left]) => {
        frames.append(this.frameElement(node, depth, left, widthOf(node)));
        const children = [];
        for (let child = this.firstChild[node]; child; child = this.nextSibling[child]) {
          if (this.pixels * widthOf(child) >= MIN_FRAME_WIDTH) children.push(child);
        }
        children.sort((a, b) => this.totals[b] - this.totals[a]);
        return children.map((child) => [child, (left += widthOf(child)) - widthOf(child)]);
      });
    }
    flame.style.height = `${depth * FRAME_HEIGHT}px`;
    flame.replaceChildren(frames);
  }

  showTip({target: {node}, clientX, clientY}) {
    const tip = byId("tip");
    tip.hidden = node === undefined;
    if (tip.hidden) return;
    const {name, file, module} = this.functions[this.functionOf[node]];
    tip.replaceChildren(element("b", {}, name), element("span", {}, this.amountText(this.totals[node])),
        ...[file, module].filter(Boolean).map((path) => element("small", {}, path)));
    tip.style.left = `${Math.max(0, Math.min(clientX + 14, innerWidth - tip.offsetWidth - 24))}px`;
    const below = clientY + 18 + tip.offsetHeight < innerHeight;
    tip.style.top = `${below ? clientY + 18 : Math.max(0, clientY - 10 - tip.offsetHeight)}px`;
  }
}

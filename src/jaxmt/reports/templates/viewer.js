"use strict";
// Users' text reaches the page only through textContent and attributes.

const KIND_NAMES = { cross: "target to source", encoder: "encoder", decoder: "decoder" };
const subwords = document.getElementById("subwords");
const byNorm = document.getElementById("by-norm");
const range = (count) => [...Array(count).keys()];

function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

// An axis's labels with their arrangement, from reports/bidi.py.
const shown = (axis) => (subwords.checked ? axis.pieces : axis.words);
const labels = (axis) => shown(axis).labels;

// A label is isolated, so that a right-to-left word doesn't reorder its neighbours.
const label = (axis, i) => element("bdi", { textContent: labels(axis)[i], dir: shown(axis).directions[i] });

function colour(weight) {
  const none = [247, 251, 255], half = [107, 174, 214], all = [8, 48, 107];
  const [from, to, share] = weight < 0.5 ? [none, half, 2 * weight] : [half, all, 2 * weight - 1];
  return `rgb(${from.map((value, i) => Math.round(value + (to[i] - value) * share))})`;
}

// [query][key] for the mean of the given heads, pooled into words as analysis/words.py does it.
function matrix(kind, layer, chosenHeads, axes) {
  const [, heads, rows, columns] = kind.shape;
  kind.bytes ??= atob(kind.weights);
  const [rowOf, columnOf] = axes.map((axis) => (subwords.checked ? range(axis.owners.length) : axis.owners));
  const result = labels(axes[0]).map(() => labels(axes[1]).map(() => 0));
  for (const q of range(rows)) {
    const share = 1 / chosenHeads.length / rowOf.filter((row) => row === rowOf[q]).length;
    for (const head of chosenHeads) {
      const start = 2 * ((layer * heads + head) * rows + q) * columns, byte = (at) => kind.bytes.charCodeAt(start + at);
      const size = (k) => (byNorm.checked ? kind.norms[layer][head][k] : 1);
      const row = range(columns).map((k) => size(k) * (byte(2 * k) + 256 * byte(2 * k + 1)));
      const total = byNorm.checked ? row.reduce((sum, weight) => sum + weight) || 1 : 65535;
      row.forEach((weight, k) => (result[rowOf[q]][columnOf[k]] += (share * weight) / total));
    }
  }
  return result;
}

// Nested spans, unlike boxes in a fixed order, still wrap and take the focus in spoken order.
function nested(run, words, direction) {
  const dir = direction === "rtl" ? "ltr" : "rtl";
  return run.map((item) =>
    Array.isArray(item) ? element("span", { dir }, ...nested(item, words, dir)) : words[item]);
}

class Panel {
  constructor(data) {
    this.data = data;
    this.chosen = null;
    this.root = document.getElementById("panel").content.firstElementChild.cloneNode(true);
    this.find("h2").textContent = data.name;
    this.root.addEventListener("change", ({ target }) => {
      data[target.name] = ["layer", "head"].includes(target.name) ? Number(target.value) : target.value;
      this.draw();
    });
    addEventListener("keydown", ({ key }) => key === "Escape" && this.choose(null));
    for (const box of [subwords, byNorm]) box.addEventListener("change", () => this.draw());
    // Going back, a browser may refill the controls by their places, whatever the page draws.
    addEventListener("pageshow", () => setTimeout(() => this.draw()));
    for (const event of ["scroll", "resize"]) addEventListener(event, () => this.keepLabelsInSight());
    document.querySelector("main").append(this.root);
    this.draw();
  }

  find(selector) {
    return this.root.querySelector(selector);
  }

  draw() {
    const { data } = this, kind = data.kinds[data.kind], [layers, heads] = kind.shape;
    data.layer = Math.min(data.layer, layers); // the encoder and decoder can differ in depth
    this.axes = kind.axes[data.reading];
    this.weights = matrix(kind, data.layer - 1, data.head ? [data.head - 1] : range(heads), this.axes);
    const numbered = (count) => range(count).map((i) => [i + 1, i + 1]);
    this.offer("kind", Object.entries(KIND_NAMES).filter(([name]) => name in data.kinds));
    this.offer("layer", numbered(layers));
    this.offer("head", heads > 1 ? [[0, "mean"], ...numbered(heads)] : []);
    this.offer("reading", data.kind === "cross" ? [["output", "predicts"], ["input", "reads"]] : []);
    this.drawSentences();
    this.drawMap(kind);
    this.drawGlance(kind);
    this.light(this.chosenRow());
    this.keepLabelsInSight();
  }

  offer(name, options) {
    const select = this.find(`select[name=${name}]`);
    select.replaceChildren(...options.map(([value, text]) => new Option(text, value)));
    select.value = this.data[name];
    select.parentElement.hidden = options.length < 2;
  }

  drawSentences() {
    const [queries, keys] = this.axes;
    const word = (...children) => element("span", { className: "word" }, ...children);
    this.keyWords = labels(keys).map((_, column) => word(label(keys, column), element("small")));
    this.queryWords = labels(queries).map((_, row) => {
      const focus = { tabIndex: 0, onfocus: () => this.choose(row) };
      return Object.assign(word(label(queries, row)), this.pointing(row), focus);
    });
    for (const [name, axis, words] of [[".keys", keys, this.keyWords], [".queries", queries, this.queryWords]]) {
      this.find(`${name}-title`).textContent = axis.title;
      const { runs, direction } = shown(axis);
      this.find(name).dir = direction;
      this.find(name).replaceChildren(...nested(runs, words, direction));
    }
  }

  // Pointing shows a row for the moment, and a click or a tap chooses it.
  pointing(row) {
    return {
      onmouseenter: () => this.light(row),
      onmouseleave: () => this.light(this.chosenRow()),
      onclick: () => this.choose(row),
    };
  }

  // The choice is kept as a place in the sentence, because the controls can renumber the rows.
  choose(row) {
    const { side, shift, owners } = this.axes[0];
    const piece = subwords.checked ? row : owners.indexOf(row);
    const word = subwords.checked ? owners[row] : row;
    this.chosen = row === null ? null : { side, word: word - shift, piece: piece - shift };
    this.light(row);
  }

  chosenRow() {
    const axis = this.axes[0];
    if (this.chosen?.side !== axis.side) return null;
    const row = (subwords.checked ? this.chosen.piece : this.chosen.word) + axis.shift;
    return row in labels(axis) ? row : null;
  }

  // The map scrolls sideways in a box of its own, within which `position: sticky` can't follow the page.
  keepLabelsInSight() {
    const table = this.find(".map table"), box = table.getBoundingClientRect();
    const hidden = this.find(".readout").getBoundingClientRect().bottom - box.top;
    table.tHead.style.top = `${Math.max(0, Math.min(hidden, table.tBodies[0].offsetHeight))}px`;
  }

  drawMap(kind) {
    const { data } = this, [queries, keys] = this.axes;
    const { order, direction } = shown(keys);
    const heading = (axis, i, scope) => element("th", { scope }, label(axis, i));
    const cell = (weight) => element("td", { title: weight.toFixed(3), style: `background: ${colour(weight)}` });
    this.rows = this.weights.map((weights, row) => {
      const cells = order.map((column) => cell(weights[column]));
      return element("tr", this.pointing(row), heading(queries, row, "row"), ...cells);
    });
    const top = element("tr", {}, element("th"), ...order.map((column) => heading(keys, column, "col")));
    this.find(".map .scroll").dir = direction; // so that a wide map opens where its sentence starts
    this.find(".map table").replaceChildren(element("thead", {}, top), element("tbody", {}, ...this.rows));
    this.find(".map .name").textContent = this.mapName(kind);
    const head = data.head || (kind.shape[1] === 1 ? 1 : 0);
    const entropy = head ? ` Entropy: ${kind.entropy[data.layer - 1][head - 1].toFixed(2)} bits.` : "";
    this.find(".map .note").textContent =
      `Across: ${keys.title}. Down: ${queries.title}. White is 0, and the darkest blue is 1.${entropy}`;
  }

  mapName(kind) {
    const { data } = this;
    const [layers, heads] = kind.shape;
    const parts = [KIND_NAMES[data.kind]];
    if (layers * heads > 1) parts.push(`layer ${data.layer}`);
    if (heads > 1) parts.push(data.head ? `head ${data.head}` : "mean of heads");
    if (byNorm.checked) parts.push("by norm");
    return parts.join(", ");
  }

  drawGlance(kind) {
    const { data } = this, [layers, heads] = kind.shape, table = this.find(".glance table");
    this.find(".glance").hidden = layers * heads === 1;
    const settings = [data.kind, data.reading, subwords.checked, byNorm.checked].join();
    if (settings !== this.glanceShows) { // kept otherwise, so that a pressed button keeps the focus
      this.glanceShows = settings;
      const title = (text) => element("th", { textContent: text });
      table.replaceChildren(
        element("tr", {}, title(""), ...range(heads).map((head) => title(`Head ${head + 1}`))),
        ...range(layers).map((layer) => element("tr", {}, title(`Layer ${layer + 1}`),
          ...range(heads).map((head) => element("td", {}, this.thumbnail(kind, layer, head))))));
    }
    table.querySelectorAll("button").forEach((button, i) => {
      button.ariaPressed = String(data.head > 0 && i === (data.layer - 1) * heads + data.head - 1);
    });
  }

  thumbnail(kind, layer, head) {
    const weights = matrix(kind, layer, [head], this.axes), width = weights[0].length;
    const canvas = element("canvas", { width, height: weights.length }), pen = canvas.getContext("2d");
    const { order, direction } = shown(this.axes[1]);
    weights.forEach((row, y) => order.forEach((column, x) => {
      pen.fillStyle = colour(row[column]);
      pen.fillRect(direction === "rtl" ? width - 1 - x : x, y, 1, 1);
    }));
    const onclick = () => {
      Object.assign(this.data, { layer: layer + 1, head: head + 1 });
      this.draw();
    };
    const title = `Layer ${layer + 1}, head ${head + 1}`;
    return element("button", { title, onclick }, canvas, `${kind.entropy[layer][head].toFixed(2)} bits`);
  }

  light(row) {
    const weights = this.weights[row];
    this.keyWords.forEach((word, column) => {
      word.style.background = weights ? colour(weights[column]) : "";
      word.style.color = weights?.[column] > 0.6 ? "#fff" : "";
      word.lastChild.textContent = weights ? weights[column].toFixed(2) : "";
    });
    for (const nodes of [this.queryWords, this.rows]) {
      nodes.forEach((node, i) => node.classList.toggle("active", i === row));
    }
    const [queries, keys] = this.axes;
    const strongest = weights ? range(weights.length).sort((a, b) => weights[b] - weights[a]).slice(0, 3) : [];
    this.find(".readout").replaceChildren(...strongest.flatMap((column, rank) => [
      ...(rank ? [", "] : [label(queries, row), " looks at "]),
      label(keys, column),
      ` ${weights[column].toFixed(2)}`,
    ]));
  }
}

JSON.parse(document.getElementById("data").textContent).forEach((data) => new Panel(data));

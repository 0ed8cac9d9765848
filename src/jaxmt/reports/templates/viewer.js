"use strict";
// This script draws the data of reports/viewer.py.
// Users' text reaches the page only through textContent and attributes.

const KIND_NAMES = { cross: "target to source", encoder: "encoder", decoder: "decoder" };
const FULL_WEIGHT = 65535; // Weights are stored as 16-bit fractions of this.
const LIGHT_BLUE = [247, 251, 255];
const MIDDLE_BLUE = [107, 174, 214];
const DARK_BLUE = [8, 48, 107];

const subwords = document.getElementById("subwords");
const byNorm = document.getElementById("by-norm");

function range(count) {
  return [...Array(count).keys()];
}

function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

// Return an axis's words or subwords, with their arrangement from reports/bidi.py.
function arrangement(axis) {
  return subwords.checked ? axis.pieces : axis.words;
}

function labels(axis) {
  return arrangement(axis).labels;
}

// A label is isolated, so that a right-to-left word doesn't reorder its neighbours.
function labelElement(axis, index) {
  const dir = arrangement(axis).directions[index];
  return element("bdi", { textContent: labels(axis)[index], dir });
}

function blend(from, to, share) {
  const channels = from.map((value, i) => Math.round(value + (to[i] - value) * share));
  return `rgb(${channels})`;
}

function colour(weight) {
  if (weight < 0.5) return blend(LIGHT_BLUE, MIDDLE_BLUE, 2 * weight);
  return blend(MIDDLE_BLUE, DARK_BLUE, 2 * weight - 1);
}

// Return the number of the label that each piece is shown under.
function labelOfEachPiece(axis) {
  return subwords.checked ? range(axis.word_ids.length) : axis.word_ids;
}

// Return one query's weight on each key, in one head.
function headRow(attention, layer, head, query) {
  const [, heads, queries, keys] = attention.shape;
  attention.bytes ??= atob(attention.weights);
  const start = ((layer * heads + head) * queries + query) * keys;
  const stored = range(keys).map((key) => {
    const lowByte = attention.bytes.charCodeAt(2 * (start + key));
    const highByte = attention.bytes.charCodeAt(2 * (start + key) + 1);
    return lowByte + 256 * highByte;
  });
  if (!byNorm.checked) return stored.map((weight) => weight / FULL_WEIGHT);

  const norms = attention.norms[layer][head];
  const scaled = stored.map((weight, key) => weight * norms[key]);
  const total = scaled.reduce((sum, weight) => sum + weight);
  return total === 0 ? scaled : scaled.map((weight) => weight / total);
}

// Return the mean of some heads as [query][key], pooled into words as analysis/words.py does it.
function meanWeights(attention, layer, heads, [queries, keys]) {
  const rowOfQuery = labelOfEachPiece(queries);
  const columnOfKey = labelOfEachPiece(keys);
  const result = labels(queries).map(() => labels(keys).map(() => 0));
  rowOfQuery.forEach((row, query) => {
    const piecesInRow = rowOfQuery.filter((other) => other === row).length;
    const share = 1 / heads.length / piecesInRow;
    for (const head of heads) {
      headRow(attention, layer, head, query).forEach((weight, key) => {
        result[row][columnOfKey[key]] += share * weight;
      });
    }
  });
  return result;
}

// Nested spans, unlike boxes in a fixed order, still wrap and take the focus in spoken order.
function nestWords(run, words, direction) {
  const opposite = direction === "rtl" ? "ltr" : "rtl";
  return run.map((item) => {
    if (!Array.isArray(item)) return words[item];
    return element("span", { dir: opposite }, ...nestWords(item, words, opposite));
  });
}

// Return a menu's [value, text] pairs for the numbers from 1 to count.
function numberedOptions(count) {
  return range(count).map((i) => [i + 1, i + 1]);
}

// A panel shows one run. Its data holds the chosen kind, layer, head and reading.
class Panel {
  constructor(data) {
    this.data = data;
    this.chosen = null;
    this.root = document.getElementById("panel").content.firstElementChild.cloneNode(true);
    this.find("h2").textContent = data.name;
    this.listen();
    document.querySelector("main").append(this.root);
    this.draw();
  }

  listen() {
    this.root.addEventListener("change", ({ target: menu }) => {
      const isNumber = menu.name === "layer" || menu.name === "head";
      this.data[menu.name] = isNumber ? Number(menu.value) : menu.value;
      this.draw();
    });
    addEventListener("keydown", ({ key }) => {
      if (key === "Escape") this.choose(null);
    });
    subwords.addEventListener("change", () => this.draw());
    byNorm.addEventListener("change", () => this.draw());
    // Going back, a browser may refill the controls by their places, whatever the page draws.
    addEventListener("pageshow", () => setTimeout(() => this.draw()));
    addEventListener("scroll", () => this.keepLabelsInSight());
    addEventListener("resize", () => this.keepLabelsInSight());
  }

  find(selector) {
    return this.root.querySelector(selector);
  }

  draw() {
    const { data } = this;
    const attention = data.kinds[data.kind];
    const [layers, heads] = attention.shape;
    data.layer = Math.min(data.layer, layers); // The encoder and decoder can differ in depth.
    const chosenHeads = data.head ? [data.head - 1] : range(heads);
    this.axes = attention.axes[data.reading];
    this.weights = meanWeights(attention, data.layer - 1, chosenHeads, this.axes);
    this.drawMenus(layers, heads);
    this.drawSentences();
    this.drawMap(attention);
    this.drawThumbnails(attention);
    this.highlight(this.chosenRow());
    this.keepLabelsInSight();
  }

  drawMenus(layers, heads) {
    const kinds = Object.entries(KIND_NAMES).filter(([kind]) => kind in this.data.kinds);
    const readings = [["output", "predicts"], ["input", "reads"]];
    this.fillMenu("kind", kinds);
    this.fillMenu("layer", numberedOptions(layers));
    this.fillMenu("head", heads > 1 ? [[0, "mean"], ...numberedOptions(heads)] : []);
    this.fillMenu("reading", this.data.kind === "cross" ? readings : []);
  }

  fillMenu(name, options) {
    const menu = this.find(`select[name=${name}]`);
    menu.replaceChildren(...options.map(([value, text]) => new Option(text, value)));
    menu.value = this.data[name];
    menu.parentElement.hidden = options.length < 2;
  }

  drawSentences() {
    const [queries, keys] = this.axes;
    this.keyWords = labels(keys).map((_, column) => {
      return element("span", { className: "word" }, labelElement(keys, column), element("small"));
    });
    this.queryWords = labels(queries).map((_, row) => {
      const properties = {
        className: "word",
        tabIndex: 0,
        onfocus: () => this.choose(row),
        ...this.pointerHandlers(row),
      };
      return element("span", properties, labelElement(queries, row));
    });
    this.drawSentence(".keys", keys, this.keyWords);
    this.drawSentence(".queries", queries, this.queryWords);
  }

  drawSentence(selector, axis, words) {
    const { runs, direction } = arrangement(axis);
    this.find(`${selector}-title`).textContent = axis.title;
    this.find(selector).dir = direction;
    this.find(selector).replaceChildren(...nestWords(runs, words, direction));
  }

  // Pointing shows a row for the moment, and a click or a tap chooses it.
  pointerHandlers(row) {
    return {
      onmouseenter: () => this.highlight(row),
      onmouseleave: () => this.highlight(this.chosenRow()),
      onclick: () => this.choose(row),
    };
  }

  // The choice is kept as a place in the sentence, because the controls can renumber the rows.
  choose(row) {
    const { side, shift, word_ids: wordIds } = this.axes[0];
    const piece = subwords.checked ? row : wordIds.indexOf(row);
    const word = subwords.checked ? wordIds[row] : row;
    this.chosen = row === null ? null : { side, word: word - shift, piece: piece - shift };
    this.highlight(row);
  }

  chosenRow() {
    const [queries] = this.axes;
    if (this.chosen?.side !== queries.side) return null;
    const position = subwords.checked ? this.chosen.piece : this.chosen.word;
    const row = position + queries.shift;
    return row in labels(queries) ? row : null;
  }

  // The map scrolls sideways in a box of its own, where `position: sticky` can't follow the page.
  keepLabelsInSight() {
    const table = this.find(".map table");
    const readoutBottom = this.find(".readout").getBoundingClientRect().bottom;
    const hiddenHeight = readoutBottom - table.getBoundingClientRect().top;
    const offset = Math.max(0, Math.min(hiddenHeight, table.tBodies[0].offsetHeight));
    table.tHead.style.top = `${offset}px`;
  }

  drawMap(attention) {
    const [queries, keys] = this.axes;
    const { order, direction } = arrangement(keys);
    this.rows = this.weights.map((weights, row) => {
      const heading = element("th", { scope: "row" }, labelElement(queries, row));
      const cells = order.map((column) => {
        const weight = weights[column];
        return element("td", { title: weight.toFixed(3), style: `background: ${colour(weight)}` });
      });
      return element("tr", this.pointerHandlers(row), heading, ...cells);
    });
    const headings = order.map((key) => element("th", { scope: "col" }, labelElement(keys, key)));
    const head = element("thead", {}, element("tr", {}, element("th"), ...headings));
    const body = element("tbody", {}, ...this.rows);
    this.find(".map .scroll").dir = direction; // A wide map then opens where its sentence starts.
    this.find(".map table").replaceChildren(head, body);
    this.find(".map .name").textContent = this.mapName(attention);
    this.find(".map .note").textContent = this.mapNote(attention);
  }

  mapName(attention) {
    const { data } = this;
    const [layers, heads] = attention.shape;
    const parts = [KIND_NAMES[data.kind]];
    if (layers * heads > 1) parts.push(`layer ${data.layer}`);
    if (heads > 1) parts.push(data.head ? `head ${data.head}` : "mean of heads");
    if (byNorm.checked) parts.push("by norm");
    return parts.join(", ");
  }

  mapNote(attention) {
    const [queries, keys] = this.axes;
    const [, heads] = attention.shape;
    const sides = `Across: ${keys.title}. Down: ${queries.title}.`;
    const note = `${sides} White is 0, and the darkest blue is 1.`;
    const head = heads === 1 ? 1 : this.data.head;
    if (!head) return note; // The mean of several heads has no stored entropy.
    const entropy = attention.entropy[this.data.layer - 1][head - 1];
    return `${note} Entropy: ${entropy.toFixed(2)} bits.`;
  }

  drawThumbnails(attention) {
    const { data } = this;
    const [layers, heads] = attention.shape;
    const table = this.find(".glance table");
    this.find(".glance").hidden = layers * heads === 1;

    // The buttons are replaced only when they change, so that a pressed one keeps the focus.
    const settings = [data.kind, data.reading, subwords.checked, byNorm.checked].join();
    if (settings !== this.thumbnailSettings) {
      this.thumbnailSettings = settings;
      table.replaceChildren(...this.thumbnailRows(attention));
    }
    const chosenIndex = (data.layer - 1) * heads + data.head - 1;
    table.querySelectorAll("button").forEach((button, index) => {
      button.ariaPressed = String(data.head > 0 && index === chosenIndex);
    });
  }

  thumbnailRows(attention) {
    const [layers, heads] = attention.shape;
    const headings = range(heads).map((head) => element("th", {}, `Head ${head + 1}`));
    const rows = [element("tr", {}, element("th"), ...headings)];
    for (const layer of range(layers)) {
      const buttons = range(heads).map((head) => this.thumbnail(attention, layer, head));
      const cells = buttons.map((button) => element("td", {}, button));
      rows.push(element("tr", {}, element("th", {}, `Layer ${layer + 1}`), ...cells));
    }
    return rows;
  }

  thumbnail(attention, layer, head) {
    const weights = meanWeights(attention, layer, [head], this.axes);
    const width = weights[0].length;
    const canvas = element("canvas", { width, height: weights.length });
    const context = canvas.getContext("2d");
    const { order, direction } = arrangement(this.axes[1]);
    weights.forEach((row, y) => {
      order.forEach((column, position) => {
        const x = direction === "rtl" ? width - 1 - position : position;
        context.fillStyle = colour(row[column]);
        context.fillRect(x, y, 1, 1);
      });
    });
    const onclick = () => {
      this.data.layer = layer + 1;
      this.data.head = head + 1;
      this.draw();
    };
    const title = `Layer ${layer + 1}, head ${head + 1}`;
    const entropy = `${attention.entropy[layer][head].toFixed(2)} bits`;
    return element("button", { title, onclick }, canvas, entropy);
  }

  // Show one query's weights on the keys' sentence. A row of null clears them.
  highlight(row) {
    const weights = this.weights[row];
    this.keyWords.forEach((word, column) => {
      word.style.background = weights ? colour(weights[column]) : "";
      word.style.color = weights?.[column] > 0.6 ? "#fff" : "";
      word.lastChild.textContent = weights ? weights[column].toFixed(2) : "";
    });
    for (const nodes of [this.queryWords, this.rows]) {
      nodes.forEach((node, index) => node.classList.toggle("active", index === row));
    }
    const readout = weights ? this.describeRow(row) : [];
    this.find(".readout").replaceChildren(...readout);
  }

  // Return the nodes of a sentence that names the three keys with the most weight.
  describeRow(row) {
    const [queries, keys] = this.axes;
    const weights = this.weights[row];
    const ranked = range(weights.length).sort((a, b) => weights[b] - weights[a]);
    const nodes = [labelElement(queries, row), " looks at "];
    ranked.slice(0, 3).forEach((column, rank) => {
      if (rank > 0) nodes.push(", ");
      nodes.push(labelElement(keys, column), ` ${weights[column].toFixed(2)}`);
    });
    return nodes;
  }
}

for (const data of JSON.parse(document.getElementById("data").textContent)) {
  new Panel(data);
}

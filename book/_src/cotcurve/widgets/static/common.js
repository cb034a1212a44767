// The parts that both widgets use. Text enters the page only as text nodes, never as markup.

// The inverse of pack() in _payload.py.
function unpack(text) {
  const pool = JSON.parse(text);
  for (const node of pool) {
    if (typeof node === "string") continue;
    for (const key of Array.isArray(node) ? node.keys() : Object.keys(node)) {
      if (typeof node[key] === "string") node[key] = pool[parseInt(node[key], 16)];
    }
  }
  return pool.at(-1);
}

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value != null) node.setAttribute(name, value);
  }
  for (const child of children.flat()) if (child) node.append(child);
  return node;
}

const html = (tag, name, ...children) =>
  fill(document.createElement(tag), { class: name }, children);
const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const styled = (node, style) => fill(node, { style }, []);
const paint = (color) => (color.startsWith("#") ? color : `var(--cc-${color})`);
const visible = (token) => token.replaceAll("\n", "↵").replaceAll("\t", "⇥");
const known = Number.isFinite;
const RUN = 18; // the most characters that are kept on one line
const BLOCK = 300; // the tokens after which an explorer's long paragraph is continued in a new block

function format(value, digits = 3) {
  if (!known(value)) return "undefined";
  const size = Math.abs(value);
  const rounded = Number(value.toPrecision(digits));
  const plain = size === 0 || (size >= 1e-3 && size < 1e5);
  return (plain ? String(rounded) : rounded.toExponential()).replace("+", "").replaceAll("-", "−");
}

function extent(values) {
  let [low, high] = [Infinity, -Infinity];
  for (const value of values) {
    if (known(value)) [low, high] = [Math.min(low, value), Math.max(high, value)];
  }
  return [low, high];
}

// A labelled native control. Its options can be replaced; a single one is shown as plain text.
function control(kind, label, onChange) {
  const slider = kind === "slider";
  const input = html(slider ? "input" : "select");
  // Without the second attribute, JupyterLab takes the arrow keys to move between cells.
  fill(input, { "aria-label": label, "data-lm-suppress-shortcuts": true }, []);
  if (slider) fill(input, { type: "range", min: 0, step: 1 }, []);
  const shown = html("span", "cc-value");
  const node = html("label", "cc-control", html("span", "cc-name", label, shown));
  let texts = [];
  const self = {
    node,
    index: 0,
    set(index) {
      input.value = self.index = Math.max(0, Math.min(index, texts.length - 1));
      shown.textContent = slider || texts.length === 1 ? texts[self.index] : "";
      if (slider) input.setAttribute("aria-valuetext", texts[self.index]);
    },
    offer(options, index = self.index) {
      texts = options;
      if (slider) input.max = texts.length - 1;
      else input.replaceChildren(...texts.map((text, i) => new Option(text, i)));
      if (texts.length < 2) input.remove();
      else if (!input.parentNode) node.append(input);
      self.set(index);
    },
  };
  input.addEventListener(slider ? "input" : "change", () => {
    self.set(Number(input.value));
    onChange();
  });
  return self;
}

// Tokens shaded by their values: amber from lowest to highest, or violet and amber about zero.
// Given the ends of the sentences, it groups tokens by them and keeps the thought's line breaks.
function tokenStrip(tokens, values, ends) {
  let [low, high] = extent(values ?? []);
  const signed = low < 0 && high > 0;
  if (signed) [low, high] = [-Math.max(-low, high), Math.max(-low, high)];
  const shade = (value) => {
    const share = signed ? Math.abs(value) / high : (value - low) / (high - low || 1);
    const hue = signed && value < 0 ? "140 110 230" : "230 159 0";
    return `rgb(${hue} / calc(${share.toFixed(3)} * var(--cc-shade)))`;
  };
  const spans = tokens.map((token, i) => {
    const span = html("span", "cc-token", visible(token));
    if (token.length > RUN) span.classList.add("cc-long");
    if (values) span.title = format(values[i]);
    if (known(values?.[i])) span.style.background = shade(values[i]);
    else if (values) span.classList.add("cc-undefined");
    return span;
  });
  const strip = html("div", "cc-strip", !spans.length && html("em", null, "No thought."));
  const groups = layOut(strip, spans, tokens, ends);
  if (!(low < high)) return { spans, groups, nodes: [strip] };
  const stops = [low, (low + high) / 2, high].map(shade);
  const ramp = styled(html("span", "cc-ramp"), `background: linear-gradient(90deg, ${stops})`);
  return { spans, groups, nodes: [strip, html("div", "cc-note", format(low), ramp, format(high))] };
}

// Put the tokens in blocks, one a paragraph, and return each sentence's pieces. A line may end
// before a token's leading space, or in a long run of text, but never inside a token.
function layOut(strip, spans, tokens, ends) {
  const groups = [];
  let [block, piece, run, newlines, size] = [null, null, 0, 0, 0];
  // The browser then lays out only the blocks that are in sight.
  strip.classList.toggle("cc-lazy", Boolean(ends) && tokens.length > BLOCK);
  tokens.forEach((token, i) => {
    const opens = i === 0 || i === ends?.[groups.length - 1];
    const mayBreak = /^\s/.test(token) || run + token.length > RUN;
    const breaks = newlines ? !/^\s*\n/.test(token) : size > BLOCK && (opens || (mayBreak && size > 2 * BLOCK));
    if (i === 0 || (ends && breaks)) {
      block = strip.appendChild(html("div", newlines > 1 ? "cc-block cc-paragraph" : "cc-block"));
      [piece, run, newlines, size] = [null, 0, 0, 0];
    } else if (mayBreak) {
      (opens ? block : piece).append(html("wbr"));
      run = 0;
    }
    if (opens) groups.push([]);
    if (opens || !piece) groups.at(-1).push((piece = block.appendChild(html("span", "cc-sentence"))));
    piece.append(spans[i]);
    [run, size] = [run + token.length, size + 1];
    newlines += token.split("\n").length - 1;
    if (size % 25 === 1) block.style.containIntrinsicHeight = `auto ${25 + size}px`;
  });
  return groups;
}

// Put a widget in `el`, and draw it now and whenever its width changes. Returns the clean-up.
function mount(el, question, parts, draw) {
  const ask = question && html("div", "cc-question", html("span", "cc-tag", "Try it"), question);
  const root = html("div", "cotcurve-widget mathjax_ignore tex2jax_ignore", ask, parts);
  fill(root, { role: "group", "aria-label": question }, []);
  // Tabbing scrolls only as far as the control, which would leave its panels below the screen.
  // The question comes to the top, unless it is so far above that the control would stay low.
  root.addEventListener("keyup", ({ key, target }) => {
    const controls = target.closest(".cc-controls, .cc-scrub");
    const { top, bottom } = root.getBoundingClientRect();
    if (key !== "Tab" || !controls || bottom <= innerHeight) return;
    (controls.getBoundingClientRect().bottom - top < 0.6 * innerHeight ? root : controls).scrollIntoView();
  });
  el.append(root);
  draw();
  let width = root.clientWidth;
  const observer = new ResizeObserver(() => {
    if (root.clientWidth === width) return;
    width = root.clientWidth;
    requestAnimationFrame(() => draw());
  });
  observer.observe(root);
  return () => observer.disconnect();
}

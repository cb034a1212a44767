// Frames: show the frame that the controls select. A panel is [settings, content].
// Each builder also gets `fitTo`, the contents that its scale must hold.

// On a phone, two plots must fit on the screen below the controls.
const plotHeight = ({ equal }) => (window.innerWidth < 600 ? (equal ? 200 : 150) : equal ? 260 : 220);

const BUILDERS = {
  plot: (settings, marks, fitTo) => plot(settings, marks, plotHeight(settings), fitTo.flat()),

  bars({ x }, [labels, values, colors], fitTo) {
    const [low, high] = x.lim ?? extent([0, ...fitTo.flatMap((content) => content[1])]);
    const at = (value) => Math.max(0, Math.min(100, (100 * (value - low)) / (high - low || 1)));
    const rows = labels.flatMap((label, i) => {
      const [from, to] = extent([at(0), at(values[i] ?? 0)]);
      const bar = svg("rect", { x: `${from}%`, width: `${to - from}%`, y: 2, height: 14, rx: 2 });
      const zero = svg("line", { x1: `${at(0)}%`, x2: `${at(0)}%`, y2: 18, class: "cc-axis" });
      styled(bar, `fill: ${paint(colors[i])}`);
      return [
        html("span", "cc-bar-label", visible(label)),
        svg("svg", { class: "cc-canvas", height: 18, "aria-hidden": true }, bar, zero),
        html("span", "cc-value", format(values[i])),
      ];
    });
    return { nodes: [html("div", "cc-bars", rows), html("div", "cc-xlabel", x.label)] };
  },

  tokens(_, { tokens, values, mark, shared, same }) {
    const { spans, nodes } = tokenStrip(tokens, values);
    spans[mark]?.classList.add("cc-marked");
    if (same) nodes.push(html("div", "cc-note", "The two thoughts are the same."));
    if (same === false) {
      for (const span of spans.slice(0, shared)) span.classList.add("cc-dim");
      spans[shared]?.classList.add("cc-marked");
      const note = `The thoughts part after ${shared} shared token${shared === 1 ? "" : "s"}.`;
      nodes.push(html("div", "cc-note", note));
    }
    return { nodes };
  },

  card: (_, text) => ({ nodes: [html("div", "cc-text", text)] }),
};

// Play shows a frame for at least STEP milliseconds, and for WORD for each new word on its cards.
const [STEP, WORD] = [220, 350];
const wordsOf = (frame) => frame.flatMap(([{ kind }, text]) => (kind === "card" ? text.split(/\s+/) : []));

// A button that steps a slider to its end, from the start if it is already there.
function player(slider, lengthNow, frameNow, draw) {
  const button = html("button", "cc-play", "Play");
  let timer = null;
  function stop() {
    clearTimeout(timer);
    timer = null;
    button.textContent = "Play";
  }
  function step() {
    const read = new Set(wordsOf(frameNow()));
    slider.set((slider.index + 1) % lengthNow());
    draw();
    if (slider.index === lengthNow() - 1 || !button.isConnected) return stop();
    const unread = wordsOf(frameNow()).filter((word) => !read.has(word));
    timer = setTimeout(step, Math.max(STEP, WORD * unread.length));
    button.textContent = "Pause";
  }
  button.addEventListener("click", () => (timer === null ? step() : stop()));
  return { button, stop };
}

function render({ model, el }) {
  const { question, controls, frames } = unpack(model.get("_payload"));
  const inputs = controls.map(({ kind, label }, i) => control(kind, label, () => change(i)));
  const players = controls.map(({ play, versions }, i) => {
    const canPlay = play && versions.some(({ options }) => options.length > 1);
    const frameNow = () => frames[settingOf(controls.length)];
    return canPlay ? player(inputs[i], () => versionOf(i).options.length, frameNow, () => follow(i)) : null;
  });

  // The place of what the first n controls select, among all that they could.
  function settingOf(n) {
    if (n === 0) return 0;
    const passed = controls[n - 1].versions.slice(0, settingOf(n - 1));
    return passed.reduce((sum, { options }) => sum + options.length, inputs[n - 1].index);
  }
  const versionOf = (i) => controls[i].versions[settingOf(i)];

  function restart(i) {
    players[i]?.stop();
    inputs[i].offer(versionOf(i).options, versionOf(i).start);
  }
  function follow(changed) {
    controls.forEach(({ follows }, i) => follows && i > changed && restart(i));
    draw();
  }
  function change(i) {
    players[i]?.stop();
    follow(i);
  }

  controls.forEach((_, i) => restart(i));
  const body = html("div", "cc-panels");

  function everyContent(kind, place) {
    const panels = frames.map((frame) => frame[place]).filter((p) => p?.[0].kind === kind);
    return [...new Set(panels.map(([, content]) => content))];
  }

  function draw() {
    const built = frames[settingOf(controls.length)].map(([settings, content], place) => {
      const { kind, title, color, wide, fixed } = settings;
      const panel = BUILDERS[kind](settings, content, fixed ? everyContent(kind, place) : [content]);
      const heading = title && html("div", "cc-title", title);
      const node = html("div", `cc-panel cc-panel-${kind}`, heading, panel.nodes);
      node.classList.toggle("cc-wide", Boolean(wide));
      if (color) node.style.borderLeftColor = paint(color);
      return { ...panel, node };
    });
    body.replaceChildren(...built.map(({ node }) => node));
    for (const panel of built) panel.draw?.();
  }

  const nodes = inputs.flatMap(({ node }, i) => [players[i]?.button, node]);
  const bar = html("div", "cc-controls cc-pinned", nodes);
  return mount(el, question, [bar, body], draw);
}

export default { render };

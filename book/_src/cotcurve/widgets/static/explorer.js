// Explorer: one trace at a time. A position counts the thought tokens read, from 0 to T, so at
// position k the last token read is k - 1 and the forced answer is point k of the answer curve.

const SIBLING = "#CC79A7";
const shorten = (text) => (text.length > 90 ? `${text.slice(0, 89)}…` : text);
const quoted = (token) => html("span", "cc-quote", visible(token));
const measured = (values) => values.flatMap((value, k) => (known(value) ? [k] : []));
const largest = (items, size) => items.reduce((a, b) => (size(b) > size(a) ? b : a), items[0]);

// Several traces may share a name: samples, say, or edited thoughts.
function distinctNames(traces) {
  const seen = new Map();
  return traces.map(({ name }) => {
    seen.set(name, (seen.get(name) ?? 0) + 1);
    if (!name) return traces.length > 1 ? `thought ${seen.get(name)}` : undefined;
    return seen.get(name) > 1 ? `${name} (${seen.get(name)})` : name;
  });
}

// A line through the measured points. Where a stride skipped some, it is dashed between dots.
function curveMark(values, style) {
  const at = measured(values);
  const gaps = at.length < values.length;
  return [{ kind: "line", dashed: gaps, dots: gaps, ...style }, at, at.map((k) => values[k])];
}

// Each token's score replaced by the highest in its sentence.
function sentencePeaks(scores, ends) {
  return ends.flatMap((end, i) => {
    const part = scores.slice(ends[i - 1] ?? 0, end);
    const [, peak] = extent(part);
    return part.map(() => (known(peak) ? peak : null));
  });
}

// A bar split among [name, colour, probability] parts, above their names.
function split(parts) {
  const bars = parts.map(([, color, p]) => styled(html("span"), `flex: ${p} 0 0; background: ${paint(color)}`));
  const key = (color) => styled(html("span", "cc-key cc-key-dots"), `color: ${paint(color)}`);
  const names = parts.map(([name, color, p]) => html("span", null, key(color), `${name} ${Math.round(p * 100)}%`));
  return [html("div", "cc-split", bars), html("div", "cc-split-names", names)];
}

// Each answer's [name, colour, share] after k tokens. An open answer's share is its probability.
function shares(trace, k) {
  const first = 1 / (1 + Math.exp(-trace.ratio[k]));
  const pair = [[trace.answers[0], "#009E73", first], [trace.answers[1], "#CC79A7", 1 - first]];
  return trace.options?.map(([name, color, values]) => [name, color, values[k]]) ?? pair;
}

function likeliest(trace, k) {
  const [name, , share] = largest(shares(trace, k), (part) => part[2]);
  return [html("strong", null, name), ` ${Math.round(100 * share)}%`];
}

// What was asked, and what came of it.
function overview(trace, situation, action, at) {
  const count = trace.tokens.length;
  const asked = html("div", "cc-text", situation, action && [" ", html("strong", null, `Action: ${action}`)]);
  for (const [letter, text] of trace.choices) asked.append(`\n${letter}. ${text}`);
  const outcome = [
    count > 0 && at.includes(0) && ["Before the thought: ", ...likeliest(trace, 0)],
    at.includes(count) && [trace.ending === "was stopped" ? "Answer so far: " : "Final answer: ", ...likeliest(trace, count)],
    trace.right && ["Right answer: ", html("strong", null, trace.right)],
    trace.ending && [html(trace.ending === "finished" ? "span" : "strong", null, `The thought ${trace.ending}`), ` after ${count} tokens`],
    trace.model && `Model: ${trace.model}`,
  ].filter(Boolean);
  return [
    asked.textContent && asked,
    outcome.length && html("div", "cc-outcome", outcome.map((parts) => html("span", null, parts))),
  ].filter(Boolean);
}

function forcedAnswer(trace, at, position) {
  const k = at.findLast((k) => k <= position) ?? at[0];
  if (k === undefined) return [];
  const [ratio, mass] = [trace.ratio[k], trace.mass[k]];
  const when = k === position ? "Forced to answer here" : `Measured after ${k} tokens, not here`;
  const parts = shares(trace, k);
  const answer = ratio === 0 && !trace.options ? "a tie" : largest(parts, (part) => part[2])[0];
  const numbers = `${trace.options ? "" : `log-ratio ${format(ratio)}, `}answer mass ${format(mass)}`;
  const other = ["something else", "line", Math.max(0, 1 - mass)];
  const shown = trace.isOpen ? [...parts.filter(([, , p]) => p >= 0.005), other] : parts;
  return [html("div", null, `${when}: `, html("strong", null, answer), ` (${numbers})`), ...split(shown)];
}

// A landmark is a turn, which has a number, or the move at which the thought opens, which has a role.
const badge = ({ number, role }) =>
  fill(html("span", role ? "cc-badge cc-main" : "cc-badge"), { "data-number": number ?? "•" }, []);

// The landmarks in words, each a button that leads to its place.
function turnList(trace, at, goTo) {
  if (at.length < 2) return { nodes: [], buttons: [] };
  const buttons = trace.landmarks.map((each) => {
    const role = each.role && html("strong", null, `, ${each.role}`);
    const words = html("span", null, html("span", "cc-headline", each.headline), role, " ", html("q", null, each.quote));
    const button = fill(html("button", null, badge(each), words), { type: "button", "data-lm-suppress-shortcuts": true }, []);
    button.addEventListener("click", () => goTo(each.stop));
    return button;
  });
  const count = trace.landmarks.filter(({ number }) => number).length;
  const often = ["never turns", "turns once", "turns twice"][count] ?? `turns ${count} times`;
  const title = html("div", "cc-title", `The answer ${often} `, html("span", "cc-note", `(forced at ${at.length} places)`));
  return { nodes: [html("div", null, title, html("div", "cc-landmarks", buttons))], buttons };
}

// The landmarks' badges, to stand above a plot. One that would cover another is left out.
function flags(landmarks, [low, high], width) {
  const left = ({ stop }) => MARGIN.left + ((stop - low) / (high - low)) * (width - MARGIN.left - MARGIN.right);
  const placed = [];
  for (const each of [...landmarks.filter(({ role }) => role), ...landmarks]) {
    if (placed.every((other) => Math.abs(left(other) - left(each)) > 18)) placed.push(each);
  }
  return html("div", "cc-flags", placed.map((each) => styled(badge(each), `left: ${left(each)}px`)));
}

// Where the detector peaks, in words. A score that many tokens share belongs to them all.
function peakPlace(trace, scores, peak, bySentence) {
  const start = scores.indexOf(peak);
  let stop = start + 1;
  while (scores[stop] === peak) stop++;
  const index = trace.sentences.findIndex((end) => end > start);
  const isWhole = stop > start + 1 && start === (trace.sentences[index - 1] ?? 0) && stop === trace.sentences[index];
  if (bySentence || isWhole) return [`in sentence ${index + 1}`];
  return stop > start + 1 ? [`over tokens ${start + 1} to ${stop}`] : [`at token ${stop}, `, quoted(trace.tokens[start])];
}

function notes(trace, at, scores, whyBlank, bySentence) {
  const parts = [];
  if (!trace.hasCurve && at.length) parts.push("This trace has no answer curve, only its final answer. ");
  const [low, high] = extent(scores ?? []);
  if (low < high) parts.push("The detector peaks ", ...peakPlace(trace, scores, high, bySentence), ".");
  if (scores?.length && low > high) parts.push(html("strong", null, whyBlank));
  return html("div", "cc-note", parts);
}

// `detector` has a name, a score for each position, the positions to plot and the prompt's scores.
function plots(trace, others, detector, marks) {
  const names = distinctNames(others);
  const prompt = detector?.prompt ?? [];
  // The others are drawn only as answer curves, so only then must the axis hold them.
  const compared = trace.hasCurve && !trace.options ? others : [trace];
  const length = Math.max(1, ...compared.map(({ tokens }) => tokens.length));
  const pad = 0.02 * (length + prompt.length);
  const x = { label: "thought tokens read", lim: [-prompt.length - pad, length + pad] };
  const { color, answers } = trace;
  const result = [];
  function add(y, values, lines, height, fitTo = lines) {
    const bands = marks.map(({ name, color, runs }) => {
      const edges = runs.flat().map((edge) => edge + 0.5);
      return [{ kind: "band", color, label: result.length ? undefined : name }, edges, edges.map(() => null)];
    });
    const turns = trace.landmarks.map(({ stop, role }) => [{ kind: "rule", color: "muted", dashed: true, faint: !role }, [stop], [null]]);
    result.push({ values, lim: x.lim, ...plot({ x, y }, [...bands, ...turns, ...lines], height, fitTo) });
  }
  const rule = (y, label) => [{ kind: "rule", color: "muted", dashed: true, label }, [null], [y]];
  if (trace.hasCurve && trace.options) {
    const curves = trace.options.map(([label, color, values]) => curveMark(values, { color, label }));
    add({ label: `${trace.isOpen ? "probability" : "share"} of each answer`, lim: [-0.04, 1.04] }, [], curves, 160);
  } else if (trace.hasCurve) {
    const curves = others.map((other, i) =>
      curveMark(other.ratio, { color: other.color, label: names[i], faint: other !== trace }),
    );
    const label = `log-ratio: ${answers[0]} above 0, ${answers[1]} below`;
    add({ label }, trace.ratio, [rule(0), ...curves], 160);
  }
  if (detector) {
    const { name, score, at } = detector;
    const own = [{ kind: "line", color }, at, at.map((k) => score[k])];
    const style = { kind: "line", color: "muted", faint: true, label: "the prompt" };
    const before = [style, prompt.map((_, i) => i + 1 - prompt.length), prompt];
    // A model's first few states are huge, and would flatten everything else.
    add({ label: name }, score, prompt.length ? [before, own] : [own], 140, [[style, [], prompt.slice(4)], own]);
  }
  if (trace.hasCurve) {
    const masses = [rule(0.9, "0.9, the warning level"), curveMark(trace.mass, { color })];
    add({ label: "answer mass", lim: [0, 1.08] }, trace.mass, masses, 96);
  }
  // The plots are stacked over one horizontal axis, so only the last needs its label.
  for (const { nodes } of result.slice(0, -1)) nodes.pop();
  return result;
}

// For each place where siblings part from the thought: how their answers fan out, and their words.
function families(trace) {
  return [...new Set(trace.siblings.map(({ start }) => start))].map((start) => {
    const index = trace.sentences.findIndex((end) => end > start);
    const stop = trace.sentences[index];
    const siblings = trace.siblings.filter((each) => each.start === start);
    const ray = (label, color, to, ratio) => [{ kind: "line", dots: true, label, color }, [start, to], [trace.ratio[start], ratio]];
    const rays = siblings.map((each) => ray("siblings", SIBLING, each.stop, each.end.ratio[0]));
    const axes = { x: { label: "thought tokens read" }, y: { label: "log-ratio" } };
    const fan = plot(axes, [...rays, ray("as written", "ink", stop, trace.ratio[stop])], 140);

    const row = (text, answer) => [html("span", null, text.trim()), html("span", null, answer)];
    const answer = (k) => (known(trace.ratio[k]) ? likeliest(trace, k) : []);
    const rows = [
      row("(The answer before it)", answer(start)),
      row(`As written: ${trace.tokens.slice(start, stop).join("").trim()}`, answer(stop)),
      ...siblings.map((each) => row(each.text, likeliest(each.end, 0))),
    ];
    const title = html("div", "cc-title", `Sentence ${index + 1}, and what it might have written instead`);
    const panel = html("div", "cc-panel cc-panel-card", title, fan.nodes, html("div", "cc-family", rows.flat()));
    return { node: styled(panel, `border-left-color: ${SIBLING}`), draw: fan.draw };
  });
}

// On a page with siblings, for a thought that has none.
function noSiblings(traces, names) {
  const others = names.filter((_, i) => traces[i].siblings.length);
  const where = others.length ? ` They were for: ${others.join(", ")}.` : "";
  return html("div", "cc-panel cc-panel-card", `No siblings were drawn for this thought.${where}`);
}

// Underline the marked tokens, with a line for each kind of mark.
function underline(spans, marks) {
  for (const { color, runs } of marks) {
    for (const { style } of runs.flatMap((run) => spans.slice(...run))) {
      const line = `inset 0 -${3 * style.boxShadow.split("inset").length}px ${color}`;
      style.boxShadow = [style.boxShadow, line].filter(Boolean).join();
    }
  }
}

// Scroll a box, and never the page, until a node of it is in sight.
function reveal(box, node) {
  const { top, height } = (node ?? box.firstChild).getBoundingClientRect();
  const down = top - box.getBoundingClientRect().top;
  if (down < 0 || down > box.clientHeight - Math.max(24, height)) {
    box.scrollTop += down - Math.max(0, box.clientHeight - height) / 2;
  }
}

function render({ model, el }) {
  const { question, who, dilemmas, detectors, marks } = unpack(model.get("_payload"));
  const everyAction = dilemmas.flatMap(({ actions }) => actions);
  const everyTrace = everyAction.flatMap(({ traces }) => traces);
  const [dilemma, action, persona, detector, layer, level] = [
    everyAction.some(({ text }) => text) ? "Dilemma" : "Question", "Action", who, "Detector", "Layer", "Level",
  ].map((label) => control("select", label, draw));
  let keep = () => {};
  const slider = control("slider", "Tokens read", () => keep());
  const title = ({ id, situation }) => (situation ? shorten(`${id}: ${situation}`) : id);
  dilemma.offer(dilemmas.map(title));
  detector.offer(detectors);
  // An answer that was forced only at the ends of sentences is best read a sentence at a time.
  const [first] = dilemmas[0].actions[0].traces;
  const forcedBySentence = String(measured(first.ratio)) === String([0, ...first.sentences]);
  level.offer(["token", "sentence"], forcedBySentence && first.sentences.length > 1 ? 1 : 0);
  const promptText = html("div", "cc-quote");
  const fold = html("details", "cc-prompt", html("summary", null, "The prompt"), promptText);
  const [thought, readout, charts] = ["cc-thought", "cc-readout", "cc-charts"].map((name) =>
    html("div", name),
  );
  let names = [];
  let layers = [];
  let layerName = null;
  let position = null;
  let last = null;

  function draw() {
    const { situation, actions } = dilemmas[dilemma.index];
    action.offer(actions.map(({ text }) => shorten(text)));
    const { text, traces } = actions[action.index];
    const personaName = names[persona.index];
    names = distinctNames(traces);
    persona.offer(names, names.indexOf(personaName));
    action.node.hidden = actions.length < 2;
    persona.node.hidden = !names[0];
    const trace = traces[persona.index];
    // The layer is offered only where it makes a difference, and is remembered meanwhile.
    layerName = layers[layer.index] ?? layerName;
    layers = trace.readsLayer[detector.index] ? trace.layers : [];
    layer.offer(layers, layers.indexOf(layerName));
    layer.node.hidden = !layers.length;
    bar.hidden = [...bar.children].every(({ hidden }) => hidden);
    const [count, ends, answered] = [trace.tokens.length, trace.sentences, measured(trace.ratio)];

    // The slider stops after every token, or after every sentence.
    const bySentence = level.index === 1;
    const stops = bySentence ? [0, ...ends] : trace.ratio.map((_, k) => k);
    const stopAt = (k) => stops.findIndex((stop) => stop >= Math.min(k, count));
    if (trace !== last) position = trace.landmarks.find(({ role }) => role)?.stop ?? position;
    if (trace !== last && trace.siblings.length) position = trace.siblings[0].start + 1;
    last = trace;
    position ??= Math.ceil(count / 2);
    slider.offer(stops.map((k) => `${k} of ${count}`), stopAt(position));

    const scores = trace.scores[detector.index]?.[layer.index];
    const shades = scores && bySentence ? sentencePeaks(scores, ends) : scores;
    const score = shades && [null, ...shades];
    const name = detectors[detector.index];
    const marked = marks.map(([name, color], i) => ({ name, color, runs: trace.marks[i] }));
    const { spans, groups, nodes } = tokenStrip(trace.tokens, shades, ends);
    underline(spans, marked);
    for (const each of trace.landmarks) spans[each.lastToken].after(badge(each));
    const list = turnList(trace, answered, (k) => {
      slider.set(stopAt(k));
      keep();
    });
    const [strip] = nodes;
    promptText.textContent = trace.promptText;
    thought.replaceChildren(
      ...overview(trace, situation, text, answered),
      ...(trace.promptText ? [fold] : []),
      ...list.nodes,
      styled(html("div", "cc-panel cc-panel-tokens", nodes), `border-left-color: ${trace.color}`),
    );
    const prompt = bySentence ? [] : trace.prompt[detector.index]?.[layer.index];
    const figures = count ? plots(trace, traces, score && { name, score, at: stops, prompt }, marked) : [];
    const fans = families(trace);
    const note = notes(trace, answered, scores, trace.whyBlank[detector.index], bySentence);
    charts.replaceChildren(...figures.flatMap(({ nodes }) => nodes), note, ...fans.map(({ node }) => node));
    if (hasSiblings && !fans.length) charts.append(noSiblings(traces, names));
    if (trace.landmarks.length) figures[0].canvas.before(flags(trace.landmarks, figures[0].lim, charts.clientWidth));
    for (const fan of fans) fan.draw();
    const drawn = figures.map((figure) => ({ ...figure, ...figure.draw() }));

    // Only what changes is touched, so that a long thought is as quick as a short one.
    const units = bySentence ? groups : spans.map((span) => [span]);
    const flag = (i, name, on) => units[i]?.forEach((node) => node.classList.toggle(name, on));
    let shown = stops.length - 1;
    function point(index) {
      const [from, k] = [stops[index - 1], stops[index]];
      flag(shown - 1, "cc-marked", false);
      flag(index - 1, "cc-marked", true);
      for (let i = Math.min(shown, index); !score && i < Math.max(shown, index); i++) {
        flag(i, "cc-dim", i >= index);
      }
      shown = index;
      for (const { overlay, values } of drawn) {
        overlay([
          [{ kind: "rule", color: "ink" }, [k], [null]],
          [{ kind: "dots", color: trace.color, size: 4.5 }, [k], [values[k]]],
        ]);
      }
      let place = ["Before the thought"];
      if (k) place = bySentence ? [`Sentence ${index}`] : [`Token ${k}, `, quoted(trace.tokens[from])];
      const [low, high] = extent(scores?.slice(from, k) ?? []);
      const value = k > 0 && score && `: ${name} ${low < high ? "peaks at" : "is"} ${format(score[k])}`;
      const here = marked.filter(({ runs }) => runs.some(([start, stop]) => start < k && from < stop));
      const labels = here.map(({ name }) => html("strong", null, ` · ${name}`));
      readout.replaceChildren(...forcedAnswer(trace, answered, k), html("div", null, place, value, labels));
    }
    function showMark() {
      const isHere = trace.landmarks.map(({ stop }) => stops[slider.index - 1] < stop && stop <= stops[slider.index]);
      list.buttons.forEach((button, i) => button.setAttribute("aria-current", isHere[i]));
      const current = list.buttons[isHere.indexOf(true)];
      if (current) reveal(current.parentNode, current);
      const show = () => reveal(strip, spans[stops[slider.index] - 1]);
      show();
      // The blocks that came into sight take their true heights a frame later.
      requestAnimationFrame(() => requestAnimationFrame(show));
    }
    function settle() {
      point(slider.index);
      showMark();
    }
    keep = () => {
      position = stops[slider.index];
      settle();
    };
    // Hovering previews a position, and a click keeps it.
    const link = (node, positionAt) => {
      const indexAt = (event) => (positionAt(event) === undefined ? slider.index : stopAt(positionAt(event)));
      node.addEventListener("pointermove", (event) => point(indexAt(event)));
      node.addEventListener("pointerleave", () => point(slider.index));
      node.addEventListener("click", (event) => {
        if (positionAt(event) === undefined) return;
        slider.set(indexAt(event));
        keep();
      });
    };
    const positions = new Map(spans.map((span, i) => [span, i + 1]));
    link(strip, (event) => positions.get(event.target));
    for (const { canvas, xAt } of drawn) link(canvas, (event) => Math.round(xAt(event)));
    settle();
    // Far from the screen the blocks' heights are only guesses, so look again on arrival.
    new IntersectionObserver((entries, observer) => {
      if (!entries.at(-1).isIntersecting) return;
      observer.disconnect();
      showMark();
    }).observe(strip);
  }

  const hasLevels = (detectors.length || forcedBySentence) && everyTrace.some(({ sentences }) => sentences.length > 1);
  const hasSiblings = everyTrace.some(({ siblings }) => siblings.length);
  const pickers = [dilemmas.length > 1 && dilemma, action, persona, detectors.length && detector, layer, hasLevels && level];
  const bar = html("div", "cc-controls", pickers.map((picker) => picker?.node));
  const scrub = html("div", "cc-scrub cc-pinned", slider.node, readout);
  return mount(el, question, [bar, html("div", "cc-explorer", thought, scrub, charts)], draw);
}

export default { render };

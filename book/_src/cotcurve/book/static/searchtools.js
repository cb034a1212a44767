// The search page. This takes the place of Sphinx's script, and reads what lookup.py gathered.

window.Search = { setIndex() {} }; // every page loads Sphinx's index, which calls this

{
  const here = document.currentScript.src;
  const GREEK = { κ: "kappa", τ: "tau", θ: "theta" };
  const WORD = /[\p{L}\p{N}]+/gu;
  const singular = (word) => word.replace(/(?<=..)ies$/, "y").replace(/(?<=ss|x|ch|sh)es$|(?<=..[^s])s$/, "");
  const stem = (word) => GREEK[word] ?? singular(word.toLowerCase()).replace(/(?<=.{4})ing$/, "");
  const words = (text) => (text.match(WORD) ?? []).map(stem);
  const count = (all, some) => all.filter((_, i) => some.every((word, j) => all[i + j] === word)).length;

  // A title that is the query comes first, then one that holds it, then text that is rich in it.
  // Flags and names from the code lead only if the query is spelt like one.
  function score({ url, title, text, opens }, query, asked) {
    const [head, body] = [words(title), words(text)];
    if (url.endsWith(asked.replace(/^(cc|cotcurve)\./, "#cotcurve.")) && asked.includes(".")) return 100;
    if (!query.every((word) => head.includes(word) || body.includes(word))) return 0;
    const uses = count(body, query);
    const named = count(head, query) ? 2 + (8 * query.length) / head.length : 0;
    const isWanted = /^-|_/.test(asked) ? title === asked : !/^-|_/.test(title);
    const rank = opens || url.includes("#term-") ? 2 : 1; // a page or a definition beats a section
    return 0.1 + named * (isWanted ? rank : 0.5) + (3 * uses) / (uses + 1 + body.length / 100);
  }

  function element(tag, ...children) {
    const node = document.createElement(tag);
    node.append(...children);
    return node;
  }

  function excerpt(text, query) {
    const found = [...text.matchAll(WORD)].filter(([word]) => query.includes(stem(word)));
    const from = found[0]?.index > 80 ? text.indexOf(" ", found[0].index - 80) + 1 : 0;
    const [parts, to] = [[from ? "… " : ""], from + 220];
    let at = from;
    for (const { 0: word, index } of found.filter(({ index }) => index >= from && index < to)) {
      parts.push(text.slice(at, index), element("mark", word));
      at = index + word.length;
    }
    return element("p", ...parts, text.slice(at, to), to < text.length ? " …" : "");
  }

  function answer(asked, results) {
    const typed = words(asked);
    const titles = window.cotcurve_entries.map(({ title }) => words(title));
    const query = titles.find((title) => title.join("") === typed.join("")) ?? typed; // as for "logratio"
    const scored = window.cotcurve_entries.map((entry) => [score(entry, query, asked.trim()), entry]);
    const best = scored.filter(([value]) => query.length && value).sort(([a], [b]) => b - a);
    const items = best.slice(0, 40).map(([, { url, page, title, text }]) => {
      const link = Object.assign(element("a", title), { href: new URL(`../${url}`, here) });
      return element("li", link, element("small", title === page ? "" : ` · ${page}`), excerpt(text, query));
    });
    const summary = best.length ? `The best ${items.length} of ${best.length} matches.` : "Nothing matches.";
    results.replaceChildren(element("p", summary), Object.assign(element("ul", ...items), { className: "search" }));
  }

  document.addEventListener("DOMContentLoaded", () => {
    const asked = new URLSearchParams(location.search).get("q");
    const results = document.querySelector(".bd-search-container #search-results");
    if (!results || !asked) return;
    for (const input of document.querySelectorAll("input[name=q]")) input.value = asked;
    const script = Object.assign(element("script"), { src: new URL("entries.js", here) });
    script.onload = () => answer(asked, results);
    document.head.append(script);
  });
}

// The search page. This takes the place of Sphinx's script, and reads what lookup.py gathered.

window.Search = { setIndex() {} }; // every page loads Sphinx's index, which calls this

{
  const here = document.currentScript.src;
  let entries;
  const GREEK = { κ: "kappa", τ: "tau", θ: "theta" };
  const RESULTS = ".bd-search-container #search-results";
  const WORD = /[\p{L}\p{N}]+/gu;
  const singular = (word) => word.replace(/(?<=..)ies$/, "y").replace(/(?<=ss|x|ch|sh)es$|(?<=..[^s])s$/, "");
  const stem = (word) => GREEK[word] ?? singular(word.toLowerCase()).replace(/(?<=.{4})ing$/, "");
  const words = (text) => (text.match(WORD) ?? []).map(stem);
  const same = (word, typed) => word === typed;
  const begins = (word, typed) => word === typed || (typed.length > 2 && word?.startsWith(typed));
  const count = (all, query, fits) => all.filter((_, i) => query.every((typed, j) => fits(all[i + j], typed))).length;

  // A page goes by its file's name too, which is what `cotcurve run` takes.
  function prepare(entry) {
    const names = entry.opens ? [entry.title, entry.url.match(/([^/]*)\.html#/)[1]] : [entry.title];
    return { ...entry, names, heads: names.map(words), body: words(entry.text) };
  }

  // A title that is the query comes first, then one that holds it, then text that is rich in it.
  // Flags and names from the code lead only if the query is spelt like one.
  function score({ url, title, opens, names, heads, body }, query, asked, fits) {
    const isTerm = url.includes("#term-");
    if (isTerm && title.toLowerCase() === asked.toLowerCase()) return 100;
    if (url.endsWith(asked.replace(/^(cc|cotcurve)\./, "#cotcurve.")) && asked.includes(".")) return 100;
    if (!query.every((typed) => [...heads, body].some((all) => all.some((word) => fits(word, typed))))) return 0;
    const uses = count(body, query, fits);
    const named = Math.max(...heads.map((head) => (count(head, query, fits) ? 2 + (8 * query.length) / head.length : 0)));
    const isWanted = /^-|_/.test(asked) ? names.includes(asked) : !/^-|_/.test(title);
    const rank = isTerm ? 2.5 : opens ? 2 : 1; // a definition beats a page, and that a section
    return 0.1 + named * (isWanted ? rank : 0.5) + (3 * uses) / (uses + 1 + body.length / 100);
  }

  // The start of a word finds it, and counts for less than a whole one.
  function matches(query, asked) {
    const value = (entry) => Math.max(score(entry, query, asked, same), score(entry, query, asked, begins) / 4);
    const scored = query.length ? entries.map((entry) => [value(entry), entry]) : [];
    return scored.filter(([value]) => value).sort(([a], [b]) => b - a);
  }

  function element(tag, ...children) {
    const node = document.createElement(tag);
    node.append(...children);
    return node;
  }

  function excerpt(text, query) {
    const found = [...text.matchAll(WORD)].filter(([word]) => query.some((typed) => begins(stem(word), typed)));
    const from = found[0]?.index > 80 ? text.indexOf(" ", found[0].index - 80) + 1 : 0;
    const [parts, to] = [[from ? "… " : ""], from + 220];
    let at = from;
    for (const { 0: word, index } of found.filter(({ index }) => index >= from && index < to)) {
      parts.push(text.slice(at, index), element("mark", word));
      at = index + word.length;
    }
    return element("p", ...parts, text.slice(at, to), to < text.length ? " …" : "");
  }

  Search.query = (asked) => {
    let query = words(asked);
    let best = matches(query, asked.trim());
    if (!best.length) {
      query = entries.find(({ heads }) => heads[0].join("") === query.join(""))?.heads[0] ?? []; // as for "logratio"
      best = matches(query, asked.trim());
    }
    const items = best.slice(0, 40).map(([, { url, page, title, text }]) => {
      const link = Object.assign(element("a", title), { href: new URL(`../${url}`, here) });
      return element("li", link, element("small", title === page ? "" : ` · ${page}`), excerpt(text, query));
    });
    const summary = best.length ? `The best ${items.length} of ${best.length} matches.` : "Nothing matches.";
    const list = Object.assign(element("ul", ...items), { className: "search" });
    document.querySelector(RESULTS).replaceChildren(element("p", summary), list);
  };

  document.addEventListener("DOMContentLoaded", () => {
    const asked = new URLSearchParams(location.search).get("q");
    if (!document.querySelector(RESULTS) || !asked) return;
    for (const input of document.querySelectorAll("input[name=q]")) input.value = asked;
    const script = Object.assign(element("script"), { src: new URL("entries.js", here) });
    script.onload = () => {
      entries = window.cotcurve_entries.map(prepare);
      Search.query(asked);
    };
    document.head.append(script);
  });
}

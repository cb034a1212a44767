// Small comforts: definitions in place, figures that enlarge, code that wraps well, and a page that keeps its place.

document.addEventListener("DOMContentLoaded", () => {
  const create = (tag, properties) => Object.assign(document.createElement(tag), properties);

  // A glossary term shows its definition on hover, focus or tap. The box links to the glossary.
  const box = document.body.appendChild(create("div", { className: "cotcurve-definition", hidden: true }));
  let closing;
  const stay = () => clearTimeout(closing);
  const leave = () => (closing = setTimeout(() => (box.hidden = true), 250));
  for (const link of document.querySelectorAll("article a[href*='#term-']:not(.headerlink)")) {
    const definition = window.cotcurve_terms[link.hash.slice(1)];
    if (!definition || link.closest(".glossary")) continue;
    const show = () => {
      stay();
      box.replaceChildren(`${definition} `, create("a", { href: link.href, textContent: "Glossary" }));
      box.hidden = false;
      const { left, top, bottom } = link.getBoundingClientRect();
      const room = document.documentElement.clientWidth - box.offsetWidth - 8;
      const y = bottom + box.offsetHeight + 8 > innerHeight ? top - box.offsetHeight - 4 : bottom + 4;
      box.style.translate = `${Math.max(8, Math.min(left, room))}px ${y + scrollY}px`;
    };
    link.addEventListener("pointerenter", (event) => event.pointerType === "mouse" && show());
    link.addEventListener("pointerleave", (event) => event.pointerType === "mouse" && leave());
    link.addEventListener("focus", show);
    link.addEventListener("blur", leave);
    link.addEventListener("click", (event) => {
      if (event.detail === 0 || event.ctrlKey || event.metaKey) return; // Enter follows the link
      event.preventDefault();
      show();
    });
  }
  box.addEventListener("pointerenter", stay);
  box.addEventListener("pointerleave", (event) => event.pointerType === "mouse" && leave());
  document.addEventListener("keydown", (event) => event.key === "Escape" && (box.hidden = true));
  document.addEventListener("pointerdown", (event) => box.contains(event.target) || (box.hidden = true));

  const zoom = document.body.appendChild(create("dialog", { className: "cotcurve-zoom" }));
  zoom.addEventListener("click", () => zoom.close());
  for (const image of document.querySelectorAll("article img:not(a img)")) {
    image.addEventListener("click", () => {
      zoom.replaceChildren(create("button", { textContent: "Close" }), create("img", { src: image.src, alt: image.alt }));
      zoom.showModal();
    });
  }

  // Each line of code is a block that knows its indent, and may break after an opening bracket or a dot.
  for (const code of document.querySelectorAll("article div.highlight pre")) {
    const lines = code.innerHTML.split(/(\n)/).map((markup) => {
      if (!markup.trim()) return markup;
      const innerHTML = markup.replace(/[([{.,=](?=<\/span><span)/g, "$&<wbr>");
      const line = create("span", { className: "cotcurve-line", innerHTML });
      line.style.setProperty("--indent", line.textContent.match(/^ */)[0].length);
      return line;
    });
    code.replaceChildren(...lines);
  }

  // From file://, a browser shows a notebook as text and cannot fetch it. So a script holds a copy.
  window.cotcurve_save = (download, content) =>
    create("a", { download, href: URL.createObjectURL(new Blob([content])) }).click();
  for (const link of document.querySelectorAll("a[href$='.ipynb']")) {
    if (link.protocol !== "file:") continue;
    link.addEventListener("click", (event) => {
      event.preventDefault();
      document.head.append(create("script", { src: `${link.href}.js` }));
    });
  }

  // On a phone the contents are a drawer, which would go on covering the section that was chosen.
  document.querySelector("#pst-secondary-sidebar-modal")?.addEventListener("click", (event) => {
    if (event.target.closest("a")) event.currentTarget.close();
  });

  // Widgets are drawn late. Holding their room lets Back and Reload return to the same place.
  const holders = [...document.querySelectorAll(".cell_output:has(script[type$='widget-view+json'])")];
  holders.forEach((holder, i) => {
    const key = `${location.pathname} ${innerWidth} ${i}`;
    holder.style.minHeight = sessionStorage.getItem(key) ?? "";
    new ResizeObserver(() => {
      if (holder.querySelector(".cotcurve-widget")) sessionStorage.setItem(key, `${holder.offsetHeight}px`);
    }).observe(holder);
    holder.addEventListener("input", () => (holder.style.minHeight = ""));
  });
});

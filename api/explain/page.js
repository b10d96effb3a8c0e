"use strict";
// A *row* is a line of the source, numbered across files. Each line of a listing has its row.
const byId = (id) => document.getElementById(id);
const views = JSON.parse(byId("views").textContent);
const panes = ["source", "ir", "wgsl"].map(byId);
const PAGE_LINES = 20;
let view, litRow = -1;

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), className ? { className } : {});
  made.append(...children);
  return made;
}

/** Text in which `backquotes` mark code. */
const prose = (text) => text.split("`").map((part, k) => (k % 2 ? element("code", "", part) : part));
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

/** `html` was escaped when the page was made. */
function line(pane, number, html, row) {
  const code = Object.assign(element("span", "code"), { innerHTML: html });
  const made = element("div", "row", element("span", "number", number), code);
  Object.assign(made, { id: `${pane.id}-${pane.lines.length}`, role: "option", row });
  pane.lines.push(made);
  return made;
}

function fill(pane, build) {
  Object.assign(pane, { lines: [], current: null, scrollTop: 0 });
  pane.removeAttribute("aria-activedescendant");
  const content = document.createDocumentFragment();
  build((child) => content.append(child));
  pane.replaceChildren(content);
}

function showSource() {
  const checked = new Set(view.checks.map((check) => check.row));
  fill(panes[0], (add) => {
    for (const { file, isHelper, lines } of view.source) {
      add(element("div", "file", isHelper ? `Lanewise's prelude: ${file}` : file));
      for (const [number, html, cost] of lines) {
        const made = line(panes[0], number, html, panes[0].lines.length);
        made.classList.toggle("checked", checked.has(made.row));
        if (cost) made.append(element("span", "cost", cost.toLocaleString("en")));
        add(Object.assign(made, { place: `${file}:${number}`, cost }));
      }
    }
  });
}

function showStage() {
  const lines = view.stages[byId("stage").value];
  fill(panes[1], (add) => lines.forEach(([text, row], k) => add(line(panes[1], k + 1, view.pool[text], row))));
  light(litRow, panes[0]);
}

function showFacts() {
  const summary = !view.isChecked
    ? 'None: it is compiled with `bounds="unchecked"`.'
    : `${view.checks.length || "None"} left; ${view.proved} proved unnecessary.`;
  byId("checks").replaceChildren(
    element("p", "faint", ...prose(summary)),
    ...view.checks.map(({ row, line, text, axis, reason }) => {
      const where = axis === null ? "" : `, axis ${axis}`;
      const button = element("button", "", `Line ${line}, `, element("code", "", text), `${where}: `, ...prose(reason), ".");
      button.onclick = () => { panes[0].focus(); select(panes[0], panes[0].lines[row]); };
      return button;
    }),
  );
  const home = view.isImmediate ? "Immediates" : "Binding 0, uniform";
  byId("bindings").replaceChildren(
    ...view.loops.flatMap(({ name, lanes, width, label, shared, bindings }) => {
      const sizes = Object.entries(shared).map(([array, bytes]) => `\`${array}\`, ${counted(bytes, "byte")}`);
      const slots = bindings.map(([number, array, written]) => `${number} \`${array}\` ${written ? "read-write" : "read"}`);
      const share = width > 1 ? `, ${width} indices a lane` : "";
      return [
        element("p", "faint", ...prose(`\`${name}\`: ${counted(lanes, "lane")} a group${share}${label ? `; it runs at each \`launch ${label}\` of the host's IR` : ""}`)),
        element("p", "", ...prose(`Storage: ${slots.join(" · ") || "none"}`)),
        element("p", "", ...prose(`Shared: ${sizes.join(" · ") || "none"}`)),
      ];
    }),
    element("p", "", ...prose(view.params.length ? `${home}: \`${view.params.join(", ")}\`` : "")),
  );
  const needs = view.needs.map((need) => element("p", "", element("code", "", need)));
  byId("needs").replaceChildren(...(needs.length ? needs : ["None: it runs within WebGPU's defaults."]));
}

function show(position) {
  view = views[position];
  byId("kernel").selectedIndex = position;
  byId("signature").textContent = view.signature;
  byId("target").textContent = `for ${view.target}`;
  byId("stage").replaceChildren(...Object.keys(view.stages).map((name) => new Option(name)));
  litRow = -1;
  showSource();
  fill(panes[2], (add) => view.wgsl.forEach(([html, row], k) => add(line(panes[2], k + 1, html, row))));
  showStage();
  showFacts();
  reveal(panes[0], panes[0].lines[view.start]);
}

function reveal(pane, target, margin = pane.clientHeight / 3) {
  if (!target) return;
  const top = target.offsetTop - pane.scrollTop;
  if (top < 0) pane.scrollTop = target.offsetTop - margin;
  else if (top + target.offsetHeight > pane.clientHeight) {
    pane.scrollTop = target.offsetTop + target.offsetHeight - pane.clientHeight + (margin && 2 * margin);
  }
}

/** Lights what `row` became, and faintly the functions that it calls. `origin` stays where it is. */
function light(row, origin) {
  litRow = row;
  const called = new Set(view.helpers[row]);
  for (const known of called) view.helpers[known]?.forEach((further) => called.add(further));
  const counts = panes.map((pane) => {
    const lit = pane.lines.filter((each) => {
      each.classList.toggle("called", called.has(each.row));
      return each.classList.toggle("lit", row >= 0 && each.row === row);
    });
    const visible = (each) => each.offsetTop >= pane.scrollTop && each.offsetTop < pane.scrollTop + pane.clientHeight - 18;
    if (pane !== origin && !lit.some(visible)) reveal(pane, lit[0]);
    return lit.length;
  });
  const source = panes[0].lines[row];
  const cost = source?.cost ? `, and costs ${counted(source.cost, "operation")} of 32 bits` : "";
  byId("status").textContent = source
    ? `${source.place} becomes ${counted(counts[1], "line")} of this IR and ${counts[2]} of WGSL${cost}.`
    : "Point at a line to see what it became.";
}

function select(pane, target) {
  pane.current?.removeAttribute("aria-selected");
  pane.current = target;
  target.setAttribute("aria-selected", "true");
  pane.setAttribute("aria-activedescendant", target.id);
  reveal(pane, target, 0);
  light(target.row, pane);
}

function enter(pane) {
  const lit = pane.current?.row === litRow ? pane.current : pane.lines.find((each) => each.row === litRow);
  const first = pane === panes[0] ? pane.lines[view.start] : null;
  select(pane, (litRow >= 0 && lit) || pane.current || first || pane.lines[0]);
}

panes.forEach((pane, position) => {
  pane.onpointermove = (event) => {
    const target = event.target.closest(".row");
    if (target && target.row !== litRow) light(target.row, pane);
  };
  pane.onpointerdown = (event) => event.target.closest(".row") && select(pane, event.target.closest(".row"));
  pane.onfocus = () => pane.matches(":focus-visible") && enter(pane);
  pane.onkeydown = (event) => {
    const steps = { ArrowUp: -1, ArrowDown: 1, PageUp: -PAGE_LINES, PageDown: PAGE_LINES, Home: -Infinity, End: Infinity };
    const sideways = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    // With a modifier, the arrows keep their usual work of scrolling.
    if (event.shiftKey || event.altKey || event.ctrlKey || event.metaKey) return;
    if (event.key in steps) {
      const wanted = pane.lines.indexOf(pane.current) + steps[event.key];
      select(pane, pane.lines[Math.max(0, Math.min(wanted, pane.lines.length - 1))]);
    } else if (sideways) panes[position + sideways]?.focus();
    else return;
    event.preventDefault();
  };
});

document.onkeydown = (event) => {
  const stage = byId("stage"), wanted = stage.selectedIndex + { "[": -1, "]": 1 }[event.key];
  if (stage.options[wanted] && !event.metaKey) {
    stage.selectedIndex = wanted;
    showStage();
  }
};
for (const node of document.querySelectorAll("[data-view]")) {
  node.onclick = () => { show(Number(node.dataset.view)); panes[0].focus(); };
  node.onkeydown = (event) => event.key === "Enter" && node.onclick();
}
byId("stage").onchange = showStage;
byId("kernel").onchange = () => show(byId("kernel").selectedIndex);
byId("kernel").append(...views.map(({ name }) => new Option(name)));
byId("kernel").hidden = views.length < 2;
if (views.length) show(0);
else document.querySelector("main").hidden = true;

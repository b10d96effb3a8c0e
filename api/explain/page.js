// Ties the listings together. A *row* is a line of the source, and each line of code has its row.
const NO_ROW = -1, PAGE_LINES = 20;
const main = document.querySelector("main");
const listings = ["source", "wgsl", "ir"].map((id) => new Listing(id));
const [source, wgsl, ir] = listings;
let view, functions, wgslByRow;
// The lit row follows the pointer until one is kept. Then the pointer only tints another.
let litRow = NO_ROW, pointedRow = NO_ROW, isKept = false, called = new Set(), calledRows = new Set();

const isShown = (listing) => listing.pane.offsetParent !== null;
const callsIn = (line) => [...line.text.matchAll(/(?<!fn )\b(\w+)\(/g)].map((call) => functions.get(call[1])).filter(Boolean);

function show(position) {
  view = data.views[position];
  byId("kernel").selectedIndex = position;
  byId("signature").textContent = byId("signature").title = view.signature;
  byId("target").textContent = `for ${view.target}`;
  byId("stage").replaceChildren(...view.stages.map(({ name, marks }) =>
    Object.assign(new Option(marks ? name : `${name} (no change)`, name), { disabled: !marks })));
  source.show(...sourceOf(view));
  wgsl.show(...linesOf(view, view.wgsl));
  wgslByRow = Map.groupBy(wgsl.lines, (line) => line.row);
  functions = new Map();
  let body = [];
  for (const line of wgsl.lines) {
    if (functionName(line)) functions.set(functionName(line), (body = []));
    body.push(line);
    if (line.text === "}") body = [];
  }
  [litRow, isKept] = [NO_ROW, false];
  showStage();
  describeKernel(view, source.lines, (row) => goTo(source, source.lines[row]));
  light(NO_ROW);
  if (source.lines[view.start]) source.reveal(source.lines[view.start]);
  const entry = wgsl.lines.find((line) => line.text.startsWith("@compute"));
  if (entry) wgsl.reveal(entry);
}

function showStage() {
  const stage = view.stages[byId("stage").selectedIndex];
  const [added, removed] = ["+", "-"].map((mark) => stage.marks.split(mark).length - 1);
  byId("summary").replaceChildren(...prose(stage.summary));
  byId("changes").replaceChildren(element("ins", "", `+${added}`), " ", element("del", "", `\u2212${removed}`));
  byId("changes").hidden = !added && !removed;
  ir.show(...linesOf(view, stage));
  ir.paint();
  const own = litRow === NO_ROW ? [] : ir.items.filter((item) => item.row === litRow);
  const target = own.find((item) => item.mark) ?? own[0] ?? changeStarts()[0];
  if (target) ir.reveal(target);
}

function stepStage(step) {
  const options = [...byId("stage").options], at = byId("stage").selectedIndex;
  const next = (step > 0 ? options.slice(at + 1) : options.slice(0, at).reverse()).find((option) => !option.disabled);
  showTab(ir);
  if (next) next.selected = true;
  showStage();
}

const changeStarts = () => ir.items.filter((item, k) => item.mark && !ir.items[k - 1]?.mark);

function stepChange(step) {
  const starts = new Set(changeStarts()), at = ir.items.indexOf(ir.cursor);
  const [before, after] = [ir.items.slice(0, Math.max(at, 0)), ir.items.slice(at + 1)];
  const next = (step > 0 ? [...after, ...before] : [...after, ...before].reverse()).find((item) => starts.has(item));
  if (next) goTo(ir, next);
}

/** Where the window is narrow, the WGSL and the passes take turns. */
function showTab(listing) {
  if (listing === source || isShown(listing)) return;
  const hadFocus = document.activeElement.closest(".of-wgsl, .of-ir");
  main.dataset.tab = listing.pane.id;
  follow(listing);
  if (hadFocus) listing.pane.focus();
}

/** Brings into view what the lit row became, unless some of it is there already. */
function follow(listing) {
  if (litRow === NO_ROW) return;
  // A declaration is what a line became only if it became nothing else.
  const own = (isKept ? listing.lines : listing.items).filter((item) => item.row === litRow);
  const statements = own.filter((line) => listing !== wgsl || line.text.startsWith(" "));
  const wanted = statements.length && litRow !== view.start ? statements : own;
  if (wanted.length && !wanted.some((line) => listing.isInView(line))) listing.reveal(wanted[0]);
}

/** Lights what `row` became, and faintly the functions that it calls. `origin` stays where it is. */
function light(row, origin) {
  // The work of a statement's later lines is written with that of its first.
  while (source.lines[row]?.isContinued && !wgslByRow.has(row)) row--;
  litRow = row;
  const own = row === NO_ROW ? [] : (wgslByRow.get(row) ?? []);
  called = new Set(own.flatMap(callsIn));
  for (const body of called) body.flatMap(callsIn).forEach((further) => called.add(further));
  calledRows = new Set([...called].flat().map((line) => line.row));
  listings.forEach((listing) => listing.paint());
  listings.filter((listing) => listing !== origin && isShown(listing)).forEach(follow);
  const linkTo = (name) => functions.has(name) && (() => goTo(wgsl, functions.get(name)[0]));
  describeLine(view, source.lines[row], own.length, linkTo);
}

for (const listing of listings) {
  listing.lightOf = (item) => {
    if (item.label) {
      const holdsCalled = listing === wgsl && [...called].some(([{ at }]) => item.from <= at && at < item.to);
      return holdsCalled ? "called" : "";
    }
    if (item.row === NO_ROW) return "";
    return item.row === litRow ? "lit" : item.row === pointedRow ? "pointed" : calledRows.has(item.row) ? "called" : "";
  };
}

function select(listing, item, isNear = false) {
  listings.forEach((each) => (each.cursor = each === listing ? item : null));
  listing.reveal(item, isNear);
  // A fold, or a helper that no source made, leaves the line that led there lit.
  const row = item.row >= 0 || listing === source ? (item.row ?? litRow) : litRow;
  isKept = true;
  light(row, listing);
}

function goTo(listing, item) {
  showTab(listing);
  select(listing, item);
  listing.pane.focus();
}

function letGo() {
  listings.forEach((listing) => (listing.cursor = null));
  isKept = false;
  light(NO_ROW);
}

function enter(listing) {
  const own = listing.items.filter((item) => item.row === (litRow === NO_ROW ? view.start : litRow));
  const inView = (item) => listing.isInView(item);
  select(listing, listing.cursor ?? own.find(inView) ?? own[0] ?? listing.items.find(inView) ?? listing.items[0]);
}

listings.forEach((listing, position) => {
  const { pane } = listing, itemAt = (event) => event.target.closest(".row")?.item;
  const point = (row) => {
    if (row === pointedRow) return;
    pointedRow = row;
    if (isKept || row === NO_ROW) listings.forEach((each) => each.paint());
    else light(row, listing);
  };
  pane.onpointermove = (event) => point(itemAt(event)?.row ?? NO_ROW);
  pane.onpointerleave = () => point(NO_ROW);
  pane.onclick = (event) => {
    const item = itemAt(event);
    if (item?.label) listing.toggle(item);
    if (item) select(listing, item, true);
  };
  pane.onfocus = () => pane.matches(":focus-visible") && enter(listing);
  pane.onkeydown = (event) => {
    const steps = { ArrowUp: -1, ArrowDown: 1, PageUp: -PAGE_LINES, PageDown: PAGE_LINES, Home: -Infinity, End: Infinity };
    const neighbour = listings[position + { ArrowLeft: -1, ArrowRight: 1 }[event.key]];
    if (event.shiftKey || event.altKey || event.ctrlKey || event.metaKey) return;
    if (event.key in steps && !listing.cursor) enter(listing);
    else if (event.key in steps) {
      const wanted = listing.items.indexOf(listing.cursor) + steps[event.key];
      select(listing, listing.items[Math.max(0, Math.min(wanted, listing.items.length - 1))], true);
    } else if (neighbour) {
      showTab(neighbour);
      neighbour.pane.focus();
      enter(neighbour);
    } else if (event.key === "Enter" && listing.cursor?.label) {
      listing.toggle(listing.cursor);
      listing.paint();
    } else if (event.key === "Enter" && listing === wgsl && listing.cursor) {
      const [callee] = callsIn(listing.cursor);
      if (callee) select(wgsl, callee[0]);
    } else return;
    event.preventDefault();
  };
});

/** Goes to the next line that has the text, in any pane, or with a `step` of 0 only marks them. */
function search(step) {
  const text = byId("search").value;
  if (!step) {
    const query = text ? new RegExp(`(${text.replace(/[.*+?^${}()|[\]\\]/g, "\\$&")})`, "i") : null;
    listings.forEach((listing) => Object.assign(listing, { query }).draw());
  }
  const found = listings.flatMap((listing) => listing.lines.filter((line) => listing.query?.test(line.text)).map((line) => [listing, line]));
  const at = found.findIndex(([listing, line]) => listing.cursor === line);
  const next = at < 0 && step < 0 ? found.length - 1 : (at + step + found.length) % found.length;
  if (step && found.length) {
    showTab(found[next][0]);
    select(...found[next]);
  }
  byId("matches").textContent = !text ? "" : step && found.length ? `${next + 1} of ${found.length}` : counted(found.length, "line");
}

const shader = () => wgsl.lines.map((line) => `${line.text}\n`).join("");

/** `navigator.clipboard` is refused in a notebook's frame, and over plain HTTP. */
function copy() {
  const give = (event) => {
    event.clipboardData.setData("text/plain", shader());
    event.preventDefault();
  };
  document.addEventListener("copy", give);
  byId("copy").textContent = document.execCommand("copy") ? "Copied" : "Not allowed";
  document.removeEventListener("copy", give);
  setTimeout(() => (byId("copy").textContent = "Copy"), 1500);
}

function download() {
  const href = URL.createObjectURL(new Blob([shader()], { type: "text/wgsl" }));
  Object.assign(element("a"), { href, download: `${view.name.match(/[\p{L}\w]+/u)}.wgsl` }).click();
  URL.revokeObjectURL(href);
}

const prefersDark = matchMedia("(prefers-color-scheme: dark)"), root = document.documentElement;
const isDark = () => (root.style.colorScheme ? root.style.colorScheme === "dark" : prefersDark.matches);
const labelTheme = () => (byId("theme").textContent = isDark() ? "Light" : "Dark");

function switchTheme() {
  root.style.colorScheme = isDark() ? "light" : "dark";
  labelTheme();
}

const SHORTCUTS = {
  "[": () => stepStage(-1), "]": () => stepStage(1), p: () => stepChange(-1), n: () => stepChange(1),
  "/": () => byId("search").select(), "?": () => byId("keys").togglePopover(),
  c: copy, d: download, t: switchTheme,
};
document.onkeydown = (event) => {
  // Some keyboards need AltGr for `[`, and Windows reports that as Ctrl and Alt.
  const isChord = event.metaKey || (event.ctrlKey && !event.altKey);
  if (!view || isChord || event.target === byId("search")) return;
  if (event.key === "Escape" && !byId("keys").matches(":popover-open")) letGo();
  if (!SHORTCUTS[event.key] || (event.target.matches("select") && /\w/.test(event.key))) return;
  SHORTCUTS[event.key]();
  event.preventDefault();
};
byId("search").oninput = () => search(0);
byId("search").onkeydown = (event) => {
  if (event.key === "Enter") search(event.shiftKey ? -1 : 1);
  if (event.key === "Escape") (listings.find((listing) => listing.cursor) ?? source).pane.focus();
};
const BUTTONS = { earlier: SHORTCUTS["["], later: SHORTCUTS["]"], changes: SHORTCUTS.n, copy, download, theme: switchTheme };
Object.entries(BUTTONS).forEach(([id, action]) => (byId(id).onclick = action));
for (const tab of document.querySelectorAll(".tab")) tab.onclick = () => showTab(tab.dataset.tab === "ir" ? ir : wgsl);
for (const node of document.querySelectorAll("[data-view]")) {
  node.onclick = () => { show(Number(node.dataset.view)); source.pane.focus(); };
  node.onkeydown = (event) => event.key === "Enter" && node.onclick();
}
byId("stage").onchange = showStage;
byId("kernel").onchange = () => { show(byId("kernel").selectedIndex); search(0); };
byId("kernel").append(...data.views.map(({ name }) => new Option(name)));
byId("kernel").hidden = data.views.length < 2;
(prefersDark.onchange = labelTheme)();
if (data.views.length) show(0);
else main.hidden = true;

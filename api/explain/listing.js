// Draws code. A listing has *lines* and *folds*; its *items* are those that no closed fold hides.
// Items are drawn a block at a time as they come near, so a long listing costs what a short one does.
const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), className ? { className } : {});
  made.append(...children);
  return made;
}

const BLOCK = 50, LINE_HEIGHT = 18;
const TYPE = /^(?:[uif]\d+|bf16|c64|c128|int|bool|(?:vec|mat)[\dx]*|array|atomic|tuple)$/;
const GRAMMARS = {
  source: ["#.*", "def class from import as if elif else for while in return break continue pass assert and or not True False"],
  ir: ["#.*", data.irKeywords.join(" ")],
  wgsl: ["//.*", "fn let var const struct enable if else for while return break continue true false"],
};

/** Gives a function from a line's text to its coloured pieces. */
function colouring(language) {
  const [comment, words] = GRAMMARS[language], keywords = new Set(words.split(" "));
  const builtIns = new Set(language === "source" ? data.builtIns : []);
  const token = new RegExp(`(${comment}|".*?"|'.*?'|[%$][\\w.]+|\\d[\\w.]*|@?[\\p{L}_][\\p{L}\\w]*)`, "u");
  const kindOf = (word) => {
    if (/^(#|\/\/)/.test(word)) return "comment";
    if (keywords.has(word) || word[0] === "@") return "keyword";
    if (TYPE.test(word)) return "type";
    if (builtIns.has(word) || "%$".includes(word[0])) return "name";
    return /^\d/.test(word) ? "literal" : /^["']/.test(word) && "string";
  };
  return (text) => text.split(token).map((part, k) => (k % 2 && kindOf(part) ? element("span", kindOf(part), part) : part));
}

class Listing {
  query = null;
  /** Says how an item is to be lit. */
  lightOf = () => "";

  constructor(id) {
    this.pane = byId(id);
    this.colour = colouring(id);
    const fillNear = (entries) => entries.forEach(({ isIntersecting, target }) => isIntersecting && this.#fill(target));
    this.observer = new IntersectionObserver(fillNear, { root: this.pane, rootMargin: "600px" });
  }

  /** A fold has a `label`, and holds the lines `from` up to `to`. Outer folds come first. */
  show(lines, folds) {
    Object.assign(this, { lines, folds, cursor: null, startingAt: Map.groupBy(folds, (fold) => fold.from) });
    lines.forEach((line, at) => (line.at = at));
    this.draw();
    this.pane.scrollTop = 0;
  }

  draw() {
    this.items = [];
    for (let at = 0; at < this.lines.length; ) {
      const closed = (this.startingAt.get(at) ?? []).find((fold) => this.items.push(fold) && !fold.isOpen);
      if (!closed) this.items.push(this.lines[at]);
      at = closed ? closed.to : at + 1;
    }
    this.drawn = new Map();
    this.observer.disconnect();
    this.blocks = [];
    for (let first = 0; first < this.items.length; first += BLOCK) {
      const block = Object.assign(element("div"), { first });
      block.style.minHeight = `${Math.min(BLOCK, this.items.length - first) * LINE_HEIGHT}px`;
      this.observer.observe(block);
      this.blocks.push(block);
    }
    const top = this.pane.scrollTop;
    this.pane.replaceChildren(...this.blocks);
    this.#fillAround(Math.floor(top / LINE_HEIGHT));
    this.pane.scrollTop = top;
  }

  #fillAround(position) {
    const block = Math.floor(position / BLOCK);
    this.blocks.slice(Math.max(block - 1, 0), block + 2).forEach((each) => this.#fill(each));
  }

  #fill(block) {
    if (block.firstChild) return;
    block.append(...this.items.slice(block.first, block.first + BLOCK).map((item, k) => {
      const row = item.label ? this.#fold(item) : this.#line(item);
      Object.assign(row, { item, id: `${this.pane.id}-${block.first + k}`, role: "option" });
      this.drawn.set(item, row);
      this.#paint(row, item);
      return row;
    }));
  }

  #fold({ label, detail, isOpen, mark, isInner }) {
    const row = element("div", "row fold", element("span", "code", `${label} `, element("span", "faint", detail)));
    row.classList.toggle("inner", Boolean(isInner));
    Object.assign(row.dataset, { number: isOpen ? "▾" : "▸", mark: mark ?? "" });
    row.ariaLabel = `${label}, ${isOpen ? "open" : "closed"}`;
    return row;
  }

  #line({ text, number, mark, cost, share, isChecked, isProse }) {
    const code = text.trimStart(), indent = text.slice(0, text.length - code.length);
    const pieces = (this.query ? code.split(this.query) : [code]).flatMap((part, k) =>
      k % 2 ? element("mark", "", part) : isProse ? element("span", "string", part) : this.colour(part));
    const row = element("div", isChecked ? "row checked" : "row", element("span", "code", element("span", "indent", indent), ...pieces));
    // Numbers are attributes, so that copying lines leaves them out.
    Object.assign(row.dataset, { number, mark: mark ?? "" }, cost ? { cost: cost.toLocaleString("en") } : {});
    row.style.cssText = `--indent: ${Math.min(indent.length, 40)}; --share: ${share ?? 0}`;
    return row;
  }

  #paint(row, item) {
    row.dataset.light = this.lightOf(item);
    row.ariaSelected = item === this.cursor;
  }

  paint() {
    this.drawn.forEach((row, item) => this.#paint(row, item));
    this.pane.setAttribute("aria-activedescendant", this.drawn.get(this.cursor)?.id ?? "");
  }

  /** How far below the top of the pane an item is, if it is drawn. */
  #depthOf(item) {
    return this.drawn.get(item)?.getBoundingClientRect().top - this.pane.getBoundingClientRect().top;
  }

  isInView(item) {
    const depth = this.#depthOf(item);
    return depth >= 0 && depth + this.drawn.get(item).offsetHeight <= this.pane.clientHeight;
  }

  #put(item, depth) {
    this.#fillAround(this.items.indexOf(item));
    this.pane.scrollTop += this.#depthOf(item) - depth;
  }

  /** Opens the folds around an item, and scrolls to it: by as little as will do, if it `isNear`. */
  reveal(item, isNear = false) {
    const closed = this.folds.filter((fold) => !fold.isOpen && fold.from <= item.at && item.at < fold.to);
    closed.forEach((fold) => (fold.isOpen = true));
    if (closed.length) this.draw();
    if (this.isInView(item)) return;
    const room = this.pane.clientHeight - (this.drawn.get(item)?.offsetHeight ?? LINE_HEIGHT);
    this.#put(item, isNear ? Math.max(0, Math.min(this.#depthOf(item) || 0, room)) : room / 4);
  }

  toggle(fold) {
    const depth = this.#depthOf(fold);
    fold.isOpen = !fold.isOpen;
    this.draw();
    this.#put(fold, depth);
  }
}

const functionName = (line) => line.text.match(/^ *(?:fn|def) ([^\s(]+)/)?.[1];

/** The lines of some IR or WGSL, with a fold for each helper and for each run of helpers. */
function linesOf(view, { texts, rows, helpers, marks = "" }) {
  let number = 0;
  const lines = texts.map((text, at) => {
    const mark = marks[at]?.trim();
    return { text: view.pool[text], row: rows[at], mark, number: mark === "-" ? "" : ++number };
  });
  const markOf = (from, to) => {
    const found = new Set(lines.slice(from, to).filter((line) => line.text).map((line) => line.mark));
    return found.size > 1 ? "~" : [...found][0];
  };
  const runs = [];
  for (const [from, to] of helpers) {
    const label = functionName(lines[from]) ?? functionName(lines[from + 1]);
    if (runs.at(-1)?.at(-1).to !== from - 1) runs.push([]);
    runs.at(-1).push({ from, to, label, detail: counted(to - from, "line"), mark: markOf(from, to) });
  }
  const folds = runs.flatMap((run) => {
    if (run.length === 1) return run;
    const [from, to] = [run[0].from, run.at(-1).to];
    // Inside a run, a fold takes the blank line after it too.
    const inner = run.map((fold) => ({ ...fold, to: Math.min(fold.to + 1, to), isInner: true }));
    const detail = run.map((fold) => fold.label).join(", ");
    return [{ from, to, label: counted(run.length, "helper"), detail, mark: markOf(from, to) }, ...inner];
  });
  return [lines, folds];
}

/** The source's lines, with a fold for each file. Only the user's are open. */
function sourceOf(view) {
  const lines = [], folds = [], prelude = [], checked = new Set(view.checks.map((check) => check.row));
  for (const { name, isPrelude, lines: own } of view.files) {
    const from = lines.length;
    let inString = false, brackets = 0;
    for (const [number, text, cost] of own) {
      const quotes = text.split('"""').length - 1, row = lines.length;
      const isProse = inString || text.trimStart().startsWith('"""');
      const isTotal = /^\s*def /.test(text);
      inString = quotes % 2 ? !inString : inString;
      lines.push({ text, number, cost, row, file: name, isPrelude, isProse, isTotal, isContinued: brackets > 0, isChecked: checked.has(row) });
      const code = isProse ? "" : text.replace(/".*?"|'.*?'|#.*/g, "");
      brackets += code.split(/[([]/).length - code.split(/[)\]]/).length;
    }
    (isPrelude ? prelude : folds).push({ from, to: lines.length, label: name, detail: "", isOpen: !isPrelude, isInner: isPrelude });
  }
  const own = lines.filter((line) => !line.isPrelude && !line.isTotal);
  const most = own.reduce((found, line) => Math.max(found, line.cost), 1);
  own.forEach((line) => (line.share = line.cost / most));
  if (prelude.length) {
    const detail = prelude.map((fold) => fold.label).join(", ");
    folds.push({ from: prelude[0].from, to: lines.length, label: "The helpers' source", detail }, ...prelude);
  }
  return [lines, folds];
}

// Writes the text below the code: about one line, and about the whole kernel.
const MOST_COSTLY = 4, MOST_CHECKS = 100;

function link(onclick, ...children) {
  return Object.assign(element("button", "link", ...children), { onclick });
}

/** Text in which `backquotes` mark code. `linkTo` may give what a click on that code does. */
function prose(text, linkTo = () => null) {
  return text.split("`").map((part, k) => {
    if (k % 2 === 0) return part;
    const code = element("code", "", part), action = linkTo(part);
    return action ? link(action, code) : code;
  });
}

function describeLine(view, line, statements, linkTo) {
  if (!line) {
    const hint = "Point at a line to see what it became and what it costs. Click to keep it.";
    return byId("line").replaceChildren(element("p", "faint", hint));
  }
  const became = statements ? `It becomes ${counted(statements, "line")} of WGSL` : "It has no WGSL of its own";
  const unit = line.isTotal ? "call" : line.isPrelude ? "use" : "index";
  const cost = line.cost ? `, and costs ${counted(line.cost, "operation")} for each ${unit}` : "";
  byId("line").replaceChildren(
    element("h2", "", `${line.file}:${line.number}`),
    element("p", "", `${became}${cost}.`),
    ...(view.notes[line.row] ?? []).map((note) => element("p", "", ...prose(note, linkTo))),
  );
}

/** `go` selects a row of the source. */
function describeKernel(view, lines, go) {
  const costly = lines.filter((line) => line.share).sort((a, b) => b.cost - a.cost).slice(0, MOST_COSTLY);
  const hasOneFile = view.files.filter((file) => !file.isPrelude).length < 2;
  const place = ({ file, number }) => (hasOneFile ? `Line ${number}` : `${file}:${number}`);
  byId("costliest").replaceChildren(...costly.map(({ row, cost, text }) =>
    link(() => go(row), `${place(lines[row])}, ${counted(cost, "operation")}: `, element("code", "", text.trim()))));

  const summary = view.isChecked
    ? `${view.checks.length || "None"} left; ${view.proved} proved unnecessary.`
    : 'None: it is compiled with `bounds="unchecked"`.';
  byId("checks").replaceChildren(
    element("p", "faint", ...prose(summary)),
    ...view.checks.filter(({ row }) => lines[row]).slice(0, MOST_CHECKS).map(({ row, text, axis, reason }) => {
      const where = axis === null ? "" : `, axis ${axis}`;
      return link(() => go(row), `${place(lines[row])}, `, element("code", "", text), `${where}: `, ...prose(reason), ".");
    }),
  );

  const home = view.isImmediate ? "Immediates" : "Binding 0, uniform";
  byId("bindings").replaceChildren(
    ...view.loops.flatMap(({ name, lanes, width, label, shared, bindings }) => {
      const sizes = Object.entries(shared).map(([array, bytes]) => `\`${array}\`, ${counted(bytes, "byte")}`);
      const slots = bindings.map(([number, array, written]) => `${number} \`${array}\` ${written ? "read-write" : "read"}`);
      const share = width > 1 ? `, ${width} indices a lane` : "";
      const when = label ? `; it runs at each \`launch ${label}\` of the host's IR` : "";
      return [
        element("p", "faint", ...prose(`\`${name}\`: ${counted(lanes, "lane")} a group${share}${when}`)),
        element("p", "", ...prose(`Storage: ${slots.join(" · ") || "none"}`)),
        element("p", "", ...prose(sizes.length ? `Shared: ${sizes.join(" · ")}` : "")),
      ];
    }),
    element("p", "", ...prose(view.params.length ? `${home}: \`${view.params.join(", ")}\`` : "")),
  );
  const needs = view.needs.map((need) => element("p", "", element("code", "", need)));
  byId("needs").replaceChildren(...(needs.length ? needs : ["None: it runs within WebGPU's defaults."]));
}

// Kernels whose host code says when each loop runs. That code runs first, on one lane, and lists
// what it binds, launches and prints. The launches are then queued with no wait between them.

const FIRST_ROOM = 2 ** 16; // words of that list; a longer one takes a second run
// A submission ends after this many launches, or about this many instructions, so that it is short.
const LAUNCHES_A_SUBMISSION = 256, WORK_A_SUBMISSION = 2 ** 33;
const PARAMS_ALIGNMENT = 256;

/** Runs the host code, adds what it binds to `values`, and checks each launch that it asks for. */
async function runSchedule(file, { program: setup, binds, events, mostWords }, values) {
  const program = MANIFEST.programs[file], start = 2 * binds.length + 1;
  const needed = new Set(MANIFEST.programs[setup].params.map((param) => (param.reciprocalOf ?? param).key));
  addFormulas({ formulas: program.formulas.filter(({ key, isSize }) => isSize || needed.has(key)) }, values);
  let words, lines;
  for (let room = start + FIRST_ROOM; !words || words[start - 1] > words.length; room = words[start - 1]) {
    const result = newArray("u32", [room], "the list of launches"), slots = new Map([["<bound>", result]]);
    const step = { file: setup, values: new Map([...values, ["<room>", BigInt(room)]]), slots, cleared: [] };
    lines = [];
    try {
      words = await execute({ arrays: [result], steps: [step], results: result, onLine: (line) => lines.push(line) });
    } catch (error) {
      lines.forEach(say);
      throw error;
    }
    if (words[start - 1] > mostWords) {
      throw new CapabilityError(`the steps of ${file} take over ${grouped(4 * mostWords)} bytes to list; split them between several calls`);
    }
  }
  readScalars(words, 0, binds.map(({ type }) => type)).forEach((value, k) => values.set(binds[k].key, value));
  addFormulas({ formulas: program.formulas.filter(({ isSize }) => isSize) }, values);
  const schedule = { events, lines, words: words.subarray(start, words[start - 1]) }, checked = new Set();
  follow(program, schedule, values, () => {}, (label, current, isSame) => {
    if (!isSame || !checked.has(label)) checkExtents(program.entries.filter((entry) => entry.label === label), current);
    checked.add(label);
  });
  return schedule;
}

/** Calls `onLaunch` with each launch's label and values, and whether those are the same as its last. */
function follow(program, { events, lines, words }, given, onLine, onLaunch) {
  const values = new Map(given), upToDate = new Set(), formulas = new Map();
  for (const { label, keys } of program.entries) {
    formulas.set(label, [...(formulas.get(label) ?? []), ...program.formulas.filter(({ key }) => keys.includes(key))]);
  }
  for (let at = 0, printed = 0; at < words.length; ) {
    const { bind, type, launch } = events[words[at++]];
    if (bind) {
      values.set(bind, readScalars(words, at, [type])[0]);
      at += bytesOf(widened(type)) / 4;
      upToDate.clear();
    } else if (launch) {
      const isSame = upToDate.has(launch);
      if (!isSame) {
        for (const { key } of formulas.get(launch)) values.delete(key);
        addFormulas({ formulas: formulas.get(launch) }, values);
      }
      upToDate.add(launch);
      onLaunch(launch, values, isSame);
    } else if (printed < lines.length) onLine(lines[printed++]);
  }
}

/** Records the launches of `schedule` in `batch`, and submits them a few at a time. */
function launchSteps(batch, program, pipelines, given, buffers, schedule) {
  const stride = Math.ceil(program.paramBytes / PARAMS_ALIGNMENT) * PARAMS_ALIGNMENT;
  const bytes = new Uint8Array(stride * LAUNCHES_A_SUBMISSION);
  const params = stride && batch.allocate(bytes.length, GPUBufferUsage.UNIFORM | GPUBufferUsage.COPY_DST);
  const groups = batch.bindGroups(program, pipelines, buffers, params), latest = new Map();
  let number = batch.number(program, given), pass, launches = 0, work = 0;
  const submit = () => {
    pass.end();
    if (params) batch.gpu.queue.writeBuffer(params, 0, bytes, 0, launches * stride);
    batch.submit();
    [pass, launches, work] = [undefined, 0, 0];
  };
  const onLine = (line) => {
    number = batch.number(program, given, line);
    latest.clear();
  };
  follow(program, schedule, given, onLine, (label, values, isSame) => {
    if (!isSame || !latest.has(label)) {
      const own = program.entries.map((entry, k) => ({ ...entry, k })).filter((entry) => entry.label === label);
      // Another loop's arguments may have no value yet, so they stay zero.
      const read = program.params.filter(({ key }) => own.some(({ keys }) => keys.includes(key)));
      const dispatches = own.map((entry) => ({ ...entry, ...groupCounts(entry, values) })).filter(({ indices }) => indices);
      latest.set(label, { dispatches, packed: new Uint8Array(packParams({ ...program, params: read }, values, number)) });
    }
    const { dispatches, packed } = latest.get(label);
    pass ??= batch.encoder.beginComputePass();
    if (params) bytes.set(packed, launches * stride);
    for (const { k, x, y, indices, workAnIndex } of dispatches) {
      pass.setPipeline(pipelines[k].pipeline);
      pass.setBindGroup(0, groups[k], params ? [launches * stride] : []);
      pass.dispatchWorkgroups(x, y);
      work += indices * workAnIndex;
    }
    if (++launches === LAUNCHES_A_SUBMISSION || work >= WORK_A_SUBMISSION) submit();
  });
  if (pass) submit();
}

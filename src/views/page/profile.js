// Decodes the data that src/views/html.c writes. docs/flame-graph.md describes it.

// In the order of enum frame_kind, then the kind of the rows above the outermost frames.
const KINDS = ['native', 'kernel', 'inlined', 'managed', 'truncated', 'process'];
const INLINED = KINDS.indexOf('inlined');
const TRUNCATED = KINDS.indexOf('truncated');
const PROCESS = KINDS.indexOf('process');

const DIGITS = 'ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_';

/** Values can exceed 32 bits, which rules out JavaScript's bitwise operators on them. */
function decodeColumn(text, column) {
  const digitOf = new Uint8Array(128);
  let row = 0, number = 0, scale = 1;

  [...DIGITS].forEach((character, digit) => digitOf[character.charCodeAt(0)] = digit);
  for (let at = 0; at < text.length; at++) {
    const digit = digitOf[text.charCodeAt(at)];

    number += (digit & 31) * scale;
    scale *= 32;
    if (digit < 32) {
      column[row++] = number;
      number = 0;
      scale = 1;
    }
  }
  return column;
}

/** @returns {any} */
function decodeTable({ count, ...columns }) {
  const table = { count };

  for (const [name, text] of Object.entries(columns))
    table[name] = decodeColumn(text, new Uint32Array(count));
  return table;
}

/** Gives each stack its `parent`, its function `func`, and its list of children. */
function linkStacks(stacks, frames) {
  stacks.parent = stacks.back.map((back, stack) => stack - back);
  stacks.func = stacks.frame.map((frame) => frames.func[frame]);
  // Frames with one key share a box: a function's inlined calls stay apart from its others.
  stacks.key = stacks.frame.map((frame) => frames.func[frame] * 2 + frames.inlined[frame]);
  stacks.firstChild = new Uint32Array(stacks.count);
  stacks.nextSibling = new Uint32Array(stacks.count);
  for (let stack = stacks.count - 1; stack > 0; stack--) {
    stacks.nextSibling[stack] = stacks.firstChild[stacks.parent[stack]];
    stacks.firstChild[stacks.parent[stack]] = stack;
  }
}

/** Marks the stacks whose last function is not also among its callers. */
function findOutermostCalls({ count, parent, func, firstChild, nextSibling }, functionCount) {
  const outermost = new Uint8Array(count);
  const active = new Uint32Array(functionCount);

  for (let stack = firstChild[0]; stack;) {
    outermost[stack] = active[func[stack]]++ ? 0 : 1;
    let next = firstChild[stack];
    for (; !next && stack; stack = parent[stack]) {
      active[func[stack]]--;
      next = nextSibling[stack];
    }
    stack = next;
  }
  return outermost;
}

function withFractions(type) {
  return type.unit !== 'millionths' ? type :
    { ...type, unit: 'count', values: type.values.map((value) => value / 1e6) };
}

function decodeProfile(data) {
  const strings = data.strings.map(visible);
  const functions = decodeTable(data.functions);
  const frames = decodeTable(data.frames);
  const stacks = decodeTable(data.stacks);
  const samples = decodeTable(data.samples);
  const called = new Uint8Array(functions.count);

  linkStacks(stacks, frames);
  stacks.outermost = findOutermostCalls(stacks, functions.count);
  frames.func.forEach((func, frame) => called[func] |= frames.inlined[frame] ^ 1);
  return {
    title: visible(data.title),
    startTime: data.startTime,
    duration: data.duration,
    comments: data.comments.map(visible),
    defaultType: data.defaultType,
    types: data.types.map((type) => withFractions({
      name: visible(type.name),
      unit: visible(type.unit),
      negatives: type.negatives,
      values: decodeColumn(type.values, new Float64Array(samples.count)),
    })),
    // In microseconds, and -1 for a sample that has none. Null with no timeline.
    times: data.times ?
      decodeColumn(data.times, new Float64Array(samples.count)).map((time) => time - 1) : null,
    threads: decodeTable(data.threads),
    strings, functions, frames, stacks, samples,
    nameOf: (func) => strings[functions.name[func]],
    moduleOf: (func) => strings[functions.module[func]],
    kindOfKey: (key) => key & 1 ? INLINED : functions.kind[key >> 1],
    kindOf: (func) => called[func] ? functions.kind[func] : INLINED,
  };
}

const profile = decodeProfile(JSON.parse(byId('data').textContent));

// node kinds.js MODE SECONDS [ADDON]: each mode runs one kind of frame until the time is up.
'use strict';
const { Worker, isMainThread, workerData } = require('worker_threads');
const [mode, seconds, addon] = isMainThread ? process.argv.slice(2) : workerData;

let end = 0;
function begin() {
  require('fs').writeSync(1, 'ready\n');
  return Date.now() + seconds * 1000;
}
function running() { return Date.now() < (end ||= begin()); }

function burn(x, rounds) {
  for (let i = 0; i < rounds; i++) x = (Math.imul(x, 31) + (x >>> 7)) | 0;
  return x;
}

function leaf(x) { return (x * 3 + 1) & 0xffff; }
class Square { area(x) { return leaf(x) + 1; } }
class Circle { constructor(x) { this.x = leaf(x); } }
function middle(shape, x) { return shape.area(x, 1, 2, 3) + new Circle(x).x; }
function each(x) { return leaf(x); }
function outer(shape, x) { return middle(shape, x) + [x, 1].map(each).length; }
function calls() {
  const shape = new Square();
  while (running()) for (let i = 0; i < 20000; i++) outer(shape, i);
}

function opaque(x) {
  return burn(x, 20000); // opaque calls
}
function inlinee(x) {
  x += 2;
  return opaque(x) + 1; // inlinee calls
}
function inliner(x) {
  x &= 0xff;
  const result = inlinee(x); // inliner calls
  return result + x;
}
// The optimising tiers are asked for, so this needs --allow-natives-syntax.
function native(name, target) { return new Function('f', `return %${name}(f)`)(target); }
function optimise(target, ...inlined) {
  for (const f of [target, ...inlined]) native('PrepareFunctionForOptimization', f);
  target(1);
  target(2);
  native(process.env.TIER, target);
  target(3);
}
function lines() {
  if (process.env.TIER) {
    native('NeverOptimizeFunction', opaque);
    native('NeverOptimizeFunction', lines);
    optimise(inliner, inlinee);
  }
  while (running()) inliner(1);
}

let isTraitor = false;
function betray(x) {
  if (!isTraitor) return x;
  native('DeoptimizeFunction', assuming);
  while (running()) burn(1, 100000);
}
function before(x) { return betray(x) + 1; }
function after(x) { return opaque(x) + 1; }
function assuming(x) { return before(x) + after(x); }
function deoptimised() {
  for (const f of [betray, opaque]) native('NeverOptimizeFunction', f);
  optimise(assuming, before, after);
  isTraitor = true;
  assuming(1);
}

function descend(depth) {
  if (depth) return descend(depth - 1) + 1;
  while (running()) burn(1, 100000);
  return 0;
}
function deep() { descend(1100); }

function up() { return burn(1, 100000); }
function addons() {
  const { down } = require(addon);
  while (running()) down(up);
}

function inWorker() { while (running()) burn(1, 100000); }
function workers() {
  if (!isMainThread) return inWorker();
  for (let i = 0; i < 2; i++) new Worker(__filename, { workerData: [mode, seconds] });
}

function regexps() {
  const text = 'ab'.repeat(2000);
  while (running()) /(a|b)*[cd]/.test(text);
}

// (func (export "spin") (param i32) (loop (br_if 0 (local.tee 0 (i32.sub (local.get 0) 1)))))
function wasm() {
  const bytes = '0061736d0100000001050160017f0003020100070801047370696e0000' +
                '0a10010e000340200041016b22000d000b0b';
  const { spin } = new WebAssembly.Instance(
    new WebAssembly.Module(Buffer.from(bytes, 'hex'))).exports;
  while (running()) spin(1000000);
}

// The same loop, calling an import each time round.
function imported(x) { return burn(x, 300); }
function imports() {
  const bytes = '0061736d0100000001050160017f00020701016501660000030201000708010473' +
                '70696e00010a14011200034020001000200041016b22000d000b0b';
  const { spin } = new WebAssembly.Instance(
    new WebAssembly.Module(Buffer.from(bytes, 'hex')), { e: { f: imported } }).exports;
  while (running()) spin(10);
}

function* generator() { for (let i = 0; i < 10; i++) yield burn(i, 2000); }
function thrower(x) { throw burn(x, 2000); }
async function awaiting() {
  while (running()) {
    await null;
    for (const x of generator()) try { thrower(x); } catch { }
  }
}

// Functions are made, moved and freed all the time. Each calls only the one of its own number.
function churn() {
  const kept = [];
  for (let n = 0; running(); n++) {
    const made = new Function(`function callee${n}(x) {
        for (let i = 0; i < 300; i++) x = (x * 3 + i) & 0xffff;
        return x;
      }
      return function caller${n}() { for (let i = 0; i < 1500; i++) callee${n}(i); }`)();
    made();
    kept[n % 7] = made;
    if (n % 4 === 0) gc();
  }
}

function heavy(x) { for (let i = 0; i < 600000; i++) x = (Math.imul(x, 31) + i) | 0; return x; }
function medium(x) { for (let i = 0; i < 300000; i++) x = (Math.imul(x, 31) + i) | 0; return x; }
function light(x) { for (let i = 0; i < 100000; i++) x = (Math.imul(x, 31) + i) | 0; return x; }
function shares() { for (let x = 1; running();) x = light(medium(heavy(x))); }

const holder = {};
holder.inferred = function () { return burn(1, 100000); };
function größe𠮷() { return [1].map((x) => holder.inferred(x)); } // arrow
function names() { while (running()) größe𠮷(); }

({ calls, lines, deoptimised, deep, addons, workers, regexps, wasm, imports, awaiting, churn,
   shares, names })[mode]();

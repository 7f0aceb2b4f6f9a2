// How much of one value type falls on each stack, function and kind, among the chosen samples.

/** Marks the stacks that hold any of the marked functions. */
function markStacks(marked) {
  const { count, parent, func } = profile.stacks;
  const holds = new Uint8Array(count);

  for (let stack = 1; stack < count; stack++)
    holds[stack] = holds[parent[stack]] | marked[func[stack]];
  return holds;
}

class Weights {
  /** `hasSample` says whether a sample counts. */
  constructor(type, hasSample) {
    const { stacks, samples, functions, threads } = profile;

    this.type = type;
    this.self = new Float64Array(stacks.count);
    // Why stacks were cut, by the number of the reason's string.
    this.reasons = new Map();
    type.values.forEach((value, sample) => {
      const thread = samples.thread[sample], reason = threads.truncated[thread];

      if (!hasSample(sample))
        return;
      this.self[samples.stack[sample]] += value;
      if (reason)
        this.reasons.set(reason, (this.reasons.get(reason) ?? 0) + value);
    });

    this.total = this.self.slice();
    this.functionSelf = new Float64Array(functions.count);
    this.functionTotal = new Float64Array(functions.count);
    this.kindSelf = new Float64Array(KINDS.length);
    // A stack comes after its parent, so its total is complete when this reaches it.
    for (let stack = stacks.count - 1; stack > 0; stack--) {
      const func = stacks.func[stack], kind = profile.kindOfKey(stacks.key[stack]);

      this.total[stacks.parent[stack]] += this.total[stack];
      this.functionSelf[func] += this.self[stack];
      this.kindSelf[kind] += this.self[stack];
      if (stacks.outermost[stack])
        this.functionTotal[func] += this.total[stack];
    }
    this.sum = this.total[0];
  }

  /** The weight of the stacks that hold any of the marked functions, each counted once. */
  holding(marked) {
    return markStacks(marked).reduce((sum, holds, stack) => sum + holds * this.self[stack], 0);
  }

  truncated() {
    return this.holding(profile.functions.kind.map((kind) => kind === TRUNCATED ? 1 : 0));
  }

  /** "12 samples (3.4%)". */
  describe(value) {
    return `${formatAmount(value, this.type)} (${formatShare(value, this.sum)})`;
  }
}
